"""The lease works on a store that has no OS lock. `integration/test_races.py` has real processes."""

import time
import uuid

from fsspec.implementations.memory import MemoryFileSystem

import bridge
from harness.tables import MANIFESTS


def test_a_holder_that_stalled_past_its_lease_deletes_nothing_of_its_successors(events, monkeypatch):
    """The holder is about to delete Lima's manifest when it stalls, and its successor publishes Lima again."""
    output, move, remove = f"memory://{uuid.uuid4()}/output", MemoryFileSystem.mv, MemoryFileSystem.rm_file
    bridge.regenerate(events.uri, output=output)
    events.add("Oslo").delta.delete("city = 'Lima'")
    successors, deleted = [], []

    def stall_after_a_manifest(filesystem, source, target):
        move(filesystem, source, target)
        if target.endswith("city=Oslo/manifest"):
            monkeypatch.setattr(MemoryFileSystem, "mv", move)
            for name, clock in (("time", time.time), ("monotonic", time.monotonic)):
                monkeypatch.setattr(time, name, lambda clock=clock: clock() + 60)
            successors.append(bridge.regenerate(events.add("Lima").uri, output=output))

    def note_and_remove(filesystem, path):
        deleted.append(path)
        remove(filesystem, path)

    monkeypatch.setattr(MemoryFileSystem, "mv", stall_after_a_manifest)
    monkeypatch.setattr(MemoryFileSystem, "rm_file", note_and_remove)
    holder = bridge.regenerate(events.uri, output=output)
    assert [successor.reason for successor in successors] == ["an earlier run did not finish"]
    assert holder.reason == "someone else wrote at the same time"
    assert [path for path in deleted if path.endswith("/manifest")] == []
    lines = MemoryFileSystem().cat(f"{output}/{MANIFESTS}/city=Lima/manifest").decode().splitlines()
    assert lines == events.expected()[("city", "Lima"),]
