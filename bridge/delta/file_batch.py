"""Many `DataFile`s as Arrow columns, so that a million files never become Python objects."""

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
    """Row `i` of every column belongs to one file. Values that many files share are held once, behind a code."""

    paths: ArrowArray
    sizes: ArrowArray
    partition_codes: ArrowArray
    """Positions in `partitions`, which may hold values that no row has, and grow as other batches are read."""
    partitions: Sequence[PartitionValues]
    vector_codes: ArrowArray
    """Positions in `vectors`; null for a file that has none."""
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
        """The batch without the rows where `mask` is true, and those rows as records."""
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
    """The files of a commit share one object for each partition. Equal values under two codes do no harm."""
    identities = list(map(id, values))
    distinct = dict(zip(identities, values, strict=True))
    codes = pc.index_in(pa.array(identities, pa.uint64()), value_set=pa.array(distinct.keys(), pa.uint64()))
    return codes, list(distinct.values())


def characters_in(texts: ArrowArray, wanted: str) -> set[str]:
    """Those of the `wanted` ASCII characters that any of the texts may hold, and `NOT_ASCII` if any is not.

    A search of the raw bytes is ten times as fast as any test of each row, and nearly always settles the matter.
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
    """Parquet's reader takes any bytes for text."""
    try:
        column.validate(full=True)
    except pa.ArrowInvalid:
        raise Malformed("it holds text that is not UTF-8") from None
