"""Parse a Parquet file's footer. The numbers here come from `parquet.thrift` in the format's specification."""

import os
from collections.abc import Iterator, Mapping
from itertools import count
from typing import IO, Any, TypeVar

from msgspec import Struct

from bridge.datafiles.parquet.thrift import decode_struct
from bridge.errors import Malformed

T = TypeVar("T")

MAGIC = b"PAR1"
_FIRST_READ = 1 << 16
_MAX_DEPTH = 200

_PHYSICAL = ("BOOLEAN", "INT32", "INT64", "INT96", "FLOAT", "DOUBLE", "BYTE_ARRAY", "FIXED_LEN_BYTE_ARRAY")
_CODECS = ("UNCOMPRESSED", "SNAPPY", "GZIP", "LZO", "BROTLI", "LZ4", "ZSTD", "LZ4_RAW")
_ENCODINGS = (
    "PLAIN", "GROUP_VAR_INT", "PLAIN_DICTIONARY", "RLE", "BIT_PACKED", "DELTA_BINARY_PACKED", "DELTA_LENGTH_BYTE_ARRAY",
    "DELTA_BYTE_ARRAY", "RLE_DICTIONARY", "BYTE_STREAM_SPLIT",
)  # fmt: skip
_REPEATED = 2
_DICTIONARY_PAGE = 2
_LEVEL_ENCODINGS = frozenset({"RLE", "BIT_PACKED"})
_CONVERTED_TEXT_TYPES = (0, 4, 19)  # UTF8, ENUM and JSON
_LOGICAL_TEXT_TYPES = (1, 4, 12)
_CONVERTED_TYPES = {
    5: "decimal", 6: "date", 9: "timestamp ms", 10: "timestamp us", 11: "uint8", 12: "uint16", 13: "uint32",
    14: "uint64", 15: "int8", 16: "int16", 17: "int32",
}  # fmt: skip
_TIME_UNITS = {1: "timestamp ms", 2: "timestamp us", 3: "timestamp ns"}


class Node(Struct, frozen=True, kw_only=True):
    """Describes a column, or a group of columns."""

    name: str
    field_id: int | None
    repeated: bool
    children: tuple["Node", ...]
    physical: str
    """Names the physical type, such as `INT64`. It is empty for a group."""
    annotation: str
    """This is `decimal`, `date`, `null`, `timestamp` with its unit, an integer such as `uint8`, or else empty."""
    is_text: bool
    precision: int
    scale: int
    position: int
    """Gives a column's position among the chunks of a row group."""

    def columns(self) -> Iterator["Node"]:
        """Yield the primitive columns within this node, by position."""
        if self.physical:
            yield self
        for child in self.children:
            yield from child.columns()


class Chunk(Struct, frozen=True, kw_only=True):
    """Describes one column in one row group."""

    codec: str
    encodings: frozenset[str]
    """Names the encodings that the values in its data pages may have."""
    values: int
    nulls: int | None
    uncompressed_bytes: int
    minimum: bytes | None
    maximum: bytes | None
    has_ordered_bounds: bool
    """Says whether the bounds are in the newer fields. The older ones are right only for signed numbers."""


class Footer(Struct, frozen=True, kw_only=True):
    rows: int
    root: Node
    row_groups: tuple[tuple[Chunk, ...], ...]
    properties: Mapping[str, str]
    writer: str

    def chunks(self, column: Node) -> list[Chunk]:
        return [group[column.position] for group in self.row_groups]


def read_footer(file: IO[bytes]) -> bytes:
    """Return the footer with its length and magic number, which any reader can open. One read is usually enough."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(size - _FIRST_READ, 0))
    tail = file.read()
    if size < 12 or not tail.endswith(MAGIC):
        raise Malformed("it is empty" if not size else "it is cut short, encrypted or no Parquet")
    length = int.from_bytes(tail[-8:-4], "little") + 8
    if length > size - len(MAGIC):
        raise Malformed("its footer is longer than the file")
    if length > len(tail):
        file.seek(size - length)
        tail = file.read()
    return tail[-length:]


def parse_footer(data: bytes) -> Footer:
    raw = decode_struct(data[:-8])
    positions = count()
    root = _parse_node(iter(_get(raw, 2, list)), positions, 0)
    columns = next(positions)
    row_groups = tuple(tuple(map(_parse_chunk, _get(group, 1, list))) for group in _get(raw, 4, list, []))
    if any(len(group) != columns for group in row_groups):
        raise Malformed("its row groups do not have the columns of its schema")
    properties = {_text(pair, 1): _text(pair, 2) for pair in _get(raw, 5, list, [])}
    return Footer(rows=_get(raw, 3, int), root=root, row_groups=row_groups, properties=properties, writer=_text(raw, 6))


def parse_rows(data: bytes) -> int:
    """Read just the number of rows. It comes before the row groups, which are most of a footer."""
    return _get(decode_struct(data[:-8], stop_after=3), 3, int)


def _parse_node(elements: Iterator[Any], positions: Iterator[int], depth: int) -> Node:
    """Parse a node with all its children. The schema is a tree, stored depth first."""
    element: Any = next(elements, None)
    if depth > _MAX_DEPTH:
        raise Malformed("its schema is nested too deeply")
    children = _get(element, 5, int, 0)
    is_column = not children and 1 in element and depth > 0
    logical = _get(element, 10, dict, {})
    decimal = _get(logical, 5, dict, {})
    return Node(
        name=_text(element, 4),
        field_id=_get(element, 9, int) if 9 in element else None,
        repeated=element.get(3) == _REPEATED,
        children=tuple(_parse_node(elements, positions, depth + 1) for _ in range(children)),
        physical=_name_in(_PHYSICAL, element[1]) if is_column else "",
        annotation=_annotation(logical, _get(element, 6, int, -1)),
        is_text=element.get(6) in _CONVERTED_TEXT_TYPES or any(kind in logical for kind in _LOGICAL_TEXT_TYPES),
        precision=_get(decimal, 2, int, _get(element, 8, int, 0)),
        scale=_get(decimal, 1, int, _get(element, 7, int, 0)),
        position=next(positions) if is_column else -1,
    )


def _annotation(logical: dict[int, Any], converted: int) -> str:
    if 8 in logical:
        unit = _get(logical[8], 2, dict)
        return _TIME_UNITS.get(min(unit, default=0), "")
    if 5 in logical:
        return "decimal"
    if 6 in logical:
        return "date"
    if 11 in logical:
        return "null"
    if 10 in logical:
        return f"{'int' if _get(logical[10], 2, bool) else 'uint'}{_get(logical[10], 1, int)}"
    return _CONVERTED_TYPES.get(converted, "")


def _parse_chunk(raw: Any) -> Chunk:
    column = _get(raw, 3, dict)
    statistics = _get(column, 12, dict, {})
    minimum = statistics.get(6, statistics.get(2))
    maximum = statistics.get(5, statistics.get(1))
    return Chunk(
        codec=_name_in(_CODECS, column.get(4)),
        encodings=_value_encodings(column),
        values=_get(column, 5, int),
        nulls=_get(statistics, 3, int) if 3 in statistics else None,
        uncompressed_bytes=_get(column, 6, int),
        minimum=minimum if isinstance(minimum, bytes) else None,
        maximum=maximum if isinstance(maximum, bytes) else None,
        has_ordered_bounds=5 in statistics and 6 in statistics,
    )


def _value_encodings(column: dict[int, Any]) -> frozenset[str]:
    """Go by the counts of pages, if there are any. The plain list also has the encodings of levels and dictionaries."""
    if counts := _get(column, 13, list, []):
        numbers = [_get(pages, 2, int) for pages in counts if _get(pages, 1, int) != _DICTIONARY_PAGE]
        return frozenset(_name_in(_ENCODINGS, number) for number in numbers)
    listed = frozenset(_name_in(_ENCODINGS, number) for number in _get(column, 2, list, []))
    return (listed - _LEVEL_ENCODINGS) or listed


def _get(struct: Any, number: int, kind: type[T], default: T | None = None) -> T:
    value = struct.get(number, default) if isinstance(struct, dict) else None
    if not isinstance(value, kind):
        raise Malformed("its footer lacks a field, or has one of the wrong type")
    return value


def _text(struct: Any, number: int) -> str:
    return _get(struct, number, bytes, b"").decode(errors="replace")


def _name_in(names: tuple[str, ...], number: object) -> str:
    return names[number] if isinstance(number, int) and 0 <= number < len(names) else "UNKNOWN"
