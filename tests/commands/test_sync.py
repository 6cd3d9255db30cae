"""Full and incremental runs, against `deltalake`'s own list of files."""

import json
import shutil
import sys

import pytest

import bridge
from harness.actions import remove
from harness.tables import Table, manifests


def did(result):
    return result.mode, result.written, result.deleted


def test_a_commit_costs_what_it_changed(events):
    assert did(bridge.regenerate(events.uri)) == ("full", 2, 0)
    assert bridge.regenerate(events.uri).outcome == "unchanged"
    assert did(bridge.regenerate(events.add("Oslo").uri)) == ("incremental", 1, 0)
    events.delta.delete("city = 'Lima'")
    assert did(bridge.regenerate(events.uri)) == ("incremental", 0, 1)
    assert events.listed() == events.expected()
    assert [path.name for path in events.path.glob("_symlink_format_manifest/*")] == ["city=Oslo"]


def test_an_empty_unpartitioned_table_has_an_empty_manifest(table):
    bridge.regenerate(table.add("Oslo", partition_by=[]).uri)
    table.delta.delete()
    for full in (False, True):
        bridge.regenerate(table.uri, full=full)
        assert manifests(table.uri) == {"manifest": ""}


def test_stale_manifests_of_other_tools_go_and_nothing_else(events):
    root = events.path / "_symlink_format_manifest"
    for key in (
        "manifest",
        "city=a%2Fb [x]*/manifest",
        "a=1/b=2/manifest",
        "city=Oslo/manifest",
        "city=Oslo/.manifest.crc",
        "a=1/_notes",
    ):
        (root / key).parent.mkdir(parents=True, exist_ok=True)
        (root / key).write_text("file:/old\n")
    assert did(bridge.regenerate(events.uri)) == ("full", 2, 3)
    assert sorted(manifests(events.uri)) == ["a=1/_notes", "city=Lima/manifest", "city=Oslo/manifest"]


def test_dry_run_says_what_it_would_do(events, cli):
    run = cli("regenerate", events.uri, "--dry-run")
    assert "write _symlink_format_manifest/city=Oslo/manifest" in run.out
    assert sorted(path.name for path in events.path.iterdir()) == ["_delta_log", "city=Lima", "city=Oslo"]


def test_output_leaves_the_table_alone(events, tmp_path):
    before = sorted(events.path.rglob("*"))
    bridge.regenerate(events.uri, output=tmp_path / "out")
    assert events.listed(tmp_path / "out") == events.expected()
    assert sorted(events.path.rglob("*")) == before


def test_options_are_remembered_until_changed(events):
    bridge.regenerate(events.uri, read_as="S3A://lake/events/")
    assert bridge.regenerate(events.add("Oslo").uri).mode == "incremental"
    assert all(line.startswith("s3a://lake/events/city=") for lines in events.listed().values() for line in lines)
    assert bridge.regenerate(events.uri, read_as="").reason == "the options changed"
    assert events.listed() == events.expected()


@pytest.mark.parametrize("edit", [lambda file: file.unlink(), lambda file: file.write_text(file.read_text().upper())])
def test_a_manifest_changed_by_someone_else_is_rebuilt(events, edit):
    bridge.regenerate(events.uri)
    edit(events.path / "_symlink_format_manifest/city=Oslo/manifest")
    assert "someone else" in bridge.regenerate(events.add("Oslo").uri).reason
    assert events.listed() == events.expected()


@pytest.mark.parametrize("commits", [1, 2, 3])
def test_a_recreated_table_is_noticed_at_any_version(events, commits):
    bridge.regenerate(events.add("Rome").uri)
    shutil.rmtree(events.path / "_delta_log")
    for _ in range(commits):
        events.add("Bern")
    assert bridge.regenerate(events.uri).mode == "full"
    assert events.listed() == events.expected()


def test_a_moved_table(events, tmp_path):
    bridge.regenerate(events.uri)
    moved = Table(events.path.rename(tmp_path / "moved"))
    assert bridge.regenerate(moved.uri).reason == "the table has moved"
    assert moved.listed() == moved.expected()


def test_a_copy_does_not_inherit_read_as(events, tmp_path):
    bridge.regenerate(events.uri, read_as="s3://lake/events")
    with pytest.raises(bridge.UsageError, match="--read-as s3://lake/events"):
        bridge.regenerate(shutil.copytree(events.path, tmp_path / "copy"))


def test_a_remove_with_no_partition_values_stays_incremental_if_its_path_tells(table):
    bridge.regenerate(table.add("São Paulo", "a/b", None, "Oslo").uri)
    table.commit(*(remove(add["path"]) for add in table.adds() if "Oslo" not in add["path"]))
    assert did(bridge.regenerate(table.uri)) == ("incremental", 0, 3)
    assert table.listed() == table.expected()


def test_a_new_column_is_incremental_and_warns(events):
    bridge.regenerate(events.uri)
    result = bridge.regenerate(events.write({"id": [9], "city": ["Oslo"], "x": [1]}, schema_mode="merge").uri)
    assert result.mode == "incremental"
    assert "schema changed" in result.warnings[0]


@pytest.mark.parametrize(
    "damage", [lambda s: "", lambda s: s[:50], lambda s: "[]", lambda s: s.replace("city=Lima", "city=Lime")]
)
def test_damaged_state_means_a_full_run(events, damage):
    bridge.regenerate(events.uri)
    state = events.path / "_delta_bridge/state.json"
    state.write_text(damage(state.read_text()))
    assert bridge.regenerate(events.add("Rome").uri).reason == "the state is damaged"
    assert events.listed() == events.expected()
    assert bridge.regenerate(events.add("Rome").uri).mode == "incremental"


def test_newer_state_is_refused_and_kept(events):
    bridge.regenerate(events.uri)
    state = events.path / "_delta_bridge/state.json"
    state.write_text(newer := json.dumps({"format": 2}))
    with pytest.raises(bridge.Refused, match="newer Delta Bridge"):
        bridge.regenerate(events.uri, full=True)
    assert state.read_text() == newer


@pytest.mark.parametrize("retain", [sys.maxsize, 0.00001, "99999999999999999999w"])
@pytest.mark.parametrize("format", ["symlink", "iceberg"])
def test_any_retain_that_is_accepted_is_read_back_from_the_state(events, format, retain):
    bridge.regenerate(events.uri, format=format, retain=retain)
    assert bridge.regenerate(events.add("Rome").uri).mode == "incremental"
    assert bridge.gc(events.uri).warnings == ()
