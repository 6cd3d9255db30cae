"""These results report to the caller what a run did or found.

Callers may unpack `Result` and `Verification`, so their fields stay as they are. Anything new is an attribute.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, NamedTuple, TypeVar

from msgspec import Struct

from bridge.config.options import REMEMBERED_BY_NAME, REMEMBERED_BY_OUTPUT, Options
from bridge.errors import BridgeError, Notice, Refused, as_bridge_error
from bridge.formats.format import Format, Plan
from bridge.publication.state import PublishedVersion, State

T = TypeVar("T")

BLANK: dict[str, Any] = {
    "table": None, "outcome": "unchanged", "version": None, "mode": None, "written": 0, "deleted": 0, "reason": None,
    "code": None,
}  # fmt: skip
"""Every JSON line has these keys."""


class _ResultFields(NamedTuple):
    table: str
    outcome: Literal["updated", "unchanged"]
    version: int
    mode: Literal["full", "incremental"]
    written: int
    """So many manifests were written."""
    deleted: int
    """So many manifests were deleted."""
    reason: str | None
    """This says why the run was a full run."""
    copies: int
    """So many corrected copies of data files were made."""
    copy_bytes: int
    """The sources of those copies have this size, which is about the copies' own."""
    changes: tuple[str, ...]
    """There is one line for each manifest, copy and change to the catalog."""
    warnings: tuple[str, ...]
    dry_run: bool


class Result(_ResultFields):
    """A result says what a run did, or with `dry_run` what it would do."""

    warning_codes: tuple[str, ...] = ()
    """Each of `warnings` has a stable name here."""
    format: str = "symlink"
    metadata_location: str | None = None
    """This is the URL of the Iceberg metadata file that stands for the version."""
    name: str | None = None
    entry: str | None = None
    """This says what happened to the catalog entry, if anything: `created`, `rebuilt`, `switched` or `updated`."""

    def without_changes(self) -> "Result":
        """Return a copy that is cheap to keep: `changes` can be a hundred thousand lines."""
        result = self._replace(changes=())
        vars(result).update(vars(self))
        return result


class _VerificationFields(NamedTuple):
    table: str
    version: int
    partitions: tuple[str, ...]
    """These folders have wrong, missing or stale manifests. An unpartitioned table's folder is the empty string."""
    problems: tuple[str, ...]
    """There is one line for each fault, in the manifests or anywhere else."""


class Verification(_VerificationFields):
    """A verification says what `verify` found. It is true if nothing has drifted."""

    format: str = "symlink"
    metadata_location: str | None = None

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok


def describe(plan: Plan, format: Format, state: State, *, dry_run: bool) -> Result:
    """Return the result of a plan, given the state that the plan was made from."""

    def count(action: str) -> int:
        return sum(len(step.changes) for step in plan.steps if step.action == action)

    changes = tuple(change for step in (*plan.steps, *plan.afterwards) for change in step.changes)
    updated = bool(changes) or state.dirty or _identity(plan.published) != _identity(state.published)
    updated |= state.notes.retirement is not None
    warnings = list(plan.warnings)
    if updated:
        warnings += _warnings_on_update(plan, state)
    if plan.publication.options.configured:
        warnings += _unstated_options(plan)
    result = Result(
        table=plan.published.table,
        outcome="updated" if updated else "unchanged",
        version=plan.published.version,
        mode="full" if plan.reason else "incremental",
        written=count("write"),
        deleted=count("delete"),
        reason=plan.reason,
        copies=count("copy"),
        copy_bytes=sum(step.size for step in plan.steps),
        changes=changes,
        warnings=tuple(warning.text for warning in warnings),
        dry_run=dry_run,
    )
    result.warning_codes = tuple(warning.code for warning in warnings)
    result.name = str(plan.publication.options.name) if plan.publication.options.name else None
    result.entry = _what_happened_to_entry(plan)
    result.format = plan.publication.options.format
    result.metadata_location = format.metadata_location(plan.publication, plan.published)
    return result


def _what_happened_to_entry(plan: Plan) -> str | None:
    name = plan.publication.options.name
    changes = [change for step in plan.steps if step.action == "catalog" for change in step.changes]
    if any(change.startswith(f"change the format of {name} ") for change in changes):
        return "switched"
    if {f"rebuild {name}", f"drop {name}", f"drop the view of {name}"} & set(changes):
        return "rebuilt"
    if {f"create {name}", f"create the data of {name}"} & set(changes):
        return "created"
    return "updated" if changes else None


def _identity(published: PublishedVersion | None) -> object:
    """Return the part of the state whose change a user would call an update. The rest is bookkeeping."""
    return published and (published.table, published.configuration.id, published.version, published.options)


def _unstated_options(plan: Plan) -> Iterator[Notice]:
    """Warn of each remembered option that the config omits. Its reader would not guess that the option still holds."""
    options = plan.publication.options
    defaults = Options(table=options.table, output=options.output)
    for key in dict.fromkeys((*REMEMBERED_BY_OUTPUT, *REMEMBERED_BY_NAME)):
        value, default = getattr(options, key), getattr(defaults, key)
        is_implied = key == "engine" and value == ("snowflake",) and options.catalog_kind == "snowflake"
        is_implied |= options.is_served and "format" not in options.given  # It may come from the other format.
        is_implied |= key == "engine" and plan.publication.may_have_other_readers
        if key not in options.given and value != default and not is_implied:
            cleared = json.dumps("" if default is None else default)
            text = f"{key} = {json.dumps(value)} is remembered from an earlier run, and the config does not give it."
            yield Notice(code="remembered_option", text=f"{text} To clear it, set {key} = {cleared}.")


def _warnings_on_update(plan: Plan, state: State) -> Iterator[Notice]:
    options = plan.publication.options
    before, after = state.published, plan.published
    if state.damaged:
        text = "The state was damaged, so any options that it remembered must be given again."
        yield Notice(code="state_damaged", text=text)
    if state.notes.retirement:
        yield Notice(code="format_revived", text=f"The {options.format} files were retired, and are in use again.")
    if before and before.pinned and not after.pinned:
        text = f"This output was pinned to version {before.version}. No version was given, so it has the latest now."
        yield Notice(code="pin_moved", text=text)

    is_new_name = before is not None and all(earlier.name != str(options.name) for earlier in before.registrations)
    for registration in plan.other_registrations:
        is_sibling = registration.key in options.siblings
        if options.catalog and is_new_name and not is_sibling:
            text = f"{registration} is served from this output too, and runs that name {options.name} leave it behind."
            yield Notice(code="other_name", text=f"{text} If that is its old name, `unregister` or `prune` it.")
        elif not options.catalog:
            text = f"{registration} was not updated, so its queries may be behind or lack rows."
            yield Notice(
                code="catalog_behind", text=f"{text} Run again with --name {registration.name} and its --catalog."
            )
        elif registration.behind and not is_sibling:
            text = f"{registration} is served from this output too, and is behind until a run names it."
            yield Notice(code="catalog_behind", text=text)
    if after.registrations:
        return
    if before is None and options.name and not options.is_served:
        text = f"No catalog was named, so {options.name} was not registered. Use `register`, or --catalog."
        yield Notice(code="not_registered", text=text)
    elif before and options.format == "symlink" and _schema(before) != _schema(after):
        yield Notice(code="schema_changed", text="The schema changed. Run `ddl` again, or let `register` follow it.")


def _schema(published: PublishedVersion) -> object:
    return published.configuration.fields, published.configuration.partition_fields


class Attempt(Struct, frozen=True, kw_only=True):
    """An attempt holds a sync's result or its error, or else a `note` on other work of the watcher."""

    table: str
    result: Result | None = None
    error: BridgeError | None = None
    note: str = ""
    name: str | None = None
    format: str | None = None
    """The watcher gives these two, so that the lines of one table's outputs can be told apart."""

    @classmethod
    def of(cls, result: Result) -> "Attempt":
        return cls(table=result.table, result=result)

    @classmethod
    def failure(cls, table: object, error: Exception) -> "Attempt":
        return cls(table=str(table), error=as_bridge_error(error))

    @property
    def subject(self) -> str:
        """Return the table's location for a line of the log, with its name and its format if they are known."""
        details = ", ".join(filter(None, (self.name, self.format)))
        return f"{self.table} ({details})" if details else self.table

    @property
    def outcome(self) -> str:
        if self.result:
            return self.result.outcome
        if self.note:
            return "updated"
        return "refused" if isinstance(self.error, Refused) else "failed"

    def fields(self) -> dict[str, Any]:
        """Return the fields that `--json` prints."""
        return self._fields() | ({"name": self.name, "format": self.format} if self.format else {})

    def _fields(self) -> dict[str, Any]:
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


def try_each(
    work: Callable[[Options], T],
    tables: Iterable[Options],
    on_failure: Callable[[Attempt], object],
    catch: type[Exception] = Exception,
) -> list[T]:
    """Run `work` on every table config, even after a failure, and return the results of the calls that succeeded."""
    results = []
    for options in tables:
        try:
            results.append(work(options))
        except catch as error:
            on_failure(Attempt.failure(options.table, error))
    return results
