"""A fault at each storage call of a run in turn, before and after the call takes effect."""

import contextlib
import errno
import os
import shutil

import pytest

import bridge
from harness.actions import delete_rows
from harness.faults import inject
from harness.sweeps import fault_points
from harness.tables import Table, manifests


def incremental(table):
    table.add("Oslo", "Rome").delta.delete("city = 'Lima'")
    return {}


def repartitioned(table):
    table.add("Bern", mode="overwrite", schema_mode="overwrite", partition_by=[]).delta.create_checkpoint()
    return {}


def other_options(table):
    return {"read_as": "s3://elsewhere/table"}


def rewritten(table):
    delete_rows(table, next(add for add in table.adds() if "Oslo" in add["path"]), [0])
    return {"rewrite": True}


@pytest.mark.parametrize("change", [incremental, repartitioned, other_options, rewritten])
def test_the_next_run_ends_exact(events, tmp_path, monkeypatch, change):
    bridge.regenerate(events.uri)
    options = change(events)
    old = manifests(events.uri)
    ours = [events.path / "_symlink_format_manifest", events.path / "_delta_bridge"]
    saved = [shutil.copytree(folder, tmp_path / folder.name) for folder in ours]
    bridge.regenerate(events.uri, **options)
    new, ids = manifests(events.uri), events.ids()
    # The later commit undoes the change, so that a half-done manifest is touched by no net change.
    later, log = [], events.path / "_delta_log"
    if change is incremental:
        events.delta.restore(0)
        later = [(log / f"{3:020}.json").rename(tmp_path / "later.json")]
    later_ids = [0, 1, 2] if later else ids

    with_later_commit = [False, True] if later else [False]
    for at, after, fault, more in ((*point, more) for point in fault_points() for more in with_later_commit):
        (log / f"{3:020}.json").unlink(missing_ok=True)
        for folder, copy in zip(ours, saved, strict=True):
            shutil.rmtree(folder)
            shutil.copytree(copy, folder)
        with monkeypatch.context() as patch:
            made = inject(patch, at, after, fault)
            with contextlib.suppress(fault):
                bridge.regenerate(events.uri, **options)
        if len(made) <= at:
            break
        left = manifests(events.uri)
        for key, text in left.items():
            assert text in (old.get(key), new.get(key)), f"{key} is torn after call {at}, {made[at]}"
        if more and later:
            shutil.copy(later[0], log / f"{3:020}.json")
        finished = left == new and change is other_options
        bridge.regenerate(events.uri, **({"read_as": ""} if finished else {"rewrite": change is rewritten}))
        assert Table(events.uri).listed_ids() == (later_ids if more else ids), (
            f"{fault.__name__} at call {at}, {made[at]}"
        )
        assert bridge.verify(events.uri).ok
    assert at > 8


def test_a_full_disk(events, monkeypatch):
    bridge.regenerate(events.uri)
    before, rename = manifests(events.uri), os.replace

    def no_room(source, target):
        if target.endswith("manifest"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", no_room)
        with pytest.raises(bridge.StorageError, match="Free some space"):
            bridge.regenerate(events.add("Oslo").uri)
    assert manifests(events.uri) == before
    assert list(events.path.glob("_delta_bridge/tmp/*")) == []
    assert bridge.regenerate(events.uri).reason == "an earlier run did not finish"
    assert events.listed() == events.expected()
