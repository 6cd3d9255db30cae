"""`unregister --purge` deletes all that is ours, and nothing else."""

import pytest

import bridge
from bridge.catalogs.metastore.metastore import ColumnSpec, TableSpec
from harness import iceberg
from harness.actions import delete_rows
from harness.memory_metastore import name_of
from harness.tables import Table

NAMED = {"name": "d.t", "catalog": "thrift://memory"}


def everything(table):
    return set(table.path.rglob("*"))


@pytest.mark.parametrize(
    "options",
    [
        {"rewrite": True},
        {"rewrite": True, "atomic": True, "grace": 0},
        {"format": "iceberg"},
        {"format": "iceberg", "engine": "presto", "rewrite": True},
    ],
)
def test_the_folder_is_as_it_was(events, memory, options):
    delete_rows(events, events.adds()[0], [0])
    bridge.regenerate(events.uri, **options, **NAMED)
    bridge.regenerate(events.add("Rome").uri, **NAMED)
    published = everything(events)
    assert bridge.unregister(events.uri, purge=True, dry_run=True, **NAMED).deleted > 3
    assert (everything(events), bool(memory.tables)) == (published, True)
    bridge.unregister(events.uri, purge=True, **NAMED)
    assert everything(events) == {
        path for path in published if not {"_delta_bridge", "_symlink_format_manifest"} & set(path.parts)
    }
    assert (memory.tables, bridge.unregister(events.uri, purge=True, **NAMED).outcome) == ({}, "unchanged")


def test_other_files_and_the_other_format_stay(events):
    for format in ("iceberg", "symlink"):
        bridge.regenerate(events.uri, format=format)
    theirs = [events.path / key for key in ("_delta_bridge/notes.txt", "_symlink_format_manifest/city=Oslo/_notes")]
    for file in theirs:
        file.touch()
    assert bridge.unregister(events.uri, purge=True).deleted == 3
    assert (all(file.exists() for file in theirs), iceberg.ids(events)) == (True, events.ids())
    assert not list(events.path.rglob("manifest"))


def test_manifests_that_we_never_wrote_stay(events):
    events.delta.generate()
    before = everything(events)
    assert (bridge.unregister(events.uri, purge=True).deleted, everything(events)) == (0, before)


def test_files_that_a_table_still_needs_stay(events, memory, tmp_path):
    def refused(words, table=events, **options):
        before = everything(events), dict(memory.tables)
        with pytest.raises(bridge.Refused, match=words):
            bridge.unregister(table.uri, purge=True, **options)
        assert (everything(events), memory.tables) == before

    memory.create(name_of("d.theirs"), TableSpec(columns=(ColumnSpec(name="id", type="bigint"),), parameters={}))
    adopted = NAMED | {"name": "d.theirs"}
    bridge.regenerate(events.uri, adopt=True, **adopted)
    refused("was adopted", **adopted)
    bridge.regenerate(events.uri, **NAMED)
    refused("d.theirs in thrift://memory is served from these files too", **NAMED)
    refused("is the output of another table", Table(tmp_path / "other"), output=events.uri)


def test_a_config_purges_a_table_of_two_names_and_warns_that_it_may_come_back(lake, run, registered):
    lake.configure("".join(f'[[tables]]\nlocation = "lake/hr/staff"\nname = "hr.{name}"\n' for name in "ab"))
    run("regenerate")
    result = run("unregister", lake.tables["hr/staff"].uri, "--purge")
    assert (result.status, "publish it again" in result.err) == (0, True)
    assert (registered(), [path.name for path in lake.tables["hr/staff"].path.glob("_*")]) == (
        ["sales.eu_orders", "sales.items"],
        ["_delta_log"],
    )
