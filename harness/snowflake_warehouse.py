"""Snowflake's stages, external tables and views, on DuckDB, as its documentation describes them.

A VARIANT is JSON here. One of a type that JSON lacks is an object with a `$type` and a `$text`.
"""

import datetime as dt
import io
import json
import re
from decimal import Decimal
from functools import cached_property

import boto3
import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import sqlglot
from pyiceberg.exceptions import ResolveError
from pyiceberg.schema import index_by_id, promote
from snowflake import connector
from sqlglot import exp

from harness.iceberg import table_at

SCANNERS = ("default", "vectorized")
SETUP = """
SET TimeZone = 'America/Los_Angeles';
CREATE MACRO v_get(v, k) AS nullif(json_extract(v, '/' || replace(replace(k::VARCHAR, '~', '~0'), '/', '~1')), 'null');
CREATE MACRO v_get_ignore_case(v, k) AS v_get(v, list_filter(json_keys(v), lambda x: lower(x) = lower(k))[1]);
CREATE MACRO v_text(v) AS coalesce(json_extract_string(v, '/$text'), json_extract_string(v, '$'));
CREATE MACRO v_type(v) AS
    coalesce(json_extract_string(v, '/$type'), regexp_replace(json_type(v), 'U?BIGINT', 'INTEGER'));
CREATE MACRO v_ntz(v) AS CASE v_type(v)
    WHEN 'TIMESTAMP_LTZ' THEN v_text(v)::TIMESTAMPTZ::TIMESTAMP ELSE v_text(v)::TIMESTAMP END;
CREATE MACRO v_insert(v, k, item) AS
    (left(v, -1) || if(v = '{}', '', ',') || to_json(k) || ':' || item || '}')::JSON;
"""


class Warehouse:
    """`mounts` has local folders by the URL that they stand in for. Any other URL is on the S3 of the environment."""

    def __init__(self, scanner, mounts=None):
        self.scanner, self.mounts = scanner, mounts or {}
        self.stages, self.external_tables, self.iceberg_tables = {}, {}, {}
        self.database = duckdb.connect(config={"threads": 1})
        self.metadata = {}
        self.database.execute(SETUP)

    def define(self, verb, kind, name, sql):
        if verb == "DROP":
            self.iceberg_tables.pop(name, None)
            self.database.execute(f'DROP {"VIEW" if kind == "VIEW" else "TABLE"} IF EXISTS "{name}"')
        elif kind == "STAGE":
            self.stages[name] = re.search(r"URL = '(.*)'", sql)[1]
        elif kind == "ICEBERG TABLE":
            path = re.search(r"(?:METADATA_FILE_PATH =|REFRESH) '(.*)'", sql)[1]
            metadata = table_at(f"{self.mounts['volume']}/{path}").metadata
            if verb == "ALTER":
                check_refresh(self.metadata[name], metadata)
            self.iceberg_tables[name], self.metadata[name] = path, metadata
        elif kind == "VIEW":
            self.database.execute(f'CREATE OR REPLACE VIEW "{name}" AS {translated(sql)}')
        elif verb == "CREATE":
            self.external_tables[name] = sql
            self.load(name, {})
        else:
            stage = re.search(r'LOCATION = @".*"."(.*)"', self.external_tables[name])[1]
            self.load(name, self.files_below(self.stages[stage]))

    def query(self, sql):
        for name in [name for name in self.iceberg_tables if f'"{name}"' in sql]:
            self.load_iceberg(name, self.iceberg_tables.pop(name))
        try:
            return pa.table(self.database.sql(translated(sql)))
        except (duckdb.Error, OSError) as error:
            raise connector.ProgrammingError(str(error)) from error

    def files_below(self, url):
        """Give a function that reads each, by its path in the bucket or container. They include the log's and ours."""
        bucket, prefix = re.fullmatch(r"(?:azure://[^/]*/|\w+://)([^/]*)/(.*)", url).groups()
        for mount, folder in self.mounts.items():
            if url.startswith(mount):
                folder /= url.removeprefix(mount).strip("/")
                return {f"{prefix}{f.relative_to(folder)}": f.read_bytes for f in folder.rglob("*") if f.is_file()}
        found = self._s3.Bucket(bucket).objects.filter(Prefix=prefix)
        return {item.key: lambda item=item: item.get()["Body"].read() for item in found}

    @cached_property
    def _s3(self):
        return boto3.resource("s3")

    def load(self, name, files):
        sql = self.external_tables[name]
        pattern, read = re.search(r"PATTERN = '(.*)'", sql)[1], self.parquet_rows if "PARQUET" in sql else csv_rows
        rows = [
            {"METADATA$FILENAME": key, "VALUE": json.dumps(row)}
            for key, content in files.items()
            if re.fullmatch(pattern, key)
            for row in read(content())
        ]
        computed = [f", {value} AS {column}" for column, value in re.findall(r'(".*") VARCHAR AS \((.*)\)', sql)]
        schema = pa.schema({"METADATA$FILENAME": pa.string(), "VALUE": pa.string()})
        self.store(name, pa.Table.from_pylist(rows, schema), "".join(computed))

    def load_iceberg(self, name, path):
        data = table_at(f"{self.mounts['volume']}/{path}").scan().to_arrow()
        for position, field in enumerate(data.schema):
            if pa.types.is_nested(field.type):
                texts = [json.dumps(variant(value, field.type, "vectorized")) for value in data[position].to_pylist()]
                data = data.set_column(position, field.name, pa.array(texts, pa.string()))
        self.store(name, data)

    def store(self, name, data, more_columns=""):
        self.database.register("staged", data)
        self.database.execute(f'CREATE OR REPLACE TABLE "{name}" AS SELECT *{more_columns} FROM staged')

    def parquet_rows(self, content):
        data = pq.ParquetFile(io.BytesIO(content)).read()
        return [variant(row, pa.struct(data.schema), self.scanner) for row in data.to_pylist()]


def check_refresh(old, new):
    """Snowflake rejects the metadata of another table. We take it to reject what PyIceberg calls no promotion, too."""
    if old.table_uuid != new.table_uuid:
        raise connector.ProgrammingError("The table's UUID does not match that of the metadata file.")
    before, after = index_by_id(old.schema()), index_by_id(new.schema())
    for number in before.keys() & after.keys():
        was, now = before[number].field_type, after[number].field_type
        if was != now and (was.is_primitive or type(was) is not type(now)):
            try:
                promote(was, now)
            except ResolveError as error:
                raise connector.ProgrammingError(str(error)) from error


def csv_rows(content):
    return [{"c1": line} for line in content.decode().splitlines()]


def variant(value, kind, scanner):
    """What a Parquet scanner makes of a value. Arrow reads INT96 as nanoseconds."""
    if value is None:
        return None
    if pa.types.is_struct(kind):
        return {field.name: variant(value[field.name], field.type, scanner) for field in kind}
    if pa.types.is_map(kind):
        pairs = {str(key): variant(item, kind.item_type, scanner) for key, item in value}
        return pairs if scanner == "vectorized" else {"key_value": [{"key": k, "value": v} for k, v in pairs.items()]}
    if pa.types.is_nested(kind):
        return [variant(item, kind.value_type, scanner) for item in value if item is not None or scanner != "default"]
    if pa.types.is_timestamp(kind):
        moment, is_instant = value.replace(tzinfo=None), kind.tz or kind.unit == "ns"
        if scanner == "default" and not is_instant:
            return (moment - dt.datetime(1970, 1, 1)) // dt.timedelta(microseconds=1)
        if scanner == "vectorized" and is_instant:
            return {"$type": "TIMESTAMP_LTZ", "$text": f"{moment}+00"}
        return {"$type": "TIMESTAMP_NTZ", "$text": str(moment)}
    if isinstance(value, bytes):
        return {"$type": "BINARY", "$text": value.hex()}
    return (
        {"$type": type(value).__name__.upper(), "$text": str(value)} if isinstance(value, dt.date | Decimal) else value
    )


def translated(sql):
    """A query, or that of a view, in DuckDB's SQL."""
    tree = sqlglot.parse_one(sql, "snowflake")
    tree = tree.expression if isinstance(tree, exp.Create) else tree
    for node in reversed(list(tree.walk())):  # Each after its parts.
        if (new := _translated(node)) is not None:
            node.replace(new)
    return tree.sql("duckdb")


def _translated(node):
    def call(function, *arguments):
        return exp.Anonymous(this=function, expressions=list(arguments))

    if isinstance(node, exp.Table):
        node.set("db", None)
    if isinstance(node, exp.GetExtract | exp.GetIgnoreCase):
        return call("v_get" if isinstance(node, exp.GetExtract) else "v_get_ignore_case", node.this, node.expression)
    if isinstance(node, exp.ParseJSON):
        parsed = (exp.TryCast if node.args.get("safe") else exp.Cast)(this=node.this, to=exp.DataType.build("JSON"))
        return call("v_get", call("json_array", parsed), exp.Literal.number(0)) if node.args.get("safe") else parsed
    if isinstance(node, exp.Typeof):
        return call("v_type", node.this)
    if isinstance(node, exp.ObjectInsert):
        return call("v_insert", node.this, node.args["key"], node.args["value"])
    if isinstance(node, exp.Reduce):
        items = call("json_extract", node.this, exp.Literal.string("$[*]"))
        return call("list_reduce", items, node.args["merge"], call("json_object"))
    if isinstance(node, exp.UnixToTime):
        assert str(node.args["scale"]) == "6"
        return call("make_timestamp", node.this)
    if isinstance(node, exp.Cast) and isinstance(node.this, exp.Anonymous) and node.this.name.startswith("v_get"):
        if node.to.is_type("object", "array"):
            return node.this
        if node.to.is_type("timestampntz"):
            return call("v_ntz", node.this)
        text = call("v_text", node.this)
        return call("unhex", text) if node.to.is_type("binary", "varbinary") else exp.Cast(this=text, to=node.to)
    return None
