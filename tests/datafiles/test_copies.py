"""Corrected copies, and their clean-up."""

import datetime as dt
import json
import time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import WriterProperties

import bridge
from harness.actions import add, delete_rows, deletion_vector, field, mapped, metadata, protocol, struct_of


def copies(table):
    return sorted(table.path.glob("_delta_bridge/copies/*/*"))


def listed_files(table):
    return [line.removeprefix("file://") for lines in table.listed().values() for line in lines]


def data_file(table, name, data):
    table.path.mkdir(exist_ok=True)
    pq.write_table(pa.table(data), table.path / name)
    return add(name, size=(table.path / name).stat().st_size)


@pytest.fixture
def thinned(table):
    """Oslo's first file has a deletion vector."""
    table.add("Oslo", "Oslo", "Oslo").add("Oslo", "Lima")
    delete_rows(table, table.adds()[0], [1])
    return table


@pytest.mark.parametrize("storage", "iup")
def test_deleted_rows_are_left_out_across_batches(table, storage):
    table.add(*["Oslo"] * 1000, writer_properties=WriterProperties(max_row_group_size=64))
    deleted = {0, 63, *range(128, 400), 999}
    delete_rows(table, table.adds()[0], deleted, storage)
    bridge.regenerate(table.uri, rewrite=True)
    assert table.listed_ids() == table.ids() == sorted(set(range(1000)) - deleted)
    assert pq.read_metadata(*copies(table)).row_group(0).column(0).statistics.min == 1


def test_a_changed_vector_rewrites_one_file_and_one_manifest(thinned):
    bridge.regenerate(thinned.uri, rewrite=True)
    delete_rows(thinned, thinned.adds()[-1], [0, 1])
    result = bridge.regenerate(thinned.uri)
    assert (result.mode, result.copies, result.written) == ("incremental", 1, 1)
    assert thinned.listed_ids() == thinned.ids() == [2, 3, 4]
    assert sum("_delta_bridge" in file for file in listed_files(thinned)) == 1


def test_a_copy_is_made_once(thinned):
    dry = bridge.regenerate(thinned.uri, rewrite=True, dry_run=True)
    assert (dry.copies, dry.copy_bytes, copies(thinned)) == (1, thinned.adds()[-1]["size"], [])
    bridge.regenerate(thinned.uri, rewrite=True)
    (thinned.path / "_delta_bridge/state.json").unlink()
    assert bridge.regenerate(thinned.uri, rewrite=True).copies == 0


def test_a_damaged_vector_publishes_nothing(thinned):
    (file,) = thinned.path.glob("dv/*")
    data = bytearray(file.read_bytes())
    data[-6] ^= 3
    file.write_bytes(data)
    with pytest.raises(bridge.LogError, match="checksum"):
        bridge.regenerate(thinned.uri, rewrite=True)
    assert (thinned.listed(), copies(thinned)) == ({}, [])


def test_a_column_dropped_and_added_again_shows_no_old_values(table):
    by_name = {"delta.columnMapping.mode": "name"}
    old = data_file(table, "old.parquet", {"id": [1], "x": ["secret"], "s": [{"y": "secret", "z": 1}]})
    plain = data_file(table, "plain.parquet", {"id": [2]})
    new = data_file(table, "new.parquet", {"id": [3], "col-4": ["fresh"]})
    inner = struct_of(mapped("y", "string", "col-7", 7), mapped("z", "long", "z", 6))
    fields = [mapped("id", "long", "id", 1), mapped("x", "string", "col-4", 4), mapped("s", inner, "s", 3)]
    table.commit(protocol("columnMapping"), metadata(fields, (), by_name), old, plain, new)
    assert bridge.regenerate(table.uri, rewrite=True).copies == 2
    rows = sorted(
        (row for file in listed_files(table) for row in pq.ParquetFile(file).read().to_pylist()), key=lambda r: r["id"]
    )
    assert rows == [{"id": 1, "s": {"z": 1}}, {"id": 2}, {"id": 3, "x": "fresh"}]


def test_columns_that_swap_names_get_new_copies(table):
    def named(first, second):
        fields = {first: mapped(first, "long", "c1", 1), second: mapped(second, "long", "c2", 2)}
        return metadata([fields["a"], fields["b"]], (), {"delta.columnMapping.mode": "id"})

    schema = pa.schema(pa.field(f"other{n}", pa.int64(), metadata={"PARQUET:field_id": str(n)}) for n in (1, 2))
    table.commit(
        protocol("columnMapping"), named("a", "b"), data_file(table, "f.parquet", pa.table([[1], [2]], schema=schema))
    )
    bridge.regenerate(table.uri, rewrite=True)
    assert pq.ParquetFile(*listed_files(table)).read().to_pylist() == [{"a": 1, "b": 2}]
    bridge.regenerate(table.commit(named("b", "a")).uri)
    assert pq.ParquetFile(*listed_files(table)).read().to_pylist() == [{"a": 2, "b": 1}]


@pytest.mark.parametrize(
    ("old", "new", "narrow", "wide"),
    [
        ("integer", "decimal(12,2)", pa.array([7], pa.int32()), pa.array([Decimal("7.00")], pa.decimal128(12, 2))),
        ("float", "double", pa.array([1.5], pa.float32()), pa.array([1.5])),
        ("date", "timestamp_ntz", pa.array([dt.date(2026, 1, 2)]), pa.array([dt.datetime(2026, 1, 2)])),
        (
            "decimal(5,2)",
            "decimal(9,4)",
            pa.array([Decimal("1.25")], pa.decimal128(5, 2)),
            pa.array([Decimal("1.25")], pa.decimal128(9, 4)),
        ),
    ],
)
def test_just_the_narrower_files_are_cast(table, old, new, narrow, wide):
    column = field("x", new, {"delta.typeChanges": [{"fromType": old, "toType": new}]})
    table.commit(protocol("typeWidening"), metadata([column]), data_file(table, "wide.parquet", {"x": wide}))
    bridge.regenerate(table.uri)
    table.commit(data_file(table, "narrow.parquet", {"x": narrow}))
    with pytest.raises(bridge.Refused, match=r"(?s)narrow\.parquet.*narrower type.*--rewrite"):
        bridge.regenerate(table.uri)
    assert bridge.regenerate(table.uri, rewrite=True).copies == 1
    assert [pq.ParquetFile(file).read()["x"].combine_chunks() for file in listed_files(table)] == [wide, wide]


def test_a_narrower_integer_is_served_in_place_except_to_redshift(table):
    column = field("x", "long", {"delta.typeChanges": [{"fromType": "integer", "toType": "long"}]})
    table.commit(
        protocol("typeWidening"), metadata([column]), data_file(table, "f.parquet", {"x": pa.array([7], pa.int32())})
    )
    assert bridge.regenerate(table.uri, rewrite=True).copies == 0
    assert bridge.regenerate(table.uri, engine="redshift").copies == 1


def test_for_redshift_a_partitions_files_share_a_folder(thinned):
    def folders():
        return {
            partition[0][1]: {line.rpartition("/")[0] for line in lines}
            for partition, lines in thinned.listed().items()
        }

    for made in (2, 1):
        assert bridge.regenerate(thinned.uri, rewrite=True, engine="redshift").copies == made
        assert (len(folders()["Oslo"]), folders()["Lima"]) == (1, {f"{thinned.url}/city=Lima"})
        assert thinned.listed_ids() == thinned.ids()
        thinned.add("Oslo")


def test_for_redshift_an_empty_table_lists_a_file_with_no_rows(table):
    bridge.regenerate(table.add("Oslo", partition_by=[]).uri, engine="redshift")
    table.delta.delete()
    bridge.regenerate(table.uri)
    assert pq.read_metadata(*listed_files(table)).num_rows == 0
    bridge.regenerate(table.add("Lima").uri)
    assert table.listed() == table.expected()


def test_gc_counts_from_when_a_copy_was_last_named(thinned, cli, monkeypatch):
    now = time.time()

    def gc(days, *words):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: now + days * 86400)
            if "sync" in words:
                return bridge.regenerate(thinned.uri)
            return json.loads(cli("gc", thinned.uri, "--json", *words).out)["deleted"]

    bridge.regenerate(thinned.uri, rewrite=True)
    (first,) = copies(thinned)
    theirs = first.with_name("notes.parquet")
    theirs.write_text("not ours")
    own_files = sorted(thinned.path.glob("city=*/*"))
    assert gc(30) == 0
    delete_rows(thinned, thinned.adds()[-1], [0, 1])
    gc(30, "sync")
    assert (gc(36), gc(38, "--dry-run"), first.exists()) == (0, 1, True)
    assert (gc(38), first.exists(), theirs.exists()) == (1, False, True)
    assert (thinned.listed_ids(), sorted(thinned.path.glob("city=*/*"))) == (thinned.ids(), own_files)


def test_gc_between_a_syncs_plan_and_its_writes(thinned, cli, monkeypatch):
    """The sync plans to name a retired copy again, and gc deletes it just then."""
    bridge.regenerate(thinned.uri, rewrite=True)
    first = thinned.adds()[-1]
    delete_rows(thinned, first, [0, 1])
    bridge.regenerate(thinned.uri)
    thinned.commit({"remove": thinned.adds()[-1]}, {"add": first})
    hold = bridge.commands.sync.hold

    def collect_first(*arguments, **keywords):
        assert cli("gc", thinned.uri, "--retain", "0", "--json").json()[0]["deleted"] == 1
        return hold(*arguments, **keywords)

    monkeypatch.setattr(bridge.commands.sync, "hold", collect_first)
    assert bridge.regenerate(thinned.uri).copies == 1
    assert thinned.listed_ids() == thinned.ids()


@pytest.mark.parametrize("physical", ["", "col-"])
def test_whatever_arrow_types_the_writer_recorded(table, physical):
    """DataFusion writes views and dictionaries, and Arrow brings them back from the file's footer."""
    texts = ["a", "b", None]
    columns = {
        "view": (pa.array(texts, pa.string_view()), "string"),
        "large": (pa.array(texts, pa.large_string()), "string"),
        "coded": (pa.array(texts).dictionary_encode(), "string"),
        "list": (
            pa.array([[t] for t in texts], pa.large_list(pa.string_view())),
            {"type": "array", "elementType": "string"},
        ),
    }
    fields = [mapped(name, kind, physical + name, n) for n, (name, (_, kind)) in enumerate(columns.items())]
    file = data_file(table, "f.parquet", {physical + name: array for name, (array, _) in columns.items()})
    file["add"]["deletionVector"] = deletion_vector(None, [0], "i")
    table.commit(
        protocol("deletionVectors", "columnMapping"), metadata(fields, (), {"delta.columnMapping.mode": "name"}), file
    )
    bridge.regenerate(table.uri, rewrite=True)
    assert pq.ParquetFile(*listed_files(table)).read().to_pylist() == [
        {"view": text, "large": text, "coded": text, "list": [text]} for text in texts[1:]
    ]
