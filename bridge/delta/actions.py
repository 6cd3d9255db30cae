"""Turn the log's `add` and `remove` actions into checked `DataFile` records."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import repeat
from typing import Any

import msgspec

from bridge.delta.json_lines import FileAction, WithStatistics
from bridge.delta.paths import decode_paths
from bridge.errors import Malformed
from bridge.storage.location import Location

Action = Mapping[str, Any]

PartitionValues = Mapping[str, str | None]
"""Keys are physical column names in lower case, since writers may change the case. An empty value is None."""


class DeletionVector(msgspec.Struct, frozen=True, kw_only=True):
    storage_type: str
    path_or_inline_dv: str
    offset: int | None
    size_in_bytes: int
    cardinality: int

    @property
    def id(self) -> str:
        """Return what the protocol calls the vector's `uniqueId`."""
        unique_id = self.storage_type + self.path_or_inline_dv
        return unique_id if self.offset is None else f"{unique_id}@{self.offset}"


class DataFile(msgspec.Struct, frozen=True, gc=False):
    """Describes one data file, whether a commit or a checkpoint names it. Its path is decoded: see `paths.py`."""

    path: str
    size: int | None
    partition_values: PartitionValues
    deletion_vector: DeletionVector | None = None
    statistics: str | None = None
    """Holds the log's statistics as JSON, if the reader was asked for them."""

    @property
    def deletion_vector_id(self) -> str:
        return self.deletion_vector.id if self.deletion_vector else ""

    @property
    def identity(self) -> tuple[str, str]:
        """Return the path and the deletion vector, both of which a `remove` must match."""
        return self.path, self.deletion_vector_id

    @property
    def deleted_rows(self) -> int:
        return self.deletion_vector.cardinality if self.deletion_vector else 0


def parse_files(actions: Sequence[FileAction], root: Location) -> list[DataFile]:
    """Return the files that these actions name. A commit may have a million, so the work goes column by column."""
    paths = decode_paths(_texts([action.path for action in actions], "a file's path"), root)
    partitions = _parse_partitions([action.partition_values for action in actions])
    sizes = _sizes([action.size for action in actions])
    vectors = [parse_deletion_vector(action.deletion_vector) if action.deletion_vector else None for action in actions]
    statistics: Iterable[str | None] = repeat(None)
    if actions and isinstance(actions[0], WithStatistics):
        statistics = [action.stats if type(action.stats) is str else None for action in actions]
    return list(map(DataFile, paths, sizes, partitions, vectors, statistics))


def _parse_partitions(raws: Iterable[Mapping[str, Any] | None]) -> list[PartitionValues]:
    """Parse each distinct set of partition values once, so that the files of a partition share one object."""
    try:
        return list(map(_parse_partition, map(msgspec.json.encode, raws)))
    except (RecursionError, UnicodeEncodeError):
        raise Malformed("a partition value is no text, or is not valid Unicode") from None


@lru_cache(maxsize=1 << 14)
def _parse_partition(encoded: bytes) -> PartitionValues:
    return parse_partition_values((msgspec.json.decode(encoded) or {}).items())


def _sizes(values: list[Any]) -> list[int | None]:
    if set(map(type, values)) == {int} and _is_count(min(values)) and _is_count(max(values)):
        return values
    return [value if _is_count(value) else None for value in values]


def parse_partition_values(pairs: Iterable[tuple[str, object]]) -> PartitionValues:
    values: dict[str, str | None] = {}
    for key, value in pairs:
        if isinstance(value, int):  # The protocol asks for text, and some writers give JSON's own types.
            value = json.dumps(value)
        values[key.lower()] = None if value is None or value == "" else _text(value, "a partition value")
    return values


def parse_deletion_vector(raw: object) -> DeletionVector | None:
    if not raw:
        return None
    if not isinstance(raw, dict):
        raise Malformed("a deletion vector is no JSON object")
    offset = raw.get("offset")
    return DeletionVector(
        storage_type=_text(raw.get("storageType"), "a deletion vector's storageType"),
        path_or_inline_dv=_text(raw.get("pathOrInlineDv"), "a deletion vector's pathOrInlineDv"),
        offset=None if offset is None else _count(offset, "a deletion vector's offset"),
        size_in_bytes=_count(raw.get("sizeInBytes"), "a deletion vector's sizeInBytes"),
        cardinality=_count(raw.get("cardinality"), "a deletion vector's cardinality"),
    )


def _texts(values: list[Any], what: str) -> list[str]:
    with suppress(TypeError):
        if "".join(values).isascii():
            return values
    return [_text(value, what) for value in values]


def _text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise Malformed(f"{what} is missing or is no text")
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:  # JSON can spell half a surrogate pair.
            raise Malformed(f"{what} is not valid Unicode") from None
    return value


def _is_count(value: object) -> bool:
    return type(value) is int and 0 <= value < 2**63


def _count(value: Any, what: str) -> int:
    if not _is_count(value):
        raise Malformed(f"{what} is missing or out of range")
    return int(value)
