"""Trino and Presto return what `deltalake` reads from each public table that has rows. A failure names the table."""

import json
import re
import zlib
from typing import NamedTuple

import boto3
import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import bridge
from harness.batches import Question, wrong_answers
from harness.properties import EXHAUSTIVE
from harness.tables import Table

# Trino's Hive connector has no variant type. We refuse these columns by name, and the test skips them.
VARIANTS = ["v", "array_of_variants", "struct_of_variants", "map_of_variants"]
VARIANTS += ["array_of_struct_of_variants", "struct_of_array_of_variants"]
SKIPPED = {"delta-rs/spark-variant-checkpoint": VARIANTS, "spark/spark-variant-checkpoint": VARIANTS}
# Whatever its precision is set to, Trino keeps only the milliseconds of a timestamp that is a partition value.
CUT_TO_MILLISECONDS = {
    f"spark/data-reader-timestamp_ntz{suffix}": "tsNtzPartition" for suffix in ("", "-id-mode", "-name-mode")
}
# deltalake cannot read widened tables, so for these DuckDB reads each file and casts it.
WIDENED = ["spark/type-widening", "spark/type-widening-nested"]
NOT_COMPARED = {
    "delta-rs/simple_table_features": "we refuse its unknown protocol",
    "delta-rs/spark-shredded-variant-preview-delta": "deltalake cannot read it, so there is no reference",
}
# Presto misreads an Iceberg table that is partitioned by a timestamp, so we refuse these for Presto.
PRESTO_IS_REFUSED = {
    "spark/data-reader-partition-values",
    *CUT_TO_MILLISECONDS,
    *(f"spark/kernel-timestamp-{form}" for form in ("INT96", "PST", "TIMESTAMP_MICROS", "TIMESTAMP_MILLIS")),
    "spark/kernel-timestamp-partition-col-ISO8601",
}
# A million rows take the engines long to send one by one, so this table is compared by a checksum.
LARGE = "delta-rs/COVID-19_NYT"


class Sample(NamedTuple):
    facts: dict
    """This is the table's entry in the corpus's `expected.json`."""
    rows: pa.Table
    shape: tuple
    """Tables of one shape have the same column types, partition types and needs."""


def widened(folder, facts):
    files = [str(folder / file) for file in facts["partitions"][""]]
    widest = str(folder / Table(folder).adds()[-1]["path"])
    database = duckdb.connect()
    database.execute("CREATE TABLE t AS FROM read_parquet(?) LIMIT 0", [widest])
    for file in files:
        database.execute("INSERT INTO t BY NAME FROM read_parquet(?)", [file])
    assert database.sql("SELECT count(*) FROM t").fetchall() == [(2,)]
    return pa.table(database.sql("FROM t"))


@pytest.fixture(scope="module")
def samples(shared, corpus):
    """Give each table that an independent reader can read, by its key."""
    found = {}
    for key, facts in json.loads((shared / "corpus/expected.json").read_text()).items():
        if key in WIDENED:
            found[key] = Sample(facts, widened(corpus / key, facts), (key,))
        elif facts.get("rows") is not None:
            table = Table(corpus / key)
            rows = table.read().drop_columns(SKIPPED.get(key, []))
            partition_types = [rows[column].type for column in table.delta.metadata().partition_columns]
            shape = (frozenset(rows.schema.types), tuple(partition_types), tuple(facts["needs"]), bool(rows))
            found[key] = Sample(facts, rows, shape)
    return found


@pytest.fixture
def places(samples, copy_of_corpus, bucket):
    """Give each table's location. One with an odd character in a path is on S3, and the others stay on disk."""
    s3, found = boto3.client("s3"), {}
    for key, sample in samples.items():
        folder = found[key] = copy_of_corpus / key
        paths = [path for paths in sample.facts["partitions"].values() for path in paths]
        if EXHAUSTIVE or any(re.search(r"[^\w=/.-]", path) for path in paths):
            for file in (file for file in folder.rglob("*") if file.is_file()):
                s3.put_object(Bucket=bucket[5:], Key=str(file.relative_to(copy_of_corpus)), Body=file.read_bytes())
            found[key] = f"{bucket}/{key}"
    return found


@pytest.fixture
def options(samples, name):
    return {
        key: {"name": f"{name}_{number}", "catalog": "glue", "skip_column": SKIPPED.get(key, [])}
        for number, key in enumerate(samples)
    }


def assert_same_checksum(engine, table, rows):
    """Compare the number of rows and the sum of each row's CRC. The rows hold only text and whole numbers."""
    line = " || '|' || ".join(f"coalesce(CAST(\"{column}\" AS varchar), 'NULL')" for column in rows.column_names)
    columns = [column.cast(pa.string()).fill_null("NULL") for column in rows.columns]
    lines = pc.binary_join_element_wise(*columns, "|").cast(pa.binary()).to_pylist()
    answer = engine.query(f"SELECT count(*), sum(crc32(to_utf8({line}))) FROM {table}")
    assert answer == [[len(lines), sum(map(zlib.crc32, lines))]], LARGE


def assert_same_rows(engine, catalog, options, expected):
    questions = {key: Question(f"{catalog}.{options[key]['name']}", rows) for key, rows in expected.items()}
    if not EXHAUSTIVE:
        assert_same_checksum(engine, *questions.pop(LARGE))
    assert wrong_answers(engine, questions) == {}


def assert_verified(trino, samples, places, options, keys):
    """Verify every table, and have `verify` ask Trino about the first of each shape."""
    shapes, problems = set(), {}
    for key in keys:
        asks = EXHAUSTIVE or samples[key].shape not in shapes
        shapes.add(samples[key].shape)
        problems[key] = bridge.verify(places[key], trino=trino.url if asks else None, **options[key]).problems
    assert {key: found for key, found in problems.items() if found} == {}


def test_as_symlinks_trino_has_the_same_values(samples, places, options, trino):
    expected = {key: sample.rows for key, sample in samples.items() if sample.rows}
    for key in expected:
        bridge.regenerate(places[key], engine="trino", rewrite=bool(samples[key].facts["needs"]), **options[key])
    for key, column in CUT_TO_MILLISECONDS.items():
        rows = expected[key]
        cut = rows[column].cast(pa.timestamp("ms"), safe=False)
        expected[key] = rows.set_column(rows.schema.get_field_index(column), column, cut)
    assert_same_rows(trino, "hive", options, expected)
    assert_verified(trino, samples, places, options, [key for key in expected if key not in WIDENED])


def test_as_iceberg_trino_needs_no_copy_and_presto_is_right_or_refused(samples, places, options, trino, presto):
    expected = {key: sample.rows for key, sample in samples.items()}
    for key in expected:
        bridge.regenerate(places[key], format="iceberg", engine="trino", rewrite=key in WIDENED, **options[key])
    assert_same_rows(trino, "iceberg", options, expected)
    assert_verified(trino, samples, places, options, expected)

    for key in samples:
        try:
            bridge.regenerate(places[key], engine="presto", **options[key])
        except bridge.Refused as refusal:
            if refusal.code == "unsupported_column":
                del expected[key]
            else:
                bridge.regenerate(places[key], engine="presto", rewrite=True, **options[key])
    assert_same_rows(presto, "iceberg", options, expected)
    assert samples.keys() - expected.keys() == PRESTO_IS_REFUSED


def test_every_other_table_with_data_is_listed_with_its_cause(shared):
    corpus = json.loads((shared / "corpus/expected.json").read_text())
    unread = {key for key, facts in corpus.items() if facts.get("has_data") and facts["rows"] is None}
    assert unread == {*WIDENED, *NOT_COMPARED}
