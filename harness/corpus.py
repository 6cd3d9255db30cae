"""The rows of the public tables, by a reader that is independent of us."""

import json
import zlib
from typing import NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from harness.tables import Table

# Neither format has a variant type. We refuse these columns by name, and the tests skip them.
VARIANTS = ["v", "array_of_variants", "struct_of_variants", "map_of_variants"]
VARIANTS += ["array_of_struct_of_variants", "struct_of_array_of_variants"]
SKIPPED = {"delta-rs/spark-variant-checkpoint": VARIANTS, "spark/spark-variant-checkpoint": VARIANTS}
# deltalake cannot read widened tables, so for these DuckDB reads each file and casts it.
WIDENED = ["spark/type-widening", "spark/type-widening-nested"]
# A million rows take the engines long to send one by one, so this table is compared by a checksum.
LARGE = "delta-rs/COVID-19_NYT"


class Sample(NamedTuple):
    facts: dict
    """This is the table's entry in the corpus's `expected.json`."""
    rows: pa.Table
    shape: tuple
    """Tables of one shape have the same column types, partition types and needs."""
    partition_columns: tuple = ()


def widened(folder, facts):
    files = [str(folder / file) for file in facts["partitions"][""]]
    widest = str(folder / Table(folder).adds()[-1]["path"])
    database = duckdb.connect()
    database.execute("CREATE TABLE t AS FROM read_parquet(?) LIMIT 0", [widest])
    for file in files:
        database.execute("INSERT INTO t BY NAME FROM read_parquet(?)", [file])
    assert database.sql("SELECT count(*) FROM t").fetchall() == [(2,)]
    return pa.table(database.sql("FROM t"))


def samples_of(shared, corpus):
    """Return each table that an independent reader can read, by its key."""
    found = {}
    for key, facts in json.loads((shared / "corpus/expected.json").read_text()).items():
        if key in WIDENED:
            found[key] = Sample(facts, widened(corpus / key, facts), (key,))
        elif facts.get("rows") is not None:
            table = Table(corpus / key)
            rows = table.read().drop_columns(SKIPPED.get(key, []))
            partition_columns = tuple(table.delta.metadata().partition_columns)
            partition_types = [rows[column].type for column in partition_columns]
            shape = (frozenset(rows.schema.types), tuple(partition_types), tuple(facts["needs"]), bool(rows))
            found[key] = Sample(facts, rows, shape, partition_columns)
    return found


def assert_same_checksum(engine, table, rows):
    """Compare the number of rows and the sum of each row's CRC. The rows hold only text and whole numbers."""
    line = " || '|' || ".join(f"coalesce(CAST(\"{column}\" AS varchar), 'NULL')" for column in rows.column_names)
    columns = [column.cast(pa.string()).fill_null("NULL") for column in rows.columns]
    lines = pc.binary_join_element_wise(*columns, "|").cast(pa.binary()).to_pylist()
    answer = engine.query(f"SELECT count(*), sum(crc32(to_utf8({line}))) FROM {table}")
    assert answer == [[len(lines), sum(map(zlib.crc32, lines))]], LARGE
