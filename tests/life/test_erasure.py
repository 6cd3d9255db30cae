"""After a DELETE, a VACUUM, a sync and `gc --retain 0`, the erased value is nowhere in what we wrote."""

import json
from functools import partial

import boto3
import pytest

import bridge
from harness.tables import Table
from harness.traces import files_holding

ERASED = "aaa.erased"
MAPPED = {"delta.columnMapping.mode": "name"}
KINDS = {
    "symlink": ({"format": "symlink"}, {}),
    "symlink copies": ({"format": "symlink", "rewrite": True}, MAPPED),
    "atomic": ({"format": "symlink", "atomic": True, "grace": 0}, {}),
    "atomic copies": ({"format": "symlink", "atomic": True, "grace": 0, "rewrite": True}, MAPPED),
    "iceberg": ({"format": "iceberg"}, {}),
    "iceberg copies": ({"format": "iceberg", "rewrite": True, "engine": "duckdb"}, MAPPED),
}


def write_people(table, partition_by, configuration):
    """The person to erase has the lowest value, so it is a bound. Each file has a list, which DuckDB needs copied."""
    for first, emails in enumerate([[f"{ERASED}_x", "bob_x"], ["cy_x", "bob_x"]]):
        people = {"id": [2 * first, 2 * first + 1], "email": emails, "land": ["de", "de"], "tags": [[1], [2]]}
        table.write(people, partition_by=partition_by, configuration=configuration)


def erase(table):
    table.delta.delete("id = 0")
    table.delta.vacuum(0, dry_run=False, enforce_retention_duration=False)


def traces(table, name):
    glue, database = boto3.client("glue"), name.partition(".")[0]
    found = files_holding(ERASED, table.path)
    for entry in glue.get_tables(DatabaseName=database)["TableList"]:
        partitions = glue.get_partitions(DatabaseName=database, TableName=entry["Name"])["Partitions"]
        if ERASED in json.dumps([entry, partitions], default=str):
            found.append(entry["Name"])
    return found


@pytest.mark.parametrize("partition_by", [["email"], ["land"]], ids=["a partition's value", "a column's value"])
@pytest.mark.parametrize("kind", KINDS)
def test_no_byte_of_ours_holds_it(table, aws, name, kind, partition_by):
    options, configuration = KINDS[kind]
    named = {"name": name, "catalog": "glue"}
    write_people(table, partition_by, configuration)
    result = bridge.regenerate(table.uri, **named, **options)
    assert bool(result.copies) == ("copies" in kind)
    assert traces(table, name) or (kind in ("symlink", "atomic") and partition_by == ["land"])

    erase(table)
    bridge.regenerate(table.uri, **named)
    assert bridge.gc(table.uri, retain=0, **named).warnings == ()
    assert traces(table, name) == []
    assert bridge.verify(table.uri, **named).problems == ()
    assert bridge.gc(table.uri, retain=0, **named).outcome == "unchanged"


@pytest.mark.parametrize(
    ("old", "new"),
    [("symlink copies", "iceberg"), ("atomic copies", "iceberg"), ("iceberg copies", "symlink copies")],
)
def test_nor_does_a_retired_format(table, aws, name, old, new):
    options, configuration = KINDS[old]
    named = {"name": name, "catalog": "glue"}
    write_people(table, ["email"], configuration)
    bridge.regenerate(table.uri, **named, **options)
    bridge.regenerate(table.uri, switch_format=True, **named, **KINDS[new][0] | {"engine": "trino"})
    erase(table)
    bridge.regenerate(table.uri, **named)
    bridge.gc(table.uri, **named)
    assert traces(table, name), "a query that began before the switch may still be running"
    bridge.gc(table.uri, retain=0, **named)
    assert traces(table, name) == []
    assert bridge.verify(table.uri, **named).problems == ()


def test_gc_of_a_config_moves_every_name_off_the_old_snapshots(table, aws, name, cli, tmp_path):
    write_people(table, ["email"], {})
    entry = f'[[tables]]\nlocation = "table"\nformat = "iceberg"\nname = "{name}'
    (config := tmp_path / "bridge.toml").write_text(f'{entry}"\n{entry}_too"')
    cli("register", "--config", config)
    erase(table)
    cli("regenerate", "--config", config)
    assert cli("gc", "--config", config, "--retain", "0")[::2] == (0, "")
    assert (traces(table, name), cli("status", "--config", config, "--check").status) == ([], 0)


@pytest.mark.parametrize("kind", ["atomic", "iceberg"])
def test_gc_says_so_if_it_needs_the_name(table, aws, name, kind):
    write_people(table, ["email"], {})
    bridge.regenerate(table.uri, name=name, catalog="glue", **KINDS[kind][0])
    erase(table)
    bridge.regenerate(table.uri, name=name)
    assert bridge.gc(table.uri, retain=0).warning_codes == ("snapshots_kept",)


@pytest.mark.parametrize("forgotten", ["symlink", "atomic", "iceberg"])
@pytest.mark.parametrize("format", ["symlink", "iceberg"])
def test_gc_warns_for_just_as_long_as_a_second_name_holds_it(table, aws, name, format, forgotten):
    write_people(table, ["email"], {})
    bridge.regenerate(table.uri, name=name, catalog="glue", format=format)
    bridge.regenerate(table.uri, name=f"{name}_too", catalog="glue", **KINDS[forgotten][0])
    erase(table)
    bridge.regenerate(table.uri, name=name)
    for step in (bridge.regenerate, partial(bridge.gc, retain=0), bridge.status):
        warnings = bridge.gc(table.uri, name=name, retain=0).warnings
        assert bool(warnings) == bool(traces(table, name))
        assert all(f"{name}_too" in warning for warning in warnings)
        step(table.uri, name=f"{name}_too")
    assert traces(table, name) == []


@pytest.mark.parametrize(("old", "new"), [("symlink", "iceberg"), ("iceberg", "symlink")])
@pytest.mark.parametrize("is_state_lost", [False, True])
def test_gc_warns_of_the_format_that_adopt_left(table, aws, name, old, new, is_state_lost):
    write_people(table, ["email"], {})
    bridge.regenerate(table.uri, name=name, catalog="glue", format=old)
    bridge.regenerate(table.uri, name=name, format=new, adopt=True)
    if is_state_lost:
        (table.path / "_delta_bridge" / ("state.json" if old == "symlink" else "iceberg.json")).unlink()
    erase(table)
    bridge.regenerate(table.uri, name=name)
    assert bridge.gc(table.uri, name=name).warnings == ()
    assert bridge.gc(table.uri, name=name, retain=0).warning_codes == ("other_format",)


@pytest.mark.parametrize("line", ["", 'format = "iceberg"'], ids=["by its entry", "by the config"])
def test_gc_of_a_config_covers_both_formats(table, aws, name, cli, tmp_path, line):
    write_people(table, ["email"], {})
    bridge.regenerate(table.uri, name=f"{name}_too", catalog="glue", format="iceberg")
    entry = f'[[tables]]\nlocation = "table"\ncatalog = "glue"\nname = "{name}'
    (config := tmp_path / "bridge.toml").write_text(f'{entry}"\n{entry}_too"\n{line}')
    cli("register", "--config", config, "--format", "symlink", name)
    erase(table)
    cli("register", "--config", config)
    assert cli("gc", "--config", config, "--retain", "0")[::2] == (0, "")
    assert traces(table, name) == []


def test_among_several_tables_a_warning_names_its_own(events, cli, tmp_path):
    other = Table(tmp_path / "other").add("Oslo")
    bridge.regenerate(other.uri)
    bridge.regenerate(events.uri, format="iceberg")
    bridge.regenerate(events.add("Rome").uri, format="symlink")
    _, _, errors = cli("gc", other.uri, events.uri, "--retain", "0")
    assert errors.startswith(f"Warning: {bridge.status(events.uri).table}: The output also has iceberg files")
