"""Copies of files in Spark's legacy calendar hold the dates and the moments that real Spark was given."""

import datetime as dt
from contextlib import contextmanager
from zoneinfo import ZoneInfo

import pyarrow.parquet as pq

import bridge
from harness.actions import add, metadata, protocol
from harness.tables import Table

ZONES = ("UTC", "America/Los_Angeles", "Europe/Berlin")
MOMENTS = ["0800-12-25 12:00:00", "1500-03-01 00:30:00", "1582-10-04 23:00:00", "1850-06-01 08:00:00", "2024-01-01"]


@contextmanager
def settings_of(spark, settings):
    """Other tests share this Spark, so put its settings back afterwards."""
    before = {key: spark.run(f"SET spark.sql.{key}")[0][1] for key in settings}
    try:
        for key, value in settings.items():
            spark.run(f"SET spark.sql.{key}={value}")
        yield
    finally:
        for key, value in before.items():
            spark.run(f"SET spark.sql.{key}={value}")


def test_old_dates_and_timestamps(spark, tmp_path):
    rows = ", ".join(f"(DATE '{moment[:10]}', TIMESTAMP '{moment}')" for moment in MOMENTS)
    legacy = {f"parquet.{kind}RebaseModeInWrite": "LEGACY" for kind in ("datetime", "int96")}
    for number, zone in enumerate(ZONES):
        table = Table(tmp_path / str(number))
        with settings_of(spark, legacy | {"session.timeZone": zone}):
            select = f"SELECT /*+ COALESCE(1) */ * FROM VALUES {rows} AS t(day, moment)"
            spark.run(f"INSERT OVERWRITE DIRECTORY '{table.uri}' USING parquet {select}")
        (file,) = table.path.glob("part-*.parquet")
        table.commit(protocol(), metadata({"day": "date", "moment": "timestamp"}), add(file.name))
        assert bridge.regenerate(table.uri, engine="trino", rewrite=True).copies == 1
        copy = pq.read_table(table.listed()[()][0].removeprefix("file://")).to_pydict()
        meant = [dt.datetime.fromisoformat(moment).replace(tzinfo=ZoneInfo(zone)) for moment in MOMENTS]
        assert copy == {"day": [m.date() for m in meant], "moment": [m.astimezone(dt.UTC) for m in meant]}, zone
