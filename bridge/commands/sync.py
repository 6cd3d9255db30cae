"""Sync one publication from start to finish. Data flows one way: log, data files, format, catalog.

`make_plan` only reads, so a refusal or a broken log changes nothing. `apply` writes under the lease, and the state
moves last, so a run that is killed anywhere is finished by the next one.
"""

import logging
import time

from msgspec.structs import replace

from bridge.commands.context import Context, open_context
from bridge.commands.result import Result, describe
from bridge.config.options import SHAPING_FILES, Options
from bridge.delta.log_segment import DamagedCheckpoint
from bridge.delta.reader import LogReader
from bridge.delta.update import NeedsEveryFooter, NeedsSnapshot
from bridge.errors import Refused, StorageError
from bridge.formats.format import Plan
from bridge.publication.lease import Lease, hold
from bridge.publication.plan import Progress, Runner, no_progress
from bridge.publication.publication import Publication
from bridge.publication.state import PublishedVersion, State
from bridge.storage.store import Conflict

logger = logging.getLogger(__name__)

_ATTEMPTS = 5


def sync(
    options: Options,
    *,
    full: bool = False,
    files: bool = False,
    probe: bool = False,
    dry_run: bool = False,
    progress: Progress = no_progress,
) -> tuple[Result, PublishedVersion]:
    """Publish a table. `files` opens every data file's footer. `probe` spends a request to check the output exists."""
    with open_context(options, every_footer=files, probe=probe) as context:
        try:
            return _publish(context, "it was asked for" if full or files else None, dry_run, progress)
        except Refused as refusal:
            if not dry_run:
                context.mark_stale(refusal)
            raise


def _publish(
    context: Context, full_because: str | None, dry_run: bool, progress: Progress
) -> tuple[Result, PublishedVersion]:
    # Planning before the lease means that a refusal, or a table with nothing new, writes no file at all.
    # A dirty state means that another run is at work or has died, so then the plan must wait for the lease.
    state = context.state
    plan = None
    if dry_run or not state.dirty:
        plan = make_plan(context, state, full_because)
        result = describe(plan, context.format, state, dry_run=dry_run)
        has_work = plan.published != state.published or any(step.action == "statistics" for step in plan.steps)
        if dry_run or (result.outcome == "unchanged" and not has_work):
            return result, plan.published

    for attempt in range(_ATTEMPTS):
        try:
            with hold(context.state_file, state) as lease:
                if attempt:
                    lease.guard()  # The output stays dirty if the repair fails.
                if plan is None or lease.found.serial != state.serial:
                    plan = make_plan(context, lease.found, full_because)
                result = describe(plan, context.format, lease.found, dry_run=False)
                return result, apply(plan, lease, progress)
        except Conflict as conflict:
            # Whether our lease ran out or a file changed under us, only a full run can find out what is there.
            logger.info("Starting again. %s", conflict.cause)
            state = context.state_file.read()
            plan = None
            full_because = "someone else wrote at the same time"
    cause = f"Someone else keeps writing to {context.publication.options.output}."
    raise StorageError(cause, "Stop the other tool, and run again.", code="write_conflict")


def make_plan(context: Context, state: State, full_because: str | None, *, to_report: bool = False) -> Plan:
    """Return the plan for the files and the catalog. A plan that is only `to_report` keeps to a pinned version."""
    before = state.published
    try:
        publication, registration = context.with_remembered_options(before)
        if to_report and before and before.pinned and not publication.options.pinned:
            publication = replace(publication, options=replace(publication.options, version=before.version))
        if to_report or (before and before.registrations and not context.catalog):
            publication = replace(publication, allows_maintenance=False)
        plan = _plan_files(context, publication, state, full_because or why_full(publication, state))
        publication.check_options(plan.update, before)
        plan = context.plan_catalog(plan, before, registration)
        if not to_report:
            context.check_other_names(plan)
    except Refused as refusal:
        if before and not state.dirty:
            remedy = f"Version {before.version} stays published. {refusal.remedy}"
            raise Refused(refusal.cause, remedy, code=refusal.code) from None
        raise
    return plan


def apply(plan: Plan, lease: Lease, progress: Progress) -> PublishedVersion:
    """Run the plan's steps under the lease, and return the version as it is then recorded in the state."""
    before, after = lease.found.published, plan.published
    if before and not before.retired.keys() <= after.retired.keys():
        # A retired file is about to be served again. It must not keep its age if we then fail.
        still_retired = {key: since for key, since in before.retired.items() if key in after.retired}
        lease.amend(replace(before, retired=still_retired))

    Runner(lease, progress).run(plan.steps)

    now = time.time()
    after = replace(after, retired={key: since or now for key, since in after.retired.items()})
    lease.commit(after)
    logger.debug("Recorded version %d of %s", after.version, after.table)
    return after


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
            return replace(plan, reason=full_because, warnings=(*reader.warnings, *plan.warnings))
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
    if not options.select(SHAPING_FILES).items() <= before.options.items():
        return "the options changed"
    if publication.readers and not (options.engine or before.registrations):
        return "the files have not been checked for the catalog's engines"
    if not before.output and before.configuration.may_be_mapped_after_all:
        return "an earlier release may have overlooked the column mapping"
    if options.pinned:
        return "a past snapshot was asked for"
    return None
