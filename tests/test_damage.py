"""Damage is a message that names the file, never a crash, and never a wrong answer that a count could catch."""

import json
import os
import subprocess
import sys
import zlib

import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import bridge
from harness.actions import add, delete_rows, metadata, protocol
from harness.processes import CLI, ROOT
from harness.properties import EXHAUSTIVE, SEED
from harness.tables import Table


def test_fuzz():
    count = 300 if EXHAUSTIVE else 75
    command = [sys.executable, "-m", "harness.fuzz", str(count), str(300 * SEED)]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr[-2000:]


def lose_a_file_of_the_checkpoint(table):
    table.delta.create_checkpoint()
    (file,) = table.path.glob("_delta_log/*.checkpoint.parquet")
    rows = pq.read_table(file)
    is_lima = pc.match_substring(pc.struct_field(rows["add"], "path"), "Lima").fill_null(False)
    pq.write_table(rows.filter(pc.invert(is_lima)), file)
    return file


@pytest.mark.damaged_checkpoint
def test_a_checkpoint_that_falls_short_of_its_count_is_passed_over(events):
    lose_a_file_of_the_checkpoint(events)
    assert bridge.regenerate(events.uri).warning_codes == ("checkpoint_passed_over",)
    assert events.listed_ids() == [0, 1, 2]


@pytest.mark.damaged_checkpoint
@pytest.mark.parametrize("is_unreadable", [False, True], ids=["found among its files", "found at its footer"])
def test_the_guard_against_unexpected_fallbacks_sees_one(events, fallbacks, is_unreadable):
    """The guard goes by a line in our log. If that line changed, the guard would pass every test."""
    file = lose_a_file_of_the_checkpoint(events)
    if is_unreadable:
        file.write_bytes(b"no Parquet")
    assert bridge.regenerate(events.uri).warning_codes == ("checkpoint_passed_over",)
    assert [file.name in line for line in fallbacks()] == [True]


@pytest.mark.damaged_checkpoint
def test_with_no_commits_to_stand_in_it_is_an_error(events):
    file = lose_a_file_of_the_checkpoint(events.add("Rome"))
    (events.path / f"_delta_log/{0:020}.json").unlink()
    with pytest.raises(bridge.LogError, match=f"{file.name}.*2 files, and _last_checkpoint says 3") as raised:
        bridge.regenerate(events.uri)
    assert (raised.value.code, events.listed()) == ("checkpoint_damaged", {})


def test_a_later_checkpoint_gets_past_a_damaged_commit(events):
    bridge.regenerate(events.uri)
    events.add("Rome").add("Bern").delta.create_checkpoint()
    expected = events.expected()
    (events.path / f"_delta_log/{1:020}.json").write_text("{")
    assert (bridge.regenerate(events.uri).mode, events.listed()) == ("full", expected)


@pytest.mark.parametrize("record", [True, None, "", "x", [], {"a": 1}], ids=repr)
def test_a_state_with_nonsense_for_a_manifest_is_got_past(events, cli, record):
    bridge.regenerate(events.uri)
    file = events.path / "_delta_bridge/state.json"
    state = json.loads(file.read_text())
    state["published"]["manifests"]["city=Oslo"] = record
    state["checksum"] = zlib.crc32(json.dumps(state["published"]).encode())
    file.write_text(json.dumps(state))
    assert cli("status", events.uri, "--json").json()[0]["files"] == 2
    assert (bridge.regenerate(events.add("Oslo").uri).mode, events.listed()) == ("full", events.expected())


def test_a_fault_of_ours_in_the_status_of_one_table_is_a_message(events, cli, monkeypatch):
    monkeypatch.setattr("bridge.commands.status.health.make_plan", None)
    run = cli("status", events.uri, "--json")
    assert (run.status, run.json()[0]["code"]) == (1, "unexpected")


def test_an_empty_commit_is_an_error(events):
    (events.path / f"_delta_log/{1:020}.json").touch()
    with pytest.raises(bridge.LogError, match=r"1\.json is empty"):
        bridge.regenerate(events.uri)


@pytest.mark.parametrize("action", [{"add": []}, add(None), add("a", {"id": {}}), {"metaData": {"id": 1}}])
def test_the_other_tables_go_on(tmp_path, events, cli, action):
    damaged = Table(tmp_path / "damaged").commit(protocol(), metadata({"id": "long"})).commit(action)
    run = cli("regenerate", damaged.uri, events.uri, "--json")
    assert [(line["outcome"], line["code"]) for line in run.json()] == [("failed", "log_damaged"), ("updated", None)]
    assert (run.status, f"{1:020}.json" in run.err) == (1, True)


@pytest.mark.parametrize(
    ("pattern", "code"), [("dv/*", "deletion_vector_damaged"), ("city=Oslo/*", "data_file_damaged")]
)
def test_a_file_that_is_cut_short_is_named(events, pattern, code):
    delete_rows(events, next(file for file in events.adds() if "Oslo" in file["path"]), [0])
    (file,) = events.path.glob(pattern)
    file.write_bytes(file.read_bytes()[:-5])
    with pytest.raises(bridge.LogError, match=file.name) as raised:
        bridge.regenerate(events.uri, rewrite=True)
    assert raised.value.code == code


@pytest.mark.parametrize("kept_bytes", [0, 100])
def test_a_copy_that_is_cut_short_is_made_again(events, kept_bytes):
    delete_rows(events, next(file for file in events.adds() if "Oslo" in file["path"]), [0])
    bridge.regenerate(events.uri, rewrite=True)
    os.truncate(next(events.path.glob("_delta_bridge/copies/*/*")), kept_bytes)
    assert not bridge.verify(events.uri).ok
    assert (bridge.regenerate(events.uri, full=True).copies, events.listed_ids()) == (1, events.ids())


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="this system has no /dev/full")
def test_a_full_standard_output_stops_no_table(tmp_path):
    tables = [Table(tmp_path / name).add("Oslo") for name in "ab"]
    with open("/dev/full", "w") as full:
        run = subprocess.run([CLI, "regenerate", *(t.uri for t in tables)], stdout=full, stderr=subprocess.PIPE)
    assert (run.returncode, run.stderr) == (
        1,
        b"Error: Standard output could not be written: No space left on device.\n",
    )
    assert [table.listed() for table in tables] == [table.expected() for table in tables]


def test_the_watcher_stops_when_its_reader_leaves(events):
    command = [CLI, "watch", events.uri, "--interval", "0.05", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as watcher:
        try:
            assert json.loads(watcher.stdout.readline())["outcome"] == "updated"
            watcher.stdout.close()
            events.add("Rome")
            assert (watcher.wait(60), watcher.stderr.read()) == (141, b"")
        finally:
            watcher.kill()
