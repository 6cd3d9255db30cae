"""An Iceberg table in Snowflake loses its grants when it is replaced, so it is replaced only when it must be."""

import datetime as dt
import json
import shutil

import pyarrow as pa
import pytest
from snowflake import connector

import bridge
from harness.actions import field, metadata, protocol, struct_of
from harness.snowflake_account import Account
from harness.snowflake_warehouse import Warehouse

OPTIONS = {"name": "lake.events", "catalog": "snowflake://prod", "format": "iceberg"}
TABLE = ("OBJECTS", "EVENTS")


@pytest.fixture
def account(bucket, monkeypatch):
    account = Account(Warehouse("vectorized", {"volume": bucket}))
    monkeypatch.setattr(connector, "connect", account.connect)
    return account


@pytest.fixture
def bare_account(monkeypatch):
    """It reads no files, so its tables may lie on local disk."""
    account = Account()
    monkeypatch.setattr(connector, "connect", account.connect)
    return account


def sync(table, **options):
    return bridge.regenerate(table.uri, read_as="s3://lake/events", **OPTIONS, **options)


def verbs(account):
    return [statement.split()[0] for statement, _ in account.taken()]


def reject(account, text):
    def change(sql, original=account.change):
        if text in sql:
            raise connector.ProgrammingError("Unsupported.")
        original(sql)

    account.change = change


def test_the_stand_in_rejects_comment_on_table(events, bare_account):
    sync(events)
    with pytest.raises(connector.ProgrammingError, match="091367"):
        bare_account.execute("""COMMENT ON TABLE "LAKE"."EVENTS" IS 'x'""")


def test_a_failure_to_record_neither_fails_a_sync_nor_replaces_the_table(s3_table, account, caplog):
    reject(account, "SET COMMENT")
    for city in ("Oslo", "Lima", "Rome"):
        bridge.regenerate(s3_table.add(city).uri, **OPTIONS)
    assert verbs(account) == ["CREATE", "ALTER", "ALTER"]
    assert sorted(account.execute('SELECT city FROM "LAKE"."EVENTS"').rows) == [("Lima",), ("Oslo",), ("Rome",)]
    assert "its comment does not say so" in caplog.text


@pytest.mark.parametrize("kept", [["delta_bridge"], ["delta_bridge", "table_id", "version", "metadata_file"]])
def test_a_table_with_the_record_of_an_earlier_release_is_refreshed(events, bare_account, kept):
    sync(events)
    record = json.loads(bare_account.objects[TABLE])
    bare_account.objects[TABLE] = json.dumps({key: record[key] for key in kept})
    sync(events.add("Rome"))
    assert verbs(bare_account) == ["CREATE", "ALTER", "COMMENT"]
    assert json.loads(bare_account.objects[TABLE])["version"] == 1


def test_a_table_with_no_record_is_replaced_if_snowflake_cannot_refresh_it(events, bare_account):
    sync(events)
    bare_account.objects[TABLE] = json.dumps({"delta_bridge": "s3://lake/events"})
    shutil.rmtree(events.path / "_delta_log")
    reject(bare_account, "REFRESH")
    sync(events.add("Rome"))
    assert verbs(bare_account) == ["CREATE", "CREATE", "COMMENT"]


@pytest.mark.parametrize(
    ("clause", "first"), [("COMMENT = {{ marker | literal }}", ["CREATE"]), ("", ["CREATE", "COMMENT"])]
)
def test_a_users_template_may_keep_the_marker_or_leave_it_out(events, bare_account, tmp_path, clause, first):
    file = tmp_path / "mine/snowflake/iceberg_table.sql.j2"
    file.parent.mkdir(parents=True)
    file.write_text("CREATE OR REPLACE ICEBERG TABLE {{ relation.name | name }} " + clause + ";")
    sync(events, templates=tmp_path / "mine")
    sync(events.add("Rome"), templates=tmp_path / "mine")
    assert verbs(bare_account) == [*first, "ALTER", "COMMENT"]


def test_a_refusal_is_noted_in_the_comment(table, bare_account):
    sync(table.commit(protocol(), metadata({"id": "long"})))
    with pytest.raises(bridge.Refused):
        sync(table.commit(protocol("fromTheFuture")))
    assert "fromTheFuture" in json.loads(bare_account.objects[TABLE])["stale"]


@pytest.mark.parametrize(
    ("kinds", "verb"),
    [
        # The specification's section "Schema Evolution" says which of these are valid.
        (["byte", "integer", "long"], "ALTER"),
        (["float", "double"], "ALTER"),
        (["decimal(5,2)", "decimal(9,2)"], "ALTER"),
        (["long", None, "long"], "ALTER"),
        (["long", "string"], "CREATE"),
        (["long", "integer"], "CREATE"),
        (["decimal(5,2)", "decimal(9,3)"], "CREATE"),
        (["timestamp", "timestamp_ntz"], "CREATE"),
        (["long", None, "string"], "CREATE"),
        (["long", struct_of(field("a", "long"))], "CREATE"),
        ([{"type": "array", "elementType": kind} for kind in ("long", "string")], "CREATE"),
    ],
    ids=str,
)
def test_only_a_change_of_type_that_iceberg_forbids_replaces_the_table(table, bare_account, kinds, verb):
    for kind in kinds:
        bare_account.taken()
        columns = {"id": "long", "x": kind} if kind else {"id": "long"}
        sync(table.commit(protocol("timestampNtz"), metadata(columns)))
    assert verbs(bare_account)[0] == verb
    assert sync(table).outcome == "unchanged"


def test_a_column_that_was_overwritten_with_text_is_read_as_text(s3_table, account):
    bridge.regenerate(s3_table.write({"id": [1]}).uri, **OPTIONS)
    bridge.regenerate(s3_table.write({"id": ["a"]}, mode="overwrite", schema_mode="overwrite").uri, **OPTIONS)
    assert account.execute('SELECT id FROM "LAKE"."EVENTS"').rows == [("a",)]


@pytest.mark.parametrize("engine", [["snowflake"], ["snowflake", "trino"]], ids=str)
def test_verify_reads_a_structs_timestamps_whatever_the_sessions_zone(s3_table, account, engine):
    moment = dt.datetime(2024, 7, 1, 23, 30)
    kind = pa.struct({"instant": pa.timestamp("us", "UTC"), "local": pa.timestamp("us")})
    s3_table.write({"id": [1], "s": pa.array([{"instant": moment, "local": moment}], kind)})
    bridge.regenerate(s3_table.uri, engine=engine, **OPTIONS)
    assert bridge.verify(s3_table.uri, snowflake="prod", **OPTIONS).problems == ()


def test_a_connection_with_no_warehouse_is_told_of_it(events, bare_account):
    bare_account.has_compute = False
    with pytest.raises(bridge.CatalogError) as raised:
        sync(events)
    assert "warehouse" in raised.value.remedy
