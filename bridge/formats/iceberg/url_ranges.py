"""Sort all of a table's entries by URL, and compare them with the existing manifests, one range of URLs at a time.

Entries come as sorted runs, and a manifest is sorted too. When both are cut at the same URLs, each range can be merged
and compared on its own: in the processor's cache, on any core, and with no second copy of all entries.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from bridge.delta.file_batch import ArrowArray
from bridge.formats.iceberg.arrangement import MOST_FILES
from bridge.formats.iceberg.entries import ENTRIES, RECORD, ManifestEntries, urls_of
from bridge.formats.iceberg.manifests import Draft
from bridge.threads import CORES, each

_SAMPLE_EVERY = 32
_SAMPLES_PER_RANGE = (MOST_FILES * 15 // 16) // _SAMPLE_EVERY


class _UrlRange(Struct, frozen=True, kw_only=True):
    pieces: Sequence[ManifestEntries]
    order: ArrowArray
    """Orders the rows of the pieces by URL. A repeated entry is left out, since it would repeat its file's rows."""
    holders: ArrowArray
    """Gives for each row in `order` the number of the pair that has an entry for its URL, or null."""
    wrong: set[int]
    """Numbers the pairs that have an entry in this range which is not exactly as it should be."""
    has_stale_entries: bool
    """Says whether one of those entries is for a file that is not wanted at all."""
    differing: ArrowArray
    """Holds the pairs' records for the files that are wanted, but with another entry."""


class UrlRanges:
    def __init__(self, runs: Sequence[ManifestEntries], pairs: Sequence[ManifestEntries]) -> None:
        samples = [urls_of(run).take(pa.arange(0, len(run), _SAMPLE_EVERY)) for run in runs]
        sample = pa.concat_arrays([pa.array([], pa.large_binary()), *(c for urls in samples for c in urls.chunks)])
        self._cuts: list[bytes] = sample.sort()[_SAMPLES_PER_RANGE::_SAMPLES_PER_RANGE].to_pylist()
        wanted: list[list[ManifestEntries]] = [[] for _ in range(len(self._cuts) + 1)]
        held: list[dict[int, ManifestEntries]] = [{} for _ in wanted]
        for run in runs:
            for url_range, piece in self._cut(run):
                wanted[url_range].append(piece)
        for number, pair in enumerate(pairs):
            for url_range, piece in self._cut(pair):
                held[url_range][number] = piece
        self._ranges = each(lambda number: _merge(wanted[number], held[number]), range(len(wanted)), CORES)

        self.wrong_pairs = {number for url_range in self._ranges for number in url_range.wrong}
        self.differing = pa.chunked_array([url_range.differing for url_range in self._ranges], RECORD)
        self.pairs_have_same_files = not any(one.has_stale_entries or one.holders.null_count for one in self._ranges)

    def drafts(self, kept: Sequence[int]) -> list[Draft]:
        """Draft manifests for the entries that the `kept` pairs lack."""
        groups: list[list[tuple[_UrlRange, ArrowArray]]] = []
        sizes: list[int] = []
        numbers = pa.array(kept, pa.int32())
        for url_range in self._ranges:
            rows = url_range.order.filter(pc.invert(pc.is_in(url_range.holders, numbers)))
            if not len(rows):
                continue
            if not groups or sizes[-1] + len(rows) > MOST_FILES:
                groups.append([])
                sizes.append(0)
            groups[-1].append((url_range, rows))
            sizes[-1] += len(rows)
        return [Draft(files=size, entries=partial(_take, group)) for size, group in zip(sizes, groups, strict=True)]

    def partition_numbers(self) -> ArrowArray:
        """Return the partition number of every file."""
        numbers = [_joined(url_range.pieces)["partition"].take(url_range.order) for url_range in self._ranges]
        return pa.chunked_array([chunk for column in numbers for chunk in column.chunks], pa.int32())

    def _cut(self, run: ManifestEntries) -> Iterator[tuple[int, ManifestEntries]]:
        """Cut a sorted run, and yield each piece after the number of its range."""
        if not len(run):
            return
        urls = urls_of(run)
        first, last = (bisect_right(self._cuts, urls[row].as_py()) for row in (0, len(urls) - 1))
        starts = [0]
        for cut in self._cuts[first:last]:
            starts.append(bisect_left(urls, cut, starts[-1], key=lambda url: url.as_py()))
        for number, (start, end) in enumerate(pairwise([*starts, len(run)]), first):
            if start < end:
                yield number, run.slice(start, end - start)


def _merge(pieces: Sequence[ManifestEntries], held: dict[int, ManifestEntries]) -> _UrlRange:
    wanted = _joined(pieces)
    urls = urls_of(wanted).combine_chunks()
    order = pc.sort_indices(urls)
    urls = urls.take(order)
    repeats = pc.equal(urls[1:], urls[:-1]) if len(urls) > 1 else None
    if repeats is not None and repeats.true_count:
        is_first = pa.concat_arrays([pa.array([True]), pc.invert(repeats)])
        order, urls = order.filter(is_first), urls.filter(is_first)
    if not held:
        return _UrlRange(
            pieces=pieces,
            order=order,
            holders=pa.nulls(len(order), pa.int32()),
            wrong=set(),
            has_stale_entries=False,
            differing=pa.array([], RECORD),
        )

    found = _joined(list(held.values()))
    numbers = pa.concat_arrays([pa.repeat(pa.scalar(n, pa.int32()), len(piece)) for n, piece in held.items()])
    rows = order.take(pc.index_in(urls_of(found), urls))
    is_right = rows.is_valid()
    for record, piece in (("data", "tail"), ("deletes", "url"), ("deletes", "tail")):
        should_be = pc.struct_field(wanted[record], piece).take(rows)
        there = pc.struct_field(found[record], piece)
        is_right = pc.and_(is_right, pc.equal(should_be.fill_null(b""), there.fill_null(b"")))
    return _UrlRange(
        pieces=pieces,
        order=order,
        holders=numbers.take(pc.index_in(urls, urls_of(found))),
        wrong=set(numbers.filter(pc.invert(is_right)).unique().to_pylist()),
        has_stale_entries=rows.null_count > 0,
        differing=found["data"].filter(pc.and_not(rows.is_valid(), is_right)).combine_chunks(),
    )


def _joined(pieces: Sequence[ManifestEntries]) -> ManifestEntries:
    return pa.concat_tables(pieces) if pieces else ENTRIES.empty_table()


def _take(group: Sequence[tuple[_UrlRange, ArrowArray]]) -> ManifestEntries:
    return pa.concat_tables(_joined(url_range.pieces).take(rows) for url_range, rows in group)
