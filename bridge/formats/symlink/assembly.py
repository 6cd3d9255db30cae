"""Build manifests from batches of files. Arrow groups, sorts and joins the paths, in bounded memory."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from bridge.delta.actions import PartitionValues
from bridge.delta.file_batch import ArrowArray
from bridge.formats.spool import Spool
from bridge.formats.symlink.manifest import Block, Manifest
from bridge.formats.symlink.sorter import FILES_AT_A_TIME, Piece, Sorter, as_integers, rows_of, split_into_jobs
from bridge.threads import CORES, each

_LARGE_FOLDER = 8 * FILES_AT_A_TIME
_BYTES_IN_MEMORY = 160 << 20
"""This is room for about a million files."""


class Assembler:
    """Makes the same manifests as `Manifest.of`, with no Python object for each file.

    `add` sorts paths by their folder. `manifests` splits them into jobs that each finish a few folders. A folder that
    is too large for one job is split again, by how its paths begin.
    """

    def __init__(
        self, prefix: str, folder_of: Callable[[PartitionValues], str], bytes_in_memory: int = _BYTES_IN_MEMORY
    ) -> None:
        """Start with no paths. Each line will begin with `prefix`. `folder_of` sees only partitions with a file."""
        self._prefix = prefix.encode()
        self._spool = Spool(bytes_in_memory)
        self._paths = Sorter(self._spool, folder_of)

    def add(self, paths: ArrowArray, codes: ArrowArray, partitions: Sequence[PartitionValues]) -> None:
        """Add paths, from any thread. `paths[i]` lies in `partitions[codes[i]]`."""
        self._paths.add(paths, codes, partitions)

    def manifests(self) -> dict[str, Manifest]:
        """Return the manifests by folder. This uses up the paths, so call it once."""
        return self._paths.finish(self._finish_folders)

    def _finish_folders(self, pieces: list[Piece]) -> list[Manifest]:
        files = sum(piece.files for piece in pieces)
        if files <= _LARGE_FOLDER:
            return self._join(pieces)
        by_folder = split_into_jobs(pieces, 1)
        if len(by_folder) > 1:
            return [manifest for job in by_folder for manifest in self._finish_folders(job)]

        sorter: Sorter[bytes, bytes] = Sorter(self._spool, bytes)
        batches = list(_batches(by_folder.pop()))
        length = _distinguishing_prefix_length(rows_of(batches[0])["path"], min(files // FILES_AT_A_TIME, 512))

        def add(batch: list[Piece]) -> None:
            paths = rows_of(batch)["path"]
            batch.clear()
            beginnings = pc.dictionary_encode(pc.binary_slice(paths.view(pa.binary()), start=0, stop=length))
            sorter.add(paths, beginnings.indices, beginnings.dictionary.to_pylist())

        each(add, batches, CORES)
        parts = sorter.finish(self._join)
        return [Manifest.joined([parts[beginning] for beginning in sorted(parts)])]

    def _join(self, pieces: list[Piece]) -> list[Manifest]:
        """Return one manifest for each group in the pieces, in order."""
        rows = rows_of(pieces)
        pieces.clear()
        order = pc.sort_indices(rows, sort_keys=[("number", "ascending"), ("path", "ascending")])
        rows = _without_repeats(pc.take(rows, order))
        first_rows = [0, *pc.run_end_encode(rows["number"]).run_ends.to_pylist()]
        text, line_starts = _lines(rows["path"], self._prefix)
        stays_in_memory = self._spool.has_room_for(len(text) - rows["path"].nbytes)  # The paths are about to be freed.
        manifests = []
        for first, end in pairwise(first_rows):
            own = text[line_starts[first] : line_starts[end]]
            block = Block.of(own)
            block = block if stays_in_memory else replace(block, read=self._spool.put_on_disk(own))
            manifests.append(Manifest(blocks=(block,), files=end - first))
        return manifests


def _without_repeats(rows: pa.RecordBatch) -> pa.RecordBatch:
    """Drop repeated paths, since a repeated line would repeat its file's rows."""
    paths, numbers = rows["path"], rows["number"]
    repeats = pc.and_(pc.equal(paths[1:], paths[:-1]), pc.equal(numbers[1:], numbers[:-1]))
    if not repeats.true_count:
        return rows
    return pc.filter(rows, pa.concat_arrays([pa.array([True]), pc.invert(repeats)]))


def _lines(paths: ArrowArray, prefix: bytes) -> tuple[memoryview, Sequence[int]]:
    """Return all the lines in one buffer, with the offset of each line and of the end.

    Arrow keeps an array's texts end to end, and can put something before each text in one pass. So each path gets a
    line break and the prefix before it, and an empty path is added to supply the last line break. From its second byte
    on, that buffer has a line at each of the array's offsets.
    """
    padded = pa.concat_arrays([paths, pa.array([""])]).cast(pa.large_binary())
    _, offsets, text = pc.binary_replace_slice(padded, start=0, stop=0, replacement=b"\n" + prefix).buffers()
    return memoryview(text).cast("B")[1:], as_integers(offsets, "q")


def _batches(pieces: list[Piece]) -> Iterator[list[Piece]]:
    batch: list[Piece] = []
    files = 0
    for piece in pieces:
        if files >= _LARGE_FOLDER:
            yield batch
            batch, files = [], 0
        batch.append(piece)
        files += piece.files
    yield batch


def _distinguishing_prefix_length(paths: ArrowArray, wanted: int) -> int:
    """Return how many bytes of each path tell about `wanted` groups apart. Any length gives the same manifest."""
    sample = {paths[row].as_py().encode() for row in range(0, len(paths), len(paths) // 2048 + 1)}
    lengths = range(1, max(map(len, sample)) + 1)
    return 1 + bisect_left(lengths, wanted, key=lambda length: len({path[:length] for path in sample}))
