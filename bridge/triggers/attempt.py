"""What became of one attempt to sync a table."""

from typing import Any

from msgspec import Struct

from bridge.errors import BridgeError, Refused, expected
from bridge.result import Result

BLANK: dict[str, Any] = {
    "table": None, "outcome": "unchanged", "version": None, "mode": None, "written": 0, "deleted": 0, "reason": None,
    "code": None,
}  # fmt: skip
"""The keys that every JSON line has."""


class Attempt(Struct, frozen=True, kw_only=True):
    """It has a result or an error, or else it is a `note` on other work of the watcher."""

    table: str
    result: Result | None = None
    error: BridgeError | None = None
    note: str = ""

    @classmethod
    def of(cls, result: Result) -> "Attempt":
        return cls(table=result.table, result=result)

    @classmethod
    def failure(cls, table: object, error: Exception) -> "Attempt":
        return cls(table=str(table), error=expected(error))

    @property
    def outcome(self) -> str:
        if self.result:
            return self.result.outcome
        if self.note:
            return "updated"
        return "refused" if isinstance(self.error, Refused) else "failed"

    def fields(self) -> dict[str, Any]:
        """As `--json` prints them."""
        if self.note:
            return BLANK | {"table": self.table, "outcome": self.outcome, "reason": self.note}
        if self.result is None:
            assert self.error
            reason = " ".join(str(self.error).splitlines())
            return BLANK | {"table": self.table, "outcome": self.outcome, "reason": reason, "code": self.error.code}
        fields = BLANK | self.result._asdict() | vars(self.result)
        fields["warning_codes"] = list(self.result.warning_codes)
        if not self.result.dry_run:  # A real run's changes can be a hundred thousand lines, and its counts say enough.
            del fields["changes"]
        return fields
