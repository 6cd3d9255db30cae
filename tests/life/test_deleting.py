"""`gc`, `--purge` and `prune` take nothing that is still needed, and never create anything."""

import os
import time

import pytest

import bridge
from bridge.storage.local import LocalStore
from harness import iceberg
from harness.actions import delete_rows
from harness.faults import Killed
from harness.memory_metastore import rows_of
from harness.tables import Table

CATALOG = {"catalog": "thrift://memory"}
NAMED = {"name": "d.t", **CATALOG}
STATE_FILES = {"symlink": "_delta_bridge/state.json", "iceberg": "_delta_bridge/iceberg.json"}
FORMATS = pytest.mark.parametrize("format", STATE_FILES)

pytestmark = pytest.mark.usefixtures("memory")


def pointer(memory, name):
    return memory.spec(name).parameters["metadata_location"]


def days_pass(table, monkeypatch, days):
    """Move the clock on. Files that are written afterwards get their time from `stamp`."""
    moment = time.time() + days * 86400
    monkeypatch.setattr(time, "time", lambda: moment)
    old = set(table.path.rglob("*"))

    def stamp():
        for file in set(table.path.glob("_delta_bridge/**/*")) - old:
            os.utime(file, (moment, moment))

    return stamp


@FORMATS
@pytest.mark.parametrize("harm", ["lost", "damaged"])
@pytest.mark.parametrize("is_synced_again", [False, True])
def test_a_purge_asks_the_catalog_about_names_that_the_state_has_lost(events, memory, format, harm, is_synced_again):
    for name in ("d.t", "d.other"):
        bridge.regenerate(events.uri, format=format, name=name, **CATALOG)
    state = events.path / STATE_FILES[format]
    state.unlink() if harm == "lost" else state.write_text("{")
    if is_synced_again:
        bridge.regenerate(events.uri, format=format)
    files = set(events.path.rglob("*"))
    with pytest.raises(bridge.Refused, match=r"d\.other in thrift://memory is served from these files"):
        bridge.unregister(events.uri, purge=True, **NAMED)
    if (format, harm, is_synced_again) != ("symlink", "lost", False):  # Those manifests might be Spark's.
        with pytest.raises(bridge.Refused, match="cannot tell which catalog entries"):
            bridge.unregister(events.uri, purge=True)
    assert (set(events.path.rglob("*")), len(memory.tables)) == (files, 2)


def test_the_user_can_vouch_that_no_catalog_has_a_name(events):
    bridge.regenerate(events.uri, format="iceberg")
    (events.path / STATE_FILES["iceberg"]).unlink()
    bridge.regenerate(events.add("Rome").uri)
    with pytest.raises(bridge.Refused, match="--catalog ''"):
        bridge.gc(events.uri, retain=0)
    assert bridge.gc(events.uri, retain=0, catalog="").deleted
    bridge.regenerate(events.add("Bern").uri)
    assert bridge.gc(events.uri, retain=0).deleted, "once is enough"


def test_a_purge_by_another_path_knows_the_names(events, tmp_path):
    bridge.regenerate(events.uri, **NAMED)
    (tmp_path / "link").symlink_to(events.path)
    with pytest.raises(bridge.Refused, match=r"d\.t in thrift://memory is served"):
        bridge.unregister(tmp_path / "link", purge=True)


def test_a_name_whose_registration_failed_half_way_still_counts(events, memory, monkeypatch):
    bridge.regenerate(events.uri, format="iceberg", **NAMED)
    create = memory.create

    def lose_the_reply(*arguments):
        create(*arguments)
        raise bridge.CatalogError("Timed out.")

    monkeypatch.setattr(memory, "create", lose_the_reply)
    with pytest.raises(bridge.CatalogError):
        bridge.regenerate(events.uri, name="d.other", **CATALOG)
    served = events.ids()
    events.add("Bern", mode="overwrite", schema_mode="overwrite", partition_by=[])
    bridge.regenerate(events.uri, **NAMED)
    for options in ({}, NAMED):
        assert "snapshots_kept" in bridge.gc(events.uri, retain=0, **options).warning_codes
        assert iceberg.ids_at(pointer(memory, "d.other")) == served
    with pytest.raises(bridge.Refused, match=r"d\.other"):
        bridge.unregister(events.uri, purge=True, **NAMED)


@FORMATS
@pytest.mark.parametrize("named", [NAMED, {}], ids=["by name", "with no name"])
def test_a_purge_that_is_run_twice_leaves_the_other_format(events, format, named):
    (other,) = STATE_FILES.keys() - {format}
    if not named:
        format, other = "symlink", "iceberg"
    bridge.regenerate(events.uri, format=other)
    bridge.regenerate(events.uri, format=format, **named)
    assert bridge.unregister(events.uri, purge=True, **named).deleted
    again = bridge.unregister(events.uri, purge=True, **named)
    assert (again.outcome, again.warning_codes) == ("unchanged", ("other_format",))
    assert bridge.verify(events.uri, format=other).ok
    assert bridge.unregister(events.uri, purge=True, format=other).deleted


@FORMATS
def test_a_name_that_was_unregistered_can_still_be_purged(events, format):
    bridge.regenerate(events.uri, format=format, **NAMED)
    bridge.unregister(events.uri, **NAMED)
    assert bridge.unregister(events.uri, purge=True, **NAMED).deleted


def test_unregister_drops_the_spare_of_a_table_behind_the_view(events, memory, monkeypatch):
    def kill(name):
        raise Killed

    bridge.regenerate(events.uri, atomic=True, grace=0, **NAMED)
    bridge.regenerate(events.add("Rome").uri, **NAMED)
    events.add("Bern", mode="overwrite", schema_mode="overwrite", partition_by=[])
    with monkeypatch.context() as patch:
        patch.setattr(memory, "drop", kill)
        with pytest.raises(Killed):
            bridge.regenerate(events.uri, **NAMED)
    assert memory.spec("d.t__a__rebuild")
    assert bridge.unregister(events.uri, purge=True, **NAMED).deleted
    assert not memory.tables


def test_a_sync_after_half_a_purge_ends_exact(events, monkeypatch):
    bridge.regenerate(events.uri)
    delete = LocalStore.delete

    def stop_half_way(store, keys):
        if len(keys) > 1:
            delete(store, [key for key in keys if "Oslo" in key])
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(LocalStore, "delete", stop_half_way)
        with pytest.raises(KeyboardInterrupt):
            bridge.unregister(events.uri, purge=True)
    assert bridge.regenerate(events.uri).mode == "full"
    assert events.listed() == events.expected()


def test_gc_does_not_bring_back_a_name_that_was_unregistered_or_dropped(events, memory):
    for take_out in (lambda: bridge.unregister(events.uri, **NAMED), memory.tables.clear):
        for city in ("Rome", "Bern"):
            bridge.regenerate(events.add(city).uri, format="iceberg", **NAMED)
        take_out()
        bridge.gc(events.uri, retain=0, **NAMED)
        assert memory.tables == {}


def test_gc_changes_no_column_whatever_options_it_is_given(events, memory):
    for city in ("Rome", "Bern"):
        bridge.regenerate(events.add(city).uri, format="iceberg", skip_column="city", **NAMED)
    assert bridge.gc(events.uri, retain=0, skip_column="", **NAMED).deleted
    assert [column.name for column in memory.spec("d.t").columns] == ["id"]


def test_gc_keeps_the_files_of_an_old_snapshot_that_was_current_until_just_now(table, monkeypatch):
    delete_rows(table.add("Oslo", "Oslo", "Lima"), table.adds()[0], [0])
    location, served = bridge.regenerate(table.uri, format="iceberg").metadata_location, table.ids()
    stamp = days_pass(table, monkeypatch, 30)
    table.write({"id": [7], "day": [1]}, mode="overwrite", schema_mode="overwrite", partition_by=["day"])
    assert "snapshots_dropped" in bridge.regenerate(table.uri).warning_codes
    stamp()
    bridge.gc(table.uri)
    assert iceberg.ids_at(location) == served


def test_gc_keeps_what_a_name_read_until_it_caught_up(events, memory, monkeypatch):
    bridge.regenerate(events.uri, format="iceberg", **NAMED)
    location, served = pointer(memory, "d.t"), events.ids()
    bridge.regenerate(events.add("Bern", mode="overwrite").uri)
    stamp = days_pass(events, monkeypatch, 30)
    bridge.regenerate(events.uri, **NAMED)
    bridge.gc(events.uri, **NAMED)
    stamp()
    assert iceberg.ids_at(location) == served
    days_pass(events, monkeypatch, 8)
    assert bridge.gc(events.uri, **NAMED).deleted


@pytest.mark.parametrize("harm", ["lost", "damaged"])
@pytest.mark.parametrize("is_synced_again", [False, True])
def test_gc_keeps_what_a_late_name_read_although_the_state_is_lost(events, memory, monkeypatch, harm, is_synced_again):
    bridge.regenerate(events.uri, format="iceberg", **NAMED)
    location, served = pointer(memory, "d.t"), events.ids()
    bridge.regenerate(events.add("Bern", mode="overwrite").uri)
    stamp = days_pass(events, monkeypatch, 30)
    bridge.regenerate(events.uri, **NAMED)
    state = events.path / STATE_FILES["iceberg"]
    state.unlink() if harm == "lost" else state.write_text("{")
    if is_synced_again:
        bridge.regenerate(events.uri, format="iceberg")
    stamp()
    bridge.gc(events.uri, **NAMED)
    assert iceberg.ids_at(location) == served
    bridge.regenerate(events.uri, **NAMED)
    days_pass(events, monkeypatch, 8)
    assert bridge.gc(events.uri, **NAMED).deleted


def test_gc_keeps_the_copies_of_a_first_run_that_failed(events, monkeypatch):
    delete_rows(events, events.adds()[0], [0])
    write = LocalStore.write

    def fail_on_manifests(store, key, *arguments, **keywords):
        if key.endswith(".avro"):
            raise bridge.StorageError("Denied.")
        return write(store, key, *arguments, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(LocalStore, "write", fail_on_manifests)
        with pytest.raises(bridge.StorageError):
            bridge.regenerate(events.uri, format="iceberg", engine="presto", rewrite=True)
    assert bridge.gc(events.uri).deleted == 0
    assert bridge.regenerate(events.uri, format="iceberg", engine="presto", rewrite=True).copies == 0


def test_prune_keeps_an_old_name_until_its_heir_serves_the_table(events, memory, tmp_path):
    def pruned(*entries):
        text = '[[tables]]\nlocation = "table"\ncatalog = "thrift://memory"\nname = "d.{}"\nformat = "{}"\n'
        (tmp_path / "bridge.toml").write_text("".join(text.format(*entry) for entry in entries))
        return [removal.name for removal in bridge.prune(tmp_path / "bridge.toml")]

    bridge.regenerate(Table(tmp_path / "other").add("Lima").uri, name="d.taken", **CATALOG)
    bridge.regenerate(events.uri, **NAMED)
    assert pruned(("taken", "symlink")) == []
    bridge.regenerate(events.uri, format="iceberg", name="d.old", **CATALOG)
    assert pruned(("t", "symlink"), ("new", "iceberg")) == []
    bridge.regenerate(events.uri, format="iceberg", name="d.new", **CATALOG)
    assert pruned(("t", "symlink"), ("new", "iceberg")) == ["d.old"]
    assert memory.rows("d.t") == rows_of(events)


@pytest.mark.parametrize(("folder", "codes"), [("iceberg", ("vacuum_risk",)), ("_iceberg", ())])
def test_an_output_where_vacuum_looks_gets_a_warning(events, folder, codes):
    assert bridge.regenerate(events.uri, format="iceberg", output=events.path / folder).warning_codes == codes
    doomed = events.delta.vacuum(0, enforce_retention_duration=False, full=True)
    assert bool(doomed) == bool(codes)


def test_a_purge_says_why_it_leaves_manifests_that_have_no_state(events):
    bridge.regenerate(events.uri, **NAMED)
    bridge.regenerate(events.uri, format="iceberg", switch_format=True, **NAMED)
    (events.path / STATE_FILES["symlink"]).unlink()
    assert "manifests_kept" in bridge.unregister(events.uri, format="symlink", purge=True, **NAMED).warning_codes
    bridge.regenerate(events.uri, format="symlink")
    bridge.unregister(events.uri, format="symlink", purge=True, **NAMED)
    assert not (events.path / "_symlink_format_manifest").exists()
    assert bridge.verify(events.uri, **NAMED).ok
