import shutil
import signal
import subprocess
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import boto3
import pytest

from bridge import load_config, regenerate
from bridge.config.lake import Config
from bridge.config.options import parse_options
from bridge.watcher import followed_table
from bridge.watcher.followed_table import FollowedTable
from bridge.watcher.watcher import Schedule, Watcher
from harness.memory_metastore import rows_of
from harness.processes import CLI, free_port, running, wait_until
from harness.tables import Table


@contextmanager
def watching(config, check_every=3600):
    reports = []
    watcher = Watcher(config, reports.append, Schedule(interval=0.02, check_every=check_every, discover_every=0.05))
    thread = threading.Thread(target=watcher.run)
    thread.start()
    try:
        yield reports
    finally:
        watcher.stopping = True
        thread.join()


def of(*tables):
    return Config(tables=tuple(parse_options(table.uri, {}) for table in tables))


def caught_up(table):
    def check():
        with suppress(FileNotFoundError):
            return table.listed() == table.expected()

    return wait_until(check, 20)


def test_an_idle_table_costs_one_request_and_a_burst_one_sync(s3_table, wire):
    followed = FollowedTable([parse_options(s3_table.add("Oslo").uri, wire.options)], 1, 3600)
    followed.poll()
    followed.poll()
    wire.requests.clear()
    assert [followed.poll() for _ in range(3)] == [None] * 3
    assert [request.method for request in wire.requests] == ["HEAD"] * 3
    s3_table.add("Lima").add("Rome").add("Oslo")
    result = followed.poll().result
    assert (result.version, result.mode, result.written) == (3, "incremental", 3)


@pytest.mark.parametrize("commits", [1, 2, 3])
def test_a_recreated_table_on_s3_is_noticed_within_a_minute(s3_table, wire, monkeypatch, commits):
    now = time.monotonic
    followed = FollowedTable([parse_options(s3_table.add("Oslo").add("Lima").uri, wire.options)], 5, 3600)
    followed.poll()
    followed.poll()
    bucket, _, prefix = s3_table.uri.removeprefix("s3://").partition("/")
    boto3.resource("s3").Bucket(bucket).objects.filter(Prefix=f"{prefix}/_delta_log/").delete()
    for _ in range(commits):
        s3_table.add("Bern")
    for seconds in range(5, 56, 5):
        monkeypatch.setattr(
            followed_table, "time", SimpleNamespace(monotonic=lambda s=seconds: now() + s, time=time.time)
        )
        followed.poll()
    assert s3_table.listed() == s3_table.expected()
    assert list(s3_table.listed()) == [(("city", "Bern"),)]


def test_a_table_in_trouble_backs_off_is_told_once_and_recovers(table):
    followed, waits, told = FollowedTable([parse_options(table.uri, {})], 0.5, 3600), [], []
    for change in (None, lambda: table.add("\\N"), lambda: table.add("Oslo").delta.delete("city != 'Oslo'")):
        if change:
            change()
        for _ in range(4):
            told += filter(None, [followed.poll(), followed.run_gc_if_due()])
            waits.append(round(followed.due - time.monotonic()))
    assert [report.outcome for report in told] == ["failed", "refused", "updated"]
    assert waits == [1, 2, 4, 8, 16, 32, 60, 60, 0, 0, 0, 0]


def test_a_refusal_is_not_met_again_until_the_log_or_the_state_changes(table, monkeypatch):
    followed, runs, sync = FollowedTable([parse_options(table.add("\\N").uri, {})], 5, 3600), [], followed_table.sync
    monkeypatch.setattr(followed_table, "sync", lambda *arguments: runs.append(1) or sync(*arguments))
    for _ in range(10):
        followed.poll()
    assert (len(runs), followed.last.outcome) == (2, "refused")
    regenerate(table.uri, skip_column="city")
    assert followed.poll().outcome == "unchanged"


def test_slow_tables_delay_no_other_and_are_finished_on_stop(tmp_path, events, monkeypatch):
    slow, release, sync = (
        [Table(tmp_path / f"slow{n}").add("Oslo") for n in range(20)],
        threading.Event(),
        followed_table.sync,
    )

    def held_up(options, depth):
        if "slow" in options.table.name():
            release.wait()
        return sync(options, depth)

    monkeypatch.setattr(followed_table, "sync", held_up)
    with watching(of(*slow, events, *reversed(slow))):
        try:
            caught_up(events)
            caught_up(events.add("Rome"))
            assert slow[0].listed() == {}
        finally:
            threading.Timer(0.3, release.set).start()
    assert [table.listed() for table in slow] == [table.expected() for table in slow]


def test_drift_and_recreation_are_repaired_by_two_watchers(events):
    with watching(of(events), check_every=0.2) as one, watching(of(events), check_every=0.2) as two:
        caught_up(events)
        (events.path / "_symlink_format_manifest/city=Oslo/manifest").write_text("wrong\n")
        caught_up(events)
        assert not [report for report in one + two if report.error]
        shutil.rmtree(events.path / "_delta_log")
        assert caught_up(events.add("Bern"))


def test_new_tables_under_a_prefix_are_found(tmp_path):
    (tmp_path / "bridge.toml").write_text('discover = "lake"')
    with watching(load_config(tmp_path / "bridge.toml")):
        assert caught_up(Table(tmp_path / "lake/one").add("Oslo"))
        assert caught_up(Table(tmp_path / "lake/sales/two").add("Lima"))


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_the_command_serves_metrics_and_stops_cleanly(events, tmp_path, stop):
    port, log = free_port(), tmp_path / "log"
    command = [CLI, "watch", events.uri, tmp_path / "absent", "--interval", "0.05", "--json", "--metrics-port", port]
    with running(command, log, lambda: log.read_text().count("\n") >= 2, stdin=subprocess.DEVNULL) as process:
        events.add("Rome")
        wait_until(lambda: '"version": 1' in log.read_text())
        metrics = urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()
        assert urllib.request.urlopen(f"http://127.0.0.1:{port}/healthz").read() == b"ok\n"
        process.send_signal(stop)
        assert process.wait(20) == 0
    assert f'delta_bridge_published_version{{output="{events.url}",table="{events.url}"}} 1.0' in metrics
    assert 'absent"} 0.0' in next(line for line in metrics.splitlines() if "_up{" in line and "absent" in line)
    assert log.read_text().count('"outcome": "failed"') == 1


def test_every_name_of_an_output_is_followed(events, memory):
    entries = [parse_options(events.uri, {"name": name, "catalog": "thrift://memory"}) for name in ("d.one", "d.two")]
    with watching(Config(tables=tuple(entries))):
        events.add("Rome")
        wait_until(
            lambda: [spec.parameters.get("delta_bridge.version") for spec in list(memory.tables.values())] == ["1"] * 2
        )
    assert memory.rows("d.one") == memory.rows("d.two") == rows_of(events)


def test_a_discovered_table_cannot_take_the_name_of_one_that_is_followed(tmp_path, memory):
    text = '[[discover]]\nlocation = "lake"\nname = "d.{table}"\ncatalog = "thrift://memory"\nadopt = true'
    (tmp_path / "bridge.toml").write_text(text)
    first = Table(tmp_path / "lake/sales_eu").add("Oslo")
    with watching(load_config(tmp_path / "bridge.toml")) as attempts:
        caught_up(first)
        second = Table(tmp_path / "lake/sales/eu").add("Lima")
        wait_until(lambda: any("shares the name" in str(attempt.error) for attempt in attempts))
        caught_up(first.add("Rome"))
    assert (memory.rows("d.sales_eu"), second.listed()) == (rows_of(first), {})


def test_a_collision_that_was_there_before_does_not_hold_up_a_new_config(tmp_path, memory):
    (tmp_path / "bridge.toml").write_text(
        '[[discover]]\nlocation = "lake"\nname = "d.{table}"\ncatalog = "thrift://memory"'
    )
    for path in ("a/b", "a_b"):
        Table(tmp_path / "lake" / path).add("Oslo")
    reports, load = [], lambda: load_config(tmp_path / "bridge.toml")
    watched = Watcher(load(), reports.append, Schedule(interval=1, check_every=1, discover_every=1)).watched
    watched.refresh()
    watched.reload(load)
    assert reports[-1].note == "reloaded"
