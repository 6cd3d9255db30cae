"""What became of one attempt to sync a table."""

from typing import Any, NamedTuple

from bridge.errors import BridgeError, Refused
from bridge.sync import Result


class Report(NamedTuple):
    table: str
    result: Result | None
    error: BridgeError | None = None

    @classmethod
    def failure(cls, table: object, error: Exception) -> "Report":
        """A fault of ours in one table must not end the process that follows the others."""
        return cls(str(table), None, error if isinstance(error, BridgeError) else BridgeError(f"Unexpected {error!r}"))

    @property
    def outcome(self) -> str:
        return self.result.outcome if self.result else "refused" if isinstance(self.error, Refused) else "failed"

    def fields(self) -> dict[str, Any]:
        """The JSON form. It has the same leading keys whatever the outcome."""
        if self.result:
            # A real run's changes can be a hundred thousand lines, and its counts say enough.
            return {
                key: value for key, value in self.result._asdict().items() if key != "changes" or self.result.dry_run
            }
        nothing = {"version": None, "mode": None, "written": 0, "deleted": 0}
        return {
            "table": self.table,
            "outcome": self.outcome,
            **nothing,
            "reason": " ".join(str(self.error).splitlines()),
        }
