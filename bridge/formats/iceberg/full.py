"""Plan a full run, which makes the metadata exact whatever is there now. Manifests that are right are kept."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import pyarrow.compute as pc

from bridge.datafiles.copy.names import list_copies
from bridge.datafiles.parquet.reader import open_data_file
from bridge.datafiles.resolver import ServedFile
from bridge.delta.actions import DataFile
from bridge.delta.file_batch import ArrowArray, FileBatch
from bridge.delta.log import DeltaLog
from bridge.delta.log_segment import LogPosition
from bridge.delta.paths import resolve_path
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
    metadata_step,
    snapshot_steps,
    trimming_steps,
)
from bridge.formats.iceberg.derived_files import DerivedFiles
from bridge.formats.iceberg.entries import ManifestEntries, decode_metrics
from bridge.formats.iceberg.history import position_of, retained, sync_time
from bridge.formats.iceberg.layout import (
    COPIES,
    VERSION_HINT,
    metadata_file,
    number_from_the_clock,
    number_of_metadata_file,
)
from bridge.formats.iceberg.manifest_list import read_manifest_list
from bridge.formats.iceberg.manifests import DamagedMetadata, ManifestPair
from bridge.formats.iceberg.metadata import DELTA_VERSION, FINGERPRINT, STATISTICS, Metadata, find_latest, list_metadata
from bridge.formats.iceberg.revision import Revision, table_uuid
from bridge.formats.iceberg.table import IcebergTable
from bridge.formats.iceberg.url_ranges import UrlRanges
from bridge.publication.plan import Step
from bridge.publication.publication import Publication
from bridge.publication.state import PublishedVersion, retire
from bridge.storage.store import NoSuchFile
from bridge.threads import CORES, each, room_for_large_tables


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

    with room_for_large_tables:
        found = _Comparison(table, snapshot, revision, previous)
    if found.damage:
        revision.drop_snapshots(found.damage)
    if found.wrong_statistics:
        revision.drop_snapshots("they have wrong statistics")
    is_of_this_log = previous is not None and _is_of_this_log(previous, snapshot, publication.log)
    if previous and not is_of_this_log:
        has_same_version = _newest_position(previous).version == snapshot.position.version
        if not (has_same_version and found.same_files):  # A table that was copied back has only other fingerprints.
            revision.drop_snapshots("they are from another log")
    fault = found.wrong_statistics or _fault(table, revision, previous, highest, same_files=found.same_files)

    steps: list[Step] = []
    number = highest + 1 if is_of_this_log else max(highest + 1, number_from_the_clock())
    could_be_better = bool(found.drafts) or len(found.kept) < len(found.held)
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
    )


class _Comparison:
    """Compares the entries that a snapshot calls for with the entries that the current manifests hold."""

    def __init__(self, table: IcebergTable, snapshot: Snapshot, revision: Revision, previous: Metadata | None) -> None:
        self._partitions = table.partitions
        runs, served = table.check_files(partial(_encode_plain_files, table, snapshot))

        self.held: list[ManifestPair] = []
        self.damage: str | None = None
        held_entries = []
        if previous and revision.can_keep_manifests:
            try:
                pairs = read_manifest_list(table.publication.output, previous.snapshot)
                self.held, held_entries = pairs, table.read_entries(pairs)
            except DamagedMetadata as damage:
                self.damage = str(damage)

        self.derived_files = DerivedFiles(table, served, _sizes_of_delete_files(held_entries))
        self.pending = [file for file in served if not self.derived_files.exist_for(file)]
        """Lists the files whose entries must wait until their copy or their delete file is written."""
        ready = sorted(filter(self.derived_files.exist_for, served), key=lambda file: file.url)
        self._ranges = UrlRanges([*runs, self.derived_files.encode(ready)], held_entries)
        self.same_files = self._ranges.pairs_have_same_files
        self.wrong_statistics = None
        if table.resolver.inspects_every_file:
            self.wrong_statistics = _wrong_statistics(table, served, self._ranges.differing)

        right = [number for number in range(len(self.held)) if number not in self._ranges.wrong_pairs]
        lacks_ranges = any(pair.ranges is None for pair in self.held)
        if lacks_ranges or overlap([self.held[number] for number in right]) > MOST_OVERLAP:
            right = []
        self.kept = [self.held[number] for number in right]
        self.drafts = [*self._ranges.drafts(right), *drafts_of_files(self.pending, self.derived_files)]

    def files_by_partition(self) -> dict[str, int]:
        names = self._partitions.names
        counts = Counter(names[self._partitions.number_of(file.source.partition_values)] for file in self.pending)
        for row in pc.value_counts(self._ranges.partition_numbers()).to_pylist():
            counts[names[row["values"]]] += row["counts"]
        return dict(counts)


def _encode_plain_files(
    table: IcebergTable, snapshot: Snapshot
) -> tuple[tuple[list[ManifestEntries], list[ServedFile]], int]:
    """Return sorted runs of entries for the plain files with how the others are served, and the number of files."""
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
    served = table.resolver.resolve(list({file.path: file for file in other_files}.values()))
    return (encoded, served), sum(map(len, encoded)) + len(served)


def _wrong_statistics(table: IcebergTable, served: Sequence[ServedFile], records: ArrowArray) -> str | None:
    """Hold published records against their footers. The records that equal the wanted ones have been checked."""
    options = table.publication.options
    files = {file.url.encode(): file.source for file in served}

    def fault_of(record: Any) -> str | None:
        file = files[record["url"].as_py()]
        partition = table.partitions.encoded[table.partitions.number_of(file.partition_values)]
        published = decode_metrics(record["tail"].as_py(), partition, table.metrics_columns)
        try:
            with open_data_file(resolve_path(file.path, options.table), options.storage_options) as reader:
                columns = table.statistics.columns_at_fault(file, reader.footer, published)
        except NoSuchFile:
            return None
        return f"{columns[0].name!r} in {file.path!r}" if columns else None

    faults = sorted(filter(None, each(fault_of, records, table.publication.table.workers)))
    if not faults:
        return None
    return (
        f"Footers do not bear out the published statistics of data files ({len(faults):,}, such as {faults[0]}),"
        " so a filter may lose rows."
    )


def _sizes_of_delete_files(pairs: Sequence[ManifestEntries]) -> dict[str, int]:
    records = [record for entries in pairs for record in entries["deletes"].drop_null().to_pylist()]
    return {record["url"].decode(): record["size"] for record in records}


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
    """Plan to publish the same snapshot again, if older snapshots are due to expire or the name mapping has grown."""
    old = previous.document
    snapshots = retained(
        revision.snapshots, publication.options.retention, revision.snapshot_limit, sync_time(previous)
    )
    if len(snapshots) == len(revision.snapshots) and not revision.has_new_properties():
        return []
    document = revision.document(
        snapshots, old["snapshot-log"], old["last-sequence-number"], old["last-updated-ms"] + 1
    )
    return [metadata_step(publication.output, number, lambda runner: document)]
