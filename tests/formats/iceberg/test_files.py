"""Data files that some Iceberg reader misreads: each is refused, copied or warned of, as the engine calls for."""

import datetime as dt
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bridge
from harness import iceberg
from harness.actions import add, field, mapped, metadata, protocol

ON_S3 = {"read_as": "s3://lake/t"}
LONGS = {"type": "array", "elementType": "long", "containsNull": True}
MAP = {"type": "map", "keyType": "string", "valueType": LONGS, "valueContainsNull": True}


def publish(table, **options):
    return bridge.regenerate(table.uri, format="iceberg", **options)


def with_id(name, kind, number, **more):
    return pa.field(name, kind, metadata={"PARQUET:field_id": str(number)}, **more)


def written(table, name, data, **settings):
    table.path.mkdir(exist_ok=True)
    pq.write_table(data, table.path / name, store_schema=False, **settings)
    return add(name, size=(table.path / name).stat().st_size, stats=json.dumps({"numRecords": len(data)}))


def served_file(table):
    (entry,) = iceberg.entries_of(table)
    return pq.ParquetFile(entry["data_file"]["file_path"].removeprefix("file://"))


def in_milliseconds(table):
    data = pa.table({"b": [True], "at": pa.array([1_767_225_600_000], pa.timestamp("ms", "UTC"))})
    file = written(table, "a.parquet", data, data_page_version="1.0")
    return table.commit(protocol(), metadata({"b": "boolean", "at": "timestamp"}), file)


def with_no_id_on_elements(table, mode="name"):
    data = pa.table([[[1, 2]]], pa.schema([with_id("col-1", pa.list_(pa.int64()), 1)]))
    head = metadata([mapped("a", LONGS, "col-1", 1)], [], {"delta.columnMapping.mode": mode})
    return table.commit(protocol("columnMapping"), head, written(table, "a.parquet", data))


@pytest.mark.parametrize(
    ("make", "refused_by"),
    [
        (in_milliseconds, {"spark"}),
        (with_no_id_on_elements, {"spark", "duckdb"}),
        (lambda table: with_no_id_on_elements(table, "id"), {"spark", "duckdb"}),
    ],
)
@pytest.mark.parametrize("engine", [[], "trino", "spark", "duckdb", "redshift"])
def test_a_file_is_refused_where_it_is_misread_and_warned_of_where_it_may_be(table, make, refused_by, engine):
    options = {"engine": engine, **(ON_S3 if engine == "redshift" else {})}
    make(table)
    if engine and engine in refused_by:
        with pytest.raises(bridge.Refused, match="cannot read rightly"):
            publish(table, **options)
    else:
        assert publish(table, **options).warning_codes == (("engine_limit",) if engine in ([], "redshift") else ())


def test_a_copy_has_microseconds_and_pages_of_version_1(table):
    assert (publish(in_milliseconds(table), rewrite=True).copies, iceberg.rows(table)) == (1, table.rows())
    copy = served_file(table)
    assert copy.schema_arrow.field("at").type.unit == "us"
    assert "PLAIN" in copy.metadata.row_group(0).column(0).encodings, "version 2 pages hold booleans as RLE alone"


def test_a_copy_has_ids_on_the_parts_of_an_array(table):
    publish(with_no_id_on_elements(table), rewrite=True)
    number = iceberg.metadata_of(table)["schemas"][0]["fields"][0]["type"]["element-id"]
    assert served_file(table).schema_arrow.field(0).type.value_field.metadata == {b"PARQUET:field_id": b"%d" % number}
    assert iceberg.scan(table).to_arrow().to_pylist() == [{"a": [1, 2]}]


@pytest.mark.parametrize("mode", ["name", "id"])
def test_the_ids_that_uniform_gives_to_parts_are_taken_before_any_file_has_them(table, mode):
    column = mapped("m", MAP, "col-1", 1)
    nested = {"col-1.key": 2, "col-1.value": 3, "col-1.value.element": 4}
    column["metadata"]["delta.columnMapping.nested.ids"] = nested
    publish(table.commit(protocol("columnMapping"), metadata([column], [], {"delta.columnMapping.mode": mode})))
    values = with_id("value", pa.list_(with_id("element", pa.int64(), 4)), 3)
    kind = pa.map_(with_id("key", pa.string(), 2, nullable=False), values)
    data = pa.table([[[("k", [7, 8])]]], pa.schema([with_id("col-1", kind, 1)]))
    result = publish(table.commit(written(table, "a.parquet", data)), engine="spark")
    assert (result.warnings, iceberg.scan(table).to_arrow().to_pylist()) == ((), [{"m": [("k", [7, 8])]}])


def test_int96_statistics_in_a_checkpoint_keep_their_century(table):
    moments = [dt.datetime(year, 1, 1, tzinfo=dt.UTC) for year in (1601, 2024, 2500)]
    columns = pa.struct({"id": pa.int64(), "at": pa.timestamp("us", "UTC")})
    statistics = pa.struct({"numRecords": pa.int64(), "minValues": columns, "maxValues": columns})
    head = {"id": "t", "schemaString": metadata({"id": "long", "at": "timestamp"})["metaData"]["schemaString"]}
    rows = [protocol(), {"metaData": head | {"partitionColumns": []}}]
    for number, moment in enumerate(moments):
        values = {"id": number, "at": moment}
        body = written(table, f"{number}.parquet", pa.Table.from_pylist([values], pa.schema(columns)))["add"]
        rows.append({"add": body | {"stats_parsed": {"numRecords": 1, "minValues": values, "maxValues": values}}})
    schema = {
        "add": pa.struct({"path": pa.string(), "size": pa.int64(), "stats_parsed": statistics}),
        "protocol": pa.struct({"minReaderVersion": pa.int32(), "minWriterVersion": pa.int32()}),
        "metaData": pa.struct(dict.fromkeys(head, pa.string()) | {"partitionColumns": pa.list_(pa.string())}),
    }
    (table.path / "_delta_log").mkdir()
    checkpoint = pa.Table.from_pylist(rows, pa.schema(schema))
    written(table, f"_delta_log/{0:020}.checkpoint.parquet", checkpoint, use_deprecated_int96_timestamps=True)
    publish(table)
    assert iceberg.ids(table, row_filter="at < '2000-01-01T00:00:00+00:00'") == [0]
    assert iceberg.ids(table, row_filter="at > '2400-01-01T00:00:00+00:00'") == [2]
    assert len(list(iceberg.scan(table, row_filter="id = 1").plan_files())) == 1


def test_a_default_that_spark_gives_to_old_files_is_warned_of(table):
    table.commit(protocol(), metadata([field("id", "long"), field("n", "long", {"EXISTS_DEFAULT": "42"})]))
    assert publish(table).warning_codes == ("column_default",)


@pytest.mark.parametrize(
    ("value", "is_cut"),
    [("x" * 16_000, False), ("x" * 20_000, True), (b"x" * 60_000, False), (b"x" * 70_000, True)],
    ids=["short text", "long text", "short binary", "long binary"],
)
def test_what_redshift_cuts_short_is_warned_of(table, value, is_cut):
    warnings = publish(table.write({"body": [value]}), engine="redshift", **ON_S3).warnings
    assert [warning.endswith("cuts short.") for warning in warnings] == [True] * is_cut


def test_snowflake_is_refused_what_its_manual_rules_out_and_warned_of_files_with_no_ids(table):
    table.commit(
        protocol(), metadata({"n": "short"}), written(table, "a.parquet", pa.table({"n": pa.array([1], "int16")}))
    )
    (warning,) = publish(table, engine="snowflake", **ON_S3).warnings
    assert "field ids" in warning
    table.commit(written(table, "b.parquet", pa.table({"n": pa.array([1], "uint8")})))
    with pytest.raises(bridge.Refused, match="unsigned"):
        publish(table)
    assert publish(table, rewrite=True).copies == 2
