"""Give a name its state. `status`, the watcher's metrics and the Airflow sensor all report what this module says.

This module decides how deep to look. `evidence.py` turns what it sees into findings, and the worst one is the name's
state. docs/running.md says what each depth can see.
"""

from collections.abc import Iterator
from dataclasses import replace

from msgspec import structs

from bridge.catalogs.catalog import CatalogTable
from bridge.commands.context import Context, open_context
from bridge.commands.names import registration_in
from bridge.commands.status import evidence
from bridge.commands.status.advice import advice_on, vacuum_risk
from bridge.commands.status.status import Health, Status, describe_published, worst
from bridge.commands.sync import Depth, make_plan, why_full
from bridge.config.options import Options
from bridge.delta.log_segment import LogListing
from bridge.delta.paths import is_url
from bridge.errors import BridgeError, CatalogError, LogError, Notice, Refused, StorageError
from bridge.formats.format import Plan
from bridge.publication.state import PublishedVersion

_FULL = Depth(full_because="its status is asked for", every_file=True)


def status_of(
    options: Options,
    *,
    full: bool = False,
    listed: CatalogTable | None = None,
    planning_error: BridgeError | None = None,
    raises: bool = False,
    probes_log: bool = False,
) -> Status:
    """Return how a name stands. Write nothing.

    `listed` is its catalog table from a listing, and `planning_error` is what planning its sync has just raised. Each
    spares work. With `raises`, a failure to plan is raised, and not reported. With `probes_log`, a quick status
    lists the log only if HEAD requests show a change.
    """
    with open_context(options, listed=listed) as context:
        status = _Examination(context, full, planning_error, raises).status(probes_log=probes_log)
        if status.state == "current" or not (listed or status.state == "broken"):
            return status
        if context.state_file.read(context.state).serial == context.state.serial and _agrees(context, listed):
            return status
    # A sync ran while we looked, or since the listing. What we saw may be a mix of before and after.
    with open_context(options) as context:
        return _Examination(context, full, planning_error, raises).status(probes_log=probes_log)


def health_after_sync(options: Options, published: PublishedVersion) -> Health:
    """Return what `status_of` would say of a name whose sync has just succeeded. This takes no request."""
    return worst([*evidence.missing_file(options, published), *evidence.names_behind(options, published)])


def _agrees(context: Context, listed: CatalogTable | None) -> bool:
    own = registration_in(context.state, context.options)
    return listed is None or own is None or evidence.is_as_recorded(listed, own)


class _Examination:
    """Looks at one name once. It plans a sync only if the status is a full one, or the cheap evidence calls for it."""

    def __init__(self, context: Context, full: bool, planning_error: BridgeError | None, raises: bool) -> None:
        self._context, self._full = context, full
        self._planning_error, self._raises = planning_error, raises
        self._options, self._state = context.options, context.state
        self._published = context.state.published
        self._warnings: list[Notice] = []

    def status(self, *, probes_log: bool) -> Status:
        context, published = self._context, self._published
        log = context.publication.log
        listing = None
        if published and not self._full:
            listing = log.probed_listing(published.position) if probes_log else log.listing(published.version)
        if not (published and listing and listing.holds(published.position)):
            listing = log.full_listing()

        findings = [*evidence.at_start_of_query(context), *evidence.in_records(context), *self._file_still_missing()]
        self._warnings += evidence.warnings_in_records(context)
        plan = None
        if self._full or not (self._state.dirty or self._is_settled(listing) or self._is_known_to_be_refused()):
            try:
                plan = self._plan()
            except (CatalogError, LogError, Refused, StorageError) as error:
                if self._raises and not isinstance(error, Refused):
                    raise
                findings.insert(0, self._met_again(error))
        if plan and self._full:
            findings += evidence.missing_file(self._options, plan.published)
        if plan:
            findings += evidence.in_plan(context, plan)
        elif published:
            findings += evidence.names_behind(self._options, published)

        if plan and published and published.configuration.id != plan.published.configuration.id:
            self._warnings.append(Notice(code="table_replaced", text="The table was recreated since the last sync."))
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

    def _file_still_missing(self) -> Iterator[Health]:
        """Report the data file that an earlier run found missing. A full status looks for every file itself."""
        published = self._published
        if self._full or not (published and published.missing_file):
            return
        if is_url(published.missing_file) or not self._context.publication.table.stat(published.missing_file):
            yield from evidence.missing_file(self._options, published)

    def _is_settled(self, listing: LogListing) -> bool:
        """Tell whether the log, the options and the catalog table all still match the published version."""
        published, entry = self._published, self._context.entry()
        if published is None or not listing.holds(published.position):
            return False
        is_pinned = self._options.pinned or published.pinned
        wanted = (self._options.version or published.version) if is_pinned else listing.latest
        if wanted != published.version or self._needs_full_run():
            return False
        if not self._options.catalog:
            return True
        own = registration_in(self._state, self._options)
        if own is None or own.behind or entry is None:
            return False
        return entry.format == self._context.format_name and evidence.is_as_recorded(entry, own)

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
