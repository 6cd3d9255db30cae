"""A publication remembers itself: a shorter command changes nothing, and no run leaves a registered table wrong."""

import json
import shutil
import time
from dataclasses import replace
from types import SimpleNamespace

import pyarrow as pa
import pytest

import bridge
from bridge.catalogs.metastore.metastore import ColumnSpec, TableSpec
from harness.actions import delete_rows, field, metadata, protocol, struct_of
from harness.memory_metastore import name_of, rows_of
from harness.tables import Table, manifests

HERE = {"name": "d.t", "catalog": "thrift://memory"}
FLAGS = ["--name", "d.t", "--catalog", "thrift://memory"]

pytestmark = pytest.mark.usefixtures("memory")


def register(table, **options):
    return bridge.regenerate(table.uri, **HERE | options)


def forget_the_extension(table):
    """Leave the state as the first release wrote it."""
    file = table.path / "_delta_bridge/state.json"
    file.write_text(json.dumps({key: v for key, v in json.loads(file.read_text()).items() if "extension" not in key}))


def lose_the_state(table):
    (table.path / "_delta_bridge/state.json").unlink()


@pytest.mark.parametrize("then", [lambda table: None, forget_the_extension, lose_the_state])
@pytest.mark.parametrize("kind", ["view", "atomic"])
def test_the_views_catalog_is_remembered_or_read_back(events, memory, kind, then):
    register(events, view_catalog="lakehouse", **{kind: True})
    then(events)
    register(events.add("Rome"), **{kind: True})
    assert (memory.view("d.t")["catalog"], memory.rows("d.t")) == ("lakehouse", rows_of(events))
    register(events, view_catalog="", grace=0)
    assert memory.view("d.t")["catalog"] == "hive"


def test_each_name_remembers_its_own_options(events, metastores):
    for host in ("one", "two"):
        register(events, catalog=f"thrift://{host}", view=True, view_catalog=host)
    events.add("Rome")
    for host in ("one", "two"):
        register(events, catalog=f"thrift://{host}")
        assert metastores[f"thrift://{host}"].view("d.t")["catalog"] == host


def test_the_grace_is_remembered(events, monkeypatch):
    waits = []
    monkeypatch.setattr("bridge.catalogs.metastore.switch.time", SimpleNamespace(time=time.time, sleep=waits.append))
    register(events, atomic=True, grace="1h")
    register(events.add("Rome"))
    register(events.add("Bern"))
    assert [round(wait, -2) for wait in waits] == [3600]


def test_no_address_or_path_is_taken_from_the_state(events, memory):
    register(events, scheduler="tcp://127.0.0.1:9", storage_options={"secret": "hunter2"})
    state = (events.path / "_delta_bridge/state.json").read_text()
    assert ("hunter2" in state, "tcp:" in state) == (False, False)
    before = dict(memory.tables)
    bridge.regenerate(events.add("Rome").uri)
    assert memory.tables == before


@pytest.mark.parametrize(
    "urls", [["s3://lake/t", "s3a://lake/t"], ["", "s3://lake/t", "hdfs://elsewhere/t", ""]], ids=["scheme", "place"]
)
@pytest.mark.parametrize("between", ["nothing", "a run with no catalog", "the first release's state"])
def test_our_table_stays_ours_when_read_as_changes(events, memory, urls, between):
    register(events, read_as=urls[0])
    for url in urls[1:]:
        if between == "a run with no catalog":
            bridge.regenerate(events.uri, read_as=url)
        elif between != "nothing":
            forget_the_extension(events)
        register(events, read_as=url)
        assert memory.spec("d.t").location == f"{url or events.url}/_symlink_format_manifest"
    assert "delta_bridge.adopted" not in memory.spec("d.t").parameters


def test_a_copy_of_a_table_does_not_inherit_its_name(events, tmp_path):
    register(events, read_as="s3://lake/t")
    copy = Table(shutil.copytree(events.path, tmp_path / "copy"))
    with pytest.raises(bridge.CatalogError, match="serves s3://lake/t"):
        register(copy, read_as="s3://lake/copy")
    assert bridge.regenerate(copy.uri, read_as="").warnings == ()


def test_one_metastore_under_two_addresses_is_one_registration(events, metastores, memory):
    metastores["thrift://alias"] = memory
    register(events, atomic=True, grace=0)
    assert register(events.add("Rome"), catalog="thrift://alias").warnings == ()
    assert memory.rows("d.t") == rows_of(events)
    assert bridge.verify(events.uri).ok


@pytest.mark.parametrize(("name", "kind"), [("a,b", "long"), ("s", struct_of(field("x:y", "long")))])
def test_the_catalogs_own_limits_hold_whatever_engine_is_remembered(table, memory, name, kind):
    bridge.regenerate(table.commit(protocol(), metadata({name: kind})).uri, engine="snowflake")
    with pytest.raises(bridge.Refused, match="cannot represent"):
        register(table)
    assert memory.tables == {}


class TestAdoption:
    @pytest.fixture(autouse=True)
    def made_by_hand(self, memory):
        spec = TableSpec(
            columns=(ColumnSpec(name="id", type="bigint", comment="the key"),),
            partition_columns=(ColumnSpec(name="city", type="string"),),
            location="s3://old/place",
            parameters={"EXTERNAL": "TRUE", "owner": "finance", "comment": "theirs"},
        )
        memory.create(name_of("d.t"), spec)
        return spec

    @pytest.mark.parametrize(
        "kinds",
        [
            [{}, {"atomic": True}, {"atomic": False}],
            [{"view": True}, {"view": False}],
            [{"atomic": True}],
            [{"view": True}, {"atomic": True}, {"view": False}],
        ],
    )
    def test_it_is_handed_back_whole_after_any_change_of_kind(self, events, memory, cli, made_by_hand, kinds):
        for options in kinds:
            register(events.add("Rome"), adopt=options is kinds[0], grace=0, **options)
        assert "release" in cli("unregister", events.uri, *FLAGS).out
        location = f"{events.url}/_symlink_format_manifest"
        assert memory.tables == {name_of("d.t"): replace(made_by_hand, location=location)}
        assert memory.rows("d.t") == rows_of(events)

    def test_as_a_view_it_keeps_the_table_behind_it(self, events, memory, cli):
        register(events, adopt=True, view=True)
        assert cli("unregister", events.uri, *FLAGS).status == 0
        assert memory.rows("d.t") == rows_of(events)
        assert [key for spec in memory.tables.values() for key in spec.parameters if "delta_bridge" in key] == []


class TestAtomicSides:
    @pytest.mark.parametrize("second", [{"name": "d.other"}, {"catalog": "thrift://other"}])
    def test_they_belong_to_one_name(self, events, memory, second):
        register(events, atomic=True, grace=0)
        with pytest.raises(bridge.Refused, match=r"serve d\.t in thrift://memory"):
            register(events, **second)
        register(events, atomic=False, **second)
        register(events.add("Rome"))
        assert (bool(memory.spec("d.t").view_text), memory.rows("d.t")) == (True, rows_of(events))

    def test_another_name_can_have_them_once_the_first_has_left(self, events, memory, cli):
        register(events, atomic=True, grace=0)
        cli("unregister", events.uri, *FLAGS)
        register(events, name="d.other")
        cli("gc", events.uri, "--retain", "0")
        assert (bool(memory.spec("d.other").view_text), memory.rows("d.other")) == (True, rows_of(events))

    def test_gc_keeps_what_the_view_reads_until_the_view_is_gone(self, events, memory, cli):
        oslo = next(add for add in events.adds() if "Oslo" in add["path"])
        delete_rows(events, oslo, [0])
        register(events, atomic=True, rewrite=True)
        served = rows_of(events)
        delete_rows(events, events.adds()[-1], [1])
        bridge.regenerate(events.uri, atomic=False)
        assert cli("gc", events.uri, "--retain", "0", "--json").json()[0]["deleted"] == 0
        assert memory.rows("d.t") == served

        register(events)
        cli("gc", events.uri)
        assert (events.path / "_delta_bridge/a/city=Oslo/manifest").exists()
        assert cli("gc", events.uri, "--retain", "0", "--json").json()[0]["deleted"] == 1
        assert list(events.path.glob("_delta_bridge/[ab]/*")) + list(events.path.glob("_delta_bridge/[ab].json")) == []
        assert memory.rows("d.t") == rows_of(events)


class TestARunThatNamesNoCatalog:
    @pytest.mark.parametrize(
        ("atomic", "city", "behind"), [(True, "Oslo", True), (False, "Rome", True), (False, "Oslo", False)]
    )
    def test_verify_and_status_say_whether_the_registered_table_is_behind(
        self, events, memory, cli, atomic, city, behind
    ):
        def warned():
            return any("d.t" in warning for warning in cli("status", events.uri, "--json").json()[0]["warnings"])

        register(events, atomic=atomic, grace=0)
        bridge.regenerate(events.add(city).uri)
        assert (memory.rows("d.t") != rows_of(events)) == behind
        assert (bridge.verify(events.uri).ok, warned()) == (not behind, behind)
        register(events)
        assert (bridge.verify(events.uri).ok, warned()) == (True, False)

    @pytest.mark.parametrize("then", [lambda table: None, forget_the_extension])
    @pytest.mark.parametrize(
        ("data", "partition_by", "fault"),
        [
            ({"id": [1], "city": ["Oslo"]}, ["id"], "partition columns"),
            ({"id": [1], "city": ["Oslo"]}, [], "partition columns"),
            ({"id": ["one"], "city": ["Oslo"]}, ["city"], "'id' as long"),
            ({"key": [1], "city": ["Oslo"]}, ["city"], "NULL for 'id'"),
        ],
    )
    def test_it_is_refused_if_the_table_would_be_wrong(self, events, memory, cli, data, partition_by, fault, then):
        register(events)
        then(events)
        served = rows_of(events)
        events.write(data, "overwrite", schema_mode="overwrite", partition_by=partition_by)
        with pytest.raises(bridge.Refused, match=f"(?s){fault}.*--name d.t"):
            bridge.regenerate(events.uri)
        assert memory.rows("d.t") == served
        assert not bridge.verify(events.uri).ok
        assert "would be refused" in cli("status", events.uri).out
        register(events)
        assert memory.rows("d.t") == rows_of(events)

    def test_so_it_is_if_an_option_would_make_it_wrong(self, table, cli):
        register(table.add("Oslo", configuration={"delta.columnMapping.mode": "name"}), view=True)
        for options in ({"skip_column": "city"}, {"view": False, "rewrite": True}):
            with pytest.raises(bridge.Refused, match=r"leave d\.t"):
                bridge.regenerate(table.uri, **options)
        cli("unregister", table.uri, *FLAGS)
        assert bridge.regenerate(table.uri, skip_column="city").written == 1

    def test_it_goes_ahead_if_the_table_is_only_behind(self, table):
        register(table.write({"id": [1], "who": [{"a": 1}], "secret": ["x"]}))
        table.write({"id": [2], "who": [{"a": 1, "b": 2}], "new": [1.5]}, schema_mode="merge")
        assert "may be behind" in bridge.regenerate(table.uri, skip_column="secret").warnings[0]

    def test_an_atomic_table_is_never_more_than_behind(self, events, memory):
        register(events, atomic=True)
        served = rows_of(events)
        bridge.regenerate(events.add("Rome", mode="overwrite", schema_mode="overwrite", partition_by=[]).uri)
        assert memory.rows("d.t") == served


class TestSeveralEntries:
    def config(self, tmp_path, text):
        (tmp_path / "bridge.toml").write_text(f'[defaults]\ncatalog = "thrift://memory"\n{text}')
        return ["--config", tmp_path / "bridge.toml"]

    def test_two_names_for_one_output_share_their_engines_and_follow_a_repartition(self, events, memory, cli, tmp_path):
        entry = '[[tables]]\nlocation = "table"\nname = "d.{0}"\nengine = "{0}"\n'
        config = self.config(tmp_path, entry.format("trino") + entry.format("athena"))
        cli("regenerate", *config)
        assert [line["outcome"] for line in cli("regenerate", *config, "--json").json()] == ["unchanged"] * 2
        events.add("Rome")
        assert [line["mode"] for line in cli("regenerate", *config, "--json").json()] == ["incremental"] * 2
        events.write(events.read(), "overwrite", schema_mode="overwrite", partition_by=[])
        with pytest.raises(bridge.Refused, match=r"d\.athena"):
            register(events, name="d.trino")
        assert (cli("regenerate", *config).err, cli("ddl", *config).status) == ("", 0)
        assert memory.rows("d.trino") == memory.rows("d.athena") == rows_of(events)

    def test_entries_that_contradict_each_other_are_named(self, events, cli, tmp_path):
        entry = '[[tables]]\nlocation = "table"\nname = "d.t{0}"\nrewrite = {0}\n'
        run = cli("regenerate", *self.config(tmp_path, entry.format("true") + entry.format("false")))
        assert (run.status, "differ in rewrite" in run.err, manifests(events.uri)) == (2, True, {})

    def test_discovered_tables_cannot_take_each_others_name(self, memory, cli, tmp_path):
        tables = [Table(tmp_path / "lake" / path).write({"id": pa.array([1])}) for path in ("sales/eu", "sales_eu")]
        run = cli(
            "register", *self.config(tmp_path, '[[discover]]\nlocation = "lake"\nname = "d.{table}"\nadopt = true')
        )
        assert (run.status, "shares the name d.sales_eu" in run.err) == (2, True)
        assert (memory.tables, [table.listed() for table in tables]) == ({}, [{}, {}])
