"""Plan a full run, which makes the metadata exact whatever is there now. Manifests that are right are kept."""

from contextlib import nullcontext

from bridge.datafiles.copy.names import list_copies
from bridge.delta.log import DeltaLog
from bridge.delta.log_segment import LogPosition
from bridge.delta.update import NeedsEveryFooter, Snapshot
from bridge.formats.format import Plan
from bridge.formats.iceberg.arrangement import merge_small
from bridge.formats.iceberg.audit import find_wrong_statistics
from bridge.formats.iceberg.commit import hint_steps, metadata_step, snapshot_steps, trimming_steps
from bridge.formats.iceberg.comparison import Comparison
from bridge.formats.iceberg.file_checks import FOOTERS_OPENED_IN_DOUBT
from bridge.formats.iceberg.history import position_of, retained, sync_time
from bridge.formats.iceberg.layout import (
    COPIES,
    VERSION_HINT,
    metadata_file,
    number_from_the_clock,
    number_of_metadata_file,
)
from bridge.formats.iceberg.metadata import DELTA_VERSION, FINGERPRINT, STATISTICS, Metadata, find_latest, list_metadata
from bridge.formats.iceberg.revision import Revision, table_uuid
from bridge.formats.iceberg.table import IcebergTable
from bridge.publication.plan import Step
from bridge.publication.publication import Publication
from bridge.publication.state import PublishedVersion, retire
from bridge.threads import room_for_large_tables


def plan_full(publication: Publication, snapshot: Snapshot, before: PublishedVersion | None) -> Plan:
    store = publication.output
    numbers = list_metadata(store)
    recorded = number_of_metadata_file(before.format_state["metadata_file"]) if before else None
    highest = max([*numbers, recorded or 0])  # A name is never used twice, since engines cache files by it.
    latest = find_latest(store, numbers, past_foreign=publication.options.adopt)
    is_same_table = latest and latest.document["table-uuid"] == table_uuid(snapshot.configuration.id)
    previous = latest if is_same_table else None
    table = IcebergTable(publication, snapshot, previous)
    revision = Revision(table, previous)

    with room_for_large_tables if snapshot.may_be_large else nullcontext():
        found = Comparison(table, snapshot, revision)
    if found.damage:
        revision.drop_snapshots(found.damage)
    wrong_statistics = _audit(table, revision, found)
    if wrong_statistics:
        revision.drop_snapshots("they have wrong statistics")
    is_of_this_log = previous is not None and _is_of_this_log(previous, snapshot, publication.log)
    if previous and not is_of_this_log:
        has_same_version = _newest_position(previous).version == snapshot.position.version
        if not (has_same_version and found.same_files):  # A table that was copied back has only other fingerprints.
            revision.drop_snapshots("they are from another log")
    fault = wrong_statistics or _fault(table, revision, previous, highest, same_files=found.same_files)

    steps: list[Step] = []
    number = highest + 1 if is_of_this_log else max(highest + 1, number_from_the_clock())
    could_be_better = bool(found.drafts) or len(found.kept) < len(found.held)
    could_be_better |= previous is not None and previous.is_from_an_earlier_release
    if fault or found.pending or (publication.allows_maintenance and could_be_better):
        only_adds = len(found.kept) == len(found.held) and (bool(found.held) or not revision.snapshots)
        kept, merged = merge_small(found.kept, table.read_entries)
        drafts = [*found.drafts, *merged]
        operation = "append" if only_adds else "overwrite"
        steps = snapshot_steps(
            table,
            revision,
            latest,
            number,
            kept=kept,
            drafts=drafts,
            operation=operation,
            reuses_files=found.derived_files.reuses_files,
        )
    elif previous and publication.allows_maintenance:
        steps = _upkeep_steps(publication, revision, previous, number)
    if steps:
        steps += trimming_steps(store, number, before)
    else:
        number = highest
    steps += hint_steps(store, store.read(VERSION_HINT), number, drift=not steps)

    files_by_partition = found.files_by_partition()
    unused_copies = list_copies(store, COPIES).keys() - found.derived_files.copies
    published = publication.record(
        snapshot,
        before,
        format_state={"metadata_file": metadata_file(number), "files": sum(files_by_partition.values())},
        retired=retire(before.retired if before else {}, unused_copies),
        has_misread_files=table.resolver.found_misread_files,
    )
    return Plan(
        publication=publication,
        update=snapshot,
        steps=(*found.derived_files.steps(), *steps),
        published=published,
        wrong_partitions={"": fault} if fault else {},
        warnings=(*table.warnings(), *revision.warnings()),
        files_by_partition=files_by_partition,
        found_files=bool(numbers),
    )


def _audit(table: IcebergTable, revision: Revision, found: Comparison) -> str | None:
    """Check what earlier runs published: all of it with `files`, and else only a small table's, if in doubt."""
    previous = revision.previous
    if previous is None:
        return None
    if table.publication.opens_every_footer:
        return find_wrong_statistics(table, revision.snapshots, found.served, limit=None)
    # Someone who changes the source of the statistics may have seen a wrong answer.
    is_in_doubt = previous.document["properties"].get(STATISTICS) != table.statistics_source
    if not is_in_doubt or int(previous.snapshot["summary"]["total-data-files"]) > FOOTERS_OPENED_IN_DOUBT:
        return None
    if find_wrong_statistics(table, revision.snapshots, found.served, limit=FOOTERS_OPENED_IN_DOUBT):
        raise NeedsEveryFooter("published statistics are wrong")
    return None


def _newest_position(metadata: Metadata) -> LogPosition:
    """Return the highest version that has a snapshot. It is not the current one if a past version was pinned."""
    return max(map(position_of, reversed(metadata.document["snapshots"])), key=lambda position: position.version)


def _is_of_this_log(previous: Metadata, snapshot: Snapshot, log: DeltaLog) -> bool:
    """Tell whether the metadata's history is still the log's. After a restore, its tags would name wrong versions."""
    newest = _newest_position(previous)
    if newest == snapshot.position:
        return True
    listing = log.listing(newest.version)
    was_cleaned = newest.version < listing.latest and newest.version not in listing.commits
    return was_cleaned or listing.holds(newest)


def _fault(
    table: IcebergTable, revision: Revision, previous: Metadata | None, highest: int, *, same_files: bool
) -> str | None:
    """Say what a query would get wrong now. Bounds that differ, as after a column was dropped, are not a fault."""
    if previous is None:
        return "The Iceberg metadata is missing, or is another table's."
    if previous.number != highest:
        return f"{metadata_file(highest)} is missing, damaged or not ours."
    summary, position = previous.snapshot["summary"], table.update.position
    if summary[DELTA_VERSION] != str(position.version):
        return f"The Iceberg metadata is at version {summary[DELTA_VERSION]}."
    if revision.is_redefined():
        return f"The Iceberg metadata is wrong: {revision.why_snapshots_go or 'it has other columns'}."
    if previous.document["properties"].get(STATISTICS, "log") != table.statistics_source:
        return "The Iceberg metadata takes its statistics from another source."
    if not same_files or summary[FINGERPRINT] != position.fingerprint:
        return "The Iceberg metadata lists other files, or is from another log."
    return None


def _upkeep_steps(publication: Publication, revision: Revision, previous: Metadata, number: int) -> list[Step]:
    """Plan to publish the same snapshot again, if older ones expire, it is now pinned, or a property is new."""
    old = previous.document
    snapshots = retained(
        revision.snapshots, publication.options.retention, revision.snapshot_limit, sync_time(previous)
    )
    log = [] if publication.options.pinned else old["snapshot-log"]
    if len(snapshots) == len(revision.snapshots) and log == old["snapshot-log"] and not revision.has_new_properties():
        return []
    document = revision.document(snapshots, log, old["last-sequence-number"], old["last-updated-ms"] + 1)
    return [metadata_step(publication.output, number, lambda runner: document)]
