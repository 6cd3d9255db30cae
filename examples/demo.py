"""Why Delta Bridge exists, in a few seconds. DuckDB and PyIceberg stand for the engines."""

import datetime as dt
import tempfile
from collections import Counter
from pathlib import Path

import duckdb
import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

import bridge
from harness.actions import delete_rows
from harness.serving import serving
from harness.tables import Table


def actions_in(files):
    return pa.table(duckdb.read_parquet([str(file) for file in files]).select("action"))


def compare(events, ours, rows):
    """Print what each way of reading finds, and stop if ours is wrong."""
    sources = {
        "the Delta table": DeltaTable(events).to_pyarrow_table(engine="datafusion"),
        "a scan of its folder": actions_in(events.glob("date=*/*.parquet")),
        ours: rows,
    }
    counts = {source: dict(sorted(Counter(found["action"].to_pylist()).items())) for source, found in sources.items()}
    for source, found in counts.items():
        verdict = "right" if found == counts["the Delta table"] else "WRONG"
        print(f"  {source:22}{sum(found.values()):6,} rows  {verdict}  {found}")
    if counts[ours] != counts["the Delta table"]:
        raise SystemExit(1)


with tempfile.TemporaryDirectory() as scratch:
    events = Path(scratch, "events")
    days = [dt.date(2026, 1, 1) + dt.timedelta(n % 5) for n in range(1000)]
    write_deltalake(events, pa.table({"action": ["Open", "Clos"] * 500, "date": days}), partition_by=["date"])
    write_deltalake(events, pa.table({"action": ["Open", "Close"] * 500, "date": days}), mode="overwrite")
    DeltaTable(events).delete("date = '2026-01-01'")
    result = bridge.regenerate(events)
    print(f"Wrote 1,000 events, corrected a misspelt action, and deleted one day. We wrote {result.written} manifests.")
    manifests = events.glob("_symlink_format_manifest/*/manifest")
    listed = [line.removeprefix("file://") for file in manifests for line in file.read_text().splitlines()]
    compare(events, "our manifests", actions_in(listed))

    with serving(scratch) as server:
        server.read("default.events")
        table = Table(events)
        delete_rows(table, table.adds()[-1], range(50))  # As Databricks does. `deltalake` cannot write such a vector.
        print(
            "Started `delta-bridge serve`, deleted 50 more rows by a deletion vector, and queried with no sync between."
        )
        compare(events, "our Iceberg catalog", server.read("default.events"))
