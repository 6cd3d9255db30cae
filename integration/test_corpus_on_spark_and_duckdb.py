"""Spark and DuckDB return what `deltalake` reads from each public table, filtered or not. A failure names the table."""

import pyarrow as pa
import pytest

import bridge
from harness.corpus import SKIPPED, samples_of
from harness.iceberg import folder_of
from harness.iceberg_readers import Filter
from harness.properties import EXHAUSTIVE
from harness.tables import Table

MANY_ROWS = 10_000
WITH_NO_IDS_ON_PARTS = {"spark/table-with-columnmapping-mode-id", "spark/table-with-columnmapping-mode-name"}
NEED_COPIES = {
    "spark": {*WITH_NO_IDS_ON_PARTS, "spark/kernel-timestamp-TIMESTAMP_MILLIS", "spark/type-widening"},
    "duckdb": {*WITH_NO_IDS_ON_PARTS, "spark/parquet-all-types-legacy-format"},
}


@pytest.fixture(scope="module")
def samples(shared, corpus):
    return samples_of(shared, corpus)


def filters_for(rows, partition_columns):
    """Yield filters by the middle value of each partition column, and of one other column of each type."""
    one_of_each_type = {field.type: field.name for field in rows.schema if field.name not in partition_columns}
    for name in (*partition_columns, *one_of_each_type.values()):
        if not pa.types.is_nested(rows[name].type):
            values = sorted({value for value in rows[name].to_pylist() if value is not None and value == value})
            if values:
                yield from (Filter((name,), comparison, values[len(values) // 2]) for comparison in ("=", ">"))
            if rows[name].null_count:
                yield Filter((name,), "=", None)


def features_of(sample):
    """Return the table's needs, such as deletion vectors, and the types of its data and partition columns."""
    types = {(field.type.id, field.name in sample.partition_columns) for field in sample.rows.schema}
    return {tuple(sample.facts["needs"]), *types}


def new_kinds(filters, sample, seen):
    """Keep the filters that differ from all in `seen` by more than a name and a value, and add them to it."""
    kept = []
    for each in filters:
        (name,) = each.path
        kind = (sample.rows[name].type.id, name in sample.partition_columns, each.comparison, each.value is None)
        if kind not in seen:
            seen.add(kind)
            kept.append(each)
    return kept


@pytest.mark.parametrize("name", NEED_COPIES)
def test_each_table_is_read_rightly_and_few_need_copies(readers, samples, copy_of_corpus, name):
    (reader,) = [reader for reader in readers if reader.name == name]
    refused, wrong, features, kinds_of_filter = set(), {}, set(), set()
    for key, sample in samples.items():
        table = Table(copy_of_corpus / key)
        options = {"format": "iceberg", "engine": name, "skip_column": SKIPPED.get(key, [])}
        try:
            bridge.regenerate(table.uri, **options)
        except bridge.Refused:
            refused.add(key)
            bridge.regenerate(table.uri, rewrite=True, **options)
        is_spared = len(sample.rows) > MANY_ROWS or (
            name == "spark" and features_of(sample) <= features and key not in refused
        )
        if is_spared and not EXHAUSTIVE:
            continue
        features |= features_of(sample)
        filters = list(filters_for(sample.rows, sample.partition_columns))
        if name == "spark" and not EXHAUSTIVE:
            filters = new_kinds(filters, sample, kinds_of_filter)
        if fault := reader.fault(reader.table(folder_of(table)), sample.rows, filters):
            wrong[key] = fault
    assert wrong == {}
    assert refused == NEED_COPIES[name]
