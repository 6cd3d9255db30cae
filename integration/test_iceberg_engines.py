"""What Iceberg is for, and what an engine can do to it: on real Trino and Presto."""

import threading
from contextlib import suppress

import boto3
import pyarrow as pa
import pytest
from trino.exceptions import TrinoQueryError

import bridge
from harness.actions import delete_rows, mapped, metadata, protocol
from harness.values import from_arrow

ICEBERG = {"format": "iceberg", "engine": "trino"}


def objects(table):
    """Those of Delta's own."""
    listed = boto3.resource("s3").Bucket(table.uri.split("/")[2]).objects.all()
    return {item.key: item.e_tag for item in listed if "_delta_bridge" not in item.key}


def test_a_point_query_on_100_files_opens_one(table, aws, name, trino):
    for start in range(0, 1000, 10):
        table.write({"id": range(start, start + 10), "text": [f"{n:04}" for n in range(start, start + 10)]})
        if not start:
            table.keep_open()
    bridge.regenerate(table.uri, name=name, catalog="glue", **ICEBERG)
    assert trino.splits(f"SELECT max(text) FROM iceberg.{name}") == 100
    for test in ("id = 555", "text = '0555'"):
        sql = f"SELECT id, text FROM iceberg.{name} WHERE {test}"
        assert (trino.query(sql), trino.splits(sql)) == ([[555, "0555"]], 1)


def test_the_total_stays_whole_under_a_writer_with_no_grace(s3_table, name, trino):
    totals, done = [], threading.Event()

    def move_rows(turn):
        cities = [f"city {(turn + n * n) % (2 + turn % 3)}" for n in range(10)]
        s3_table.write(pa.table({"id": range(10), "city": cities}), "overwrite", partition_by=["city"])
        bridge.regenerate(s3_table.uri, name=name, catalog="glue", **ICEBERG)

    def look():
        while not done.is_set():
            try:
                totals.append(trino.query(f"SELECT sum(id) FROM iceberg.{name}")[0][0])
            except TrinoQueryError as error:
                totals.append(error.message)

    move_rows(0)
    reader = threading.Thread(target=look)
    reader.start()
    try:
        turn = 0
        while (turn := turn + 1) < 15 or (len(totals) < 20 and reader.is_alive()):
            move_rows(turn)
    finally:
        done.set()
        reader.join()
    assert (set(totals), len(totals) >= 20) == ({45}, True)


@pytest.mark.parametrize("catalog", ["glue", "metastore"])
def test_engines_follow_each_change_and_trino_travels_in_time(request, events, aws, name, trino, presto, catalog):
    address = "glue" if catalog == "glue" else request.getfixturevalue("metastore")
    queried, past = f"{'iceberg' if catalog == 'glue' else 'iceberg_hms'}.{name}", {}

    def sync(*engines):
        version = bridge.regenerate(events.uri, name=name, catalog=address, **ICEBERG).version
        data = past[version] = events.read()
        for engine in (trino, *engines):
            assert engine.rows(queried, data.schema) == from_arrow(data), engine.name

    sync(presto)
    events.write({"id": [7], "city": pa.array([None], pa.string()), "s": [{"a": 1}]}, schema_mode="merge")
    sync(presto)
    events.write(
        {"id": [8, 9], "s": [{"a": 1, "b": "x"}] * 2, "city": ["Bern"] * 2},
        "overwrite",
        schema_mode="overwrite",
        partition_by=[],
    )
    sync(presto)
    renamed = [mapped("key", "long", "id", 1), mapped("town", "string", "city", 2)]
    delete_rows(events, events.adds()[0], [0])
    sync()
    assert trino.query(f"SELECT id FROM {queried} FOR VERSION AS OF 'v1' WHERE id > 2") == [[7]]
    settings = {"delta.columnMapping.mode": "name"}
    events.commit(
        protocol("columnMapping", "deletionVectors"), metadata(renamed, [], settings, id=events.delta.metadata().id)
    )
    sync()
    for version, data in past.items():
        assert trino.rows(f"{queried} FOR VERSION AS OF 'v{version}'", data.schema) == from_arrow(data), version


def test_no_statement_of_an_engine_deletes_a_file_of_the_delta_table(s3_table, name, trino, presto):
    def register():
        bridge.regenerate(s3_table.uri, name=name, catalog="glue", **ICEBERG)
        assert trino.returns(f"iceberg.{name}", s3_table.read())

    s3_table.add("Oslo", "Lima")
    register()
    s3_table.add("Rome").delta.delete("city = 'Lima'")
    register()
    before = objects(s3_table)
    session = {"iceberg.expire_snapshots_min_retention": "0s", "iceberg.remove_orphan_files_min_retention": "0s"}
    with pytest.raises(TrinoQueryError, match="GC is disabled"):
        trino.query(
            f"ALTER TABLE iceberg.{name} EXECUTE expire_snapshots(retention_threshold => '0s')", session=session
        )
    trino.query(f"ALTER TABLE iceberg.{name} EXECUTE remove_orphan_files(retention_threshold => '0s')", session=session)
    for engine in (trino, presto):
        register()
        with suppress(TrinoQueryError):
            engine.query(f"DROP TABLE iceberg.{name}")
        assert not trino.returns(f"iceberg.{name}", s3_table.read()), engine.name
        assert objects(s3_table) == before
    register()


def test_an_insert_by_trino_stops_us_until_adopt(s3_table, name, trino):
    options = {"name": name, "catalog": "glue", **ICEBERG}
    bridge.regenerate(s3_table.add("Oslo").uri, **options)
    trino.query(f"INSERT INTO iceberg.{name} VALUES (99, 'Nowhere')")
    with pytest.raises(bridge.Refused, match="Someone wrote to the Iceberg table"):
        bridge.regenerate(s3_table.uri, **options)
    bridge.regenerate(s3_table.add("Lima").uri, adopt=True, **options)
    assert trino.returns(f"iceberg.{name}", s3_table.read())


def test_trino_runs_our_ddl_and_register_adopts_it(s3_table, name, trino):
    bridge.regenerate(s3_table.add("Oslo").uri, **ICEBERG)
    for statement in bridge.ddl(s3_table.uri, name=name).split(";")[:-1]:
        trino.query(statement, "iceberg")
    assert trino.returns(f"iceberg.{name}", s3_table.read())
    bridge.regenerate(s3_table.add("Lima").uri, name=name, catalog="glue", adopt=True)
    assert trino.returns(f"iceberg.{name}", s3_table.read())
