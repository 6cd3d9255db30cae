"""The watcher looks after a lake by itself."""

import shutil
import signal
import threading
import time
import urllib.request
from collections import Counter
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import boto3
import pyarrow.parquet as pq
import pytest

import bridge
from bridge.config.options import parse_options
from bridge.watcher import followed_table, inventories, shared_listings
from bridge.watcher.followed_table import FollowedTable
from bridge.watcher.watcher import Schedule, Watcher
from harness.actions import delete_rows
from harness.processes import CLI, free_port, running, wait_until
from harness.tables import Table


@contextmanager
def watching(table, **settings):
    lines, stop = [], threading.Event()
    settings |= {"stop": stop, "report": lines.append, "interval": 0.02, "discover_every": 0.05}
    thread = threading.Thread(target=bridge.watch, args=[table], kwargs=settings)
    thread.start()
    try:
        yield lines
    finally:
        stop.set()
        thread.join()


def ids_in_our_files(table):
    with suppress(FileNotFoundError):
        files = list(table.path.glob("_delta_bridge/**/copies/*/*.parquet"))
        return {value for file in files for value in pq.ParquetFile(file).read()["id"].to_pylist()}


@pytest.mark.parametrize("options", [{}, {"atomic": True, "grace": 0}, {"format": "iceberg", "engine": "presto"}])
def test_a_deleted_row_is_in_no_file_of_ours_once_retain_has_passed(table, memory, options):
    table.add("Oslo", "Oslo", "Oslo")
    delete_rows(table, table.adds()[0], [0])
    options |= {"name": "d.t", "catalog": "thrift://memory"}
    bridge.regenerate(table.uri, rewrite=True, retain="1s", **options)
    with watching(table.uri, **options) as lines:
        wait_until(lambda: lines)
        assert ids_in_our_files(table) == {1, 2}
        delete_rows(table, table.adds()[0], [0, 1])
        wait_until(lambda: ids_in_our_files(table) == {2}, 20)
    assert [line for line in lines if line["code"]] == []
    assert bridge.verify(table.uri, **options).problems == ()


def test_with_no_retain_the_watcher_keeps_unused_files_for_a_week(table, monkeypatch):
    table.add("Oslo", "Oslo")
    with watching(table.uri, rewrite=True, check_every=0.05) as lines:
        for rows in ([0], [1]):
            delete_rows(table, table.adds()[0], rows)
            wait_until(lambda rows=rows: any(line["version"] == rows[0] + 1 for line in lines))
        assert ids_in_our_files(table) == {0, 1}
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + 8 * 86400)
        wait_until(lambda: ids_in_our_files(table) == {0}, 20)


def test_the_watcher_says_once_that_a_name_holds_old_files_and_then_asks_less_often(table, memory, monkeypatch):
    options = {"format": "iceberg", "engine": "presto", "rewrite": True, "retain": 0, "catalog": "thrift://memory"}
    delete_rows(table.add("Oslo", "Oslo", "Oslo"), table.adds()[0], [0])
    bridge.regenerate(table.uri, name="d.forgotten", **options)
    delete_rows(table, table.adds()[0], [0, 1])
    followed, waits, notes = FollowedTable([parse_options(table.uri, options | {"name": "d.t"})], 5, 3600), [], []
    followed.poll()
    for _ in range(4):
        notes.append(followed.housekeeping.run())
        waits.append(round(followed.housekeeping.due - time.time(), 1))
    assert (["d.forgotten" in note for note in notes], waits) == ([True, False, False, False], [0.1, 0.4, 1.6, 6.4])


def test_prune_follows_a_table_that_is_moved(lake, registered):
    with watching(bridge.load_config(lake.config), prune=True):
        wait_until(lambda: len(registered()) == 3)
        lake.tables["hr/staff"].path.rename(lake.folder / "lake/hr/people")
        wait_until(lambda: registered() == ["hr.people", "sales.eu_orders", "sales.items"], 20)


def test_metrics_and_sighup(tmp_path, aws, name):
    database, port, log, config = name.split(".")[0], free_port(), tmp_path / "log", tmp_path / "bridge.toml"
    tables = {table: Table(tmp_path / "lake" / table).add("Oslo") for table in ("gone", "odd", "old")}
    text = f'[[discover]]\nlocation = "lake"\nname = "{database}.{{table}}"\ncatalog = "glue"\n'
    config.write_text(text)

    def states():
        with suppress(OSError):
            lines = urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read().decode().splitlines()
            labelled = [(line, line.partition(f'name="{database}.')[2].partition('"')[0]) for line in lines]
            up = {table: line[-3:] for line, table in labelled if line.startswith("delta_bridge_up{")}
            return {
                table: (line.partition('state="')[2].partition('"')[0], up.get(table))
                for line, table in labelled
                if line.startswith("delta_bridge_state{")
            }

    command = [
        CLI,
        "watch",
        "--config",
        config,
        "--interval",
        "0.05",
        "--discover-every",
        "0.2",
        "--metrics-port",
        port,
    ]
    with running(command, log, lambda: states() == dict.fromkeys(tables, ("current", "1.0"))) as process:
        shutil.rmtree(tables["gone"].path)
        tables["odd"].add("\\N")
        wanted = {"gone": ("orphan", "0.0"), "odd": ("refused", "0.0"), "old": ("current", "1.0")}
        wait_until(lambda: states() == wanted, 20)
        config.write_text(text + "exclude = ")
        process.send_signal(signal.SIGHUP)
        wait_until(lambda: "the old one stays in force" in log.read_text(), 20)
        assert states() == wanted
        config.write_text(text + 'exclude = "old"')
        process.send_signal(signal.SIGHUP)
        wait_until(lambda: states() == wanted | {"old": ("orphan", "0.0")}, 20)
    assert log.read_text().count(".gone is an orphan") == 1
    assert len(boto3.client("glue").get_tables(DatabaseName=database)["TableList"]) == 3


def test_an_idle_watcher_makes_few_listings_and_few_calls_to_glue(bucket, wire, tmp_path, monkeypatch):
    """Its clock is turned by hand, through ten minutes. `benchmarks/watching.py` has the larger lake in real time."""
    for path in (f"db{database}/t{table}" for database in range(2) for table in range(4)):
        Table(f"{bucket}/lake/{path}").add("Oslo")
    for number in range(6):
        boto3.client("glue").create_database(DatabaseInput={"Name": f"theirs{number}"})
    text = f'[[discover]]\nlocation = "{bucket}/lake"\nname = "{{database}}.{{table}}"\ncatalog = "glue"'
    (tmp_path / "bridge.toml").write_text(text)
    config = bridge.load_config(tmp_path / "bridge.toml", **wire.options)
    bridge.register(config)
    boto3.resource("s3").Bucket(bucket[5:]).objects.filter(Prefix="lake/db0/t0/").delete()
    watcher, now = (
        Watcher(config, lambda attempt: None, Schedule(interval=45, check_every=7200, discover_every=45)),
        [time.monotonic()],
    )
    for module in (followed_table, inventories, shared_listings):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: now[0], time=time.time))

    def let_pass(searches):
        for _ in range(searches):
            now[0] += 45
            watcher.watched.refresh()
            for table in watcher.watched.tables.values():
                watcher.visit(table)

    let_pass(3)
    wire.requests.clear()
    let_pass(14)
    listings = [request.path for request in wire.requests if "list-type" in request.path]
    calls = Counter(request.operation for request in wire.requests if request.operation)
    assert len([path for path in listings if "/t0/" not in path]) == 14 * 3  # The location, and its two databases.
    assert (len(listings), calls.keys()) == (14 * 3 + 3, {"GetTables"})
    assert calls["GetTables"] <= 2 * 2 + 3
    assert [str(orphan.options.name) for orphan in watcher.watched.orphans] == ["db0.t0"]

    Table(f"{bucket}/lake/db1/new").add("Oslo")
    boto3.resource("s3").Bucket(bucket[5:]).objects.filter(Prefix="lake/db1/t0/_delta_log/").delete()
    let_pass(3)
    assert [str(orphan.options.name) for orphan in watcher.watched.orphans] == ["db0.t0", "db1.t0"]
    assert boto3.client("glue").get_table(DatabaseName="db1", Name="new")
