"""A name moves between the formats, and back."""

import json
import time
from dataclasses import replace

import boto3
import pytest

import bridge
from harness import iceberg
from harness.memory_metastore import name_of, rows_of
from harness.proxy import Reply
from harness.tables import Table

NAMED = {"name": "d.t", "catalog": "thrift://memory"}
BOTH_WAYS = pytest.mark.parametrize(("old", "new"), [("symlink", "iceberg"), ("iceberg", "symlink")])


def register(table, **options):
    return bridge.regenerate(table.uri, **NAMED | options)


def switch(table, format, **options):
    return register(table, format=format, switch_format=True, **options)


def ids_of(memory, name="d.t"):
    spec = memory.spec(name)
    if spec.format == "iceberg":
        return iceberg.ids_at(spec.parameters["metadata_location"])
    assert "presto_offline" not in spec.parameters
    return sorted(int(dict(row)["id"]) for row in memory.rows(name).elements())


def has_files(table, format):
    pattern = {"symlink": "_symlink_format_manifest/**/manifest", "iceberg": "_delta_bridge/iceberg/metadata/*"}
    return any(table.path.glob(pattern[format]))


@BOTH_WAYS
@pytest.mark.parametrize("alters_freely", [True, False])
def test_the_name_moves_and_runs_with_no_format_follow_it(events, memory, cli, old, new, alters_freely):
    memory.alters_freely = alters_freely
    register(events, format=old)
    planned = switch(events, new, dry_run=True)
    assert ("entry_rebuilt" in planned.warning_codes, memory.spec("d.t").format) == (not alters_freely, old)
    assert f"retire the {old} files" in planned.changes

    assert "format_retired" in switch(events, new).warning_codes
    assert (list(map(str, memory.tables)), memory.spec("d.t").format) == (["d.t"], new)
    assert (switch(events, new).outcome, ids_of(memory)) == ("unchanged", events.ids())
    assert (register(events.add("Rome")).format, ids_of(memory)) == (new, events.ids())
    assert bridge.regenerate(events.uri).format == new
    status = bridge.status(events.uri, full=False, **NAMED)
    assert (status.state, status.retired_format, status.retired_bytes > 0) == ("current", old, True)
    assert f"The retired {old} files (" in cli("status", events.uri).out


@BOTH_WAYS
def test_gc_deletes_the_retired_files_after_retain(events, memory, monkeypatch, old, new):
    register(events, format=old)
    switch(events, new, retain="1h")
    assert (bridge.gc(events.uri).deleted, has_files(events, old)) == (0, True)
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    assert (bridge.gc(events.uri, dry_run=True).deleted > 0, has_files(events, old)) == (True, True)
    bridge.gc(events.uri, **NAMED)
    assert (has_files(events, old), bridge.status(events.uri).retired_format) == (False, None)
    assert (ids_of(memory), memory.partitions(name_of("d.t")) != {}) == (events.ids(), new == "symlink")


@BOTH_WAYS
def test_a_sync_that_asks_for_the_retired_format_brings_it_back(events, memory, old, new):
    register(events, format=old)
    switch(events, new)
    assert bridge.regenerate(events.uri, format=old).warning_codes == ("format_revived",)
    bridge.gc(events.uri, retain=0, **NAMED)
    assert (has_files(events, old), bridge.verify(events.uri, format=old).ok) == (True, True)


@BOTH_WAYS
def test_a_format_that_has_another_name_is_not_retired(events, memory, old, new):
    register(events, format=old)
    register(events, format=old, name="d.other")
    assert any("still serve d.other" in warning for warning in switch(events, new).warnings)
    bridge.gc(events.uri, retain=0, **NAMED)
    assert ids_of(memory, "d.other") == events.ids()
    assert "format_retired" in switch(events, new, name="d.other").warning_codes


@BOTH_WAYS
def test_adopt_moves_the_name_and_says_that_the_old_files_remain(events, memory, old, new):
    register(events, format=old)
    result = register(events, format=new, adopt=True)
    assert any(f"unregister --format {old} --purge" in warning for warning in result.warnings)
    bridge.gc(events.uri, retain=0, **NAMED)
    assert has_files(events, old)
    assert register(events, adopt=True).format == new, "adopt with no format follows the entry"
    bridge.unregister(events.uri, format=old, purge=True)
    assert (has_files(events, old), ids_of(memory)) == (False, events.ids())


@BOTH_WAYS
@pytest.mark.parametrize("how", [{"switch_format": True}, {"adopt": True}], ids=str)
@pytest.mark.parametrize("has_state", [True, False])
def test_the_name_keeps_its_columns_and_its_engine(table, memory, old, new, how, has_state):
    table.write({"id": [1], "email": ["a@x.io"]})
    register(table, format=old, skip_column="email", engine="trino")
    if not has_state:
        next(table.path.glob("_delta_bridge/*.json")).unlink()
    register(table, format=new, **how)
    parameters = memory.spec("d.t").parameters
    assert [column.name for column in memory.spec("d.t").columns] == ["id"]
    assert json.loads(parameters["delta_bridge.options.0"]) == {"skip_column": ["email"], "engine": ["trino"]}
    register(table, skip_column="")
    assert [column.name for column in memory.spec("d.t").columns] == ["id", "email"]


@BOTH_WAYS
def test_it_keeps_read_as(events, memory, old, new):
    register(events, format=old, read_as="s3://lake/t")
    switch(events, new)
    assert memory.spec("d.t").location.startswith("s3://lake/t/")


def test_a_name_may_not_change_the_columns_of_those_that_it_joins(table, memory):
    table.write({"id": [1], "email": ["a@x.io"]})
    register(table, format="symlink")
    register(table, format="iceberg", name="d.private", skip_column="email")
    with pytest.raises(bridge.Refused, match="Pass --skip-column"):
        switch(table, "iceberg")
    switch(table, "iceberg", skip_column="email")


def test_it_does_not_discard_an_engines_rows_without_adopt(events, memory):
    register(events, format="iceberg")
    spec = memory.spec("d.t")
    theirs = {"metadata_location": f"{spec.location}/metadata/00002-abc.metadata.json"}
    memory.tables[name_of("d.t")] = replace(spec, parameters=spec.parameters | theirs)
    with pytest.raises(bridge.Refused, match="Someone wrote"):
        switch(events, "symlink")
    switch(events, "symlink", adopt=True)
    assert memory.rows("d.t") == rows_of(events)


def test_a_config_moves_whole_or_in_part(tmp_path, memory, cli):
    tables = {name: Table(tmp_path / "lake" / name).add("Oslo") for name in ("a", "b")}
    config = tmp_path / "bridge.toml"
    config.write_text('[[discover]]\nlocation = "lake"\nname = "d.{table}"\ncatalog = "thrift://memory"')
    cli("register", "--config", config)
    assert cli("register", "--config", config, "--switch-format").status == 2
    for selection, formats in ((["d.a"], ["iceberg", "symlink"]), ([], ["iceberg", "iceberg"])):
        assert cli("register", "--config", config, *selection, "--format", "iceberg", "--switch-format").status == 0
        for table in tables.values():
            table.add("Rome")
        assert [line["format"] for line in cli("regenerate", "--config", config, "--json").json()] == formats
        assert [ids_of(memory, f"d.{name}") for name in tables] == [table.ids() for table in tables.values()]
        assert cli("status", "--config", config, "--check").status == 0


def test_a_format_that_the_config_still_publishes_is_not_retired(events, memory, cli, tmp_path):
    entry = '[[tables]]\nlocation = "table"\n'
    config = tmp_path / "bridge.toml"
    config.write_text(f'{entry}{entry}name = "d.t"\ncatalog = "thrift://memory"\nformat = "iceberg"')
    assert cli("regenerate", "--config", config, "--switch-format").status == 0
    assert bridge.status(events.uri, **NAMED).retired_format is None


def test_with_no_name_it_retires_the_other_format(events):
    bridge.regenerate(events.uri, skip_column="city")
    assert "format_retired" in bridge.regenerate(events.uri, format="iceberg", switch_format=True).warning_codes
    assert (bridge.regenerate(events.uri).format, iceberg.scan(events).to_arrow().column_names) == ("iceberg", ["id"])


@BOTH_WAYS
@pytest.mark.parametrize("failing", [1, 2], ids=["the spare", "the table itself"])
def test_a_rebuild_that_fails_loses_nothing(events, memory, monkeypatch, old, new, failing):
    memory.alters_freely = False
    register(events, format=old)
    spec = memory.spec("d.t")
    memory.tables[name_of("d.t")] = replace(spec, parameters=spec.parameters | {"owner": "sales"})
    create, calls = memory.create, []

    def fail_once(*arguments, **keywords):
        calls.append(arguments)
        if len(calls) == failing:
            raise bridge.CatalogError("Denied.")
        create(*arguments, **keywords)

    monkeypatch.setattr(memory, "create", fail_once)
    with pytest.raises(bridge.CatalogError, match="Denied"):
        switch(events, new)
    assert (list(map(str, memory.tables)), memory.spec("d.t").format, ids_of(memory)) == (["d.t"], old, events.ids())
    switch(events, new)
    assert (memory.spec("d.t").parameters["owner"], ids_of(memory)) == ("sales", events.ids())


@pytest.mark.parametrize("kind", [{}, {"view": True}, {"atomic": True, "grace": 0}], ids=str)
def test_glue_never_drops_the_entry(events, name, wire, kind):
    def deny_drops(request, forward):
        is_drop = request.operation == "DeleteTable" and request.json()["Name"] == "events"
        return Reply(400, b'{"__type": "AccessDeniedException"}') if is_drop else forward()

    options = {"name": name, "catalog": "glue", **wire.options}
    bridge.regenerate(events.uri, **options, **kind)
    wire.intercept = deny_drops
    wire.requests.clear()
    bridge.regenerate(events.uri, format="iceberg", switch_format=True, **options)
    assert [request.operation for request in wire.requests if not request.operation.startswith("Get")] == [
        "UpdateTable"
    ]
    bridge.regenerate(events.add("Rome").uri, format="symlink", switch_format=True, **options)
    entry = boto3.client("glue").get_table(DatabaseName=name.partition(".")[0], Name="events")["Table"]
    assert (entry["TableType"] == "VIRTUAL_VIEW", "table_type" in entry["Parameters"]) == (bool(kind), False)
    assert bridge.verify(events.uri, **options).problems == ()


@BOTH_WAYS
@pytest.mark.parametrize("pin", [{}, {"version": 0}])
def test_a_switch_warns_if_it_moves_a_pinned_name_to_the_latest_version(events, memory, tmp_path, old, new, pin):
    then = events.ids()
    register(events.add("Rome"), format=old, version=0, output=tmp_path / "then")
    result = switch(events, new, output=tmp_path / "then", **pin)
    assert (result.warning_codes.count("pin_moved"), ids_of(memory)) == ((0, then) if pin else (1, events.ids()))
