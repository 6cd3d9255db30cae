"""Which footers are opened, and what follows from them. `integration/test_file_matrix.py` has the real engines."""

import datetime as dt
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bridge
from harness.actions import add, mapped, metadata, protocol
from harness.file_matrix import CASES


def commit_files(table, names, **settings):
    for name in names:
        pq.write_table(pa.table({"id": [int(name)]}), table.path / f"{name:03}.parquet", **settings)
    return table.commit(*(add(f"{name:03}.parquet") for name in names))


@pytest.fixture
def many(table):
    return commit_files(table.commit(protocol(), metadata({"id": "long"})), range(200))


@pytest.fixture
def opened(monkeypatch):
    """The data files that have been opened."""
    from bridge.storage.local import LocalStore

    keys, real = set(), LocalStore.open
    monkeypatch.setattr(LocalStore, "open", lambda store, key: keys.add(key) or real(store, key))
    return keys


def test_the_budget(many, opened):
    def cost(run, **options):
        opened.clear()
        run(many.uri, **options)
        return len(opened)

    assert cost(bridge.regenerate) == 0
    assert cost(bridge.regenerate, engine="trino") == 64
    commit_files(commit_files(many, range(200, 210)), range(210, 220))
    assert cost(bridge.regenerate) == 2
    assert cost(bridge.regenerate) == 0
    assert cost(bridge.verify, files=True) == 220


@pytest.mark.parametrize("published", [False, True])
def test_one_fault_in_the_sample_opens_them_all(many, published):
    if published:
        bridge.regenerate(many.uri, engine="trino")
    commit_files(many, range(200, 300), compression="lz4")
    with pytest.raises(bridge.Refused, match=r"\(100, such as '200.parquet'\) are compressed with LZ4_RAW") as raised:
        bridge.regenerate(many.uri, engine="trino")
    assert raised.value.code == "needs_rewrite"
    assert bridge.regenerate(many.uri, engine="trino", rewrite=True).copies == 100
    assert bridge.regenerate(commit_files(many, range(300, 303), compression="lz4").uri).copies == 3
    assert many.listed_ids() == list(range(303))


def test_a_fault_outside_the_sample_is_found_by_files_and_stays_corrected(many, cli):
    pq.write_table(pa.table({"id": [2]}), many.path / "002.parquet", compression="brotli")
    assert bridge.regenerate(many.uri, engine="trino", rewrite=True).copies == 0
    run = cli("verify", many.uri, "--files")
    assert (run.status, "`regenerate --files` repairs" in run.out) == (1, True)
    assert cli("regenerate", many.uri, "--files", "--json").json()[0]["copies"] == 1
    assert bridge.regenerate(many.uri, full=True).outcome == "unchanged"


def test_a_catalog_stands_for_its_engines(many, memory):
    bridge.regenerate(commit_files(many, [200], compression="lz4").uri)
    with pytest.raises(bridge.Refused, match="LZ4_RAW"):
        bridge.regenerate(many.uri, name="d.t", catalog="thrift://memory")


def test_an_absent_file_in_the_sample_is_a_warning(many):
    (many.path / "000.parquet").unlink()
    assert bridge.regenerate(many.uri, engine="trino").warning_codes == ("data_file_missing",)


@pytest.mark.parametrize(("first", "refused"), [("2024-01-01T00:00:00Z", False), ("1500-01-01T00:00:00Z", True)])
def test_int96_in_the_legacy_calendar_is_judged_by_the_log(table, first, refused):
    CASES["legacy calendar, recent timestamps in INT96"].write(table)
    table.commit(add("f.parquet", stats=json.dumps({"numRecords": 3, "minValues": {"x": first}})))
    assert bridge.regenerate(table.uri, engine="trino", rewrite=True).copies == refused


@pytest.mark.parametrize(
    ("engine", "data", "partition_by", "codes"),
    [
        ("presto", {"x": [dt.datetime(2024, 1, 1, microsecond=1)]}, [], ["cuts_microseconds"]),
        ("presto", {"x": [dt.datetime(2024, 1, 1, microsecond=1000)]}, [], []),
        ("trino", {"x": [dt.datetime(2024, 1, 1, microsecond=1)]}, [], []),
        ("trino", {"x": [dt.datetime(2024, 1, 1, microsecond=1)], "id": [1]}, ["x"], ["cuts_microseconds"]),
        ("redshift", {"x": ["é" * 40_000]}, [], ["cuts_long_text"]),
        ("redshift", {"x": [str(number) * 1000 for number in range(100)]}, [], []),
    ],
)
def test_cutting_is_told_just_where_it_happens(table, cli, engine, data, partition_by, codes):
    table.write(data, partition_by=partition_by)
    for command in ("regenerate", "status"):
        assert cli(command, table.uri, "--engine", engine, "--json").json()[0]["warning_codes"] == codes


def test_a_void_column_is_told_of_unless_it_is_skipped(table):
    table.commit(protocol(), metadata({"id": "long", "Nothing": "void"}))
    assert bridge.regenerate(table.uri).warning_codes == ("void_column",)
    assert bridge.regenerate(table.uri, skip_column="nothing").warning_codes == ()


def test_mapping_that_is_declared_for_writers_only(table):
    features = {"readerFeatures": [], "writerFeatures": ["columnMapping"]}
    mode = {"delta.columnMapping.mode": "name"}
    table.commit(
        {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}},
        metadata([mapped("id", "long", "col-1", 1)], configuration=mode),
    )
    with pytest.raises(bridge.Refused, match="column mapping"):
        bridge.regenerate(table.uri)


@pytest.mark.parametrize(
    ("kind", "value"),
    [("byte", "128"), ("long", "1.5"), ("date", "2023-02-29"), ("decimal(5,2)", "1.234"), ("boolean", "1")],
)
def test_a_partition_value_of_another_type_is_refused(table, kind, value):
    table.commit(protocol(), metadata({"id": "long", "p": kind}, ["p"]), add("a.parquet", {"p": value}))
    with pytest.raises(bridge.Refused, match="which is no") as raised:
        bridge.regenerate(table.uri)
    assert raised.value.code == "partition_value"


@pytest.mark.parametrize(("engine", "url"), [("athena", "gs://lake/t"), ("trino", "az://lake/t")])
def test_a_scheme_that_the_engine_cannot_reach(events, engine, url):
    with pytest.raises(bridge.Refused, match=f"cannot reach {url}"):
        bridge.regenerate(events.uri, engine=engine, read_as=url)
