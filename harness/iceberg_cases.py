"""Tables on which every Iceberg reader is tried, beside the file matrix: field ids, and partition values."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq

from harness.actions import add, mapped, struct_of


def column(name, kind, number=None):
    return pa.field(name, kind, metadata=None if number is None else {"PARQUET:field_id": str(number)})


def write(table, file, schema, rows):
    table.path.mkdir(exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows, pa.schema(schema)), table.path / file, store_schema=False)
    return add(file, size=(table.path / file).stat().st_size)


LONG, NAME_MODE = pa.int64(), {"delta.columnMapping.mode": "name"}
LONGS = {"type": "array", "elementType": "long", "containsNull": True}
LONG_MAP = {"type": "map", "keyType": "long", "valueType": "long", "valueContainsNull": True}
MAPPED = {
    "renamed, with ids": ([mapped("x", "long", "a", 1)], [column("a", LONG, 1)], {"a": 7}, 7),
    "renamed, with no ids": ([mapped("x", "long", "a", 1)], [column("a", LONG)], {"a": 7}, 7),
    "not renamed, with no ids": ([mapped("x", "long", "x", 1)], [column("x", LONG)], {"x": 7}, 7),
    "dropped and added again, with ids": ([mapped("x", "long", "b", 2)], [column("x", LONG, 1)], {"x": 7}, None),
    "dropped and added again, with no ids": ([mapped("x", "long", "b", 2)], [column("x", LONG)], {"x": 7}, None),
    "with other ids": (
        [mapped("x", "long", "x", 1)], [column("x", LONG, 2), column("z", LONG, 1)], {"x": 7, "z": 8}, 7,
    ),
    "a renamed struct": (
        [mapped("x", struct_of(mapped("y", "long", "y", 2)), "a", 1)],
        [column("a", pa.struct([column("y", LONG, 2)]), 1)], {"a": {"y": 7}}, {"y": 7},
    ),
    "a renamed field of a struct": (
        [mapped("x", struct_of(mapped("y", "long", "b", 2)), "x", 1)],
        [column("x", pa.struct([column("b", LONG, 2)]), 1)], {"x": {"b": 7}}, {"y": 7},
    ),
    "a dropped field of a struct, with no ids": (
        [mapped("x", struct_of(mapped("y", "long", "y", 2)), "x", 1)],
        [column("x", pa.struct({"gone": LONG, "y": LONG}))], {"x": {"gone": 1, "y": 7}}, {"y": 7},
    ),
    "an array with no id on its elements": (
        [mapped("x", LONGS, "x", 1)], [column("x", pa.list_(LONG), 1)], {"x": [7, 8]}, [7, 8],
    ),
    "an array with ids on all": (
        [mapped("x", LONGS, "x", 1)], [column("x", pa.list_(column("element", LONG, 2)), 1)], {"x": [7, 8]}, [7, 8],
    ),
    "an array with no ids": ([mapped("x", LONGS, "x", 1)], [column("x", pa.list_(LONG))], {"x": [7, 8]}, [7, 8]),
    "a map with no ids on its keys and values": (
        [mapped("x", LONG_MAP, "x", 1)], [column("x", pa.map_(LONG, LONG), 1)], {"x": [(7, 8)]},
        pa.scalar([(7, 8)], pa.map_(LONG, LONG)),
    ),
}  # fmt: skip
"""Each case has the table's fields, the file's schema, the file's one row, and the value of `x` that it means."""

NOON = dt.datetime(2024, 1, 2, 12, 0)
PARTITIONS = [
    ("byte", "-7", -7), ("long", "-9223372036854775807", 1 - 2**63), ("boolean", "TRUE", True), ("float", "1.5", 1.5),
    ("double", "1E-3", 0.001), ("decimal(5,2)", "-1.5", Decimal("-1.50")), ("decimal(22,2)", "1.28", Decimal("1.28")),
    ("date", "1960-1-2", dt.date(1960, 1, 2)), ("string", "\\N", "\\N"), ("string", "é/=", "é/="),
    ("binary", "ab", b"ab"), ("timestamp", "2024-01-02T14:00:00.000+02:00", NOON),
    ("timestamp_ntz", "2024-01-02 12:00", NOON),
]  # fmt: skip
"""Each case has a type, a value as the log spells it, and what that means."""
