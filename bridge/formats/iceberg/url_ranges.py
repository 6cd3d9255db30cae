"""Sort all of a table's entries by URL, and compare them with the existing manifests, one range of URLs at a time.

The wanted entries and those of the manifests both come as sorted blocks. A range needs only the blocks that reach into
it, so it can be merged and compared on its own: on any core, and with the rest of the table on disk.
"""

import threading
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from bridge.delta.file_batch import ArrowArray
from bridge.formats.iceberg.arrangement import MOST_FILES, even_parts
from bridge.formats.iceberg.blocks import Block
from bridge.formats.iceberg.entries import ENTRIES, ManifestEntries, urls_of
from bridge.formats.iceberg.manifests import Draft
from bridge.threads import CORES, each

_BYTES_PER_RANGE = 12 << 20


class _UrlRange:
    """Holds the URLs from `start` up to `end`. None stands for no limit."""

    def __init__(self, start: bytes | None, end: bytes | None) -> None:
        self._start, self._end = start, end
        self.wanted: list[Block] = []
        self.held: list[tuple[int, Block]] = []
        """Lists the blocks of the existing manifest pairs, each after its pair's number."""
        self.wrong: set[int] = set()
        """Numbers the pairs that have an entry in this range which is not exactly as it should be."""
        self.has_same_files = True

    def compare(self) -> Counter[int]:
        """Sort the wanted entries, and find them in the pairs. Returns the number of files in each partition."""
        wanted = _read(self.wanted)
        all_urls = urls_of(wanted).combine_chunks()
        order = self._rows_within(all_urls)
        order = order.take(pc.sort_indices(all_urls.take(order)))
        urls = all_urls.take(order)
        repeats = pc.equal(urls[1:], urls[:-1]) if len(urls) > 1 else None
        if repeats is not None and repeats.true_count:  # A repeated entry would repeat its file's rows.
            is_first = pa.concat_arrays([pa.array([True]), pc.invert(repeats)])
            order, urls = order.filter(is_first), urls.filter(is_first)
        self._order = order
        self._holders: ArrowArray = None
        """Gives for each row in `_order` the number of the pair that has an entry for its URL, or null."""
        self.has_same_files = not len(order)
        if self.held:
            self._find_in_pairs(wanted, urls)
        counts = pc.value_counts(wanted["partition"].take(order))
        return Counter(dict(zip(counts.field("values").to_pylist(), counts.field("counts").to_pylist(), strict=True)))

    def drafts(self, kept: ArrowArray) -> list[Draft]:
        rows = self._order if self._holders is None else self._order.filter(pc.invert(pc.is_in(self._holders, kept)))
        parts = list(even_parts(len(rows)))
        shared = _SharedEntries(self.wanted, rows, len(parts))
        return [Draft(files=end - start, entries=partial(shared.part, start, end)) for start, end in parts]

    def _find_in_pairs(self, wanted: ManifestEntries, urls: ArrowArray) -> None:
        found = _read([block for _, block in self.held])
        numbers = pa.concat_arrays([pa.repeat(pa.scalar(n, pa.int32()), block.rows) for n, block in self.held])
        found_urls = urls_of(found).combine_chunks()
        within = self._rows_within(found_urls)
        places, numbers = pc.index_in(found_urls.take(within), urls), numbers.take(within)
        rows = self._order.take(places)
        is_right = rows.is_valid()
        for record, piece in (("data", "tail"), ("deletes", "url"), ("deletes", "tail")):
            if wanted[record].null_count == len(wanted) and found[record].null_count == len(found):
                continue
            should_be = pc.struct_field(wanted[record], piece).take(rows)
            there = pc.struct_field(found[record], piece).take(within)
            is_right = pc.and_(is_right, pc.equal(should_be.fill_null(b""), there.fill_null(b"")))
        self._holders = numbers.take(pc.index_in(pa.arange(0, len(urls)).cast(pa.int32()), places))
        self.wrong = set(numbers.filter(pc.invert(is_right)).unique().to_pylist())
        self.has_same_files = not (rows.null_count or self._holders.null_count)

    def _rows_within(self, urls: ArrowArray) -> ArrowArray:
        is_within = pc.greater_equal(urls, pa.scalar(self._start or b"", urls.type))
        if self._end is not None:
            is_within = pc.and_(is_within, pc.less(urls, pa.scalar(self._end, urls.type)))
        return pc.indices_nonzero(is_within).cast(pa.int32())


class _SharedEntries:
    """Reads a range's entries for the first of its drafts that is written, and lets go of them after the last."""

    def __init__(self, blocks: Sequence[Block], rows: ArrowArray, parts: int) -> None:
        self._blocks, self._rows, self._parts_left = blocks, rows, parts
        self._mutex = threading.Lock()
        self._entries: ManifestEntries = None

    def part(self, start: int, end: int) -> ManifestEntries:
        with self._mutex:
            entries = _read(self._blocks).take(self._rows) if self._entries is None else self._entries
            self._parts_left -= 1
            self._entries = entries if self._parts_left > 0 else None
        return entries.slice(start, end - start)


class UrlRanges:
    def __init__(self, wanted: Sequence[Block], pairs: Sequence[Sequence[Block]]) -> None:
        held = [block for blocks in pairs for block in blocks]
        cuts = _cuts(max(wanted, held, key=lambda blocks: sum(block.size for block in blocks)))
        self._ranges = [_UrlRange(start, end) for start, end in pairwise([None, *cuts, None])]

        def ranges_of(block: Block) -> list[_UrlRange]:
            return self._ranges[bisect_right(cuts, block.first) : bisect_right(cuts, block.last) + 1]

        for block in wanted:
            for url_range in ranges_of(block):
                url_range.wanted.append(block)
        for number, blocks in enumerate(pairs):
            for block in blocks:
                for url_range in ranges_of(block):
                    url_range.held.append((number, block))

        self.files_by_partition: Counter[int] = Counter()
        """Counts the wanted files by the number of their partition."""
        mutex = threading.Lock()

        def compare(url_range: _UrlRange) -> None:
            counts = url_range.compare()
            with mutex:
                self.files_by_partition.update(counts)

        each(compare, self._ranges, CORES)
        self.wrong_pairs = {number for url_range in self._ranges for number in url_range.wrong}
        self.pairs_have_same_files = all(url_range.has_same_files for url_range in self._ranges)

    def drafts(self, kept: Sequence[int]) -> list[Draft]:
        """Draft manifests for the entries that the `kept` pairs lack."""
        return [draft for url_range in self._ranges for draft in url_range.drafts(pa.array(kept, pa.int32()))]


def _cuts(blocks: Sequence[Block]) -> list[bytes]:
    """Return the URLs at which ranges start, apart from the first range."""
    cuts, rows, size = set(), 0, 0
    for block in sorted(blocks, key=lambda block: block.first):
        if size >= _BYTES_PER_RANGE and rows >= MOST_FILES:
            cuts.add(block.first)
            rows = size = 0
        rows += block.rows
        size += block.size
    return sorted(cuts)


def _read(blocks: Sequence[Block]) -> ManifestEntries:
    return pa.Table.from_batches([block.read() for block in blocks], ENTRIES)
