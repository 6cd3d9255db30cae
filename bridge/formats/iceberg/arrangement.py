"""Arrange entries into manifests, so that a commit rewrites few manifests and their number stays small."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from bridge.datafiles.resolver import ServedFile
from bridge.delta.file_batch import ArrowArray
from bridge.formats.iceberg.derived_files import DerivedFiles
from bridge.formats.iceberg.entries import ManifestEntries, urls_of
from bridge.formats.iceberg.manifests import Draft, ManifestPair

MOST_FILES = 4096
"""A manifest lists at most this many files, so that taking one out takes a few milliseconds."""
MOST_OVERLAP = 64
"""If more manifests than this cover one URL, a removed file takes so long to find that all are sorted anew."""
_FAN_IN = 8


def drafts_of_entries(entries: ManifestEntries, order: ArrowArray, sources: Sequence[ManifestPair] = ()) -> list[Draft]:
    """Draft manifests for the rows in `order`, which are sorted by URL. `entries` should be in one chunk."""
    return [
        Draft(files=end - start, entries=partial(entries.take, order[start:end]), sources=sources)
        for start, end in even_parts(len(order))
    ]


def drafts_of_files(files: Sequence[ServedFile], derived_files: DerivedFiles) -> list[Draft]:
    ordered = sorted(files, key=lambda file: file.url)
    return [
        Draft(files=end - start, entries=partial(derived_files.encode, ordered[start:end]))
        for start, end in even_parts(len(ordered))
    ]


def merge_small(
    pairs: Sequence[ManifestPair], read: Callable[[Sequence[ManifestPair]], list[ManifestEntries]]
) -> tuple[list[ManifestPair], list[Draft]]:
    """Return the pairs that stay, and drafts that merge the others.

    Eight pairs of about one size make one of the next size, so an entry is rewritten at most four times.
    """
    by_size: dict[int, list[ManifestPair]] = {}
    for pair in pairs:
        if pair.data.files < MOST_FILES // 2:
            by_size.setdefault((pair.data.files.bit_length() - 1) // 3, []).append(pair)
    merged, drafts = set(), []
    for group in by_size.values():
        if len(group) >= _FAN_IN:
            entries = pa.concat_tables(read(group)).combine_chunks()
            drafts += drafts_of_entries(entries, pc.sort_indices(urls_of(entries)), group)
            merged |= {pair.data.name for pair in group}
    return [pair for pair in pairs if pair.data.name not in merged], drafts


def overlap(pairs: Sequence[ManifestPair]) -> int:
    """Return the largest number of pairs whose ranges hold one URL."""
    starts = sorted(pair.first for pair in pairs)
    ends = sorted(pair.last for pair in pairs)
    return max((bisect_right(starts, url) - bisect_left(ends, url) for url in starts), default=0)


def even_parts(count: int) -> Iterator[tuple[int, int]]:
    """Yield where each manifest starts and ends, if so many entries are spread evenly over as few as possible."""
    parts = -(-count // MOST_FILES)
    return pairwise(count * part // max(parts, 1) for part in range(parts + 1))
