"""Parquet files of one column `x`, in every form that a Delta table's files have been seen or are allowed to take."""

import datetime as dt
import tomllib
import uuid
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import bridge
from harness import actions
from harness.tables import Table

TYPES = {
    "boolean": ("boolean", pa.bool_()), "byte": ("tinyint", pa.int8()), "short": ("smallint", pa.int16()),
    "integer": ("int", pa.int32()), "long": ("bigint", pa.int64()), "float": ("float", pa.float32()),
    "double": ("double", pa.float64()), "string": ("string", pa.string()), "binary": ("binary", pa.binary()),
    "date": ("date", pa.date32()), "timestamp": ("timestamp", pa.timestamp("us", "UTC")),
    "timestamp_ntz": ("timestamp", pa.timestamp("us")),
    **{f"decimal({p},{s})": (f"decimal({p},{s})", pa.decimal128(p, s)) for p, s in [(5, 2), (9, 4), (12, 2), (22, 2)]},
}  # fmt: skip
MOMENTS = [dt.datetime(2024, 1, 12, 9, 30, 47, 405000), dt.datetime(1960, 1, 1), None]
DAYS = [dt.date(2024, 2, 29), dt.date(1960, 1, 1), None]
MONEY = [Decimal("1.25"), Decimal("-7.00"), None]
INTEGERS = [7, -100, None]
TEXTS = ["ab", "é", None]
LEGACY = {
    "org.apache.spark.version": "3.5.0",
    "org.apache.spark.legacyDateTime": "",
    "org.apache.spark.legacyINT96": "",
}


@dataclass
class Case:
    kind: str
    """The column's type in the table."""
    stored: pa.Array
    values: list | None = None
    """What the rows mean, if not what Arrow reads."""
    settings: dict = field(default_factory=dict)
    footer: dict | None = None
    nested: bool = False
    """The column is a struct, and `x.y` is of that kind."""

    def _nest(self, array):
        return pa.StructArray.from_arrays([array], ["y"]) if self.nested else array

    @property
    def hive_type(self):
        return f"struct<y:{TYPES[self.kind][0]}>" if self.nested else TYPES[self.kind][0]

    def expected(self):
        wanted = TYPES[self.kind][1]
        return pa.table({"x": self._nest(pa.array(self.values or self.stored.to_pylist(), wanted))})

    def write(self, table):
        """Make it a Delta table, and return the file's path."""
        self._create(table)
        return self._append(table, "f.parquet")

    def _create(self, table):
        kind = actions.struct_of(actions.field("y", self.kind)) if self.nested else self.kind
        table.commit(actions.protocol("timestampNtz"), actions.metadata({"x": kind}))

    def _append(self, table, name):
        data, file = pa.table({"x": self._nest(self.stored)}), table.path / name
        with pq.ParquetWriter(file, data.schema, store_schema=False, **self.settings) as writer:
            writer.write_table(data)
            if self.footer:
                writer.add_key_value_metadata(self.footer)
        table.commit(actions.add(file.name, size=file.stat().st_size))
        return file


def _types():
    for kind, zone in (("timestamp", "UTC"), ("timestamp", None), ("timestamp_ntz", None)):
        for unit in ("ms", "us", "ns"):
            yield f"{kind} in {unit}, zone {zone}", Case(kind, pa.array(MOMENTS, pa.timestamp(unit, zone)))
    plain = {"use_dictionary": False}
    for kind, zone in (("timestamp", "UTC"), ("timestamp_ntz", None)):
        yield f"{kind} in ms, with no dictionary", Case(kind, pa.array(MOMENTS, pa.timestamp("ms", zone)), None, plain)
    int96 = {"use_deprecated_int96_timestamps": True}
    yield "timestamp in INT96", Case("timestamp", pa.array(MOMENTS), settings=int96)
    midnights = [day and dt.datetime.combine(day, dt.time()) for day in DAYS]
    yield "timestamp_ntz from date", Case("timestamp_ntz", pa.array(DAYS), midnights)
    for kind, bits in [("short", 8), ("integer", 16), ("long", 8), ("long", 32), ("integer", 64), ("byte", 32)]:
        yield f"{kind} from int{bits}", Case(kind, pa.array(INTEGERS, f"int{bits}"))
    for kind, bits in [("short", 8), ("integer", 16), ("long", 32)]:
        yield f"{kind} from uint{bits}", Case(kind, pa.array([2**bits - 1, 1, None], f"uint{bits}"))
    for kind, bits in [("byte", 8), ("integer", 32), ("long", 64)]:
        yield f"{kind} from small uint{bits}", Case(kind, pa.array([100, 1, None], f"uint{bits}"))
    yield "double from float", Case("double", pa.array([1.5, None], pa.float32()))
    yield "float from double", Case("float", pa.array([0.1, None]))
    yield "double from int32", Case("double", pa.array(INTEGERS, pa.int32()))
    for kind in ("decimal(12,2)", "decimal(22,2)"):
        yield f"{kind} from int32", Case(kind, pa.array(INTEGERS, pa.int32()))
    for kind, precision in [(kind, 5) for kind in TYPES if "decimal" in kind] + [
        ("decimal(12,2)", 12),
        ("decimal(12,2)", 22),
        ("decimal(22,2)", 20),
        ("decimal(5,2)", 12),
    ]:
        for as_integer in (False, True) if precision <= 18 else (False,):
            stored, settings = pa.array(MONEY, pa.decimal128(precision, 2)), {"store_decimal_as_integer": as_integer}
            yield (
                f"{kind} from {precision} digits{' as an integer' * as_integer}",
                Case(kind, stored, settings=settings),
            )
    yield "string from binary", Case("string", pa.array(TEXTS).cast(pa.binary()), TEXTS)
    yield "binary from string", Case("binary", pa.array(TEXTS))
    fixed = pa.array([b"ab", b"\0\xff", None], pa.binary(2))
    yield "binary of fixed length", Case("binary", fixed)
    yield "binary of fixed length, with no dictionary", Case("binary", fixed, settings=plain)
    for kind in ("string", "integer", "long", "double", "timestamp", "boolean"):
        yield f"{kind} from the null type", Case(kind, pa.nulls(2))


def _calendars():
    """Before its reform, Spark's legacy calendar is Julian: there 1500-01-01 is the day of our 1500-01-10."""
    old_day, old_moment = [dt.date(1500, 1, 10)], [dt.datetime(1500, 1, 10, 12)]
    utc = LEGACY | {"org.apache.spark.timeZone": "UTC"}
    int96 = {"use_deprecated_int96_timestamps": True}
    yield "legacy calendar, recent dates", Case("date", pa.array(DAYS), footer=LEGACY)
    yield "legacy calendar, old dates", Case("date", pa.array(old_day), [dt.date(1500, 1, 1)], footer=LEGACY)
    yield "proleptic calendar, old dates", Case("date", pa.array(old_day))
    for name, settings in (("", {}), (" in INT96", int96)):
        recent, old = (pa.array(values, pa.timestamp("us", "UTC")) for values in (MOMENTS, old_moment))
        yield f"legacy calendar, recent timestamps{name}", Case("timestamp", recent, None, settings, utc)
        meant = [dt.datetime(1500, 1, 1, 12)]
        yield f"legacy calendar, old timestamps{name}", Case("timestamp", old, meant, settings, utc)
        yield f"proleptic calendar, old timestamps{name}", Case("timestamp", old, None, settings)


def _codecs():
    for codec in ("none", "snappy", "gzip", "zstd", "lz4", "brotli"):
        yield f"codec {codec}", Case("string", pa.array(TEXTS), settings={"compression": codec})


def _encodings():
    columns = {
        "DELTA_BINARY_PACKED": [("long", INTEGERS), ("integer", INTEGERS), ("timestamp", MOMENTS)],
        "DELTA_BYTE_ARRAY": [("string", TEXTS), ("decimal(22,2)", MONEY)],
        "DELTA_LENGTH_BYTE_ARRAY": [("string", TEXTS)],
        "BYTE_STREAM_SPLIT": [("double", [1.5, None]), ("float", [1.5, None]), ("long", INTEGERS)],
        "RLE": [("boolean", [True, False, None])],
    }
    for encoding, kinds in columns.items():
        for kind, values in kinds:
            settings = {"use_dictionary": False, "column_encoding": encoding}
            yield f"{kind} encoded as {encoding}", Case(kind, pa.array(values, TYPES[kind][1]), settings=settings)
    for kind, values in (("string", TEXTS), ("boolean", [True, None])):
        yield f"{kind} in version 2 pages", Case(kind, pa.array(values), settings={"data_page_version": "2.0"})
    yield "boolean in version 1 pages", Case("boolean", pa.array([True, None]), settings={"data_page_version": "1.0"})


def _all():
    cases = dict([*_types(), *_calendars(), *_codecs(), *_encodings()])
    for name, case in (*_types(), *_encodings()):
        case.nested = True
        cases[f"nested {name}"] = case
    return cases


def _misread():
    formats = tomllib.loads(Path(__file__).with_name("file_verdicts.toml").read_text())
    return {format: {reader: set(titles) for reader, titles in readers.items()} for format, readers in formats.items()}


def _by_column():
    groups = {}
    for title, case in CASES.items():
        groups.setdefault(f"nested {case.kind}" if case.nested else case.kind, []).append(title)
    return groups


CASES = _all()
GROUPS = _by_column()
"""The cases of a group have one column type, so their files can share a table. These are their titles, by that type."""
MISREAD = _misread()
"""`MISREAD[format][reader]` holds the titles of the cases that the reader gets wrong."""


def table_of(titles, folder):
    """Make a new Delta table in `folder`, with the file of each of these cases of one group."""
    table = Table(folder / uuid.uuid4().hex[:12])
    CASES[titles[0]]._create(table)
    for number, title in enumerate(titles):
        CASES[title]._append(table, f"{number}.parquet")
    return table


def rows_of(titles):
    return pa.concat_tables(CASES[title].expected() for title in titles)


def wrong_cases(titles, reads_rightly, suspects=()):
    """Return the titles of the cases that a reader gets wrong. `reads_rightly` is asked about tuples of titles.

    An engine spends more on a query than on a file, so all but the `suspects` are asked about at once.
    If that answer is wrong, they are asked about one by one.
    """
    others = tuple(title for title in titles if title not in suspects)
    wrong = {title for title in titles if title in suspects and not reads_rightly((title,))}
    if others and not reads_rightly(others):
        wrong |= {title for title in others if not reads_rightly((title,))} or {f"all of {others} together"}
    return wrong


def accepts(table, **options):
    """Tell whether we would publish the table with these options."""
    try:
        bridge.regenerate(table.uri, dry_run=True, **options)
    except bridge.Refused:
        return False
    return True
