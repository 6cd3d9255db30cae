"""Give the warnings of a full status: what is wrong with a table now, and what may go wrong with it."""

from collections.abc import Mapping

from bridge.commands.verify.verification import catalog_problems
from bridge.delta.log import DeltaLog
from bridge.delta.log_segment import LogListing
from bridge.delta.replay import replay_commits
from bridge.engines.columns import check_columns, served_columns
from bridge.engines.profiles import ENGINES
from bridge.errors import Notice, Refused
from bridge.formats.format import Plan, how_to_repair
from bridge.publication.state import PublishedVersion

CROWDED = 1000


def advice_on(plan: Plan, published: PublishedVersion | None, files_by_partition: Mapping[str, int]) -> list[Notice]:
    return [*_drift(plan, published), *plan.warnings, *_crowding(files_by_partition), *_other_engines(plan)]


def _drift(plan: Plan, published: PublishedVersion | None) -> list[Notice]:
    warnings = []
    if published and published.version == plan.published.version and plan.wrong_partitions:
        text = f"Manifests differ from the log. {how_to_repair(plan.publication, published)}"
        warnings.append(Notice(code="drift", text=text))
    return warnings + [Notice(code="catalog_behind", text=problem) for problem in catalog_problems(plan)]


def vacuum_risk(log: DeltaLog, listing: LogListing, published: PublishedVersion) -> list[Notice]:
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
