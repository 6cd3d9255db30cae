"""Copies of files in Spark's legacy calendar hold the dates and the moments that real Spark was given."""

import datetime as dt
from zoneinfo import ZoneInfo

import pyarrow.parquet as pq

import bridge
from harness.actions import add, metadata, protocol
from harness.servers import spark_sql
from harness.tables import Table

ZONES = ("UTC", "America/Los_Angeles", "Europe/Berlin")
MOMENTS = ["0800-12-25 12:00:00", "1500-03-01 00:30:00", "1582-10-04 23:00:00", "1850-06-01 08:00:00", "2024-01-01"]


def test_old_dates_and_timestamps(tmp_path):
    rows = ", ".join(f"(DATE '{moment[:10]}', TIMESTAMP '{moment}')" for moment in MOMENTS)
    script = "".join(
        f"SET TIME ZONE '{zone}';\nINSERT OVERWRITE DIRECTORY '{tmp_path}/{number}' USING parquet"
        f" SELECT /*+ COALESCE(1) */ * FROM VALUES {rows} AS t(day, moment);\n"
        for number, zone in enumerate(ZONES)
    )
    settings = [f"spark.sql.parquet.{kind}RebaseModeInWrite=LEGACY" for kind in ("datetime", "int96")]
    spark_sql(tmp_path, script, *settings, "spark.sql.catalogImplementation=in-memory")

    for number, zone in enumerate(ZONES):
        table = Table(tmp_path / str(number))
        (file,) = table.path.glob("part-*.parquet")
        table.commit(protocol(), metadata({"day": "date", "moment": "timestamp"}), add(file.name))
        assert bridge.regenerate(table.uri, engine="trino", rewrite=True).copies == 1
        copy = pq.read_table(table.listed()[()][0].removeprefix("file://")).to_pydict()
        meant = [dt.datetime.fromisoformat(moment).replace(tzinfo=ZoneInfo(zone)) for moment in MOMENTS]
        assert copy == {"day": [m.date() for m in meant], "moment": [m.astimezone(dt.UTC) for m in meant]}, zone
