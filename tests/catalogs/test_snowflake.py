"""Snowflake cannot run here. A stand-in for its connection records what we send, and when."""

import re

import pytest
import sqlglot
from snowflake import connector

import bridge
from harness.tables import manifests

OPTIONS = {"name": "lake.events", "catalog": "snowflake://prod", "read_as": "s3://lake/events"}
KINDS = {"VIEW": "OBJECTS", "EXTERNAL TABLE": "EXTERNAL TABLES", "STAGE": "STAGES"}


class Account:
    def __init__(self, table):
        self.table, self.objects, self.statements = table, {}, []

    def cursor(self, kind):
        return self

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    close = __exit__

    def fetchall(self):
        return self.rows

    def execute(self, sql):
        sql = re.sub(r"(?m)^--.*\n", "", sql)
        self.rows = [
            {"name": n, "comment": c} for (kind, n), c in self.objects.items() if sql.startswith(f"SHOW {kind} ")
        ]
        if match := re.match(
            r'(CREATE OR REPLACE|COMMENT ON|DROP|ALTER) (VIEW|EXTERNAL TABLE|STAGE) .*?"LAKE"."(\w+)"', sql
        ):
            verb, key = match[1].split()[0], (KINDS[match[2]], match[3])
            self.statements.append((f"{verb} {match[3]}", sorted(manifests(self.table.uri))))
            if verb == "DROP":
                del self.objects[key]
            elif verb != "ALTER":
                self.objects[key] = sqlglot.parse_one(
                    re.search(r"(?:COMMENT =|IS) ('.*?')(?:;| AS|$)", sql)[1], "snowflake"
                ).this
        return self

    def taken(self):
        taken, self.statements = self.statements, []
        return taken


@pytest.fixture
def account(events, monkeypatch):
    account = Account(events)
    monkeypatch.setattr(connector, "connect", lambda connection_name: {"prod": account}[connection_name])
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
    account.objects["OBJECTS", "EVENTS"] = "the finance team's"
    with pytest.raises(bridge.CatalogError, match="not made by Delta Bridge"):
        bridge.regenerate(events.uri, adopt=True, **OPTIONS)
    account.objects = {("OBJECTS", "EVENTS_2024"): ""}
    bridge.regenerate(events.uri, **OPTIONS)
    assert cli("unregister", events.uri, "--name", "lake.events", "--catalog", "snowflake://prod").status == 0
    assert account.objects == {("OBJECTS", "EVENTS_2024"): ""}


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_real_connector_reports_an_unknown_connection(events, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("SNOWFLAKE_HOME", str(tmp_path))
    run = cli("register", events.uri, "--name", "lake.events", "--catalog", "snowflake://no-such-connection")
    assert (run.status, len(run.err.splitlines())) == (1, 2)
    assert "no-such-connection" in run.err
