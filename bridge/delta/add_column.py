"""Turn a checkpoint's `add` column into a `FileBatch`.

Arrow only finds the distinct values here. The functions that read a commit decide what each value means.
"""

import json
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bridge.delta.actions import DeletionVector, parse_deletion_vector
from bridge.delta.file_batch import NOT_ASCII, ArrowArray, FileBatch, characters_in, check_text
from bridge.delta.partition_dictionary import PartitionDictionary
from bridge.delta.paths import are_plain, decode_path
from bridge.delta.plain_types import plain_type
from bridge.errors import Malformed
from bridge.storage.location import Location

_TEXT_MAP = pa.map_(pa.string(), pa.string())
_CODED_MAP = pa.map_(pa.dictionary(pa.int32(), pa.string()), pa.dictionary(pa.int32(), pa.string()))


def parse_add_column(adds: ArrowArray, root: Location, dictionary: PartitionDictionary) -> FileBatch:
    """Return the files in a column of `add` actions that has no null rows."""
    is_coded = "partitionValues" in adds.type.names and adds.field("partitionValues").type == _CODED_MAP
    partition_codes = dictionary.encode(_member(adds, "partitionValues", _CODED_MAP if is_coded else _TEXT_MAP))
    vector_codes, vectors = _parse_vectors(adds)
    return FileBatch(
        paths=_decode_paths(_member(adds, "path", pa.string()), root),
        sizes=_member(adds, "size", pa.int64()),
        partition_codes=partition_codes,
        partitions=dictionary.partitions,
        vector_codes=vector_codes,
        vectors=vectors,
        statistics=_statistics(adds),
    )


def _member(adds: ArrowArray, name: str, kind: Any) -> ArrowArray:
    """Return one member of the actions, or nulls if the checkpoint lacks it or it was not read."""
    if name not in adds.type.names:
        return pa.nulls(len(adds), kind)
    column = adds.field(name)
    try:
        return column if column.type == kind else column.cast(kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError):
        raise Malformed(f"its column add.{name} has the wrong type") from None


def _decode_paths(paths: ArrowArray, root: Location) -> ArrowArray:
    found = characters_in(paths, "%:")
    if NOT_ASCII in found:
        check_text(paths)
    lowest = pc.min(paths).as_py()
    if paths.null_count or not lowest:
        raise Malformed("a file has no path")
    return paths if are_plain(lowest, "".join(found)) else _decode_by_folder(paths, root)


def _decode_by_folder(paths: ArrowArray, root: Location) -> ArrowArray:
    """Decode each folder only once. Many paths share a folder, and a file's own name seldom needs decoding."""
    parts = pc.split_pattern(paths, "/", max_splits=1, reverse=True)
    names = parts.values.take(pc.subtract(parts.offsets[1:], 1))
    has_folder = pc.equal(pc.list_value_length(parts), 2)
    odd_name = pc.or_(pc.match_substring(names, "%"), pc.equal(names, ""))
    by_folder = pc.and_not(has_folder, odd_name)
    folders = pc.if_else(by_folder, parts.values.take(parts.offsets[:-1]), None)
    prefixes = _map_distinct(folders, lambda folder: decode_path(f"{folder}/x", root).removesuffix("x"))
    one_by_one = _map_distinct(pc.if_else(odd_name, paths, None), lambda path: decode_path(path, root))
    return pc.coalesce(pc.binary_join_element_wise(prefixes, names, ""), one_by_one, paths)


def _map_distinct(texts: ArrowArray, convert: Callable[[str], str]) -> ArrowArray:
    coded = texts.dictionary_encode()
    return pa.array(map(convert, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)


def _statistics(adds: ArrowArray) -> ArrowArray:
    """Return each file's statistics as JSON, even if the checkpoint holds them only as a struct."""
    texts = _member(adds, "stats", pa.string())
    check_text(texts)
    if "stats_parsed" not in adds.type.names:
        return texts
    parsed = adds.field("stats_parsed")
    try:
        rows = parsed.to_pylist()
    except (OverflowError, ValueError):
        rows = [_readable_part(row) for row in parsed]
    return pc.coalesce(texts, pa.array([row and json.dumps(row, default=str) for row in rows], pa.string()))


def _readable_part(value: Any) -> Any:
    """Convert an Arrow scalar, and leave out any date in it that Python cannot hold. Statistics are optional."""
    if value.is_valid and pa.types.is_struct(value.type):
        return {name: _readable_part(member) for name, member in value.items()}
    try:
        return value.as_py()
    except (OverflowError, ValueError):
        return None


def _parse_vectors(adds: ArrowArray) -> tuple[ArrowArray, list[DeletionVector | None]]:
    if "deletionVector" not in adds.type.names:
        return pa.nulls(len(adds), pa.int32()), []
    column = adds.field("deletionVector")
    column = column.cast(plain_type(column.type))
    check_text(column)
    present = column.is_valid()
    codes = pc.subtract(pc.cumulative_sum(present.cast(pa.int32())), pa.scalar(1, pa.int32()))
    return pc.if_else(present, codes, None), [parse_deletion_vector(raw) for raw in column.drop_null().to_pylist()]
