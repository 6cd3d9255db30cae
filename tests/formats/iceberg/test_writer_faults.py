"""Real writers log wrong statistics. No filter may lose a row because we passed them on."""

import datetime as dt
import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import convert_to_deltalake

import bridge
from harness import iceberg
from harness.actions import add, delete_rows, field, metadata, protocol, remove

LONG_TEXT = {"id": [1, 2, 3, 4], "note": ["kiwi", "lime", "apple", "z" * 5000]}
MAP = {"type": "map", "keyType": "string", "valueType": "long", "valueContainsNull": True}


def publish(table, **options):
    return bridge.regenerate(table.uri, format="iceberg", **options)


def metrics(table, name, kind):
    (entry,) = [entry for entry in iceberg.entries_of(table) if entry["data_file"]["file_path"].endswith(f"/{name}")]
    return {pair["key"]: pair["value"] for pair in entry["data_file"][kind]}


def converted(table, plain_files):
    """One file among many has a row group without bounds, and the real `convert_to_deltalake` logs the others'."""
    table.path.mkdir()
    for number in range(plain_files):
        pq.write_table(pa.table({"id": [10 + number], "note": ["pear"]}), table.path / f"{number:04}.parquet")
    pq.write_table(pa.table(LONG_TEXT), table.path / "0001-long.parquet", row_group_size=2)
    convert_to_deltalake(table.uri)
    return table


def logged(table, name, data, low=None, high=None, nulls=None):
    """Write a file, and return its `add` with these statistics for the column `x`."""
    pq.write_table(data := pa.table(data), table.path / name)
    statistics = {"numRecords": len(data), "minValues": {"x": low}, "maxValues": {"x": high}, "nullCount": {"x": nulls}}
    return add(name, size=(table.path / name).stat().st_size, stats=json.dumps(statistics))


def test_one_file_among_hundreds_has_a_row_group_without_bounds(table):
    assert publish(converted(table, 300)).warnings == ()
    assert iceberg.ids(table, row_filter="note = 'apple'") == [3]
    assert len(list(iceberg.scan(table, row_filter="note = 'apple'").plan_files())) == 1, "the others keep their bounds"
    assert (publish(table, full=True).outcome, bridge.verify(table.uri, files=True).problems) == ("unchanged", ())


def test_a_large_table_loses_the_doubted_bounds_until_every_footer_is_read(table):
    result = publish(converted(table, 1000))
    assert (result.warning_codes, "'note'" in result.warnings[0]) == (("bounds_dropped",), True)
    assert set(metrics(table, "0500.parquet", "lower_bounds")) == {1}
    assert publish(table, statistics="footers").warnings == ()
    assert metrics(table, "0500.parquet", "lower_bounds")[2] == b"pear"
    assert iceberg.ids(table, row_filter="note = 'apple'") == [3]


def test_a_commit_of_such_a_writer_is_checked_and_the_doubt_is_remembered(table):
    publish(table.write({"id": [0], "note": ["fig"]}))
    adds = []
    for name, data in (("a.parquet", {"id": [9], "note": ["kiwi"]}), ("b.parquet", LONG_TEXT)):
        pq.write_table(pa.table(data), table.path / name, row_group_size=2)
        statistics = {"numRecords": len(data["id"]), "minValues": {"note": "kiwi"}, "maxValues": {"note": "lime"}}
        adds.append(add(name, size=(table.path / name).stat().st_size, stats=json.dumps(statistics)))
    assert publish(table.commit(*adds)).mode == "incremental"
    assert iceberg.ids(table, row_filter="note = 'apple'") == [3]
    publish(table.write({"id": [5], "note": ["plum"]}))
    assert iceberg.metadata_of(table)["properties"]["delta-bridge.doubted-columns"] == "2"


def test_the_sample_finds_the_one_file_of_another_writer(table):
    table.write({"id": list(range(10, 310)), "note": ["pear"] * 300, "p": list(range(300))}, partition_by=["p"])
    pq.write_table(pa.table(LONG_TEXT), file := table.path / "p=101/daft-0.parquet", row_group_size=2)
    statistics = json.dumps({"numRecords": 4, "minValues": {"note": "kiwi"}, "maxValues": {"note": "lime"}})
    table.commit(add("p=101/daft-0.parquet", {"p": "101"}, size=file.stat().st_size, stats=statistics))
    table.delta.create_checkpoint()
    publish(table)
    assert iceberg.ids(table, row_filter="note = 'apple'") == [3]


@pytest.mark.parametrize("name", ["value", "Key", "item", "element"])
@pytest.mark.parametrize("count", [0, 3])
def test_a_null_count_that_may_be_a_maps_is_left_out(table, name, count):
    """The file is absent, so no footer can show the fault."""
    statistics = json.dumps({"numRecords": 3, "nullCount": {name: count, "id": 0}})
    table.commit(protocol(), metadata({"id": "long", name: "double", "m": MAP}), add("a.parquet", stats=statistics))
    publish(table, skip_column="m")
    assert metrics(table, "a.parquet", "null_value_counts") == {1: 0}


@pytest.mark.parametrize(
    ("low", "high", "nulls", "expected"),
    [(1, 5, 1, ({1}, {1: 1})), (5, 1, 1, (set(), {1: 1})), (1, 5, 3, (set(), {})), (1, 5, 4, ({1}, {}))],
)
def test_statistics_that_contradict_themselves_are_left_out(table, low, high, nulls, expected):
    statistics = {"numRecords": 3, "minValues": {"x": low}, "maxValues": {"x": high}, "nullCount": {"x": nulls}}
    publish(table.commit(protocol(), metadata({"x": "long"}), add("a.parquet", stats=json.dumps(statistics))))
    assert (
        set(metrics(table, "a.parquet", "upper_bounds")),
        metrics(table, "a.parquet", "null_value_counts"),
    ) == expected


@pytest.mark.parametrize("statistics", ["log", "footers"])
@pytest.mark.parametrize(
    ("kind", "arrow", "value", "wrong", "literal"),
    [
        ("short", pa.int16(), -7, 2, "-7"),
        ("long", pa.int64(), 2**40, 2, str(2**40)),
        ("string", pa.string(), "é" * 50, "b", f"'{'é' * 50}'"),
        ("date", pa.date32(), dt.date(2024, 2, 29), "2020-01-01", "'2024-02-29'"),
        ("decimal(9,2)", pa.decimal128(9, 2), Decimal("-1.29"), 1.29, "-1.29"),
        (
            "timestamp_ntz",
            pa.timestamp("us"),
            dt.datetime(2024, 1, 2, 3),
            "2024-01-02T04:00:00",
            "'2024-01-02T03:00:00'",
        ),
    ],
)
def test_a_bound_that_the_footer_contradicts_is_corrected(table, statistics, kind, arrow, value, wrong, literal):
    table.commit(protocol("timestampNtz"), metadata([field("id", "long"), field("x", kind)]))
    table.commit(logged(table, "a.parquet", {"id": [1, 2], "x": pa.array([value, None], arrow)}, wrong, wrong, 0))
    publish(table, statistics=statistics)
    assert (iceberg.ids(table, row_filter=f"x = {literal}"), iceberg.ids(table, row_filter="x IS NULL")) == ([1], [2])
    assert set(metrics(table, "a.parquet", "lower_bounds")) == {1, 2}


def test_the_tight_bounds_of_a_file_with_a_deletion_vector_stay(table):
    table.commit(protocol(), metadata({"x": "long"}))
    table.commit(logged(table, "a.parquet", {"x": [1, 5, None]}, 5, 5, 0))
    delete_rows(table, table.adds()[0], [0, 2])
    publish(table, files=True)
    assert metrics(table, "a.parquet", "lower_bounds") == {1: (5).to_bytes(8, "little")}


def test_statistics_can_be_switched_off_and_the_choice_is_remembered(events):
    publish(events)
    assert publish(events, statistics="None").outcome == "updated"
    publish(events.add("Rome"))
    for entry in iceberg.entries_of(events):
        assert entry["data_file"]["lower_bounds"] == []
        assert [pair["key"] for pair in entry["data_file"]["null_value_counts"]] == [2], "the partition column's"
    with pytest.raises(bridge.UsageError, match="footers"):
        publish(events, statistics="footer")


def test_verify_files_holds_what_was_published_against_each_footer(table, cli):
    table.commit(protocol(), metadata({"id": "long", "x": "long"}))
    publish(table)
    right, wrong = (logged(table, f"{n}.parquet", {"id": [n], "x": [n]}, 1, 1, 0) for n in (1, 2))
    publish(table.commit(right, wrong))
    assert iceberg.ids(table, row_filter="x = 2") == [], "the sample takes the first file of a commit"
    (problem,) = bridge.verify(table.uri, files=True).problems
    assert "published statistics of data files (1, such as 'x' in '2.parquet')" in problem
    result = publish(table, files=True)
    assert (result.warning_codes, iceberg.tags(table)) == (("snapshots_dropped",), ["v1"])
    assert (iceberg.ids(table, row_filter="x = 2"), bridge.verify(table.uri, files=True).problems) == ([2], ())


@pytest.mark.parametrize("options", [{"files": True}, {"statistics": "none"}])
@pytest.mark.parametrize("is_live", [False, True])
def test_a_tag_with_wrong_statistics_goes_even_if_the_current_snapshot_is_right(table, options, is_live):
    table.commit(protocol(), metadata({"id": "long", "x": "long"}))
    publish(table)
    publish(table.commit(*(logged(table, f"{n}.parquet", {"id": [n], "x": [n]}, 1, 1, 0) for n in (1, 2))))
    publish(table.commit({"commitInfo": {}} if is_live else remove("2.parquet")))
    assert iceberg.ids(table, "v1", row_filter="x = 2") == []
    assert not bridge.verify(table.uri, files=True).ok
    assert (publish(table, **options).warning_codes, iceberg.tags(table)) == (("snapshots_dropped",), ["v2"])
    assert iceberg.ids(table, row_filter="x = 2") == [2] * is_live
