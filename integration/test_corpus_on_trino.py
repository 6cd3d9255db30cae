"""Trino and Presto return what `deltalake` reads from each public table that has rows. A failure names the table."""

import json
import re

import boto3
import pyarrow as pa
import pytest

import bridge
from harness.batches import Question, wrong_answers
from harness.corpus import LARGE, SKIPPED, WIDENED, assert_same_checksum, samples_of
from harness.properties import EXHAUSTIVE

# Whatever its precision is set to, Trino keeps only the milliseconds of a timestamp that is a partition value.
CUT_TO_MILLISECONDS = {
    f"spark/data-reader-timestamp_ntz{suffix}": "tsNtzPartition" for suffix in ("", "-id-mode", "-name-mode")
}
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


@pytest.fixture(scope="module")
def samples(shared, corpus):
    return samples_of(shared, corpus)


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
