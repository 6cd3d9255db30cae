"""The plan that makes the metadata exact, whatever is there now. It keeps each segment that is right as it is."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial

import pyarrow.compute as pc

from bridge.datafiles.copy.names import list_copies
from bridge.datafiles.resolver import ServedFile
from bridge.delta.actions import DataFile
from bridge.delta.file_batch import ArrowArray, FileBatch
from bridge.delta.update import Snapshot
from bridge.formats.format import Plan
from bridge.formats.iceberg.arrangement import (
    MOST_OVERLAP,
    drafts_of_files,
    merge_small,
    overlap,
)
from bridge.formats.iceberg.commit import (
    hint_steps,
    lost_snapshots,
    metadata_step,
    snapshot_steps,
    time_after,
    trimming_steps,
)
from bridge.formats.iceberg.derived_files import DerivedFiles
from bridge.formats.iceberg.entries import ManifestEntries
from bridge.formats.iceberg.layout import COPIES, VERSION_HINT, metadata_file, number_of_metadata_file
from bridge.formats.iceberg.manifest_list import read_manifest_list
from bridge.formats.iceberg.manifests import DamagedMetadata, ManifestPair, read_entries
from bridge.formats.iceberg.metadata import DELTA_VERSION, FINGERPRINT, Metadata, find_latest, list_metadata
from bridge.formats.iceberg.revision import Revision, retained, table_uuid
from bridge.formats.iceberg.table import IcebergTable
from bridge.formats.iceberg.url_ranges import UrlRanges
from bridge.publication.plan import Step
from bridge.publication.publication import Publication
from bridge.publication.state import PublishedVersion, retire
from bridge.storage.store import Store
from bridge.threads import CORES, each, room_for_large_tables


def plan_full(publication: Publication, snapshot: Snapshot, before: PublishedVersion | None) -> Plan:
    store, numbers = publication.output, list_metadata(publication.output)
    latest = find_latest(store, numbers, past_foreign=publication.options.adopt)
    is_same_table = latest and latest.document["table-uuid"] == table_uuid(snapshot.configuration.id)
    previous = latest if is_same_table else None
    table = IcebergTable(publication, snapshot, previous)
    revision = Revision(table, previous)

    with room_for_large_tables:
        runs, served = _encode_plain_files(table, snapshot)
        warnings = table.finish()
        held, held_entries = _read_current(store, revision, previous)
        derived_files = DerivedFiles(table, served, _sizes_of_delete_files(held_entries))
        pending = [file for file in served if not derived_files.exist_for(file)]
        runs.append(derived_files.encode(sorted(filter(derived_files.exist_for, served), key=lambda file: file.url)))
        url_ranges = UrlRanges(runs, held_entries)
        del held_entries

    right = [number for number in range(len(held)) if number not in url_ranges.wrong_pairs]
    if overlap([held[number] for number in right]) > MOST_OVERLAP:
        right = []
    kept = [held[number] for number in right]
    recorded = number_of_metadata_file(before.format_state["metadata_file"]) if before else None
    highest = max([*numbers, recorded or 0])  # A name is never used twice, since engines cache files by it.
    same_files = url_ranges.pairs_have_same_files
    if previous and _is_of_another_log(previous, snapshot, publication, same_files=same_files):
        revision.drop_snapshots("they are from another log")
    fault = _fault(snapshot, revision, previous, highest, same_files=same_files)
    derived_steps = derived_files.steps()
    drafts = [*url_ranges.drafts(right), *drafts_of_files(pending, derived_files)]
    steps: list[Step] = []
    if fault or pending or (publication.allows_maintenance and (drafts or len(kept) < len(held))):
        only_adds = len(kept) == len(held) and (bool(held) or not revision.snapshots)
        kept, merged = merge_small(kept, lambda group: [read_entries(store, pair) for pair in group])
        drafts += merged
        steps = snapshot_steps(table, revision, latest, highest + 1, kept=kept, drafts=drafts, only_adds=only_adds)
    elif previous and publication.allows_maintenance:
        steps = _upkeep_steps(publication, revision, previous)
    number = highest + 1 if steps else highest
    steps += trimming_steps(store, number, before) if steps else []
    steps += hint_steps(store, store.read(VERSION_HINT), number, drift=not steps)

    published = publication.record(
        snapshot,
        before,
        format_state={"metadata_file": metadata_file(number), "files": url_ranges.files + len(pending)},
        retired=retire(before.retired if before else {}, list_copies(store, COPIES).keys() - derived_files.copies),
        has_misread_files=table.resolver.found_misread_files,
    )
    return Plan(
        publication=publication,
        update=snapshot,
        steps=(*derived_steps, *steps),
        published=published,
        wrong_partitions={"": fault} if fault else {},
        warnings=(*warnings, *lost_snapshots(revision)),
        files_by_partition=_files_by_partition(table, url_ranges.partition_numbers(), pending),
    )


def _encode_plain_files(table: IcebergTable, snapshot: Snapshot) -> tuple[list[ManifestEntries], list[ServedFile]]:
    """Sorted runs of entries for the files that are served as they are, and what becomes of the others."""
    encoded = []
    other_files: list[DataFile] = []

    def consume(stream: Iterable[FileBatch]) -> None:
        for batch in stream:
            plain, others = table.resolver.screen(batch)
            other_files.extend(others)
            if len(plain):
                plain = plain.take(pc.sort_indices(plain.paths))
                urls = pc.binary_replace_slice(plain.paths, 0, 0, f"{table.resolver.table_url}/")
                encoded.append(table.encoder.encode(plain, urls))

    each(consume, snapshot.streams(), CORES)
    return encoded, table.resolver.resolve(list({file.path: file for file in other_files}.values()))


def _read_current(
    store: Store, revision: Revision, previous: Metadata | None
) -> tuple[list[ManifestPair], list[ManifestEntries]]:
    """The current snapshot's segments and their entries, if any could be kept."""
    if not (previous and revision.can_keep_manifests):
        return [], []
    try:
        pairs = read_manifest_list(store, previous.snapshot)
        return pairs, each(partial(read_entries, store), pairs, min(store.workers, 4 * CORES))
    except DamagedMetadata as damage:
        revision.drop_snapshots(str(damage))
        return [], []


def _sizes_of_delete_files(pairs: Sequence[ManifestEntries]) -> dict[str, int]:
    records = [record for entries in pairs for record in entries["deletes"].drop_null().to_pylist()]
    return {record["url"].decode(): record["size"] for record in records}


def _is_of_another_log(previous: Metadata, snapshot: Snapshot, publication: Publication, *, same_files: bool) -> bool:
    """As after a restore from a backup. Its tags would then name versions that the table does not have."""
    summary, position = previous.snapshot["summary"], snapshot.position
    if int(summary[DELTA_VERSION]) == position.version:
        return summary[FINGERPRINT] != position.fingerprint and not same_files
    return int(summary[DELTA_VERSION]) > position.version and not publication.options.pinned


def _fault(
    snapshot: Snapshot, revision: Revision, previous: Metadata | None, highest: int, *, same_files: bool
) -> str | None:
    """What a query would get wrong now. Bounds that differ, as after a column was dropped, are no fault."""
    if previous is None:
        return "The Iceberg metadata is missing, or is another table's."
    if previous.number != highest:
        return f"{metadata_file(highest)} is missing, damaged or not ours."
    summary, position = previous.snapshot["summary"], snapshot.position
    if summary[DELTA_VERSION] != str(position.version):
        return f"The Iceberg metadata is at version {summary[DELTA_VERSION]}."
    if revision.is_redefined():
        return f"The Iceberg metadata is wrong: {revision.why_snapshots_go or 'it has other columns'}."
    if not same_files or summary[FINGERPRINT] != position.fingerprint:
        return "The Iceberg metadata lists other files, or is from another log."
    return None


def _upkeep_steps(publication: Publication, revision: Revision, previous: Metadata) -> list[Step]:
    """The same snapshot again, if older ones are due to expire or the name mapping has grown."""
    now = time_after(previous)
    snapshots = retained(revision.snapshots, publication.options.retention, now)
    if len(snapshots) == len(revision.snapshots) and not revision.has_new_properties():
        return []
    document = revision.document(snapshots, previous.document["last-sequence-number"], now)
    return [metadata_step(publication.output, previous.number + 1, lambda runner: document)]


def _files_by_partition(table: IcebergTable, numbers: ArrowArray, pending: Sequence[ServedFile]) -> dict[str, int]:
    partitions = table.partitions
    counts = Counter(partitions.names[partitions.number_of(file.source.partition_values)] for file in pending)
    for row in pc.value_counts(numbers).to_pylist():
        counts[partitions.names[row["values"]]] += row["counts"]
    return dict(counts)
