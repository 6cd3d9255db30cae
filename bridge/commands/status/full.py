"""Examine one table in depth: find what a full run would change, and what an engine would fail on."""

from collections.abc import Mapping
from dataclasses import replace

from bridge.commands.context import open_context
from bridge.commands.status.status import Status, describe_published, with_pending_work
from bridge.commands.sync import make_plan
from bridge.commands.verify.verification import catalog_problems
from bridge.config.options import Options
from bridge.delta.log import DeltaLog
from bridge.delta.log_segment import LogListing
from bridge.delta.replay import replay_commits
from bridge.engines.columns import check_columns, served_columns
from bridge.engines.profiles import ENGINES
from bridge.errors import Notice, Refused
from bridge.formats.format import Plan
from bridge.publication.state import PublishedVersion

CROWDED = 1000


def full_status(options: Options) -> Status:
    warnings: list[Notice] = []
    plan = refused = None
    with open_context(options) as context:
        publication = context.publication
        state = context.state
        listing = publication.log.full_listing()
        recorded = context.catalog.read_back(options.name) if context.catalog and options.name else None
        if state.dirty:
            warnings.append(Notice(code="sync_unfinished", text="A sync is under way, or the last one did not finish."))
        try:
            plan = make_plan(context, state, "its status is asked for", to_report=True)
            context.check_other_names(plan)
        except Refused as refusal:
            refused = refusal
            warnings.append(refusal.as_warning())

    published = state.published
    if plan and published and published.configuration.id != plan.published.configuration.id:
        text = "The manifests are those of an earlier table in this place."
        warnings.append(Notice(code="table_replaced", text=text))
        published = None
    status = describe_published(publication, published, listing, plan.published.version if plan else None)
    status = status.with_catalog_table(recorded)
    if plan:
        counts = context.format.count_files(plan.published)
        files = counts.by_partition or plan.files_by_partition or {}
        status = replace(status, files=counts.total, partitions=len(files.keys() - {""}))
        status = with_pending_work(status, plan, state)
        warnings += [*_drift(plan, published), *plan.warnings, *_crowding(files), *_other_engines(plan)]
    elif published:
        behind = [registration for registration in published.registrations if registration.behind]
        warnings += [Notice(code="catalog_behind", text=f"The registered table {name} is behind.") for name in behind]
    if published:
        warnings += _vacuum_risk(publication.log, listing, published)
    return (status.with_error(refused) if refused else status).warned(warnings)


def _drift(plan: Plan, published: PublishedVersion | None) -> list[Notice]:
    warnings = []
    if published and published.version == plan.published.version and plan.wrong_partitions:
        pin = f" --version {published.version}" if published.pinned else ""
        warnings.append(Notice(code="drift", text=f"Manifests differ from the log. Run `regenerate --full{pin}`."))
    return warnings + [Notice(code="catalog_behind", text=problem) for problem in catalog_problems(plan)]


def _vacuum_risk(log: DeltaLog, listing: LogListing, published: PublishedVersion) -> list[Notice]:
    """Warn if VACUUM may delete, or may have deleted, files that the published version lists."""
    commits = listing.commits_between(published.version, listing.latest)
    if commits is None:
        text = "The log was cleaned past the published version, so VACUUM may have deleted published files."
        return [Notice(code="vacuum_risk", text=text)]
    replay = replay_commits(log.store, commits)
    removed = {path for path, _ in replay.removed} - replay.added.keys()
    if not removed:
        return []
    text = f"Published files are no longer in the table ({len(removed):,}), so VACUUM may delete them."
    return [Notice(code="vacuum_risk", text=text)]


def _crowding(files_by_partition: Mapping[str, int]) -> list[Notice]:
    crowded = {folder: files for folder, files in files_by_partition.items() if files > CROWDED}
    if not crowded:
        return []
    worst = max(crowded, key=crowded.__getitem__)
    text = (
        f"Partitions have over {CROWDED:,} files ({len(crowded):,}; {worst or 'the table'} has {crowded[worst]:,})."
        " OPTIMIZE would speed up queries."
    )
    return [Notice(code="many_files", text=text)]


def _other_engines(plan: Plan) -> list[Notice]:
    """Warn of the columns that each engine would refuse, if no engine is named."""
    options = plan.publication.options
    if options.engine or options.format != "symlink":
        return []
    warnings = []
    for engine in ENGINES.values():
        try:
            check_columns(served_columns(plan.published.configuration, options), engine)
        except Refused as refusal:
            warnings.append(Notice(code="engine_limit", text=refusal.cause))
    return warnings
