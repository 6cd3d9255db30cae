"""Encode Avro as far as Iceberg's manifests need it: one value at a time, or an Arrow column of values at once.

A library takes a Python object for each field of each record, which is twenty times too slow for a million files. The
tests use fastavro to read all that this module writes.
"""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from isal import isal_zlib  # It deflates four times as fast as zlib, which would take a third of a full run.

from bridge.delta.file_batch import ArrowArray
from bridge.storage.store import Content

NULL = b"\0"
"""This byte marks an optional field as null. It also ends an array."""
PRESENT = b"\2"

_MAGIC = b"Obj\1"
_SYNC_BYTES = 16
_RAW_DEFLATE = -15
_SINGLE_BYTES = pa.array([bytes([byte]) for byte in range(256)], pa.binary())


def long(number: int) -> bytes:
    """Encode a long or an int: by zigzag, and then seven bits in each byte."""
    rest = (number << 1) ^ (number >> 63)
    encoded = bytearray()
    while rest >= 0x80:
        encoded.append(rest & 0x7F | 0x80)
        rest >>= 7
    encoded.append(rest)
    return bytes(encoded)


def sized(data: bytes) -> bytes:
    """Encode bytes, or text in UTF-8, after their length."""
    return long(len(data)) + data


def optional(encoded: bytes | None) -> bytes:
    return NULL if encoded is None else PRESENT + encoded


def array(items: Sequence[bytes]) -> bytes:
    return (long(len(items)) + b"".join(items) if items else b"") + NULL


def longs(numbers: ArrowArray) -> ArrowArray:
    """Encode each number as `long` does. No number may be negative, and a null stays null."""
    rest = pc.multiply(numbers.cast(pa.uint64()), pa.scalar(2, pa.uint64()))
    seven, low_bits = pa.scalar(7, pa.uint64()), pa.scalar(0x7F, pa.uint64())
    pieces = []
    while True:
        byte = pc.bit_wise_and(rest, low_bits)
        rest = pc.shift_right(rest, seven)
        has_more = rest.cast(pa.bool_())
        pieces.append(_SINGLE_BYTES.take(pc.add(byte, pc.shift_left(has_more.cast(pa.uint64()), seven))))
        if not has_more.true_count:
            break
        rest = pc.if_else(has_more, rest, None)
    return pieces[0] if len(pieces) == 1 else joined(pieces[0], *(piece.fill_null(b"") for piece in pieces[1:]))


def all_sized(values: ArrowArray) -> ArrowArray:
    return joined(longs(pc.binary_length(values)), values)


def optional_maps(pairs: Mapping[int, ArrowArray]) -> list[ArrowArray | bytes]:
    """Return the pieces of each row's optional map, from field ids to the encoded values that are not null."""
    pairs = {key: values for key, values in pairs.items() if values.null_count < len(values)}
    if not pairs:
        return [optional(array([]))]
    if not any(values.null_count for values in pairs.values()):
        items = [piece for key, values in pairs.items() for piece in (long(key), values)]
        return [PRESENT + long(len(pairs)), *items, NULL]
    counts = pa.scalar(0, pa.int32())
    for values in pairs.values():
        counts = pc.add(counts, values.is_valid().cast(pa.int32()))
    items = [joined(long(key), values).fill_null(b"") for key, values in pairs.items()]
    return [PRESENT, pc.if_else(pc.equal(counts, 0), b"", longs(counts)), *items, NULL]


def joined(*pieces: ArrowArray | bytes) -> ArrowArray:
    """Join the pieces row by row. A row is null if any of its pieces is."""
    fewer: list[ArrowArray | bytes] = []  # Each piece costs as much as any other, however short it is.
    for piece in pieces:
        if fewer and isinstance(piece, bytes) and isinstance(fewer[-1], bytes):
            fewer[-1] += piece
        else:
            fewer.append(piece)
    return pc.binary_join_element_wise(*fewer, b"")


def end_to_end(values: ArrowArray) -> memoryview:
    """Return the bytes of all values in a binary array, without copying them."""
    _, offsets, data = values.buffers()
    positions = memoryview(offsets).cast("B").cast("i")
    return memoryview(data or b"").cast("B")[positions[values.offset] : positions[values.offset + len(values)]]


def write_container(schema: Any, properties: Mapping[str, str], records: Content, count: int) -> bytes:
    """Return an Avro file that has all its records in one block."""
    header = {"avro.schema": json.dumps(schema), "avro.codec": "deflate", **properties}
    sync = os.urandom(_SYNC_BYTES)
    pieces = [_MAGIC, array([sized(key.encode()) + sized(value.encode()) for key, value in header.items()]), sync]
    if count:
        pieces += [long(count), sized(isal_zlib.compress(records, 1, _RAW_DEFLATE)), sync]
    return b"".join(pieces)


class Decoder:
    """Reads values one after another, from bytes that we wrote."""

    def __init__(self, data: bytes, position: int = 0) -> None:
        self._data, self.position = data, position

    def long(self) -> int:
        zigzag = shift = 0
        while True:
            byte = self._data[self.position]
            self.position += 1
            zigzag |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                return (zigzag >> 1) ^ -(zigzag & 1)

    def sized(self) -> bytes:
        return self.fixed(self.long())

    def fixed(self, length: int) -> bytes:
        self.position += length
        return self._data[self.position - length : self.position]

    def optional_map(self, read_value: Callable[[], Any]) -> dict[int, Any]:
        """Read what `optional_maps` wrote for one row, or a null."""
        if not self.long() or not (count := self.long()):
            return {}
        pairs = {self.long(): read_value() for _ in range(count)}
        self.long()  # Skip the end of the array.
        return pairs


class Container:
    """Reads a file that `write_container` made."""

    def __init__(self, data: bytes) -> None:
        header = Decoder(data, len(_MAGIC))
        self.properties = {header.sized().decode(): header.sized().decode() for _ in range(header.long())}
        self._data, self._block = data, header.position + len(NULL) + _SYNC_BYTES

    def read_records(self) -> bytes:
        block = Decoder(self._data, self._block)
        block.long()  # Skip the number of records.
        return isal_zlib.decompress(block.sized(), _RAW_DEFLATE)


def field(name: str, number: int, kind: Any, *, is_optional: bool = False) -> dict[str, Any]:
    """Describe a field of a record, with its Iceberg id, for an Avro schema."""
    if is_optional:
        return {"name": name, "type": ["null", kind], "default": None, "field-id": number}
    return {"name": name, "type": kind, "field-id": number}


def record(name: str, *fields: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": "record", "name": name, "fields": list(fields)}
