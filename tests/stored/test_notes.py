"""The exact form of the state's notes. A failure here means that users' states would no longer be understood."""

import json
import time
import zlib

import pytest
from msgspec.structs import replace

import bridge
from bridge.formats.symlink.format import SymlinkFormat
from bridge.publication.state_file import StateFile
from bridge.storage.location import locate
from bridge.storage.registry import open_store

NAMED = {"name": "d.t", "catalog": "thrift://memory"}
KEY = ["thrift://memory", "d.t"]
NO_NOTES = {
    "errors": [], "is_torn": False, "unsettled": [], "has_lost_names": False, "late_periods": [], "retirement": None,
    "has_outlived_other_format": False, "is_only_served": False,
}  # fmt: skip
REFUSAL = {
    "code": "stray_file", "cause": "A file is in the way.", "time": 1798201232.5, "is_refusal": True, "name": KEY,
    "needs_full_run": True, "needs_every_footer": False,
}  # fmt: skip


@pytest.fixture
def file(events, memory):
    """The state of a table that is registered."""
    bridge.regenerate(events.uri, **NAMED)
    return events.path / "_delta_bridge/state.json"


def store(file, part, value, **more):
    """Put a value in the state as release 0.2.0 does."""
    checked = {part: value, f"{part}_checksum": zlib.crc32(json.dumps(value).encode())}
    file.write_text(json.dumps(json.loads(file.read_text()) | checked | more))


def notes_in(file):
    return json.loads(file.read_text())["notes"]


def health(table):
    status = bridge.status(table.uri, full=False, **NAMED)
    return status.state, status.code


def test_the_notes_of_a_table_that_is_well(file):
    state = json.loads(file.read_text())
    assert state["notes"] == NO_NOTES
    assert state["notes_checksum"] == zlib.crc32(json.dumps(state["notes"]).encode())
    assert state["notes_serial"] == state["serial"]


def test_a_stored_refusal_holds_until_a_full_run(events, file):
    store(file, "notes", NO_NOTES | {"errors": [REFUSAL]})
    assert health(events) == ("refused", "stray_file")
    assert bridge.status(events.uri, full=False, **NAMED).cause == "A file is in the way."
    assert bridge.regenerate(events.uri, **NAMED).mode == "full"
    assert notes_in(file) == NO_NOTES


def test_an_error_no_longer_counts_once_an_earlier_release_has_written_the_state(events, file):
    store(file, "notes", NO_NOTES | {"errors": [REFUSAL]}, serial="0123456789abcdef")
    assert health(events) == ("current", None)


def test_every_note_is_read_and_written_back_as_it_was(events, file):
    notes = {
        "errors": [REFUSAL | {"needs_every_footer": True}],
        "is_torn": True,
        "unsettled": [{"key": KEY, "since": 1798201000.5}],
        "has_lost_names": True,
        "late_periods": [[1798100000.5, 1798200000.5]],
        "retirement": {"since": 1798201100.5, "files": 2, "size": 300},
        "has_outlived_other_format": True,
        "is_only_served": True,
    }
    store(file, "notes", notes)
    state_file = StateFile(open_store(locate(events.uri), {}), SymlinkFormat.state_layout)
    state_file.write(replace(state_file.read(), document={}))  # So nothing is just carried over as an unknown key.
    assert notes_in(file) == notes


def test_a_stored_retirement_says_when_the_files_may_go(events):
    bridge.regenerate(events.uri)
    bridge.regenerate(events.uri, format="iceberg", switch_format=True)
    file, manifests = events.path / "_delta_bridge/state.json", events.path / "_symlink_format_manifest"
    sizes = [manifest.stat().st_size for manifest in manifests.glob("*/manifest")]
    retirement = {"since": pytest.approx(time.time(), abs=600), "files": 2, "size": sum(sizes)}
    assert notes_in(file) == NO_NOTES | {"retirement": retirement}

    store(file, "notes", NO_NOTES | {"retirement": retirement | {"since": time.time() - 7200}})
    for retain, left in (("3h", 2), ("1h", 0)):
        bridge.gc(events.uri, retain=retain)
        assert len(list(manifests.glob("*/manifest"))) == left


@pytest.mark.parametrize(("checks", "mode"), [(0, "full"), (1000, "incremental")])
def test_the_stored_number_of_checks_decides_on_a_full_run(events, file, checks, mode):
    store(file, "extension", json.loads(file.read_text())["extension"] | {"checks": checks})
    assert bridge.regenerate(events.uri, **NAMED).mode == mode


def test_a_stored_missing_file_is_a_path_in_the_table(events, file):
    path = events.adds()[0]["path"]
    content = (events.path / path).read_bytes()
    (events.path / path).unlink()
    store(file, "extension", json.loads(file.read_text())["extension"] | {"missing_file": path})
    bridge.regenerate(events.uri, **NAMED)
    assert health(events) == ("broken", "data_file_missing")
    (events.path / path).write_bytes(content)
    bridge.regenerate(events.uri, **NAMED)
    assert health(events) == ("current", None)
