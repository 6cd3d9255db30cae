"""Sync one publication from start to finish. Data flows one way: log, data files, format, catalog.

`make_plan` only reads, so a refusal or a broken log changes nothing. `apply` writes under the lease, and the state
moves last, so a run that is killed anywhere is finished by the next one.
"""

import logging
import time

from msgspec import Struct
from msgspec.structs import replace

from bridge.commands.context import Context, open_context, settled
from bridge.commands.result import Result, describe
from bridge.config.options import Options
from bridge.delta.log_segment import DamagedCheckpoint
from bridge.delta.paths import is_url
from bridge.delta.reader import LogReader
from bridge.delta.update import Changes, NeedsEveryFooter, NeedsSnapshot
from bridge.errors import BridgeError, OtherFormat, Refused, StorageError
from bridge.formats.format import Plan
from bridge.publication.lease import Lease, hold
from bridge.publication.notes import Notes
from bridge.publication.plan import Progress, Runner, no_progress
from bridge.publication.publication import Publication
from bridge.publication.state import CHECKS, PublishedVersion, Registration, State
from bridge.storage.store import Conflict

logger = logging.getLogger(__name__)

_ATTEMPTS = 5
_FOR_OTHER_NAMES = ("sides_taken", "would_leave_wrong")


class Depth(Struct, frozen=True, kw_only=True):
    """Says how closely a run looks, beyond what its commits call for."""

    full_because: str | None = None
    """If this gives a reason, the run is a full one."""
    every_footer: bool = False
    every_file: bool = False
    """The run checks that each data file exists."""
    probe: bool = False
    """An incremental run spends requests to check that the output exists, and which columns a served name skips."""

    @classmethod
    def asked_for(cls, *, full: bool = False, files: bool = False, probe: bool = False) -> "Depth":
        return cls(full_because="it was asked for" if full or files else None, every_footer=files, probe=probe)


def sync(
    options: Options, depth: Depth | None = None, *, dry_run: bool = False, progress: Progress = no_progress
) -> tuple[Result, PublishedVersion]:
    """Publish a table. If that fails, leave the error in the state, for `status` to find."""
    depth = depth or Depth()

    def attempt(*, trusts_state: bool) -> tuple[Result, PublishedVersion]:
        with open_context(options, trusts_state=trusts_state) as context:
            try:
                return _publish(context, depth, dry_run, progress)
            except BridgeError as error:
                if not dry_run:
                    from bridge.commands.failures import record_failure

                    before = context.state.published
                    publication = context.publication.with_defaults(before.options if before else {})
                    was_full = bool(depth.full_because or why_full(publication, context.state))
                    record_failure(context, error, was_full=was_full, opened_every_footer=depth.every_footer)
                raise

    try:
        return attempt(trusts_state=True)
    except OtherFormat:
        if options.format:
            raise
        return attempt(trusts_state=False)  # The name has moved, and this run follows it.


def _publish(context: Context, depth: Depth, dry_run: bool, progress: Progress) -> tuple[Result, PublishedVersion]:
    # Planning before the lease means that a refusal, or a table with nothing new, writes no file at all.
    # A dirty state means that another run is at work or has died, so then the plan must wait for the lease.
    state = context.state
    plan = None
    if dry_run or not state.dirty:
        plan = make_plan(context, state, depth)
        result = describe(plan, context.format, state, dry_run=dry_run)
        if dry_run:
            return result, plan.published
        if not _has_work(plan, state):
            Runner(None).run(plan.afterwards)
            return result, plan.published

    def intent(notes: Notes) -> Notes:
        return _with_purpose(notes.before_a_run(context.options.name_key), state, context.options)

    for attempt in range(_ATTEMPTS):
        try:
            with hold(context.state_file, state, intent=intent, has_files=bool(plan and plan.found_files)) as lease:
                if attempt:
                    lease.guard()  # The output stays dirty if the repair fails.
                if plan is None or lease.found.serial != state.serial:
                    plan = make_plan(context, lease.found, depth)
                result = describe(plan, context.format, lease.found, dry_run=False)
                published = apply(plan, lease, progress)
            Runner(None).run(plan.afterwards)
            return result, published
        except Conflict as conflict:
            # Whether our lease ran out or a file changed under us, only a full run can find out what is there.
            logger.info("Starting again. %s", conflict.cause)
            state = context.state_file.read()
            plan = None
            depth = replace(depth, full_because="someone else wrote at the same time")
    cause = f"Someone else keeps writing to {context.publication.options.output}."
    raise StorageError(cause, "Stop the other tool, and run again.", code="write_conflict")


def _has_work(plan: Plan, state: State) -> bool:
    has_steps = any(step.changes or step.action == "statistics" for step in plan.steps)
    return has_steps or plan.published != state.published or plan.notes != state.notes


def make_plan(context: Context, state: State, depth: Depth, *, to_report: bool = False) -> Plan:
    """Return the plan for the files and the catalog. A plan that is only `to_report` keeps to a pinned version."""
    before = state.published
    try:
        try:
            return _plan(context, state, depth, to_report)
        except Refused as refusal:
            # Another name may stand in the way only in the state, which is just a cache of the catalog.
            confirmed = context.without_departed_names(state) if refusal.code in _FOR_OTHER_NAMES else state
            if confirmed == state:
                raise
            return _plan(context, confirmed, depth, to_report)
    except Refused as refusal:
        if before and not (state.dirty or context.options.is_served or refusal.code == "foreign_commit"):
            remedy = f"Version {before.version} stays published. {refusal.remedy}"
            raise Refused(refusal.cause, remedy, code=refusal.code) from None
        raise


def _plan(context: Context, state: State, depth: Depth, to_report: bool) -> Plan:
    before = state.published
    publication, registration = _publication_of(context, state, depth)
    options = publication.options
    if to_report and before and before.pinned and not options.pinned:
        publication = replace(publication, options=replace(options, version=before.version))
    if to_report or (before and before.registrations and not options.catalog):
        publication = replace(publication, allows_maintenance=False)
    plan = _plan_files(context, publication, state, depth.full_because or why_full(publication, state))
    publication.check_options(plan.update, before, context.options)
    plan = _with_missing_file(plan, before, looks_for_all=depth.every_file)
    plan = context.plan_catalog(plan, state, registration)
    if not to_report:
        context.check_other_names(plan)
        if options.may_change_format or (options.catalog and (plan.reason or not registration)):
            from bridge.commands.handover import plan_handover

            plan = plan_handover(context, plan)
    return replace(plan, notes=_with_purpose(settled(state, options, registration).after_a_sync(), state, options))


def _with_purpose(notes: Notes, state: State, options: Options) -> Notes:
    is_only_served = options.is_served and "format" not in options.given and not options.catalog
    return replace(notes, is_only_served=is_only_served and (state.published is None or notes.is_only_served))


def _publication_of(context: Context, state: State, depth: Depth) -> tuple[Publication, Registration | None]:
    """Return the publication with all the options that are in force, and the registration that the run updates."""
    publication, registration = context.with_remembered_options(state.published)
    if publication.options.may_change_format or (publication.options.catalog and not registration):
        from bridge.commands.handover import with_kept_options

        publication = with_kept_options(context, publication, state, registration)
    if publication.options.is_served and (depth.probe or depth.full_because or why_full(publication, state)):
        from bridge.commands.inheritance import with_inherited_options

        publication = with_inherited_options(context, publication, state)
    every_footer = depth.every_footer or any(error.needs_every_footer for error in state.notes.errors)
    every_footer |= publication.opens_every_footer
    return replace(publication, opens_every_footer=every_footer, probes_output=depth.probe), registration


def apply(plan: Plan, lease: Lease, progress: Progress) -> PublishedVersion:
    """Run the plan's steps under the lease, and return the version as it is then recorded in the state."""
    before, after = lease.found.published, plan.published
    if before and not before.retired.keys() <= after.retired.keys():
        # A retired file is about to be served again. It must not keep its age if we then fail.
        still_retired = {key: since for key, since in before.retired.items() if key in after.retired}
        lease.amend(replace(before, retired=still_retired))

    runner = Runner(lease, progress)
    try:
        runner.run(plan.steps)
    except BaseException:
        has_changed_manifests = any(step.action in ("write", "delete") for step in runner.finished)
        if has_changed_manifests and any(step.drift for step in plan.steps if step not in runner.finished):
            lease.note_torn()
        raise

    now = time.time()
    after = replace(after, retired={key: since or now for key, since in after.retired.items()})
    is_news = lease.found.notes.has_lost_names and not plan.notes.has_lost_names
    lease.commit(after, plan.notes.after_a_loss() if is_news else plan.notes)
    logger.debug("Recorded version %d of %s", after.version, after.table)
    return after


def _with_missing_file(plan: Plan, before: PublishedVersion | None, *, looks_for_all: bool) -> Plan:
    """Record in the plan a data file that is missing, if it has found one, or one that was missing still is."""
    update, table = plan.update, plan.publication.table
    known = before.missing_file if before else ""
    missing = next((warning.subject for warning in plan.warnings if warning.code == "data_file_missing"), "")
    if isinstance(update, Changes):
        is_live = known in update.replay.added or all(path != known for path, _ in update.replay.removed)
        if known and is_live and (is_url(known) or not table.stat(known)):
            missing = known
    elif not missing and (looks_for_all or known):
        from bridge.delta.missing_files import missing_file_warning, missing_files

        if gone := missing_files(update.files(), table, plan.publication.options.storage_options, just_own_data=True):
            warning = missing_file_warning(gone[0], table.root)
            plan, missing = replace(plan, warnings=(*plan.warnings, warning)), warning.subject
    return replace(plan, published=replace(plan.published, missing_file=missing))


def _plan_files(context: Context, publication: Publication, state: State, full_because: str | None) -> Plan:
    """Read the log, and hand it to the format: just the changes if they are enough, and else the full snapshot."""
    options = publication.options
    before = state.published
    reader = LogReader(publication.log, with_statistics=context.format.needs_statistics(publication))
    if before and not full_because:
        try:
            changes = reader.changes_since(before.position, before.configuration)
            plan = context.format.plan(publication, changes, before)
            return replace(plan, published=publication.with_retention(plan.published))
        except NeedsSnapshot as why:
            full_because = str(why)
            if isinstance(why, NeedsEveryFooter):
                publication = replace(publication, opens_every_footer=True)

    logger.debug("Planning a full run on %s, because %s", options.table, full_because)
    while True:
        snapshot = reader.snapshot(options.version, options.timestamp)
        try:
            publication.check_source(snapshot, before)
            plan = context.format.plan(publication, snapshot, before)
            warnings = (*reader.warnings, *plan.warnings, *publication.vacuum_warnings())
            return replace(plan, reason=full_because, warnings=warnings)
        except DamagedCheckpoint as damage:
            reader.pass_over(damage)
        except NeedsEveryFooter as why:
            logger.debug("Opening every footer, because %s", why)
            publication = replace(publication, opens_every_footer=True)


def why_full(publication: Publication, state: State) -> str | None:
    """Return why the run must be a full run, or None if it can build on what is published."""
    options = publication.options
    before = state.published
    if state.dirty:
        return "an earlier run did not finish"
    if before is None:
        return "the state is damaged" if state.damaged else "there is no state from an earlier run"
    if before.table != str(options.table):
        return "the table has moved"
    if before.output not in ("", str(options.output)):
        return "the output has moved"
    if publication.changes_options(before):
        return "the options changed"
    if publication.readers and not (options.engine or before.registrations):
        return "the files have not been checked for the catalog's engines"
    if before.checks < CHECKS:
        return "this release makes checks that the last run did not"
    if any(error.needs_full_run for error in state.notes.errors):
        return "the last full run was refused"
    if options.pinned:
        return "a past snapshot was asked for"
    return None
