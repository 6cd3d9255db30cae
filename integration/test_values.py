"""Trino and Presto, through Glue and S3, return the values that `deltalake` reads."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pytest

import bridge

MOMENTS = [dt.datetime(2021, 9, 8, 11, 11, 11, 123456), dt.datetime(1999, 12, 31, 23, 59, 59), None]
PRIMITIVES = {
    "flag": pa.array([True, False, None]),
    "tiny": pa.array([-128, 127, None], pa.int8()),
    "small": pa.array([-32768, 32767, None], pa.int16()),
    "medium": pa.array([-(2**31), 2**31 - 1, None], pa.int32()),
    "large": pa.array([-(2**63), 2**63 - 1, None], pa.int64()),
    "single": pa.array([1.1, float("inf"), None], pa.float32()),
    "twice": pa.array([1e-8, float("-inf"), None]),
    "money": pa.array([Decimal("1.25"), Decimal("999.99"), None], pa.decimal128(5, 2)),
    "huge": pa.array([Decimal("1234567890123456789012345678.0123456789"), Decimal(0), None], pa.decimal128(38, 10)),
    "Text": pa.array(["São Paulo", 'it\'s "x"', None]),
    "day": pa.array([dt.date(2024, 2, 29), dt.date(1900, 1, 1), None]),
    "instant": pa.array(MOMENTS, pa.timestamp("us", "UTC")),
    "local": pa.array(MOMENTS, pa.timestamp("us")),
}
OTHERS = {
    "raw": pa.array([b"\x00\xff", b"", None]),
    "list": pa.array([[1, None], [], None]),
    "lookup": pa.array([[("a", 1.5)], [], None], pa.map_(pa.string(), pa.float64())),
    "nested": pa.array([{"Inner": [{"n": 1}], "s": "x"}, {"Inner": None, "s": None}, None]),
    "odd name-1": pa.array([float("nan"), 0.0, None]),
}
AWKWARD = ["a b", "a/b", "a=b", "50%", "%2F", "a+b", "é#,", "it's", 'a"b', "a:b?", "[x*{", "a\\b", "null", "..", None]


@pytest.mark.parametrize("rewrite", [False, True])
def test_every_column_type(s3_table, name, agree, rewrite):
    # A mapped table is served through copies, so this holds them to the same values.
    configuration = {"delta.columnMapping.mode": "name"} if rewrite else None
    s3_table.write(PRIMITIVES | OTHERS, configuration=configuration)
    result = bridge.regenerate(s3_table.uri, name=name, catalog="glue", rewrite=rewrite)
    assert result.copies == rewrite
    agree(s3_table, name)


@pytest.mark.parametrize("columns", [list(PRIMITIVES)[:7], list(PRIMITIVES)[7:]])
def test_every_partition_type(s3_table, name, agree, trino, presto, columns):
    s3_table.write({"id": [1, 2, 3], **{column: PRIMITIVES[column] for column in columns}}, partition_by=columns)
    bridge.regenerate(s3_table.uri, name=name, catalog="glue")
    agree(s3_table, name, digits=3)  # Of a partition's timestamp, even Trino keeps only the milliseconds.
    for engine in (trino, presto):
        assert bridge.verify(s3_table.uri, name=name, trino=engine.url).problems == ()


def test_special_characters_in_partitions(s3_table, name, agree, trino):
    s3_table.add(*AWKWARD)
    bridge.regenerate(s3_table.uri, name=name, catalog="glue", engine=["trino", "presto"])
    agree(s3_table, name)
    assert trino.query(f"SELECT id FROM hive.{name} WHERE city IS NULL") == [[len(AWKWARD) - 1]]


@pytest.mark.parametrize("partition_by", [[], ["city"]])
def test_an_emptied_table_has_no_rows(s3_table, name, trino, presto, partition_by):
    s3_table.add("Oslo", partition_by=partition_by)
    bridge.regenerate(s3_table.uri, name=name, catalog="glue")
    s3_table.delta.delete()
    bridge.regenerate(s3_table.uri, name=name, catalog="glue")
    assert [engine.query(f"SELECT count(*) FROM hive.{name}") for engine in (trino, presto)] == [[[0]], [[0]]]


def test_the_empty_file_for_redshift_is_readable_parquet(s3_table, name, trino):
    s3_table.write(PRIMITIVES).delta.delete()
    assert bridge.regenerate(s3_table.uri, name=name, catalog="glue", engine="redshift").copies == 1
    assert trino.query(f"SELECT * FROM hive.{name}") == []


def test_a_binary_partition_column_can_be_left_out(s3_table, name, agree):
    s3_table.write({"id": [1, 2], "raw": [b"a", b"b"], "city": ["Oslo", "Oslo"]}, partition_by=["raw", "city"])
    with pytest.raises(bridge.Refused, match="'raw'"):
        bridge.regenerate(s3_table.uri, name=name, catalog="glue")
    bridge.regenerate(s3_table.uri, name=name, catalog="glue", skip_column="raw")
    agree(s3_table, name, without=["raw"])


def test_verify_finds_rows_that_the_engine_lacks(s3_table, name, trino, presto, cli):
    s3_table.add("Oslo")
    bridge.regenerate(s3_table.uri, name=name, catalog="glue")
    s3_table.add("Lima", "Lima")
    bridge.regenerate(s3_table.uri)
    for engine in (trino, presto):
        run = cli("verify", s3_table.uri, "--name", name, "--trino", engine.url)
        assert run.status == 1
        assert "The engine has 0 rows in city=Lima, and the log says 2." in run.out
