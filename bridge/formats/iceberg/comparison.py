"""Compare the entries that a snapshot calls for with the entries that the current manifests hold."""

from collections import Counter
from collections.abc import Iterable

import pyarrow.compute as pc

from bridge.datafiles.resolver import ServedFile
from bridge.delta.actions import DataFile
from bridge.delta.file_batch import FileBatch
from bridge.delta.update import Snapshot
from bridge.formats.iceberg.arrangement import MOST_FILES, MOST_OVERLAP, drafts_of_files, overlap
from bridge.formats.iceberg.blocks import Block, set_aside
from bridge.formats.iceberg.derived_files import DerivedFiles
from bridge.formats.iceberg.entries import ranges_of
from bridge.formats.iceberg.manifest_list import read_manifest_list
from bridge.formats.iceberg.manifests import DamagedMetadata, ManifestPair, read_entries
from bridge.formats.iceberg.revision import Revision
from bridge.formats.iceberg.table import IcebergTable
from bridge.formats.iceberg.url_ranges import UrlRanges
from bridge.formats.spool import Spool
from bridge.threads import CORES, each

_BYTES_IN_MEMORY = 32 << 20
_BLOCKS_PER_BATCH = 64
"""A batch's URLs may spread over every range, and each range reads whole blocks."""
_MANIFESTS_AT_A_TIME = 16


class Comparison:
    def __init__(self, table: IcebergTable, snapshot: Snapshot, revision: Revision) -> None:
        self._table, self._snapshot, self._spool = table, snapshot, Spool(_BYTES_IN_MEMORY)
        blocks, served = table.checks.run(self._encode_plain_files)
        self.served = served
        """Lists the files that were not simply served as they are. If every footer is opened, it lists all."""

        self.held: list[ManifestPair] = []
        self.damage: str | None = None
        self._sizes_of_delete_files: dict[str, int] = {}
        self._with_wide_ranges: set[str] = set()
        """Names the manifests whose ranges an earlier release did not narrow when it took files out."""
        held_blocks = []
        if revision.previous and revision.can_keep_manifests:
            store = table.publication.output
            try:
                pairs = read_manifest_list(store, revision.previous.snapshot)
                held_blocks = each(self._read_pair, pairs, min(store.workers, _MANIFESTS_AT_A_TIME))
                self.held = pairs
            except DamagedMetadata as damage:
                self.damage = str(damage)

        self.derived_files = DerivedFiles(table, served, self._sizes_of_delete_files)
        self.pending = [file for file in served if not self.derived_files.exist_for(file)]
        """Lists the files whose entries must wait until their copy or their delete file is written."""
        ready = sorted(filter(self.derived_files.exist_for, served), key=lambda file: file.url)
        blocks += set_aside(self.derived_files.encode(ready), self._spool, MOST_FILES // 4)
        self._ranges = UrlRanges(blocks, held_blocks)
        self.same_files = self._ranges.pairs_have_same_files

        right = [
            number
            for number, pair in enumerate(self.held)
            if number not in self._ranges.wrong_pairs and pair.data.name not in self._with_wide_ranges
        ]
        lacks_ranges = any(pair.ranges is None for pair in self.held)
        if lacks_ranges or overlap([self.held[number] for number in right]) > MOST_OVERLAP:
            right = []
        self.kept = [self.held[number] for number in right]
        self.drafts = [*self._ranges.drafts(right), *drafts_of_files(self.pending, self.derived_files)]

    def files_by_partition(self) -> dict[str, int]:
        partitions = self._table.partitions
        numbers = Counter(partitions.number_of(file.source.partition_values) for file in self.pending)
        counts: Counter[str] = Counter()
        for number, files in (numbers + self._ranges.files_by_partition).items():
            counts[partitions.names[number]] += files
        return dict(counts)

    def _encode_plain_files(self) -> tuple[tuple[list[Block], list[ServedFile]], int]:
        """Return the entries of the plain files together with how the others are served, and the number of files."""
        resolver, encoder = self._table.resolver, self._table.encoder
        blocks: list[Block] = []
        other_files: list[DataFile] = []

        def consume(stream: Iterable[FileBatch]) -> None:
            for batch in stream:
                plain, others = resolver.screen(batch)
                other_files.extend(others)
                if len(plain):
                    plain = plain.take(pc.sort_indices(plain.paths))
                    entries = encoder.encode(
                        plain, pc.binary_replace_slice(plain.paths, 0, 0, f"{resolver.table_url}/")
                    )
                    blocks.extend(set_aside(entries, self._spool, max(128, len(plain) // _BLOCKS_PER_BATCH)))

        each(consume, self._snapshot.streams(), CORES)
        served = resolver.resolve(list({file.path: file for file in other_files}.values()))
        return (blocks, served), sum(block.rows for block in blocks) + len(served)

    def _read_pair(self, pair: ManifestPair) -> list[Block]:
        entries = read_entries(self._table.publication.output, pair)
        if pair.data.existing_files and pair.ranges != ranges_of(entries, self._table.partitions):
            self._with_wide_ranges.add(pair.data.name)
        for record in entries["deletes"].drop_null().to_pylist():
            self._sizes_of_delete_files[record["url"].decode()] = record["size"]
        return set_aside(entries, self._spool, MOST_FILES // 2)
