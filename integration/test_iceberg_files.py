"""The Iceberg profiles, held to real Trino and Presto: we refuse just what they fail on, with a filter or without."""

import datetime as dt
from decimal import Decimal
from functools import cache, partial

import pyarrow as pa
import pytest
from msgspec.structs import replace
from trino.exceptions import TrinoQueryError

import bridge
from bridge.engines.iceberg_profiles import ICEBERG_ENGINES
from harness import file_matrix
from harness.actions import delete_rows, metadata, protocol
from harness.file_matrix import GROUPS, MISREAD, TYPES, rows_of, table_of, wrong_cases
from harness.iceberg_cases import LONG, MAPPED, NAME_MODE, PARTITIONS, column, write

ICEBERG = {"format": "iceberg", "catalog": "glue"}


@pytest.fixture
def engines(trino, presto, aws):
    return trino, presto


def accepts(table, **options):
    return file_matrix.accepts(table, format="iceberg", **options)


def publish_unchecked(table, name, monkeypatch):
    """To see what the engines do when nothing protects them."""
    with monkeypatch.context() as patch:
        patch.setitem(
            ICEBERG_ENGINES,
            "trino",
            replace(ICEBERG_ENGINES["trino"], misreads=frozenset(), misreads_at_top=frozenset()),
        )
        bridge.regenerate(table.uri, name=name, engine="trino", output=table.path / "unchecked", **ICEBERG)


def literal(value):
    kinds = {dt.datetime: "TIMESTAMP ", dt.date: "DATE ", Decimal: "DECIMAL ", str: ""}
    if isinstance(value, bytes):
        return f"X'{value.hex()}'"
    if isinstance(value, dt.datetime):
        value = value.replace(tzinfo=None)
        return f"TIMESTAMP '{value.isoformat(' ', 'milliseconds')}'"
    return f"{kinds[type(value)]}'{value}'" if type(value) in kinds else repr(value)


def values_of_x(data):
    """Return the SQL for the column `x`, or for its first field if it is a struct, and the values there."""
    values = data["x"].combine_chunks()
    if pa.types.is_struct(values.type):
        return f"x.{values.type[0].name}", values.field(0).to_pylist()
    return "x", values.to_pylist()


def is_right(engine, name, data, sought=None):
    """Try a full scan, and a filter for each of the values `sought` in `x`. By default, that is its first value."""
    column, values = values_of_x(data)
    if not engine.returns(f"iceberg.{name}", data):
        return False
    try:
        return all(
            len(engine.query(f"SELECT 1 FROM iceberg.{name} WHERE {column} = {literal(value)}")) == values.count(value)
            for value in sought or values[:1]
            if value is not None  # Presto fails on a bare IS NULL in any Iceberg table.
            if not isinstance(value, list)
        )
    except TrinoQueryError:
        return False


def check(engines, table, name, data, monkeypatch):
    publish_unchecked(table, f"{name}_raw", monkeypatch)
    are_right = {engine.name: is_right(engine, f"{name}_raw", data) for engine in engines}
    assert {engine.name: accepts(table, engine=engine.name) for engine in engines} == are_right
    if not all(are_right.values()):
        bridge.regenerate(table.uri, name=name, engine=["trino", "presto"], rewrite=True, **ICEBERG)
        assert [is_right(engine, name, data) for engine in engines] == [True, True]


@pytest.mark.parametrize("group", GROUPS.values(), ids=GROUPS)
def test_engines_misread_just_the_files_in_the_stored_verdicts_and_no_copy(engines, tmp_path, name, group, monkeypatch):
    """`tests/engines/test_file_verdicts.py` shows that we refuse just those files."""

    @cache
    def as_they_are(titles):
        table = table_of(titles, tmp_path)
        publish_unchecked(table, f"{name}_{table.path.name}", monkeypatch)
        return f"{name}_{table.path.name}"

    @cache
    def as_copies(titles):
        table = table_of(titles, tmp_path)
        options = {"name": f"{name}_{table.path.name}", "engine": ["trino", "presto"], **ICEBERG}
        assert bridge.regenerate(table.uri, rewrite=True, files=True, **options).copies == len(titles)
        return options["name"]

    def reads_rightly(engine, publish, titles):
        first_values = {values_of_x(rows_of([title]))[1][0] for title in titles}
        return is_right(engine, publish(titles), rows_of(titles), first_values)

    copied = [title for title in group if any(title in MISREAD["iceberg"][engine.name] for engine in engines)]
    # These have no value to filter by. Presto gets a filter for another file's value wrong in a table that has one.
    only_nulls = {title for title in group if title.endswith("the null type")}
    for engine in engines:
        misread = MISREAD["iceberg"][engine.name].intersection(group)
        assert wrong_cases(group, partial(reads_rightly, engine, as_they_are), misread | only_nulls) == misread, (
            engine.name
        )
        assert wrong_cases(copied, partial(reads_rightly, engine, as_copies)) == set(), engine.name


@pytest.mark.parametrize(("fields", "schema", "row", "value"), MAPPED.values(), ids=MAPPED)
def test_column_mapping(engines, table, name, monkeypatch, fields, schema, row, value):
    file = write(table, "f.parquet", schema, [row])
    table.commit(protocol("columnMapping"), metadata(fields, configuration=NAME_MODE), file)
    check(engines, table, name, pa.table({"x": pa.array([value], None if value else LONG)}), monkeypatch)


def test_ids_in_the_files_of_a_table_with_no_mapping(engines, table, name, monkeypatch):
    """The first file's are adopted. One that has them the other way round would have its columns swapped."""
    one = write(table, "1.parquet", [column("x", LONG, 2), column("y", LONG, 1)], [{"x": 1, "y": 10}])
    table.commit(protocol(), metadata({"x": "long", "y": "long"}), one)
    check(engines, table, name, pa.table({"x": [1], "y": [10]}), monkeypatch)
    bridge.regenerate(table.uri, format="iceberg")
    table.commit(write(table, "2.parquet", [column("x", LONG, 1), column("y", LONG, 2)], [{"x": 2, "y": 20}]))
    check(engines, table, name, pa.table({"x": [1, 2], "y": [10, 20]}), monkeypatch)


def test_deletion_vectors(engines, table, name, monkeypatch):
    table.write({"x": [1, 2, 3]})
    delete_rows(table, table.adds()[0], [1])
    check(engines, table, name, pa.table({"x": [1, 3]}), monkeypatch)


@pytest.mark.parametrize(("kind", "logged", "meant"), PARTITIONS)
def test_partition_values_of_each_type_beside_null(engines, table, name, monkeypatch, kind, logged, meant):
    files = [write(table, f"{n}.parquet", [column("id", LONG)], [{"id": n}]) for n in (0, 1)]
    files[0]["add"]["partitionValues"], files[1]["add"]["partitionValues"] = {"x": logged}, {"x": None}
    table.commit(protocol("timestampNtz"), metadata({"id": "long", "x": kind}, ["x"]), *files)
    data = pa.table({"id": [0, 1], "x": pa.array([meant, None], TYPES[kind][1])})
    publish_unchecked(table, name, monkeypatch)
    for engine in engines:
        assert accepts(table, engine=engine.name) == is_right(engine, name, data), engine.name
        if accepts(table, engine=engine.name):
            assert engine.query(f"SELECT id FROM iceberg.{name} WHERE x <> {literal(meant)}") == []
            assert engine.query(f"SELECT id FROM iceberg.{name} WHERE x IS NULL") == [[1]]


@pytest.mark.parametrize("member", ["Mixed_1", "1st", "a b", "a.b", "é", "a-b", "a:b@", "a(b)", "😀"])
def test_a_struct_field_is_refused_just_if_it_is_not_read(engines, table, name, member):
    data = pa.table({"x": [{member: 7}]})
    bridge.regenerate(table.write(data).uri, name=name, **ICEBERG)
    for engine in engines:
        assert accepts(table, engine=engine.name) == engine.returns(f"iceberg.{name}", data), engine.name


def test_names_and_paths_that_a_symlink_table_cannot_have(engines, table, name):
    data = pa.table({"a,b ": [1], "1 p.é": ["_#?%+:[*"]})
    table.write(data, partition_by=["1 p.é"])
    bridge.regenerate(table.uri, name=name, engine=["trino", "presto"], **ICEBERG)
    assert [engine.returns(f"iceberg.{name}", data) for engine in engines] == [True, True]
