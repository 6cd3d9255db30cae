"""How Spark and DuckDB open an Iceberg table, follow it and travel in time, and that they run the SQL that we print."""

import datetime as dt
import os
import time

import bridge
from harness import iceberg
from harness.iceberg_readers import QueryFailed
from harness.tables import Table

START = dt.datetime.fromtimestamp(int(time.time()), dt.UTC) - dt.timedelta(hours=100)
ODD = " it's é-1"


def moment(hour):
    return START + dt.timedelta(hours=hour)


def commit(table, hour):
    """Add a row, in a commit that is dated so many hours after the start."""
    table.add("Oslo")
    os.utime(max(table.path.glob("_delta_log/*.json")), (moment(hour).timestamp(),) * 2)
    return table


def publish(table, **options):
    return bridge.regenerate(table.uri, format="iceberg", **options)


def ids(reader, source):
    return sorted(number for (number,) in reader.run(f"SELECT id FROM {source}"))


def ids_at(reader, table, hour):
    """Return None if the reader says that it finds no snapshot."""
    try:
        return ids(reader, reader.table_at_moment(iceberg.folder_of(table), moment(hour)))
    except QueryFailed as error:
        if "snapshot" not in str(error):
            raise
        return None


def snapshot_of(duckdb, table, version):
    """Look up a tag as docs/engines/duckdb.md says to."""
    file = duckdb.text(str(iceberg.metadata_path(table)))
    return duckdb.run(f"""SELECT refs.v{version}."snapshot-id" FROM read_json({file})""")[0][0]


def test_a_table_opens_by_its_folder_and_follows_each_sync(readers, spark, table):
    for hour in range(2):
        publish(commit(table, hour), engine=["spark", "duckdb"])
        folder = iceberg.folder_of(table)
        assert int((folder / "metadata/version-hint.text").read_text()) > 2**20
        spark.run(f"CREATE OR REPLACE TEMPORARY VIEW by_path USING iceberg OPTIONS (path {spark.text(str(folder))})")
        assert ids(spark, "by_path") == table.ids()
        assert [ids(reader, reader.table(folder)) for reader in readers] == [table.ids()] * 2


def test_a_tag_and_a_moment_give_their_versions_rows(readers, spark, duckdb, table):
    for hour in range(3):
        publish(commit(table, hour), engine=["spark", "duckdb"])
    folder = iceberg.folder_of(table)
    assert ids(spark, spark.table_at_tag(folder, "v1")) == [0, 1]
    assert ids(duckdb, duckdb.table_at_snapshot(folder, snapshot_of(duckdb, table, 1))) == [0, 1]
    for reader in readers:
        found = [ids_at(reader, table, hour) for hour in (0.9, 1, 50)]
        assert found == [[0], [0, 1], [0, 1, 2]], reader.name


def test_a_moment_with_no_snapshot_is_an_error_in_spark_and_an_empty_table_in_duckdb(spark, duckdb, table):
    """No sync sees the version of the hour 1, so the snapshot log starts anew at the hour 2."""
    publish(commit(table, 0), engine=["spark", "duckdb"])
    publish(commit(commit(table, 1), 2))
    hours = (-1, 0.5, 1.5, 2.5)
    assert [ids_at(spark, table, hour) for hour in hours] == [None, None, None, [0, 1, 2]]
    assert [ids_at(duckdb, table, hour) for hour in hours] == [[], [], [], [0, 1, 2]]
    assert ids(spark, spark.table_at_tag(iceberg.folder_of(table), "v0")) == [0]


def test_a_pinned_version_opens(readers, spark, duckdb, table, tmp_path):
    output = Table(tmp_path / "output")
    publish(commit(commit(table, 0), 1), version=0, output=output.uri, engine=["spark", "duckdb"])
    assert [ids(reader, reader.table(iceberg.folder_of(output))) for reader in readers] == [[0], [0]]
    assert ids_at(spark, output, 2) is None
    assert ids_at(duckdb, output, 2) == [0], "with an empty snapshot log, DuckDB goes by the snapshots' own times"


def run_ddl(reader, table, name):
    for statement in bridge.ddl(table.uri, format="iceberg", engine=reader.name, name=name).split(";")[:-1]:
        reader.run(statement)
    return ".".join(map(reader.identifier, name.split(".")))


def test_spark_runs_our_ddl_and_the_table_stays_at_that_version(spark, tmp_path, name):
    table = Table(tmp_path / f"table{ODD}")
    publish(commit(table, 0), engine="spark")
    spark.run("USE lake")
    registered = run_ddl(spark, table, name + ODD)
    publish(commit(table, 1))
    assert ids(spark, registered) == [0]


def test_duckdb_runs_our_ddl_and_the_view_follows_each_sync(duckdb, tmp_path, name):
    table = Table(tmp_path / f"table{ODD}")
    publish(commit(table, 0), engine="duckdb")
    view = run_ddl(duckdb, table, name + ODD)
    assert ids(duckdb, view) == [0]
    publish(commit(table, 1))
    assert ids(duckdb, view) == [0, 1]
