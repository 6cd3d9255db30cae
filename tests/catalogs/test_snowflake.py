"""Snowflake cannot run here. A stand-in for its connection records what we send, and when."""

import json
import shutil

import pytest
from snowflake import connector

import bridge
from harness.iceberg import metadata_path
from harness.snowflake_account import Account
from harness.tables import manifests
from tests.catalogs.test_for_analysts import comment

OPTIONS = {"name": "lake.events", "catalog": "snowflake://prod", "read_as": "s3://lake/events"}


@pytest.fixture
def account(events, monkeypatch):
    account = Account(observe=lambda: sorted(manifests(events.uri)))
    monkeypatch.setattr(connector, "connect", account.connect)
    return account


def test_data_is_refreshed_before_manifests_change_and_manifests_after(events, account):
    bridge.regenerate(events.uri, **OPTIONS)
    assert len(account.objects) == 5
    account.taken()
    assert bridge.regenerate(events.uri, **OPTIONS).outcome == "unchanged"
    events.add("Rome").delta.delete("city = 'Lima'")
    bridge.regenerate(events.uri, **OPTIONS)
    old, new = ["city=Lima/manifest", "city=Oslo/manifest"], ["city=Oslo/manifest", "city=Rome/manifest"]
    assert account.taken() == [("ALTER EVENTS__DATA", old), ("ALTER EVENTS__MANIFESTS", new), ("COMMENT EVENTS", new)]
    assert bridge.verify(events.uri, **OPTIONS).ok


def test_a_new_column_replaces_just_the_view(events, account):
    bridge.regenerate(events.uri, **OPTIONS)
    account.taken()
    events.write({"id": [9], "city": ["Oslo"], "x": [1]}, schema_mode="merge")
    assert not bridge.verify(events.uri, **OPTIONS).ok
    bridge.regenerate(events.uri, **OPTIONS)
    assert [statement for statement, _ in account.taken() if "CREATE" in statement] == ["CREATE EVENTS"]


def test_repartitioning_takes_the_view_away_until_its_tables_are_ready(events, account):
    bridge.regenerate(events.uri, **OPTIONS)
    account.taken()
    bridge.regenerate(events.add("Rome", mode="overwrite", schema_mode="overwrite", partition_by=[]).uri, **OPTIONS)
    statements = [statement for statement, _ in account.taken()]
    assert statements[0] == "DROP EVENTS"
    assert statements[-3:] == ["ALTER EVENTS__MANIFESTS", "CREATE EVENTS", "COMMENT EVENTS"]


def test_only_our_own_objects_are_replaced_or_dropped(events, account, cli):
    account.schemas.add("LAKE")
    account.objects["OBJECTS", "EVENTS"] = "the finance team's"
    with pytest.raises(bridge.CatalogError, match="not made by Delta Bridge"):
        bridge.regenerate(events.uri, adopt=True, **OPTIONS)
    account.objects = {("OBJECTS", "EVENTS_2024"): ""}
    bridge.regenerate(events.uri, **OPTIONS)
    assert cli("unregister", events.uri, "--name", "lake.events", "--catalog", "snowflake://prod").status == 0
    assert account.objects == {("OBJECTS", "EVENTS_2024"): ""}


@pytest.mark.parametrize("state_is_lost", [False, True])
def test_a_shorter_command_keeps_the_storage_integration(events, account, state_is_lost):
    bridge.regenerate(events.uri, storage_integration="lake", **OPTIONS)
    account.taken()
    if state_is_lost:
        (events.path / "_delta_bridge/state.json").unlink()
    bridge.regenerate(events.add("Rome").uri, **OPTIONS)
    assert [statement.split()[0] for statement, _ in account.taken()] == ["ALTER", "ALTER", "COMMENT"]
    assert 'STORAGE_INTEGRATION = "LAKE"' in bridge.ddl(events.uri, name="lake.events")
    bridge.regenerate(events.uri, storage_integration="", **OPTIONS)
    assert set(account.integrations.values()) == {None}


@pytest.mark.parametrize("state_is_lost", [False, True])
def test_a_shorter_command_does_not_undo_the_users_templates(events, account, tmp_path, state_is_lost):
    file = tmp_path / "mine/snowflake/view.sql.j2"
    file.parent.mkdir(parents=True)
    file.write_text("CREATE OR REPLACE VIEW {{ relation.name | name }} COMMENT = {{ marker | literal }} AS SELECT 1;")
    bridge.regenerate(events.uri, templates=tmp_path / "mine", **OPTIONS)
    account.taken()
    assert str(tmp_path / "mine") not in (events.path / "_delta_bridge/state.json").read_text()
    if state_is_lost:
        (events.path / "_delta_bridge/state.json").unlink()
    with pytest.raises(bridge.Refused, match="Pass --templates again"):
        bridge.regenerate(events.add("Rome").uri, **OPTIONS)
    assert account.taken() == []
    bridge.regenerate(events.uri, templates="", **OPTIONS)
    assert bridge.regenerate(events.uri, **OPTIONS).outcome == "unchanged"


def test_any_commit_leaves_it_behind_until_a_run_names_it(events, account):
    bridge.regenerate(events.uri, **OPTIONS)
    bridge.regenerate(events.add("Oslo").uri)
    assert "lake.events in snowflake://prod is behind" in bridge.verify(events.uri).problems[0]


@pytest.mark.parametrize("state_is_lost", [False, True])
def test_an_iceberg_table_is_created_once_and_then_refreshed(events, account, cli, state_is_lost):
    volume = {"external_volume": "lake", "volume_url": "s3://lake/events/", "catalog_integration": "files"}
    bridge.regenerate(events.uri, format="iceberg", **volume, **OPTIONS)
    assert " ".join(account.sent[0].split()).startswith(
        'CREATE OR REPLACE ICEBERG TABLE "LAKE"."EVENTS"'
        " EXTERNAL_VOLUME = 'lake' CATALOG = 'files'"
        f" METADATA_FILE_PATH = '_delta_bridge/iceberg/metadata/{metadata_path(events).name}'"
    )
    if state_is_lost:
        (events.path / "_delta_bridge/iceberg.json").unlink()
    bridge.regenerate(events.add("Rome").uri, **OPTIONS)
    path = f"_delta_bridge/iceberg/metadata/{metadata_path(events).name}"
    refresh = f"""ALTER ICEBERG TABLE "LAKE"."EVENTS" REFRESH '{path}';"""
    assert (account.sent[1], len(account.sent)) == (refresh, 3)
    assert bridge.verify(events.uri, **OPTIONS).ok
    assert cli("unregister", events.uri, "--name", "lake.events", "--catalog", "snowflake://prod").status == 0
    assert account.sent[-1] == 'DROP ICEBERG TABLE IF EXISTS "LAKE"."EVENTS"'


def test_an_iceberg_table_is_replaced_with_its_delta_table_and_takes_a_views_name_only_with_adopt(events, account):
    bridge.regenerate(events.uri, **OPTIONS)
    with pytest.raises(bridge.CatalogError, match="in the format symlink"):
        bridge.regenerate(events.uri, format="iceberg", **OPTIONS)
    bridge.regenerate(events.uri, format="iceberg", adopt=True, **OPTIONS)
    bridge.gc(events.uri, retain=0, **OPTIONS)
    assert list(account.objects) == [("OBJECTS", "EVENTS")]
    shutil.rmtree(events.path / "_delta_log")
    bridge.regenerate(events.add("Rome").uri, format="iceberg", **OPTIONS)
    path = f"events/_delta_bridge/iceberg/metadata/{metadata_path(events).name}"
    assert f"METADATA_FILE_PATH = '{path}'" in account.sent[-1]


def test_our_comments_follow_the_table_and_a_persons_stay(events, account):
    def sync(text):
        comment(events, text, id=text, city=text)
        bridge.regenerate(events.uri, **OPTIONS)
        return account.column_comments

    assert [sync(text)["ID"] for text in ("first", "second")] == ["first", "second"]
    assert json.loads(account.objects["OBJECTS", "EVENTS"])["comment"] == "second"
    account.column_comments["ID"] = account.objects["OBJECTS", "EVENTS"] = "mine"
    for text in ("third", "fourth"):
        assert (sync(text), account.objects["OBJECTS", "EVENTS"]) == ({"ID": "mine", "CITY": text}, "mine")
    assert bridge.regenerate(events.uri, **OPTIONS).outcome == "unchanged"


@pytest.mark.parametrize("format", ["symlink", "iceberg"])
def test_an_orphan_is_pruned(events, account, tmp_path, format):
    config = tmp_path / "bridge.toml"
    config.write_text("[[tables]]\nlocation = 'table'\n" + "".join(f"{k} = '{v}'\n" for k, v in OPTIONS.items()))
    bridge.regenerate(events.uri, format=format, **OPTIONS)
    assert (bridge.prune(config), bridge.status(bridge.load_config(config))[0].state) == ([], "current")
    shutil.rmtree(events.path)
    assert ([removal.name for removal in bridge.prune(config)], account.objects) == (["lake.events"], {})


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_real_connector_reports_an_unknown_connection(events, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("SNOWFLAKE_HOME", str(tmp_path))
    run = cli("register", events.uri, "--name", "lake.events", "--catalog", "snowflake://no-such-connection")
    assert (run.status, len(run.err.splitlines())) == (1, 2)
    assert "no-such-connection" in run.err
