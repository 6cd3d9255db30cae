"""Give a name its state. `status`, the watcher's metrics and the Airflow sensor all report what this module says.

Each source of evidence gives its own findings, and the worst one is the name's state. docs/running.md says what each
depth can see.
"""

import time
from collections.abc import Iterator
from dataclasses import replace

from msgspec import structs

from bridge.catalogs.catalog import CatalogTable
from bridge.commands.context import Context, open_context
from bridge.commands.names import registration_in
from bridge.commands.status.advice import advice_on, vacuum_risk
from bridge.commands.status.status import Health, Status, describe_published, worst
from bridge.commands.sync import Depth, make_plan, why_full
from bridge.config.options import Options
from bridge.delta.log_segment import LogListing
from bridge.delta.missing_files import missing_file_warning
from bridge.delta.paths import is_url, resolve_path
from bridge.errors import RESTORE, BridgeError, CatalogError, LogError, Notice, Refused, StorageError
from bridge.formats.format import Plan, how_to_repair
from bridge.publication.state import PublishedVersion, Registration, State

_FULL = Depth(full_because="its status is asked for", every_file=True)
_NO_STATE = "The name is registered, but this output has no record of a sync. Its state may have been lost."


def status_of(
    options: Options,
    *,
    full: bool = False,
    listed: CatalogTable | None = None,
    planning_error: BridgeError | None = None,
    raises: bool = False,
) -> Status:
    """Return how a name stands. Write nothing.

    `listed` is its catalog table from a listing, and `planning_error` is what planning its sync has just raised. Each
    spares work. With `raises`, a failure to plan is raised, and not reported.
    """
    with open_context(options, listed=listed) as context:
        status = _Examination(context, full, planning_error, raises).status()
        if status.state == "current" or not (listed or status.state == "broken"):
            return status
        if context.state_file.read(context.state).serial == context.state.serial and _agrees(context, listed):
            return status
    # A sync ran while we looked, or since the listing. What we saw may be a mix of before and after.
    with open_context(options) as context:
        return _Examination(context, full, planning_error, raises).status()


def health_after_sync(options: Options, published: PublishedVersion) -> Health:
    """Return what `status_of` would say of a name whose sync has just succeeded. This takes no request."""
    return worst([*_missing_file(options, published), *_names_behind(options, published)])


def _agrees(context: Context, listed: CatalogTable | None) -> bool:
    own = registration_in(context.state, context.options)
    return listed is None or own is None or (listed.version, listed.metadata_file) == (own.version, own.metadata_file)


class _Examination:
    def __init__(self, context: Context, full: bool, planning_error: BridgeError | None, raises: bool) -> None:
        self._context, self._full = context, full
        self._planning_error, self._raises = planning_error, raises
        self._options, self._state = context.options, context.state
        self._published = context.state.published
        self._own = registration_in(self._state, self._options) if self._options.catalog else None
        self._repair = how_to_repair(context.publication, self._published)
        self._warnings: list[Notice] = []

    def status(self) -> Status:
        context, published = self._context, self._published
        log = context.publication.log
        listing = log.listing(published.version) if published and not self._full else None
        if not (published and listing and listing.holds(published.position)):
            listing = log.full_listing()

        findings = [*self._damage(), *self._records()]
        plan = None
        if self._full or not (self._state.dirty or self._is_settled(listing) or self._is_known_to_be_refused()):
            try:
                plan = self._plan()
            except (CatalogError, LogError, Refused, StorageError) as error:
                if self._raises and not isinstance(error, Refused):
                    raise
                findings.insert(0, self._met_again(error))
        if plan:
            findings += self._pending_work(plan)
        elif published:
            findings += _names_behind(self._options, published)

        if plan and published and published.configuration.id != plan.published.configuration.id:
            self._warnings.append(Notice(code="table_replaced", text="The output is that of an earlier table here."))
            published = None
        wanted = plan.published.version if plan else self._options.version
        status = describe_published(context.publication, published, listing, wanted)
        if self._full:
            status = self._in_depth(status, plan, published)
            if published and (plan or worst(findings).state == "refused"):  # Else the log may not be readable.
                self._warnings += vacuum_risk(log, listing, published)
        status = self._with_other_format(status.with_catalog_table(context.entry()))
        return status.with_health(worst(findings)).warned(self._warnings)

    def _plan(self) -> Plan:
        if self._planning_error:
            raise self._planning_error
        plan = make_plan(self._context, self._state, _FULL if self._full else Depth(), to_report=True)
        self._context.check_other_names(plan)
        return plan

    def _met_again(self, error: BridgeError) -> Health:
        """Return the finding for an error in planning, with the time when a sync met it, if one has."""
        if isinstance(error, Refused):
            self._warnings.append(error.as_warning())
        self._warnings = [warning for warning in self._warnings if warning.code != "last_sync_failed"]
        stored = next((stored for stored in self._state.notes.errors if stored.code == error.code), None)
        return structs.replace(Health.of_error(error), failed_at=stored and stored.time)

    def _damage(self) -> Iterator[Health]:
        """Look at what queries start from: the catalog table, and the first file that it leads to."""
        context, name, entry = self._context, self._options.name, self._context.entry()
        if _is_held(self._state) or (entry and entry.format != context.format_name):
            return
        if self._own and entry is None:
            cause = f"{self._own} was dropped or replaced by someone else. A sync that names it creates it again."
            yield Health(state="broken", cause=cause, code="entry_missing")
        elif entry and entry.unseen_table and context.catalog and not context.catalog.read_back(entry.unseen_table):
            cause = (
                f"{entry.unseen_table}, which the view {name} reads, was dropped or replaced by someone else."
                f" A sync that names {name} creates it again."
            )
            yield Health(state="broken", cause=cause, code="entry_missing")
        elif entry and entry.is_offline:
            cause = f"{name} is offline, since a run did not finish building it. {self._repair}"
            yield self._with_stored_cause(Health(state="broken", cause=cause, code="sync_unfinished"))
        if not self._state.dirty or context.format.points_at_versions:
            is_ours = entry and (self._own or entry.table == str(self._options.table))
            if damage := context.format.find_damage(context.publication, self._published, entry if is_ours else None):
                yield Health.of_error(damage, is_damage=True)

    def _records(self) -> Iterator[Health]:
        """Report what earlier runs have left in the state, or in the catalog table if they could not write that."""
        state, published, entry = self._state, self._published, self._context.entry()
        if state.notes.is_torn and not (self._context.format.points_at_versions or (entry and entry.slot)):
            cause = f"A sync was cut short, so queries see a mix of two versions. {self._repair}"
            yield self._with_stored_cause(Health(state="broken", cause=cause, code="sync_unfinished"))
        for stored in self._stored_errors():
            self._warnings.append(Notice(code="last_sync_failed", text=f"The last sync ended with: {stored.cause}"))
            yield stored
        if entry and entry.stale and entry.stale.text.startswith("The last sync failed") and self._own:
            self._warnings.append(Notice(code="last_sync_failed", text=entry.stale.text))
            yield Health(state="failed", cause=entry.stale.text, code=entry.stale.code)
        if state.dirty:
            self._warnings.append(
                Notice(code="sync_unfinished", text="A sync is under way, or the last did not finish.")
            )
            if _is_held(state):
                yield Health(state="behind", cause="A sync is under way.")
            elif not self._stored_errors():
                yield Health(
                    state="failed", cause="The last sync did not finish, or is taking long.", code="sync_unfinished"
                )
        if state.notes.retirement:
            yield Health(state="behind", cause="This format is retired. A sync that asks for it brings it back.")
        missing = published.missing_file if published else ""
        if (
            published
            and missing
            and not self._full
            and (is_url(missing) or not self._context.publication.table.stat(missing))
        ):
            yield from _missing_file(self._options, published)

    def _stored_errors(self) -> list[Health]:
        own = self._options.name_key
        names = [own] if own else [name.key for name in _names_meant(self._options, self._published)]
        findings = []
        for error in self._state.notes.errors_of(names):
            found = Health.of_error((Refused if error.is_refusal else BridgeError)(error.cause, code=error.code))
            findings.append(structs.replace(found, failed_at=error.time))
        return findings

    def _with_stored_cause(self, finding: Health) -> Health:
        for stored in self._stored_errors():
            return structs.replace(stored, state=finding.state, cause=f"{finding.cause} It ended with: {stored.cause}")
        return finding

    def _is_settled(self, listing: LogListing) -> bool:
        """Tell whether the log, the options and the catalog table all still match the published version."""
        published, entry, own = self._published, self._context.entry(), self._own
        if published is None or not listing.holds(published.position):
            return False
        is_pinned = self._options.pinned or published.pinned
        wanted = (self._options.version or published.version) if is_pinned else listing.latest
        if wanted != published.version or self._needs_full_run():
            return False
        if not self._options.catalog:
            return True
        if own is None or own.behind or entry is None:
            return False
        return (entry.format, entry.version, entry.metadata_file) == (
            self._context.format_name,
            own.version,
            own.metadata_file,
        )

    def _needs_full_run(self) -> bool:
        publication = self._context.publication
        unpinned = structs.replace(publication, options=structs.replace(publication.options, version=None))
        return why_full(unpinned.with_remembered_options(self._published), self._state) is not None

    def _is_known_to_be_refused(self) -> bool:
        """Tell whether a full run with these options was refused. Only another full run could say more."""
        names = [self._options.name_key] if self._options.name_key else []
        was_refused = any(error.needs_full_run for error in self._state.notes.errors_of(names))
        return was_refused and not self._changes_options()

    def _changes_options(self) -> bool:
        published = self._published
        return published is not None and self._context.publication.with_remembered_options(published).changes_options(
            published
        )

    def _pending_work(self, plan: Plan) -> Iterator[Health]:
        """Report what the next sync would do. Work that no commit and no option calls for is damage."""
        before, own, entry = self._published, self._own, self._context.entry()
        if self._full:
            yield from _missing_file(self._options, plan.published)
        if before is None:
            yield Health(state="behind", cause=_NO_STATE if entry else "It has not been published yet.")
            return
        if before.position != plan.published.position:
            yield Health(state="behind", cause=f"Version {plan.published.version} is not published yet.")
            return
        steps = [step for step in plan.steps if step.drift and step.changes]
        is_as_before = not (self._state.dirty or plan.publication.changes_options(before))
        is_as_before &= before.output in ("", plan.published.output) and before.table == plan.published.table
        files = [step.changes[0] for step in steps if step.action != "catalog"]
        if plan.wrong_partitions or files:
            cause = next(iter(plan.wrong_partitions.values())) if plan.wrong_partitions else f"A sync would {files[0]}."
            yield (
                Health(state="broken", cause=f"{cause} {self._repair}", code="output_damaged")
                if is_as_before
                else Health(state="behind", cause=cause)
            )
        elif steps:
            cause = f"A sync would {steps[0].changes[0]}."
            keeps_options = own is not None and own.options == plan.publication.options.select(tuple(own.options))
            was_right = (
                own
                and entry
                and not own.behind
                and (entry.version, entry.metadata_file) == (own.version, own.metadata_file)
            )
            is_damage = is_as_before and keeps_options and was_right and not entry.is_offline if entry else False
            yield (
                Health(state="broken", cause=f"Someone changed {own}. {cause}", code="entry_changed")
                if is_damage
                else Health(state="behind", cause=cause)
            )
        yield from _names_behind(self._options, plan.published)

    def _in_depth(self, status: Status, plan: Plan | None, published: PublishedVersion | None) -> Status:
        if plan is None:
            behind = [name for name in published.registrations if name.behind] if published else []
            self._warnings += [
                Notice(code="catalog_behind", text=f"The registered table {name} is behind.") for name in behind
            ]
            return status
        counts = self._context.format.count_files(plan.published)
        files = counts.by_partition or plan.files_by_partition or {}
        self._warnings += advice_on(plan, published, files)
        return replace(status, files=counts.total, partitions=len(files.keys() - {""}))

    def _with_other_format(self, status: Status) -> Status:
        other = self._context.other_format()
        for one in (self._context, other):
            if retirement := one.state.notes.retirement:
                status = replace(status, retired_format=one.format_name, retired_bytes=retirement.size)
        theirs = other.state.published
        if self._full and theirs and not (other.state.notes.retirement or self._options.has_both_formats):
            names = ", ".join(name.name for name in theirs.registrations) or "no name"
            text = f"The output also has {other.format_name} files, at version {theirs.version}, with {names}."
            self._warnings.append(
                Notice(code="other_format", text=f"{text} See them with --format {other.format_name}.")
            )
        return status


def _is_held(state: State) -> bool:
    return bool(state.holder) and state.expires > time.time()


def _missing_file(options: Options, published: PublishedVersion) -> Iterator[Health]:
    if published.missing_file:
        warning = missing_file_warning(resolve_path(published.missing_file, options.table), options.table)
        yield Health(state="broken", cause=f"{warning.text} {RESTORE}", code=warning.code)


def _names_meant(options: Options, published: PublishedVersion | None) -> list[Registration]:
    """Return the registrations that a report covers: that of its name, or else all of the output's."""
    registrations = published.registrations if published else ()
    if options.catalog:
        return [registration for registration in registrations if registration.key == options.name_key]
    return [registration for registration in registrations if registration.name == str(options.name)] or [
        *registrations
    ]


def _names_behind(options: Options, published: PublishedVersion) -> Iterator[Health]:
    for registration in _names_meant(options, published):
        if registration.behind:
            yield Health(state="behind", cause=f"{registration} is behind until a run names it.")
