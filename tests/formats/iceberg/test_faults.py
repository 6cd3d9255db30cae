"""A fault at each storage call of a run in turn, before and after the call takes effect."""

import contextlib
import shutil

import pytest

import bridge
from bridge.commands.gc import collect_garbage
from bridge.config.options import parse_options
from harness import iceberg
from harness.actions import delete_rows
from harness.faults import inject
from harness.proxy import s3_error
from harness.sweeps import fault_points

NAMED = {"format": "iceberg", "name": "d.t", "catalog": "thrift://memory"}


def sync(table):
    bridge.regenerate(table.uri, **NAMED)


def incremental(table):
    table.add("Rome").delta.delete("city = 'Lima'")
    delete_rows(table, next(add for add in table.adds() if "Oslo" in add["path"]), [0])
    return sync


def repartitioned(table):
    table.add("Bern", mode="overwrite", schema_mode="overwrite", partition_by=[])
    return sync


def collected(table):
    incremental(table)(table)
    return lambda table: collect_garbage(parse_options(table.uri, NAMED | {"retain": 0}))


@pytest.mark.parametrize("change", [incremental, repartitioned, collected])
def test_readers_never_break_and_the_next_run_ends_exact(events, memory, tmp_path, monkeypatch, change):
    def read():
        """Return the ids by the hint, and by the catalog. Mostly the two name one metadata file."""
        pointer, by_hint = memory.spec("d.t").parameters["metadata_location"], iceberg.ids(events)
        return by_hint, by_hint if pointer == f"file://{iceberg.metadata_path(events)}" else iceberg.ids_at(pointer)

    sync(events)
    old, run = events.ids(), change(events)
    new, ours, entries = events.ids(), events.path / "_delta_bridge", dict(memory.tables)
    saved = shutil.copytree(ours, tmp_path / "saved")
    for at, after, fault in fault_points():
        shutil.rmtree(ours)
        shutil.copytree(saved, ours)
        memory.tables = dict(entries)
        with monkeypatch.context() as patch:
            made = inject(patch, at, after, fault)
            with contextlib.suppress(fault):
                run(events)
        if len(made) <= at:
            break
        if any(call in ("write", "delete") for call in made[max(at - 1, 0) : at + 1]):
            assert all(ids in (old, new) for ids in read()), f"{fault.__name__} at call {at}, {made[at]}"
            sync(events)
            assert read() == (new, new), f"{fault.__name__} at call {at}, {made[at]}"
        else:
            sync(events)
        assert bridge.verify(events.uri, **NAMED).problems == ()
    assert at > 8


@pytest.mark.parametrize("takes_effect", [False, True])
def test_a_failure_of_each_request_in_turn(s3_table, wire, monkeypatch, takes_effect):
    monkeypatch.setattr("bridge.publication.lease.TERM", 1.0)
    bridge.regenerate(s3_table.add("Oslo").keep_open().uri, format="iceberg")

    def fail_one(request, forward):
        if len(wire.requests) - 1 != turn:
            return forward()
        if takes_effect:
            forward()
        return s3_error(400, "Injected")

    wire.intercept = fail_one
    for turn in range(12):
        wire.requests.clear()
        with contextlib.suppress(bridge.StorageError):
            bridge.regenerate(s3_table.add("Oslo").uri, format="iceberg", **wire.options)
        assert len(wire.requests) > turn
        result = bridge.regenerate(s3_table.add("Lima").uri)
        assert iceberg.ids_at(result.metadata_location) == s3_table.ids(), f"after request {turn}"
