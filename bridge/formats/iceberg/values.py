"""Parse single values from Delta's text, and encode them in Iceberg's two ways.

An int stands for a number of days, of microseconds, or of a decimal's smallest units. Binary is held as text.
"""

import struct
from typing import Any

from bridge.delta.schema import decimal_size
from bridge.engines.partition_values import typed_value
from bridge.formats.iceberg import avro

Value = bool | int | float | str

_PACKED = {"boolean": "<?", "int": "<i", "date": "<i", "float": "<f", "double": "<d"}


def parse_value(kind: str, canonical: str) -> Value:
    """Parse the result of `canonical_value`. Raises OverflowError or struct.error if Iceberg cannot hold the value."""
    value = typed_value("integer" if kind == "int" else kind, canonical)
    as_bound(kind, value)
    return value


def as_bound(kind: str, value: Value) -> bytes:
    """Encode a value in what the specification calls single-value serialization."""
    if isinstance(value, str):
        return value.encode()
    if kind.startswith("decimal("):
        unscaled = int(value)
        return unscaled.to_bytes(max(unscaled, ~unscaled).bit_length() // 8 + 1, signed=True)
    return struct.pack(_PACKED.get(kind, "<q"), value)


def as_avro(kind: str, value: Value) -> bytes:
    if kind in ("string", "binary"):
        return avro.sized(as_bound(kind, value))
    if kind in ("boolean", "float", "double"):
        return as_bound(kind, value)
    if kind.startswith("decimal("):
        return int(value).to_bytes(_decimal_bytes(kind), signed=True)
    return avro.long(int(value))


def from_avro(kind: str, decoder: avro.Decoder) -> Value:
    """Read a value that `as_avro` wrote."""
    if kind in ("string", "binary"):
        return decoder.sized().decode()
    if kind in ("boolean", "float", "double"):
        value: Value = struct.unpack(_PACKED[kind], decoder.fixed(struct.calcsize(_PACKED[kind])))[0]
        return value
    if kind.startswith("decimal("):
        return int.from_bytes(decoder.fixed(_decimal_bytes(kind)), signed=True)
    return decoder.long()


def avro_type(kind: str, name: str) -> Any:
    """Return the Avro type for an Iceberg type. `name` is used if the Avro type needs a name."""
    if kind.startswith("decimal("):
        precision, scale = decimal_size(kind)
        size = {"size": _decimal_bytes(kind), "precision": precision, "scale": scale}
        return {"type": "fixed", "name": name, "logicalType": "decimal", **size}
    if kind.startswith("timestamp"):
        return {"type": "long", "logicalType": "timestamp-micros", "adjust-to-utc": kind == "timestamptz"}
    if kind == "date":
        return {"type": "int", "logicalType": "date"}
    return "bytes" if kind == "binary" else kind


def _decimal_bytes(kind: str) -> int:
    largest: int = 10 ** decimal_size(kind)[0] - 1
    return largest.bit_length() // 8 + 1
