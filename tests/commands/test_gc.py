"""`gc` meets syncs that fail or run beside it. `tests/datafiles/test_copies.py` has its ordinary work."""

import errno
import fcntl
import os
import resource
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import bridge
from harness import iceberg
from harness.actions import delete_rows
from harness.processes import CLI


@pytest.fixture
def retired(table):
    """The copy of a file whose deletion vector has changed since. Version 1 needed it."""
    delete_rows(table.add("Oslo", "Oslo", "Oslo"), table.adds()[0], [0])
    bridge.regenerate(table.uri, rewrite=True)
    (copy,) = table.path.glob("_delta_bridge/copies/*/*")
    table.first = table.adds()[0]
    delete_rows(table, table.first, [0, 1])
    bridge.regenerate(table.uri)
    return copy


@pytest.fixture
def days_later(monkeypatch):
    now = time.time()
    return lambda days: monkeypatch.setattr(time, "time", lambda: now + days * 86400)


def fail_a_sync(table, monkeypatch, *, writing):
    """The disk is full for the second write of `writing`, or for the first if it is no state."""
    rename, allowed = os.replace, [True, True] if writing == "state.json" else []

    def no_room(source, target):
        if target.endswith(writing) and not (allowed and allowed.pop()):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", no_room)
        with pytest.raises(bridge.StorageError, match="Free some space"):
            bridge.regenerate(table.uri)


@pytest.mark.parametrize("repaired", [False, True])
def test_a_failed_sync_neither_blocks_it_nor_resets_ages(table, retired, cli, monkeypatch, days_later, repaired):
    days_later(8)
    fail_a_sync(table.add("Lima"), monkeypatch, writing="manifest")
    if repaired:
        bridge.regenerate(table.uri)
    assert (cli("gc", table.uri).status, retired.exists()) == (0, False)
    assert bridge.regenerate(table.uri).reason == (None if repaired else "an earlier run did not finish")
    assert table.listed_ids() == table.ids()


def test_a_copy_that_a_failed_sync_served_again_starts_to_age_afresh(table, retired, cli, monkeypatch, days_later):
    days_later(8)
    second = table.adds()[0]
    fail_a_sync(table.commit({"remove": second}, {"add": table.first}), monkeypatch, writing="state.json")
    assert table.listed_ids() == [1, 2]
    bridge.regenerate(table.commit({"remove": table.first}, {"add": second}).uri)
    assert (cli("gc", table.uri).status, retired.exists()) == (0, True)


def gc_with_no_room(table):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    return subprocess.run([CLI, "gc", table.uri, "--retain", "0"], preexec_fn=no_room, capture_output=True, text=True)


def test_it_needs_no_room_on_the_disk(table, retired):
    assert (gc_with_no_room(table).returncode, retired.exists()) == (0, False)
    assert bridge.regenerate(table.add("Lima").uri).mode == "incremental"


def before_the_next_lock(monkeypatch, action):
    """Call `action` when a run next asks for the lock of a local output. By then the run has made its plan."""
    flock = fcntl.flock

    def act_first(*arguments):
        monkeypatch.setattr(fcntl, "flock", flock)
        action()
        flock(*arguments)

    monkeypatch.setattr(fcntl, "flock", act_first)


def test_a_sync_notices_a_gc_that_could_record_nothing(table, retired, monkeypatch):
    table.commit({"remove": table.adds()[0]}, {"add": table.first})
    was_there = []

    def collect():
        gc_with_no_room(table)
        was_there.append(retired.exists())

    before_the_next_lock(monkeypatch, collect)
    bridge.regenerate(table.uri)
    assert (was_there, table.listed_ids()) == ([False], table.ids())


def test_it_spares_a_copy_that_a_sync_serves_again_after_its_search(table, retired, monkeypatch):
    table.commit({"remove": table.adds()[0]}, {"add": table.first})
    before_the_next_lock(monkeypatch, lambda: bridge.regenerate(table.uri))
    bridge.gc(table.uri, retain=0)
    assert retired.exists()
    assert table.listed_ids() == table.ids() == [1, 2]


def test_it_spares_the_manifests_of_an_iceberg_sync_that_is_running(events, monkeypatch):
    """No metadata file names the new manifests yet when `gc` searches, so they look like garbage."""
    bridge.regenerate(events.uri, format="iceberg")
    rename, has_searched, collections = os.replace, threading.Event(), []

    def let_gc_search_first(source, target):
        if str(target).endswith(".metadata.json"):
            before_the_next_lock(monkeypatch, has_searched.set)
            collections.append(pool.submit(bridge.gc, events.uri, retain=0))
            assert has_searched.wait(60)
        rename(source, target)

    monkeypatch.setattr(os, "replace", let_gc_search_first)
    with ThreadPoolExecutor() as pool:
        bridge.regenerate(events.add("Rome").uri)
    assert len([collection.result() for collection in collections]) == 1
    assert iceberg.ids(events) == events.ids()
