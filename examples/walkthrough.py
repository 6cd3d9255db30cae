"""A table's whole life. `deltalake` writes, the watcher follows, and after each step the engines must agree."""

import datetime as dt
import subprocess
import tempfile
import textwrap
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import boto3
import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
from trino.exceptions import TrinoQueryError

import bridge
from harness import servers
from harness.engines import engine
from harness.processes import CLI, isolate_from_aws, running, wait_until
from harness.tables import Table
from harness.values import from_arrow


def batch(ids, action="Open", **more):
    days = [dt.date(2026, 1, 1) + dt.timedelta(n % 3) for n in ids]
    return pa.table({"id": list(ids), "action": [action] * len(ids), "date": days, **more})


def life(lake, database, folder):
    """Yields after each step: what happened, the table, the version it should show, and its name in the engine."""
    events = Table(f"{lake}/events")

    def step(text):
        return text, events, None, "events"

    def merge(rows):
        return events.delta.merge(rows, "s.id = t.id", source_alias="s", target_alias="t")

    events.write(batch(range(6)), partition_by=["date"], configuration={"delta.checkpointInterval": "5"})
    yield step("Create and insert")
    for n in range(6, 12):
        events.write(batch([n]))
    yield step("Stream 6 commits, past a checkpoint")

    events.write(batch(range(30)), mode="overwrite")
    past = events.delta.version()
    yield step("Overwrite")
    events.delta.update(new_values={"action": "Close"}, predicate="id < 10")
    yield step("Update")
    events.delta.delete("date = '2026-01-02'")
    yield step("Delete a whole day")
    merge(batch(range(27, 33), "Merged")).when_matched_update_all().when_not_matched_insert_all().execute()
    yield step("Merge")
    merge(batch(range(31, 36), "New")).when_not_matched_insert_all().execute()
    yield step("Insert-only merge")
    with ThreadPoolExecutor(2) as writers:
        list(writers.map(lambda first: [events.write(batch([first + n])) for n in range(3)], (100, 200)))
    yield step("Two writers at once")

    version = events.delta.version()
    with suppress(deltalake.exceptions.SchemaMismatchError):
        events.write(batch([300], device=["phone"]))
    assert events.delta.version() == version
    yield step("A write that the schema rejects")
    events.write(batch([300], device=["phone"]), schema_mode="merge")
    yield step("Schema evolution")

    events.delta.optimize.compact()
    yield step("OPTIMIZE")
    events.delta.vacuum(0, dry_run=False, enforce_retention_duration=False, keep_versions=[past])
    yield step("VACUUM")

    command("history", events.uri, "--limit", "4")
    command("status", events.uri)
    command("register", events.uri, "--version", past, "--output", f"{lake}/_past", "--name", f"{database}.events_then")
    yield f"Version {past}, beside the current one", events, past, "events_then"
    events.delta.restore(past)
    yield step(f"RESTORE to version {past}")

    bucket, _, prefix = lake.removeprefix("s3://").partition("/")
    pq.write_table(batch(range(4)).drop_columns("date"), folder / "plain.parquet")
    boto3.client("s3").upload_file(folder / "plain.parquet", bucket, f"{prefix}/legacy/region=north/part-0.parquet")
    regions = deltalake.Schema([deltalake.Field("region", "string")])
    deltalake.convert_to_deltalake(f"{lake}/legacy", partition_by=regions, partition_strategy="hive")
    yield "Plain Parquet, converted to Delta", Table(f"{lake}/legacy"), None, "legacy"


def command(*words):
    words = [str(word) for word in words]
    print(
        textwrap.indent(
            f"$ delta-bridge {' '.join(words)}\n{subprocess.check_output([CLI, *words], text=True)}", "    "
        ),
        end="",
    )


def answer(engine, name, data, table, version):
    """The engine's rows, once they are right and the watcher has seen the last commit."""

    def rows():
        with suppress(TrinoQueryError):
            return engine.rows(f"hive.{name}", data.schema)

    def published():
        return bridge.status(table.uri, full=False).lag_commits == 0

    expected = from_arrow(data, engine.digits)
    with suppress(TimeoutError):
        wait_until(lambda: (version is not None or published()) and rows() == expected)
        return expected
    return rows() or {}


def walk(lake, database, engines, folder):
    """Print each step, and return those at which an engine was wrong."""
    config = folder / "bridge.toml"
    config.write_text(f'[[discover]]\nlocation = "{lake}"\ncatalog = "glue"\nname = "{database}.{{table}}"\n')
    wrong = []
    print(f"{'':38}{'table':>12}" + "".join(f"{each.name:>12}" for each in engines))
    with running(
        [CLI, "watch", "--config", config, "--interval", "0.2", "--discover-every", "1"], folder / "watch.log"
    ):
        for text, table, version, name in life(lake, database, folder):
            data = table.read(version)
            answers = [answer(each, f"{database}.{name}", data, table, version) for each in engines]
            same = all(rows == from_arrow(data, each.digits) for each, rows in zip(engines, answers, strict=True))
            counts = "".join(f"{count:>7} rows" for count in (len(data), *(sum(rows.values()) for rows in answers)))
            print(f"{text:38}{counts}  {'same values' if same else 'DIFFERENT'}", flush=True)
            wrong += [] if same else [text]
    return wrong


if __name__ == "__main__":
    print("Starting moto and Trino on loopback.", flush=True)
    with tempfile.TemporaryDirectory() as scratch, servers.moto(Path(scratch)) as aws:
        isolate_from_aws(aws)
        boto3.client("s3").create_bucket(Bucket="demo")
        with engine("trino", Path(scratch, "trino"), aws) as trino:
            raise SystemExit(bool(walk("s3://demo/lake", "lake", [trino], Path(scratch))))
