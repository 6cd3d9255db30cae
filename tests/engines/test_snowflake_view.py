"""The Snowflake view's own SQL, run on DuckDB over stand-ins for the two external tables."""

import datetime as dt
import json
import re
import shutil

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlglot
from sqlglot import exp

import bridge
from harness.actions import add
from harness.values import from_arrow


def query_view(table):
    options = {"engine": "snowflake", "read_as": "s3://lake/a=b/events"}
    bridge.regenerate(table.uri, **options)
    statements = bridge.ddl(table.uri, name="lake.events", **options).split("\n\n")
    files = {f"a=b/events/{file.relative_to(table.path)}": file for file in table.path.rglob("*") if file.is_file()}
    database = duckdb.connect()
    database.execute("SET TimeZone = 'UTC'; CREATE SCHEMA lake")
    for statement in statements:
        if match := re.match(r"CREATE OR REPLACE EXTERNAL TABLE (\S+)", statement):
            pattern = re.search(r"PATTERN = '(.*)'", statement)[1]
            rows = [
                {"METADATA$FILENAME": key, "VALUE": json.dumps(row, default=str)}
                for key, file in files.items()
                if re.fullmatch(pattern, key)
                for row in (pq.ParquetFile(file).read().to_pylist() if "PARQUET" in statement else lines_of(file))
            ]
            database.register("staged", pa.Table.from_pylist(rows))
            computed = "".join(
                f", {value} AS {name}" for name, value in re.findall(r'(".*") VARCHAR AS \((.*)\)', statement)
            )
            database.execute(f"CREATE TABLE {match[1]} AS SELECT *{computed} FROM staged")
    view = sqlglot.parse_one(
        next(s for s in statements if s.startswith("CREATE OR REPLACE VIEW")), "snowflake"
    ).expression
    # Snowflake casts a VARIANT to its value, where DuckDB would keep JSON's quotes.
    for get in list(view.find_all(exp.GetExtract, exp.GetIgnoreCase)):
        get.replace(exp.Anonymous(this="json_extract_string", expressions=[get.this, get.expression]))
    for text in list(view.find_all(exp.ParseJSON)):
        text.replace(exp.Anonymous(this="json_extract_string", expressions=[text.this, exp.Literal.string("$")]))
    return pa.table(database.sql(view.sql("duckdb"))).select([name.upper() for name in table.read().column_names])


def lines_of(file):
    return [{"c1": line} for line in file.read_text().splitlines()]


@pytest.mark.parametrize("partition_by", [[], ["city"], ["at", "city", "n"]])
def test_the_view_returns_the_snapshots_rows(table, partition_by):
    cities = ["Oslo", "São Paulo", "a/b=c", "%2F", "it's", None]
    at = pa.array([dt.datetime(2026, 1, 1, 10, 30, 0, 5)] * 6, pa.timestamp("us", "UTC"))
    table.write({"Id": range(6), "at": at, "city": cities, "n": [1, None] * 3}, partition_by=partition_by)
    table.delta.update({"Id": "100"}, predicate="city = 'Oslo'")
    table.delta.create_checkpoint()
    assert from_arrow(query_view(table)) == table.rows()


def test_two_partitions_with_files_of_the_same_name(table):
    table.add("Oslo")
    (first,) = table.adds()
    for city in ("Lima", "Removed"):
        shutil.copytree(table.path / "city=Oslo", table.path / f"city={city}")
    table.commit(add(first["path"].replace("Oslo", "Lima"), {"city": "Lima"}, size=first["size"]))
    assert from_arrow(query_view(table)) == table.rows() == {(0, "Oslo"): 1, (0, "Lima"): 1}
