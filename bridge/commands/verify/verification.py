"""Check that the manifests, the catalog and the engine agree with the log."""

from collections.abc import Mapping
from contextlib import closing

from bridge.commands.clients.registry import one_address, open_client
from bridge.commands.context import open_context
from bridge.commands.result import Verification
from bridge.commands.sync import Depth, make_plan
from bridge.config.options import Options
from bridge.datafiles.parquet.reader import open_data_file
from bridge.delta.actions import DataFile
from bridge.delta.missing_files import missing_files
from bridge.delta.paths import resolve_path
from bridge.delta.statistics import FileStatistics
from bridge.delta.update import Snapshot
from bridge.errors import RESTORE, LogError, UsageError
from bridge.formats.format import Plan
from bridge.publication.publication import Publication
from bridge.storage.store import NoSuchFile
from bridge.threads import each


def verify_table(
    options: Options, files: bool = False, engines: Mapping[str, str | None] | None = None
) -> tuple[Verification, list[str]]:
    """Return what was found, and advice on it. `engines` may hold the address of one engine to query, by its kind."""
    engine = one_address(engines or {})
    if engine and not options.name:
        raise UsageError(f"--{engine[0]} needs the table's name in the engine.", "Add --name DB.TABLE.")
    with open_context(options) as context:
        plan = make_plan(
            context, context.state, Depth(full_because="it is verified", every_footer=files), to_report=True
        )
    snapshot = plan.update
    assert isinstance(snapshot, Snapshot)

    partitions = tuple(sorted(plan.wrong_partitions))
    problems = [plan.wrong_partitions[folder] for folder in partitions]
    for step in plan.steps:
        if step.drift and step.action in ("copy", "upkeep"):
            problems += [f"The output is not whole: a sync would {change}." for change in step.changes]
    problems += catalog_problems(plan)
    advice = []
    if problems:
        flags = "--files" if files or plan.published.has_misread_files else "--full"
        if plan.published.pinned:
            flags += f" --version {plan.published.version}"
        advice.append(f"`regenerate {flags}` repairs the manifests, and the catalog if it names it.")
    if files:
        faults = _faults_of_files(plan.publication, snapshot)
        problems += faults
        if faults:
            advice.append(RESTORE)
    if engine:
        from bridge.commands.verify.engine_check import compare_with_engine

        with closing(open_client(*engine, plan.publication.options)) as client:
            faults = compare_with_engine(plan.publication, snapshot, client)
        problems += faults
        if faults and not advice:
            advice.append("Check the table's definition in the engine, and the settings in docs/engines.")
    found = Verification(str(options.table), plan.published.version, partitions, tuple(problems))
    found.format = plan.publication.options.format
    if context.state.published:
        found.metadata_location = context.format.metadata_location(plan.publication, context.state.published)
    return found, advice


def _faults_of_files(publication: Publication, snapshot: Snapshot) -> list[str]:
    """Report missing data files and deletion vectors, and footers that do not agree with the log."""
    options = publication.options
    files = list(snapshot.with_statistics().files())
    gone = missing_files(files, publication.table, options.storage_options)

    def fault_of(file: DataFile) -> str | None:
        location = resolve_path(file.path, options.table)
        try:
            with open_data_file(location, options.storage_options) as reader:
                rows = reader.footer.rows
                logged = FileStatistics(file.statistics).rows
        except NoSuchFile:
            return None
        except LogError as error:
            return error.cause
        if logged not in (None, rows):
            return f"The data file {location} has {rows:,} rows, and the log says {logged:,}."
        return None

    faults = sorted(fault for fault in each(fault_of, files, publication.table.workers) if fault)
    return [*(f"The data file {file} is missing." for file in gone), *faults]


def catalog_problems(plan: Plan) -> list[str]:
    """Report how the named catalog is behind, or with no catalog named, which registered names are behind."""
    if plan.publication.options.catalog:
        changes = [change for step in plan.steps if step.drift and step.action == "catalog" for change in step.changes]
        return [f"The catalog is behind: a sync would {change}." for change in changes]
    return [
        f"The registered table {registration} is behind, at version {registration.version}, until a run names it."
        for registration in plan.other_registrations
        if registration.behind
    ]
