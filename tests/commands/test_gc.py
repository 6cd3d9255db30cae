"""`gc` when syncs fail. `tests/rewrite/test_copies.py` has its ordinary work."""

import errno
import os
import resource
import subprocess
import time

import pytest

import bridge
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


def test_a_sync_notices_a_gc_that_could_record_nothing(table, retired, monkeypatch):
    table.commit({"remove": table.adds()[0]}, {"add": table.first})
    hold = bridge.commands.sync.hold

    def collect_first(*arguments):
        monkeypatch.setattr(bridge.commands.sync, "hold", hold)
        gc_with_no_room(table)
        assert not retired.exists()
        return hold(*arguments)

    monkeypatch.setattr(bridge.commands.sync, "hold", collect_first)
    bridge.regenerate(table.uri)
    assert table.listed_ids() == table.ids()
