"""These are the tables of `selftest`. A generator writes each, and yields wherever a commit and a sync are due."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from bridge.commands.selftest.writer import Writer, field
from bridge.config.parsers import FORMAT_NAMES

MOMENT = datetime(2024, 7, 1, 23, 30, 45, 678000)
DAY = date(2024, 2, 29)
_ARRAY = {"type": "array", "elementType": "long", "containsNull": True}
_MAP = {"type": "map", "keyType": "string", "valueType": "long", "valueContainsNull": True}


class Value(Struct, frozen=True, kw_only=True):
    """A query selects this value: a column, a field of a struct, or with a `key` an element of an array or a map."""

    names: tuple[str, ...]
    type: str
    key: int | str | None = None
    is_only_element: bool = False
    """The array or the map has no other element, so an engine that reaches elements only by a join can select it."""


class Case(Struct, frozen=True, kw_only=True):
    title: str
    write: Callable[[Writer], Iterator[None]]
    selected: Sequence[Value]
    rows: Sequence[Sequence[Any]]
    filter: str = ""
    """This SQL tests the last selected value, and only the first of the rows passes."""
    rewrite: bool = False
    formats: Sequence[str] = FORMAT_NAMES


ID = Value(names=("id",), type="long")


def _selected(**types: str) -> list[Value]:
    return [ID, *(Value(names=(name,), type=kind) for name, kind in types.items())]


def _columns(title: str, values: dict[str, tuple[str, Any]], *features: str, **settings: Any) -> Case:
    """Return a case with one row of these types and values, and one of NULLs. `settings` go to Parquet's writer."""
    types = {name: kind for name, (kind, _) in values.items()}
    rows = [[1, *(value for _, value in values.values())], [2, *[None] * len(values)]]

    def write(table: Writer) -> Iterator[None]:
        table.define([field("id", "long"), *map(field, types, types.values())], (), *features)
        table.add(rows, **settings)
        yield

    return Case(title=title, write=write, selected=_selected(**types), rows=rows)


def _nested(title: str, kind: Any, value: Any, selected: Sequence[Value], expected: Sequence[Any]) -> Case:
    def write(table: Writer) -> Iterator[None]:
        table.define([field("id", "long"), field("x", kind)])
        table.add([[1, value], [2, None]])
        yield

    rows = [[1, *expected], [2, *[None] * len(expected)]]
    return Case(title=title, write=write, selected=[ID, *selected], rows=rows)


def _partitions(title: str, kind: str, filter: str, values: dict[str | None, Any], **settings: Any) -> Case:
    """Return a case with one partition for each of `values`, which maps a value's text in the log to its meaning."""

    def write(table: Writer) -> Iterator[None]:
        table.define([field("id", "long"), field("p", kind)], ["p"])
        for number, text in enumerate(values):
            table.add([[number]], {"p": text}, **settings)
        yield

    rows = list(enumerate(values.values()))
    return Case(title=title, write=write, selected=_selected(p=kind), rows=rows, filter=filter)


def _later_commits(table: Writer) -> Iterator[None]:
    table.define([field("id", "long"), field("p", "string")], ["p"])
    files = [table.add([[number]], {"p": value}) for number, value in enumerate("aab")]
    yield
    table.remove(files[1])
    table.remove(files[2])
    table.add([[3]], {"p": "c"})
    yield


def _empty(table: Writer) -> Iterator[None]:
    table.define([field("id", "long")])
    file = table.add([[1]])
    yield
    table.remove(file)
    yield


def _new_columns(table: Writer) -> Iterator[None]:
    def fields(*members: str) -> list[Any]:
        struct = {"type": "struct", "fields": [field(name, "long") for name in members]}
        return [field("id", "long"), field("s", struct)]

    table.define([*fields("a"), field("p", "string")], ["p"])
    table.add([[1, {"a": 1}]], {"p": "x"})
    yield
    table.define([field("new", "string"), *fields("a", "b"), field("p", "string")], ["p"])
    table.add([["text", 2, {"a": 2, "b": 3}]], {"p": "x"})
    yield


def _repartitioned(table: Writer) -> Iterator[None]:
    fields = [field("id", "long"), field("p", "string")]
    table.define(fields)
    file = table.add([[1, "a"]])
    yield
    table.define(fields, ["p"])
    table.remove(file)
    table.add([[2]], {"p": "b"})
    yield


def _deletion_vectors(table: Writer) -> Iterator[None]:
    table.define([field("id", "long")], (), "deletionVectors")
    file = table.add([[1], [2], [3]])
    yield
    table.delete_rows(file, [1])
    yield


def _mapped(table: Writer) -> Iterator[None]:
    key = field("id", "long", "col-1", 1)
    table.define([key, field("old", "long", "col-2", 2), field("x", "long", "col-3", 3)], (), "columnMapping")
    table.add([[1, 2, 3]])
    yield
    table.define([key, field("new", "long", "col-2", 2), field("x", "long", "col-4", 4)], (), "columnMapping")
    table.add([[4, 5, 6]])
    yield


def _one_element(title: str, key: int | str, *, mapped: bool = False, **settings: Any) -> Case:
    """Return a case whose column holds just a 7: in an array if `key` is 0, and else in a map."""
    kind = _ARRAY if key == 0 else _MAP

    def write(table: Writer) -> Iterator[None]:
        if mapped:
            table.define([field("id", "long", "col-1", 1), field("x", kind, "col-2", 2)], (), "columnMapping")
        else:
            table.define([field("id", "long"), field("x", kind)])
        table.add([[1, [7] if key == 0 else {key: 7}], [2, None]], **settings)
        yield

    element = replace(_element(key), is_only_element=True)
    return Case(title=title, write=write, selected=[ID, element], rows=[[1, 7], [2, None]])


def _vanishing_files(table: Writer) -> Iterator[None]:
    """Remove one of a manifest's two files, and then all of another manifest."""
    table.define([field("id", "long")])
    table.add([[1]], with_ids=True)
    second = table.add([[2]], with_ids=True)
    yield
    third = table.add([[3]], with_ids=True)
    table.remove(second)
    yield
    table.remove(third)
    yield


def _element(key: int | str) -> Value:
    return Value(names=("x",), type="long", key=key)


_TEXTS = ("plain", "São Paulo", "a/b=c", "50%", "it's", "a:b", "#+?")
_OTHERS: dict[str, dict[str, Any]] = {
    "deletion vectors": {"write": _deletion_vectors, "selected": [ID], "rows": [[1], [3]]},
    "column mapping": {
        "write": _mapped,
        "selected": _selected(new="long", x="long"),
        "rows": [[1, 2, None], [4, 5, 6]],
    },
}

# No vendor's manual settles these. Their files carry field ids wherever that is not the question, so that an engine
# which has no name mapping still answers the others.
_ICEBERG_QUESTIONS = [
    _columns("files outside the table's location", {"a": ("long", 7)}, with_ids=True),
    _columns("files with no field ids", {"a": ("long", 7)}),
    _partitions("partition values from the metadata", "string", "= 'a'", {"a": "a", "b": "b"}, with_ids=True),
    _columns("INT96 timestamps", {"a": ("timestamp", MOMENT)}, with_ids=True, use_deprecated_int96_timestamps=True),
    _columns("timestamps in milliseconds", {"a": ("timestamp", MOMENT)}, with_ids=True, coerce_timestamps="ms"),
    _one_element("an array under column mapping", 0, mapped=True),
    _one_element("a map under column mapping", "k", mapped=True),
    _one_element("elements named item", 0, with_ids=True, use_compliant_nested_type=False),
    _columns("text of over 16,384 bytes", {"a": ("string", "0123456789" * 2000)}, with_ids=True),
    _partitions("a float partition column", "float", "> 0", {"1.5": 1.5, "-2.25": -2.25, None: None}, with_ids=True),
    Case(title="files that vanish", write=_vanishing_files, selected=[ID], rows=[[1]]),
]

CASES = [
    _columns("whole numbers", {"a": ("byte", -128), "b": ("short", 32767), "c": ("integer", -7)}),
    _columns(
        "large numbers", {"a": ("long", 2**63 - 1), "b": ("decimal(38,10)", Decimal("1234567890123456789.0123456789"))}
    ),
    _columns("fractions", {"a": ("float", 1.5), "b": ("double", -0.1), "c": ("decimal(5,2)", Decimal("-1.25"))}),
    _columns("text and booleans", {"a": ("string", "é 'x' \\ 😀"), "b": ("string", ""), "c": ("boolean", False)}),
    _columns("binary", {"a": ("binary", b"\0\xff")}),
    _columns("dates and timestamps", {"a": ("date", DAY), "b": ("timestamp", MOMENT)}),
    _columns("timestamps as Spark writes them", {"a": ("timestamp", MOMENT)}, use_deprecated_int96_timestamps=True),
    _columns("timestamps with no zone", {"a": ("timestamp_ntz", MOMENT)}, "timestampNtz"),
    _columns("odd column names", {"Mixed Case": ("long", 1), "select": ("long", 2), "größe-1": ("long", 3)}),
    _nested(
        "a struct",
        {"type": "struct", "fields": [field("a", "long")]},
        {"a": 7},
        [Value(names=("x", "a"), type="long")],
        [7],
    ),
    _nested(
        "an array with a NULL",
        _ARRAY,
        [1, None, 2],
        list(map(_element, range(3))),
        [1, None, 2],
    ),
    _nested(
        "a map",
        _MAP,
        {"k": 1},
        [_element("k")],
        [1],
    ),
    _partitions("odd partition values", "string", "= 'plain'", {text: text for text in _TEXTS}),
    _partitions("a NULL text partition", "string", "IS NULL", {None: None, "a": "a"}),
    _partitions("number partitions", "integer", "> 0", {"7": 7, "-1": -1}),
    _partitions("a NULL number partition", "integer", "= 7", {"7": 7, None: None}),
    _partitions(
        "date partitions",
        "date",
        "= DATE '2024-02-29'",
        {"2024-02-29": DAY, "1969-12-31": date(1969, 12, 31), None: None},
    ),
    _partitions("timestamp partitions", "timestamp", "IS NOT NULL", {"2024-07-01 23:30:45.678": MOMENT, None: None}),
    Case(title="later commits", write=_later_commits, selected=_selected(p="string"), rows=[[0, "a"], [3, "c"]]),
    Case(title="an empty table", write=_empty, selected=[ID], rows=[]),
    Case(
        title="new columns",
        write=_new_columns,
        selected=[*_selected(new="string"), Value(names=("s", "b"), type="long")],
        rows=[[1, None, None], [2, "text", 3]],
    ),
    Case(title="a change of partitioning", write=_repartitioned, selected=_selected(p="string"), rows=[[2, "b"]]),
    *(Case(title=title, **case) for title, case in _OTHERS.items()),
    *(Case(title=f"{title}, with --rewrite", rewrite=True, **case) for title, case in _OTHERS.items()),
    *(replace(case, formats=("iceberg",)) for case in _ICEBERG_QUESTIONS),
]
