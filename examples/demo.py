"""Why manifests exist, with no server: DuckDB reads a Delta table's folder, and then what our manifests list."""

import datetime as dt
import tempfile
from pathlib import Path

import duckdb
import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

import bridge


def count(files):
    return dict(
        duckdb.execute("SELECT action, count(*) FROM read_parquet(?) GROUP BY 1 ORDER BY 1", [files]).fetchall()
    )


with tempfile.TemporaryDirectory() as scratch:
    events = Path(scratch, "events")
    days = [dt.date(2026, 1, 1) + dt.timedelta(n % 5) for n in range(1000)]
    write_deltalake(events, pa.table({"action": ["Open", "Clos"] * 500, "date": days}), partition_by=["date"])
    DeltaTable(events).update(new_values={"action": "Close"}, predicate="action = 'Clos'")
    DeltaTable(events).delete("date = '2026-01-01'")
    print("Wrote 1,000 events, corrected a misspelt action, and deleted one day.")

    result = bridge.regenerate(events)
    print(f"Delta Bridge wrote {result.written} manifests for version {result.version}.\n")

    actions = DeltaTable(events).to_pyarrow_table(engine="datafusion")["action"].to_pylist()
    truth = {action: actions.count(action) for action in sorted(set(actions))}
    scanned = count([str(file) for file in events.glob("date=*/*.parquet")])
    manifests = events.glob("_symlink_format_manifest/*/manifest")
    listed = count([line.removeprefix("file://") for file in manifests for line in file.read_text().splitlines()])

for source, counts in (("the Delta table", truth), ("a scan of its folder", scanned), ("our manifests", listed)):
    print(f"{source:22}{sum(counts.values()):6,} rows  {'right' if counts == truth else 'WRONG'}  {counts}")
raise SystemExit(listed != truth)
