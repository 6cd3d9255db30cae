"""Real Trino and Presto read odd files through symlink tables. We must refuse just what they fail on."""

import datetime as dt
from decimal import Decimal
from functools import cache, partial

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bridge
from harness.actions import add, field, metadata, protocol, struct_of
from harness.by_hand import symlink_table
from harness.file_matrix import CASES, GROUPS, MISREAD, TYPES, accepts, rows_of, table_of, wrong_cases


@pytest.fixture
def engines(trino, presto, aws):
    return trino, presto


@pytest.mark.parametrize("group", GROUPS.values(), ids=GROUPS)
def test_engines_misread_just_the_files_in_the_stored_verdicts_and_no_copy(engines, tmp_path, name, group):
    """`tests/engines/test_file_verdicts.py` shows that we refuse just those files."""

    @cache
    def as_they_are(titles):
        table = table_of(titles, tmp_path)
        its_name, files = f"{name}_{table.path.name}", [f"file://{file}" for file in table.path.glob("*.parquet")]
        symlink_table(its_name, table.path / "by hand", {"x": CASES[titles[0]].hive_type}, files)
        return its_name

    @cache
    def as_copies(titles):
        table = table_of(titles, tmp_path)
        options = {"name": f"{name}_{table.path.name}", "catalog": "glue", "engine": ["trino", "presto"]}
        assert bridge.regenerate(table.uri, rewrite=True, files=True, **options).copies == len(titles)
        return options["name"]

    def reads_rightly(engine, publish, titles):
        return engine.returns(f"hive.{publish(titles)}", rows_of(titles))

    copied = [title for title in group if any(title in MISREAD["symlink"][engine.name] for engine in engines)]
    for engine in engines:
        misread = MISREAD["symlink"][engine.name].intersection(group)
        assert wrong_cases(group, partial(reads_rightly, engine, as_they_are), misread) == misread, engine.name
        assert wrong_cases(copied, partial(reads_rightly, engine, as_copies)) == set(), engine.name


@pytest.mark.parametrize("member", ["Mixed_1", "1st", "a b", "a.b", "a$", "é", "名前", "a-b", "a:b", "a(b)", "😀"])
def test_a_struct_field_is_refused_just_if_it_is_not_read(engines, table, name, member):
    data = pa.table({"x": [{member: 7}]})
    table.commit(protocol(), metadata({"x": struct_of(field(member, "long"))}), add("f.parquet"))
    pq.write_table(data, table.path / "f.parquet")
    columns = {"x": f"struct<{member.lower()}:bigint>"}
    symlink_table(name, table.path / "by hand", columns, [f"{table.url}/f.parquet"])
    for engine in engines:
        assert accepts(table, engine=engine.name) == engine.returns(f"hive.{name}", data), engine.name


@pytest.mark.parametrize("part", ["my-table", "with space", "2024", "größe", "select"])
def test_names_that_need_quotes(engines, events, name, part):
    database = f"{part} {name.split('.')[0]}"
    bridge.regenerate(events.uri, name=f"{database}.{part}", catalog="glue", engine=["trino", "presto"])
    for engine in engines:
        assert engine.returns(f'hive."{database}"."{part}"', events.read())


NOON = dt.datetime(2024, 1, 2, 12, 0)


@pytest.mark.parametrize(
    ("kind", "logged", "meant"),
    [
        ("integer", 7, 7),
        ("integer", "+07", 7),
        ("boolean", True, True),
        ("boolean", "TRUE", True),
        ("double", 1.5, 1.5),
        ("double", "1E-3", 0.001),
        ("double", "inf", float("inf")),
        ("decimal(5,2)", "1.5", Decimal("1.50")),
        ("date", "2024-1-2", NOON.date()),
        ("timestamp", "2024-01-02T12:00:00Z", NOON),
        ("timestamp", "2024-01-02T14:00:00.000+02:00", NOON),
        ("timestamp", "2024-01-02 12%3A00%3A00", NOON),
        ("timestamp_ntz", "2024-01-02 12:00", NOON),
    ],
)
def test_partition_values_in_every_form_that_we_accept(engines, table, name, kind, logged, meant):
    table.commit(protocol("timestampNtz"), metadata({"id": "long", "p": kind}, ["p"]), add("f.parquet", {"p": logged}))
    pq.write_table(pa.table({"id": [1]}), table.path / "f.parquet")
    bridge.regenerate(table.uri, name=name, catalog="glue", engine=["trino", "presto"])
    for engine in engines:
        assert engine.returns(f"hive.{name}", pa.table({"id": [1], "p": pa.array([meant], TYPES[kind][1])}))
