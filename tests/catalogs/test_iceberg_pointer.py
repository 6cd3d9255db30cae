"""An Iceberg table in a metastore: whose it is, and who may move its pointer."""

from dataclasses import replace

import pytest

import bridge
from bridge.catalogs.metastore.metastore import TableSpec
from harness import iceberg
from harness.memory_metastore import name_of

NAMED = {"name": "d.t", "catalog": "thrift://memory"}
FLAGS = ("--name", "d.t", "--catalog", "thrift://memory")
ENTRY = name_of("d.t")


def register(table, **options):
    return bridge.regenerate(table.uri, **{"format": "iceberg"} | NAMED | options)


def pointer(memory):
    return memory.spec("d.t").parameters["metadata_location"]


def commit_as_an_engine(memory, *, keeps_parameters):
    spec = memory.spec("d.t")
    theirs = {"table_type": "ICEBERG", "metadata_location": f"{spec.location}/metadata/00002-abc.metadata.json"}
    memory.tables[ENTRY] = replace(spec, parameters=(spec.parameters if keeps_parameters else {}) | theirs)


def test_the_entry_follows_each_commit_and_lies_in_a_folder_of_its_own(events, memory):
    assert register(events).warning_codes == ("deny_deletes",)
    result = register(events.write({"id": [7], "city": ["Rome"], "x": [1.5]}, schema_mode="merge"))
    spec = memory.spec("d.t")
    assert (result.warnings, pointer(memory)) == ((), result.metadata_location)
    assert (spec.location, spec.parameters["table_type"]) == (f"{events.url}/_delta_bridge/iceberg", "ICEBERG")
    assert [(column.name, column.type) for column in spec.columns] == [
        ("id", "bigint"),
        ("x", "double"),
        ("city", "string"),
    ]
    assert iceberg.metadata_of(events)["properties"]["gc.enabled"] == "false"
    assert register(events).outcome == "unchanged"


@pytest.mark.parametrize("keeps_parameters", [False, True])
@pytest.mark.parametrize("while_we_work", [False, True])
def test_an_engines_commit_stops_us_until_adopt(events, memory, cli, monkeypatch, keeps_parameters, while_we_work):
    register(events)
    update = memory.update

    def lose_the_race(*arguments):
        monkeypatch.setattr(memory, "update", update)
        commit_as_an_engine(memory, keeps_parameters=keeps_parameters)
        update(*arguments)

    if while_we_work:
        monkeypatch.setattr(memory, "update", lose_the_race)
    else:
        commit_as_an_engine(memory, keeps_parameters=keeps_parameters)
    with pytest.raises(bridge.Refused, match=r"Someone wrote to the Iceberg table d\.t"):
        register(events.add("Rome"))
    assert pointer(memory).endswith("00002-abc.metadata.json")
    register(events, adopt=True)
    assert iceberg.ids_at(pointer(memory)) == events.ids()
    files = set(events.path.rglob("*"))
    assert cli("unregister", events.uri, *FLAGS).status == 0
    assert (memory.tables, set(events.path.rglob("*"))) == ({}, files)


def test_an_iceberg_table_with_data_of_its_own_is_never_taken(events, memory):
    theirs = {"table_type": "ICEBERG", "metadata_location": "s3://lake/theirs/metadata/v1.metadata.json"}
    memory.create(ENTRY, TableSpec(columns=(), location="s3://lake/theirs", parameters=theirs))
    for format in ("iceberg", "symlink"):
        with pytest.raises(bridge.CatalogError, match="--adopt cannot take it"):
            register(events, adopt=True, format=format)


@pytest.mark.parametrize(("one", "other"), [("symlink", "iceberg"), ("iceberg", "symlink")])
def test_a_name_changes_its_format_only_with_adopt(events, memory, cli, one, other):
    register(events, format=one)
    with pytest.raises(bridge.CatalogError, match=f"Pass --format {one}"):
        register(events, format=other)
    assert f"--format {one}" in cli("unregister", events.uri, *FLAGS, "--format", other).err
    register(events, format=other, adopt=True)
    assert ("metadata_location" in memory.spec("d.t").parameters) == (other == "iceberg")
    assert cli("unregister", events.uri, *FLAGS, "--format", one).status == 0
    assert bridge.verify(events.uri, format=other, **NAMED).ok
    assert bridge.regenerate(events.add("Rome").uri, format=one).warnings == ()


def test_a_pointer_that_is_behind_keeps_its_files_through_gc(events, memory, cli):
    register(events)
    events.add("Bern", mode="overwrite", schema_mode="overwrite", partition_by=[])
    assert bridge.regenerate(events.uri).warning_codes == ("catalog_behind",)
    assert "is behind" in bridge.verify(events.uri).problems[0]
    assert set(cli("gc", events.uri, "--retain", "0", "--json").json()[0]["warning_codes"]) == {"snapshots_kept"}
    assert iceberg.ids_at(pointer(memory)) == [0, 1, 2]
    assert cli("gc", events.uri, "--retain", "0", *FLAGS).status == 0
    assert (iceberg.tags(events), iceberg.ids_at(pointer(memory))) == (["v1"], [3])
    assert bridge.verify(events.uri, **NAMED).ok


def test_a_pointer_that_is_over_100_commits_behind_keeps_its_metadata_file(events, memory):
    """A sync deletes the metadata file that is 100 older than its own, unless a catalog still points at it."""
    register(events)
    events.add("Rome")
    for _ in range(101):
        bridge.regenerate(events.commit({"commitInfo": {}}).uri)
    assert not (iceberg.folder_of(events) / "metadata/v2.metadata.json").exists()
    assert iceberg.ids_at(pointer(memory)) == [0, 1, 2]
