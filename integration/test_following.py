"""Trino, while a writer is at work."""

import threading
import time
from contextlib import suppress

import pyarrow as pa
from trino.exceptions import TrinoQueryError

import bridge
from bridge.storage.location import locate
from bridge.storage.s3 import S3Store
from harness.processes import CLI, running, wait_until

CITIES = ["Bern", "Lima", "Oslo", "Rome"]


def test_trino_catches_up_across_a_killed_watcher(s3_table, name, trino, tmp_path):
    def caught_up():
        with suppress(TrinoQueryError):
            return trino.rows(f"hive.{name}", s3_table.read().schema) == s3_table.rows()

    command = [CLI, "watch", s3_table.uri, "--interval", "0.1", "--name", name, "--catalog", "glue"]
    with running(command, tmp_path / "log"):
        s3_table.add("Oslo", configuration={"delta.checkpointInterval": "5"})
        wait_until(caught_up)
        for _ in range(6):
            s3_table.add("Oslo", "Lima")
    s3_table.add("Rome")
    with running(command, tmp_path / "log"):
        for n in range(6):
            s3_table.write({"id": [100 + n], "city": ["Bern"], "note": ["new"]}, schema_mode="merge")
        assert wait_until(caught_up, 90)
    assert S3Store(locate(s3_table.uri), {}).stat("_delta_log/_last_checkpoint")


def move_rows(table, turn):
    """Ten rows, shared out differently each turn."""
    cities = [CITIES[(turn + n * n) % (2 + turn % 3)] for n in range(10)]
    table.write(pa.table({"id": range(10), "city": cities}), "overwrite", partition_by=["city"])


def totals_seen(table, name, trino, monkeypatch, **options):
    """Each total that Trino returns: in a loop of its own, and after each single write of a manifest."""
    totals, done, write = [], threading.Event(), S3Store.write
    turn_to_look, sleep = threading.Lock(), time.sleep

    def look():
        try:
            totals.append(trino.query(f"SELECT count(*) FROM hive.{name}")[0][0])
        except TrinoQueryError as error:
            totals.append(error.error_name)

    def write_and_look(store, key, *arguments, **keywords):
        tag = write(store, key, *arguments, **keywords)
        if key.endswith("/manifest"):
            look()
        return tag

    def sleep_and_rest_the_loop(seconds):
        """Nothing changes while a sync waits out the grace, so the loop rests until the last second of it."""
        if seconds > 2:
            with turn_to_look:
                sleep(seconds - 1)
            seconds = 1
        sleep(seconds)

    def loop():
        while not done.is_set():
            with turn_to_look:
                pass
            look()
        totals.append("ended well")

    move_rows(table, 0)
    bridge.regenerate(table.uri, name=name, catalog="glue", **options)
    monkeypatch.setattr(S3Store, "workers", 1)
    monkeypatch.setattr(S3Store, "write", write_and_look)
    monkeypatch.setattr(time, "sleep", sleep_and_rest_the_loop)
    looper = threading.Thread(target=loop)
    looper.start()
    try:
        for turn in range(1, 5):
            move_rows(table, turn)
            bridge.regenerate(table.uri, name=name, catalog="glue", **options)
    finally:
        done.set()
        looper.join()
    assert totals.pop() == "ended well"
    assert trino.rows(f"hive.{name}", table.read().schema) == table.rows()
    return totals


def test_an_atomic_table_always_shows_the_whole_total(s3_table, name, trino, monkeypatch):
    totals = totals_seen(s3_table, name, trino, monkeypatch, atomic=True, grace=6)
    assert (set(totals), len(totals) > 20) == ({10}, True)


def test_the_same_check_catches_a_torn_read_without_atomic(s3_table, name, trino, monkeypatch):
    assert {total for total in totals_seen(s3_table, name, trino, monkeypatch) if isinstance(total, int)} > {10}
