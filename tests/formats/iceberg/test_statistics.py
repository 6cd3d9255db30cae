"""Engines skip files by the bounds and counts in our manifests, so these must be true of the files."""

import datetime as dt
import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.conversions import from_bytes

import bridge
from harness import iceberg
from harness.actions import add, deletion_vector, metadata, protocol

AS_A_STRUCT = {"delta.checkpoint.writeStatsAsStruct": "true", "delta.checkpoint.writeStatsAsJson": "false"}


def test_a_checkpoint_may_hold_its_statistics_only_as_a_struct(table):
    for day in (1, 2, 3):
        rows = {
            "id": [10 * day, 10 * day + 5],
            "text": [f"{day}a", f"{day}b"],
            "price": pa.array([Decimal(f"{day}.25"), None], pa.decimal128(5, 2)),
            "day": [dt.date(2024, 1, day)] * 2,
            "at": [dt.datetime(2024, 1, day, hour, tzinfo=dt.UTC) for hour in (6, 18)],
        }
        table.write(rows, configuration=AS_A_STRUCT)
    table.delta.create_checkpoint()
    (checkpoint,) = table.path.glob("_delta_log/*.checkpoint.parquet")
    adds = pq.read_table(checkpoint)["add"].drop_null().to_pylist()
    assert [(file.get("stats"), file["stats_parsed"]["numRecords"]) for file in adds] == [(None, 2)] * 3
    for commit in table.path.glob("_delta_log/*[01].json"):
        commit.unlink()

    bridge.regenerate(table.uri, format="iceberg")
    assert iceberg.rows(table) == table.rows()
    column = iceberg.scan(table).projection().find_field("id")
    bounds = [
        [
            from_bytes(column.field_type, side[column.field_id])
            for side in (task.file.lower_bounds, task.file.upper_bounds)
        ]
        for task in iceberg.scan(table).plan_files()
    ]
    assert sorted(bounds) == [[10, 15], [20, 25], [30, 35]]
    filters = {
        "id = 25": [25],
        "text = '2b'": [25],
        "price = 2.25": [20],
        "day = '2024-01-02'": [20, 25],
        "at = '2024-01-02T06:00:00+00:00'": [20],
        "at = '2024-01-02T18:00:00+00:00'": [25],
    }
    for row_filter, ids in filters.items():
        files_opened = len(list(iceberg.scan(table, row_filter=row_filter).plan_files()))
        assert (iceberg.ids(table, row_filter=row_filter), files_opened) == (ids, 1), row_filter


@pytest.mark.parametrize("nulls", [2, 1], ids=["of all rows", "of the live rows"])
@pytest.mark.parametrize("options", [{}, {"engine": "presto", "rewrite": True}], ids=["a delete file", "a copy"])
def test_a_count_of_nulls_under_a_deletion_vector_misleads_no_reader(table, options, nulls):
    """A writer may count either way. A copy has only the live rows, and a file beside a delete file has them all."""
    table.commit(protocol("deletionVectors"), metadata({"id": "long", "x": "long"}))
    file = table.path / "f.parquet"
    pq.write_table(pa.table({"id": [0, 1, 2], "x": [None, None, 7]}), file)
    statistics = json.dumps({"numRecords": 3, "nullCount": {"id": 0, "x": nulls}})
    vector = deletion_vector(table.path, [0])
    table.commit(add(file.name, size=file.stat().st_size, stats=statistics, deletionVector=vector))
    bridge.regenerate(table.uri, format="iceberg", **options)

    scan = iceberg.scan(table)
    (task,) = scan.plan_files()
    served = pq.read_table(task.file.file_path.removeprefix("file://"))
    counts = {column.name: task.file.null_value_counts.get(column.field_id) for column in scan.projection().fields}
    assert counts in ({"id": 0, "x": None}, {"id": 0, "x": served["x"].null_count})
    assert (iceberg.ids(table, row_filter="x IS NULL"), iceberg.ids(table, row_filter="x IS NOT NULL")) == ([1], [2])
