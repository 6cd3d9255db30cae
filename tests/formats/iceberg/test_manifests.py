"""What a standard Avro reader finds in our manifests, and what a commit does to them."""

import datetime as dt
import json
import random
import struct
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bridge
from harness import iceberg
from harness.actions import add, delete_rows, field, metadata, protocol, remove, struct_of

ONE_ROW = '{"numRecords":1}'


def publish(table, **options):
    return bridge.regenerate(table.uri, format="iceberg", **options)


def paths(table):
    return sorted(entry["data_file"]["file_path"].removeprefix(f"{table.url}/") for entry in iceberg.entries_of(table))


def metric(entry, name):
    return {pair["key"]: pair["value"] for pair in entry["data_file"][name]}


def test_an_entry_says_what_the_log_does(table):
    numbers = [0, 1, 63, 64, 8191, 8192, 2**31, 2**62]
    files = [
        add(f"p/{n} %25é.parquet", {"p": f"{n % 2}.50"}, size=n + 1, stats=f'{{"numRecords":{n}}}')
        for n in numbers[:-1]
    ]
    table.commit(protocol(), metadata({"id": "long", "p": "decimal(20,2)"}, ["p"]), *files)
    table.commit(add("last.parquet", {"p": None}, size=numbers[-1], stats=ONE_ROW))
    publish(table)
    found = {entry["data_file"]["file_path"]: entry["data_file"] for entry in iceberg.entries_of(table)}
    assert {
        url: (file["record_count"], file["file_size_in_bytes"], file["partition"]) for url, file in found.items()
    } == {
        f"{table.url}/last.parquet": (1, 2**62, {"p": None}),
        **{f"{table.url}/p/{n} %é.parquet": (n, n + 1, {"p": Decimal(f"{n % 2}.50")}) for n in numbers[:-1]},
    }
    (manifest,) = iceberg.manifests_of(table)
    assert (manifest["added_files_count"], manifest["added_rows_count"]) == (8, sum(numbers[:-1]) + 1)
    summary = {"contains_null": True, "contains_nan": False, "lower_bound": b"\x32", "upper_bound": b"\x00\x96"}
    assert manifest["partitions"] == [summary]


def microseconds(text):
    return (dt.datetime.fromisoformat(text) - dt.datetime(1970, 1, 1)) // dt.timedelta(microseconds=1)


NOON = microseconds("2024-01-02 12:00")
HIGHEST = "\U0010ffff"


@pytest.mark.parametrize("beside_an_odd_file", [False, True])
@pytest.mark.parametrize(
    ("kind", "low", "high", "bounds"),
    [
        ("byte", -3, 7, (struct.pack("<i", -3), struct.pack("<i", 7))),
        ("long", -(2**63), 2**63 - 1, (struct.pack("<q", -(2**63)), struct.pack("<q", 2**63 - 1))),
        ("integer", 0, 2**31, None),
        ("long", 1.5, 2, None),
        ("long", None, 2, None),
        ("double", 1.0, 2.0, None),
        ("boolean", False, True, None),
        ("decimal(5,2)", -1.29, "1.28", (b"\xff\x7f", b"\x00\x80")),
        ("decimal(20,0)", 1, 1.2345678901234567e19, None),
        ("date", "1969-12-31", "1970-01-02", (struct.pack("<i", -1), struct.pack("<i", 1))),
        ("date", "1500-01-01", "2000-01-01", None),
        ("date", "2000-01-01", "+10000-01-01", None),
        ("string", "a", "b", (b"a", f"b{HIGHEST}".encode())),
        ("string", "é" * 40, "é" * 31 + "\x7f", (("é" * 32).encode(), ("é" * 30 + HIGHEST).encode())),
        ("string", "a", "ab\ufffd", None),
        ("string", "a", "ab?", None),
        ("string", "a", "\udc00", None),
        ("timestamp", "2024-01-02T12:00:00.000Z", "2024-01-02T12:00:00.001Z", (NOON - 999, NOON + 1999)),
        ("timestamp_ntz", "2024-01-02 12:00:00", "2024-01-02T12:00:00", (NOON - 999, NOON + 999)),
        ("timestamp", "2024-01-02T13:00:00+01:00", "2024-01-02T04:00:00-08:00", (NOON - 60000999, NOON + 60000999)),
        ("timestamp", "2024-01-02T12:00:00Z", "never", None),
    ],
)
def test_a_bound_is_wide_enough_or_left_out(table, kind, low, high, bounds, beside_an_odd_file):
    statistics = {"numRecords": 5, "minValues": {"s": {"x": low}}, "maxValues": {"s": {"x": high}}}
    statistics["nullCount"] = {"s": {"x": 2}}
    table.commit(protocol("timestampNtz"), metadata({"s": struct_of(field("x", kind))}))
    table.commit(add("a.parquet", stats=json.dumps(statistics, indent=1)))
    if beside_an_odd_file:
        table.commit(add("b.parquet", stats='{"numRecords": 1, "minValues": {"s": 7}, "nullCount": []}'))
    publish(table)
    entry = iceberg.entries_of(table)[0]
    if bounds and isinstance(bounds[0], int):
        bounds = [struct.pack("<q", bound) for bound in bounds]
    assert (metric(entry, "lower_bounds"), metric(entry, "upper_bounds")) == (
        ({2: bounds[0]}, {2: bounds[1]}) if bounds else ({}, {})
    )
    assert (metric(entry, "value_counts"), metric(entry, "null_value_counts")) == ({2: 5}, {2: 2})


@pytest.mark.parametrize("logged", [{}, {"stats": ""}, {"stats": "{} {}"}, {"size": 7}, {"stats": '{"numRecords":9}'}])
def test_the_footer_settles_the_rows_and_the_size(table, logged):
    table.commit(protocol(), metadata({"id": "long"}))
    publish(table)
    pq.write_table(pa.table({"id": [1, 2, 3]}), table.path / "a.parquet")
    size = (table.path / "a.parquet").stat().st_size
    publish(table.commit(add("a.parquet", **{"size": size} | logged)))
    (entry,) = iceberg.entries_of(table)
    assert (entry["data_file"]["record_count"], entry["data_file"]["file_size_in_bytes"]) == (3, size)


def test_a_delete_file_has_its_data_files_partition_and_sequence_and_nothing_is_copied(events):
    publish(events)
    delete_rows(events, next(file for file in events.adds() if "Oslo" in file["path"]), [1])
    assert publish(events).copies == 0
    (deletes,) = [entry for entry in iceberg.entries_of(events) if entry["data_file"]["content"] == 1]
    positions = pq.read_table(deletes["data_file"]["file_path"].removeprefix("file://")).to_pydict()
    (data,) = [e for e in iceberg.entries_of(events) if [e["data_file"]["file_path"]] == positions["file_path"]]
    assert positions["pos"] == [1]
    assert deletes["sequence_number"] == data["sequence_number"] == 2
    assert deletes["data_file"]["partition"] == data["data_file"]["partition"] == {"city": "Oslo"}
    assert iceberg.ids(events) == events.ids()


def test_a_commit_rewrites_only_the_manifest_that_it_takes_a_file_from(table):
    names = [f"{n:05}.parquet" for n in range(9000)]
    table.commit(protocol(), metadata({"id": "long"}), *(add(name, stats=ONE_ROW) for name in names))
    assert publish(table).written == 3
    before = {manifest["manifest_path"] for manifest in iceberg.manifests_of(table)}
    assert publish(table.commit(remove(names.pop(4500)))).written == 1
    assert len(before & {manifest["manifest_path"] for manifest in iceberg.manifests_of(table)}) == 2
    assert paths(table) == names
    # An engine's expiry deletes the files of entries with the status 2.
    assert {(entry["status"], entry["sequence_number"]) for entry in iceberg.entries_of(table)} == {(0, 1), (1, 1)}
    assert publish(table, full=True).outcome == "unchanged"


def test_manifests_and_metadata_files_stay_few(table):
    chance, live = random.Random(1), []
    table.commit(protocol(), metadata({"id": "long", "p": "long"}, ["p"]))
    for turn in range(130):
        gone = [remove(live.pop(chance.randrange(len(live))))] if turn % 5 == 4 else []
        live.append(f"{chance.getrandbits(32):08x}.parquet")
        result = publish(table.commit(add(live[-1], {"p": str(turn)}, stats=ONE_ROW), *gone))
        assert result.mode == ("incremental" if turn else "full")
    assert paths(table) == sorted(live)
    assert len(iceberg.manifests_of(table)) < 20
    assert len(list(iceberg.folder_of(table).glob("metadata/v*.json"))) == 100
    for manifest in iceberg.manifests_of(table):
        values = [entry["data_file"]["partition"]["p"] for entry in iceberg.read_avro(manifest["manifest_path"])]
        low, high = (struct.unpack("<q", manifest["partitions"][0][key])[0] for key in ("lower_bound", "upper_bound"))
        assert low <= min(values) <= max(values) <= high


def test_a_path_that_is_added_again_takes_the_place_of_its_entry(table):
    table.commit(protocol(), metadata({"id": "long", "p": "long"}, ["p"]), add("a.parquet", {"p": "1"}, stats=ONE_ROW))
    publish(table)
    assert publish(table.commit(add("a.parquet", {"p": "2"}, stats=ONE_ROW))).mode == "incremental"
    assert [entry["data_file"]["partition"] for entry in iceberg.entries_of(table)] == [{"p": 2}]


def test_a_remove_with_another_deletion_vector_takes_nothing(events):
    delete_rows(events, events.adds()[0], [0])
    publish(events)
    before = iceberg.ids(events)
    publish(events.commit(remove(events.adds()[-1]["path"])))
    assert iceberg.ids(events) == before


@pytest.mark.parametrize(
    ("values", "encode"),
    [
        (["aa", "bø", "c"], str.encode),
        ([-300, 7, 2**40], lambda value: struct.pack("<q", value)),
        ([dt.date(1969, 1, day) for day in (1, 2, 3)], lambda day: struct.pack("<i", (day - dt.date(1970, 1, 1)).days)),
        ([Decimal("0.01"), Decimal("0.25"), Decimal("1.25")], lambda value: bytes([int(100 * value)])),
    ],
)
def test_the_range_of_a_manifest_narrows_when_partitions_are_deleted(table, values, encode):
    data = {"id": [0, 1, 2, 3], "flag": [True] * 4, "ratio": [0.5] * 4, "p": [*values, None]}
    publish(table.write(data, partition_by=["flag", "ratio", "p"]))
    table.delta.delete("id = 0 OR id = 3")
    assert publish(table).mode == "incremental"
    (manifest,) = iceberg.manifests_of(table)
    summary = manifest["partitions"][2]
    assert (summary["lower_bound"], summary["upper_bound"]) == (encode(values[1]), encode(values[2]))
    assert not summary["contains_null"]
    assert publish(table, full=True).outcome == "unchanged"
