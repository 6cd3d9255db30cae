"""Hold many `DataFile` records as Arrow columns, so that a million files never become Python objects."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from bridge.delta.actions import DataFile, DeletionVector, PartitionValues
from bridge.errors import Malformed

ArrowArray = Any

NOT_ASCII = "not ASCII"
_CACHED_BYTES = 1 << 16


class FileBatch(Struct, frozen=True, kw_only=True):
    """Row `i` of every column describes one file. A value that many files share is stored once, and has a code."""

    paths: ArrowArray
    sizes: ArrowArray
    partition_codes: ArrowArray
    """Each code is a position in `partitions`. That list may hold unused values, and grows with later batches."""
    partitions: Sequence[PartitionValues]
    vector_codes: ArrowArray
    """Each code is a position in `vectors`, or null for a file with no deletion vector."""
    vectors: Sequence[DeletionVector | None]
    statistics: ArrowArray

    @classmethod
    def of(cls, files: Sequence[DataFile]) -> "FileBatch":
        partition_codes, partitions = _coded([file.partition_values for file in files])
        vectors = [file.deletion_vector for file in files]
        vector_codes = [row if vector else None for row, vector in enumerate(vectors)] if any(vectors) else None
        return cls(
            paths=pa.array([file.path for file in files], pa.string()),
            sizes=pa.array([file.size for file in files], pa.int64()),
            partition_codes=partition_codes,
            partitions=partitions,
            vector_codes=pa.array(vector_codes, pa.int32()) if vector_codes else pa.nulls(len(files), pa.int32()),
            vectors=vectors,
            statistics=pa.array([file.statistics for file in files], pa.string()),
        )

    def __len__(self) -> int:
        return len(self.paths)

    def files(self) -> Iterator[DataFile]:
        columns = (self.paths, self.sizes, self.partition_codes, self.vector_codes, self.statistics)
        for path, size, partition, vector, statistics in zip(*(column.to_pylist() for column in columns), strict=True):
            yield DataFile(
                path=path,
                size=size,
                partition_values=self.partitions[partition],
                deletion_vector=None if vector is None else self.vectors[vector],
                statistics=statistics,
            )

    def split(self, mask: ArrowArray) -> tuple["FileBatch", list[DataFile]]:
        """Return the batch without the rows where `mask` is true, and then those rows as records."""
        if not mask.true_count:
            return self, []
        kept = pc.invert(mask)
        aside = self._select(lambda column: column.filter(mask))
        return self._select(lambda column: column.filter(kept)), list(aside.files())

    def take(self, rows: Sequence[int] | ArrowArray) -> "FileBatch":
        positions = rows if isinstance(rows, pa.Array) else pa.array(rows, pa.int64())
        return self._select(lambda column: column.take(positions))

    def slice(self, rows: slice) -> "FileBatch":
        return self._select(lambda column: column[rows])

    def _select(self, select: Callable[[ArrowArray], ArrowArray]) -> "FileBatch":
        return FileBatch(
            paths=select(self.paths),
            sizes=select(self.sizes),
            partition_codes=select(self.partition_codes),
            partitions=self.partitions,
            vector_codes=select(self.vector_codes),
            vectors=self.vectors,
            statistics=select(self.statistics),
        )


def _coded(values: Sequence[PartitionValues]) -> tuple[ArrowArray, list[PartitionValues]]:
    """Give each distinct object a code. Equal values may get two codes, which does no harm."""
    identities = list(map(id, values))
    distinct = dict(zip(identities, values, strict=True))
    codes = pc.index_in(pa.array(identities, pa.uint64()), value_set=pa.array(distinct.keys(), pa.uint64()))
    return codes, list(distinct.values())


def characters_in(texts: ArrowArray, wanted: str) -> set[str]:
    """Return the `wanted` ASCII characters that the texts may hold, and `NOT_ASCII` if any text is not ASCII.

    A search of the raw bytes is ten times as fast as a test of each row, and nearly always settles the matter.
    """
    raw = memoryview(texts.buffers()[2] or b"")
    found = set()
    for start in range(0, len(raw), _CACHED_BYTES):
        piece = bytes(raw[start : start + _CACHED_BYTES])
        found |= {character for character in wanted if ord(character) in piece}
        if not piece.isascii():
            found.add(NOT_ASCII)
    return found


def check_text(column: ArrowArray) -> None:
    """Raise unless all text in the column is UTF-8. Parquet's reader does not check that."""
    try:
        column.validate(full=True)
    except pa.ArrowInvalid:
        raise Malformed("it holds text that is not UTF-8") from None
