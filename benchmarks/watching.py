"""The watcher: how soon it publishes, and what idle tables cost."""

import json
import os
import random
import statistics
import subprocess
import threading
import time
from collections import Counter
from unittest.mock import patch

import boto3

from benchmarks.report import Row, at_most
from benchmarks.timing import in_turn, once
from harness import servers
from harness.actions import add, metadata, protocol
from harness.backlog import Backlog
from harness.processes import CLI, running, wait_until
from harness.proxy import proxy
from harness.tables import MANIFESTS, Table

COMMITS, IDLE_TABLES = 300, 1000


def latency(folder, minio):
    table, chance, delays = Table(folder / "streamed").add("Oslo"), random.Random(0), []
    manifest = table.path / MANIFESTS / "city=Oslo/manifest"

    def stream():
        for _ in range(COMMITS):
            time.sleep(chance.uniform(0, 0.2))
            table.add("Oslo")

    with running([CLI, "watch", table.uri, "--interval", "0.2"], folder / "log", manifest.exists):
        writer = threading.Thread(target=stream)
        writer.start()
        for version in range(1, COMMITS + 1):
            wait_until(lambda version=version: manifest.read_bytes().count(b"\n") > version, pause=0.002)
            delays.append(time.time() - (table.path / f"_delta_log/{version:020}.json").stat().st_mtime)
        writer.join()
    checks = [at_most(1, statistics.quantiles(delays, n=100)[98], "99 in 100 within {} s")]
    yield Row(
        f"Watcher: from commit to manifest, {COMMITS} commits, looking every 0.2 s",
        note=f"median {statistics.median(delays):.2f} s",
        checks=checks,
    )


def tiny_tables(folder, prefix):
    """And a config that finds them."""
    commit = "".join(json.dumps(action) + "\n" for action in (protocol(), metadata({"id": "long"}), add("a.parquet")))
    client = boto3.client("s3")
    for number in range(IDLE_TABLES):
        client.put_object(Bucket="bench", Key=f"{prefix}/{number}/_delta_log/{0:020}.json", Body=commit)
    (folder / "bridge.toml").write_text(f'discover = "s3://bench/{prefix}"')


def status(folder, minio):
    tiny_tables(folder, "status")
    once([CLI, "regenerate", "--config", folder / "bridge.toml"])
    (runs,) = in_turn(3, lambda: once([CLI, "status", "--check", "--config", folder / "bridge.toml"]))
    yield Row(f"`status` of {IDLE_TABLES:,} tables on MinIO", runs, None, [at_most(15, runs.time, "{} s")])


def idle(folder, minio):
    tiny_tables(folder, "idle")
    log = folder / "log"
    command = [CLI, "watch", "--config", folder / "bridge.toml", "--interval", "2"]
    with running(command, log, lambda: log.read_text().count("published") == IDLE_TABLES) as process:
        samples = []
        for _ in range(4):
            time.sleep(35)
            samples.append(int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(process.pid)])) / 1024)
    assert log.read_text().count("\n") == IDLE_TABLES, "an idle table was logged"
    checks = [
        at_most(300, max(samples), "{} MB"),
        at_most(1.05, samples[-1] / samples[1], "{} times that of 70 s before"),
    ]
    yield Row(f"Watcher: memory for {IDLE_TABLES:,} idle tables on MinIO, looking every 2 s", checks=checks)


def idle_lake(folder, minio):
    """25 tables in 5 of an account's 17 databases, and one orphan."""
    with servers.moto(folder) as aws, proxy(aws) as wire, patch.dict(os.environ, AWS_ENDPOINT_URL=aws):
        boto3.client("s3").create_bucket(Bucket="lake")
        for number in range(12):
            boto3.client("glue").create_database(DatabaseInput={"Name": f"theirs{number}"})
        for number in range(26):
            Table(f"s3://lake/warehouse/db{number % 5}/t{number}").add("Oslo")
        config, log = folder / "bridge.toml", folder / "log"
        config.write_text(
            '[[discover]]\nlocation = "s3://lake/warehouse"\nname = "{database}.{table}"\ncatalog = "glue"'
        )
        once([CLI, "register", "--config", config, "--format", "iceberg"])
        boto3.resource("s3").Bucket("lake").objects.filter(Prefix="warehouse/db0/t25/").delete()
        variables = os.environ | {"AWS_ENDPOINT_URL": wire.url}
        with running([CLI, "watch", "--config", config], log, lambda: "orphan" in log.read_text(), env=variables):
            time.sleep(60)
            minutes = []
            for _ in range(5):
                wire.requests.clear()
                time.sleep(60)
                minutes.append(_kinds_of(wire.requests))
            for name in ("first", "second"):  # The second comes just after a search, and so waits the longest.
                Table(f"s3://lake/warehouse/db1/{name}").add("Oslo")
                started = time.monotonic()
                wait_until(lambda name=name: f"db1.{name}" in log.read_text(), 120)
            found = time.monotonic() - started
    mean = {kind: number / len(minutes) for kind, number in sum(minutes, Counter()).items()}
    checks = [
        at_most(14, max(minute["LIST"] for minute in minutes), "at most {} LIST in any minute"),
        at_most(6, max(minute["Glue"] for minute in minutes), "at most {} calls to Glue"),
        at_most(60, found, "a new table is found within {} s"),
    ]
    note = ", ".join(f"{number:.3g} {kind}" for kind, number in sorted(mean.items())) + " a minute"
    yield Row("Watcher: 25 idle tables in 5 of 17 databases, and an orphan", None, None, checks, note)


def _kinds_of(requests):
    return Counter("Glue" if one.operation else "LIST" if "list-type" in one.path else one.method for one in requests)


def backlog(folder, minio):
    busy, quiet = (Table(f"s3://bench/backlog/{name}").add("Oslo") for name in ("busy", "quiet"))
    log, delays = folder / "log", []
    with proxy(minio) as wire:
        wire.intercept = queue = Backlog()
        command = [CLI, "watch", busy.uri, quiet.uri, "--queue", f"{wire.url}/123456789012/commits"]
        variables = os.environ | {"AWS_ENDPOINT_URL": wire.url}
        with running(command, log, lambda: log.read_text().count("published") == 2, env=variables):
            queue.send(busy, times=100_000)
            for number, table in enumerate([busy, quiet] * 5):
                queue.send(table.add("Lima"), version=1 + number // 2)
                started = time.monotonic()
                wait_until(lambda number=number: log.read_text().count("published") == 3 + number)
                delays.append(time.monotonic() - started)
            assert len(queue.waiting) > 50_000
    checks = [at_most(10, max(delays), "{} s at most")]
    yield Row("Watcher: from commit to manifest, behind 100,000 events in SQS", checks=checks)
