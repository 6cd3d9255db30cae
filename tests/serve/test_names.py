"""Which names a server answers for, and with which columns."""

import shutil
import textwrap

import boto3
import pyarrow as pa
import pytest

import bridge
from bridge.serve.config import config_of_locations
from harness import iceberg
from harness.processes import wait_until
from harness.proxy import s3_error
from harness.serving import path_of, serving
from harness.tables import Table


def names_of(server):
    catalog = server.catalog()
    return [".".join(name) for database in catalog.list_namespaces() for name in catalog.list_tables(database)]


def entry(name):
    database, table = name.split(".")
    return boto3.client("glue").get_table(DatabaseName=database, Name=table)["Table"]


@pytest.fixture
def config(tmp_path):
    return tmp_path / "bridge.toml"


def test_the_printed_python_reads_a_table_from_which_deltalake_deleted_a_row(tmp_path):
    table = Table(tmp_path / "lake/people")
    for ids in ([1, 2], [3]):
        table.write(pa.table({"id": ids, "name": ["Ada"] * len(ids)}))
    table.delta.delete("id = 1")
    with serving(tmp_path / "lake") as server:
        wait_until(lambda: "Ctrl-C" in server.log)
        printed, variables = server.log.partition("PyIceberg:\n")[2].partition("\n\n")[0], {}
        exec(textwrap.dedent(printed), variables)
    assert sorted(variables["rows"]["id"].to_pylist()) == [2, 3]


def test_tables_are_named_by_their_folders_and_found_when_asked_for(lake, orders, tmp_path):
    for path in ("Events", "sales/eu/Big-Orders", "hr/a-b", "hr/a_b", "_hidden/t"):
        Table(lake / path).add("Oslo")
    single = Table(tmp_path / "single").add("Oslo")
    with serving(f"{lake}/", single.path / "_delta_log", "--output", tmp_path / "out") as server:
        assert names_of(server) == ["default.events", "default.single", "hr.a_b", "sales.eu_big_orders", "sales.orders"]
        assert all(text in server.log for text in ("iceberg.rest-catalog.uri=" + server.url, "ATTACH", "load_catalog"))
        for name, folder in {"default.single": "single", "sales.eu_big_orders": "sales/eu/Big-Orders"}.items():
            location = server.load(name).json()["metadata"]["location"]
            assert location == f"file://{tmp_path}/out/{folder}/_delta_bridge/iceberg"
        twins = server.load("hr.a_b")
        assert (twins.status, "hr/a-b" in twins.message) == (400, True)
        wait_until(lambda: "shares the name hr.a_b" in server.log)

        Table(lake / "new/table").add("Oslo")
        assert server.ask("HEAD", "/v1/namespaces/new").status == 204
        Table(lake / "new/other").add("Oslo")
        assert server.ids("new.other") == [0]
        (lake / "new/other").rename(lake / "new/Other")
        assert server.ids("new.other") == [0]
        for outside in ("/v1/namespaces/_hidden/tables/t", "/v1/namespaces/%2E%2E/tables/single", path_of("sales.x/y")):
            assert server.ask("GET", outside).status == 404
    assert not list(lake.rglob("_delta_bridge"))


def test_read_as_is_a_prefix(lake, orders):
    with serving(lake, "--read-as", "s3://elsewhere/lake/") as server:
        assert server.load("sales.orders").json()["metadata-location"].startswith("s3://elsewhere/lake/sales/orders/_")
    with serving(orders.uri, "--read-as", "s3://elsewhere/orders") as server:
        assert server.load("default.orders").json()["metadata-location"].startswith("s3://elsewhere/orders/_")


def test_a_table_that_is_served_alone_has_the_output_that_other_commands_give_it(orders, tmp_path):
    flags = {"output": tmp_path / "out", "read_as": "s3://elsewhere/orders"}
    (alone,) = config_of_locations([orders.uri], flags)
    assert (alone.output.name(), alone.read_as) == ("out", "s3://elsewhere/orders")
    other = Table(tmp_path / "other").add("Oslo")
    _, beside = config_of_locations([orders.uri, other.uri], flags)
    assert (beside.output.name(), beside.read_as) == ("other", "s3://elsewhere/orders/other")


def test_a_config_serves_its_named_entries_and_sighup_reloads_it(lake, orders, config):
    for name in ("unnamed", "symlink", "later"):
        Table(lake / name).add("Oslo")
    text = """
        [[tables]]
        location = "lake/sales/orders"
        name = "shop.orders"
        [[tables]]
        location = "lake/sales/orders"
        name = "shop.first"
        version = 0
        output = "first"
        [[tables]]
        location = "lake/unnamed"
        [[tables]]
        location = "lake/symlink"
        name = "shop.symlink"
        format = "symlink"
    """
    config.write_text(text)
    with serving("--config", config) as server:
        orders.add("Rome")
        assert names_of(server) == ["shop.first", "shop.orders"]
        assert (server.ids("shop.first"), server.ids("shop.orders")) == ([0, 1], [0, 1, 2])
        assert server.load("shop.symlink").status == 404

        config.write_text(text + "oops")
        server.reload()
        assert server.load("shop.orders").status == 200
        hidden = text.replace('name = "shop.orders"', 'name = "shop.orders"\nskip_column = "city"')
        config.write_text(hidden + '[[tables]]\nlocation = "lake/later"\nname = "shop.later"')
        server.reload()
        assert (server.read("shop.orders").column_names, server.ids("shop.later")) == (["id"], [0])
    assert not list(lake.glob("*/_symlink_format_manifest"))
    assert not (lake / "unnamed/_delta_bridge").exists()


def test_an_iceberg_entry_is_synced_with_its_catalog_and_a_symlink_entry_is_left_alone(lake, config, aws, name):
    tables = {kind: Table(lake / kind).add("Oslo") for kind in ("said", "registered", "symlink")}
    bridge.regenerate(tables["registered"].uri, name=f"{name}_registered", catalog="glue", format="iceberg")
    bridge.regenerate(tables["symlink"].uri, name=f"{name}_symlink", catalog="glue")
    entries = [f'[[tables]]\nlocation = "lake/{kind}"\nname = "{name}_{kind}"\ncatalog = "glue"\n' for kind in tables]
    config.write_text("".join([entries[0], 'format = "iceberg"\n', *entries[1:]]))
    before = entry(f"{name}_symlink")
    with serving("--config", config) as server:
        for kind, table in tables.items():
            table.add("Lima")
            assert server.ids(f"{name}_{kind}") == [0, 1]
    for kind in ("said", "registered"):
        assert iceberg.ids_at(entry(f"{name}_{kind}")["Parameters"]["metadata_location"]) == [0, 1]
    assert entry(f"{name}_symlink") == before
    assert bridge.regenerate(tables["symlink"].uri, name=f"{name}_symlink").format == "symlink"


def test_a_server_that_comes_first_does_not_choose_the_format_of_other_runs(lake, orders):
    other = Table(lake / "other").add("Oslo")
    with serving(lake) as server:
        server.wait_for_warm_up(2)
        assert bridge.regenerate(orders.uri).format == "symlink"
        bridge.regenerate(other.uri, format="iceberg")
        assert server.load("default.other").status == 200
        assert bridge.regenerate(other.uri).format == "iceberg"
    assert orders.listed() == orders.expected()


@pytest.mark.parametrize("way", ["no config", "output elsewhere", "config", "lost state", "skipped later"])
def test_a_name_keeps_its_skipped_columns(way, lake, orders, config, tmp_path, aws):
    options = {"name": "sales.orders", "catalog": "glue"}
    bridge.regenerate(orders.uri, skip_column=[] if way == "skipped later" else "city", **options)
    if way == "lost state":
        shutil.rmtree(orders.path / "_delta_bridge")
    config.write_text('[[discover]]\nlocation = "lake"\nname = "{database}.{table}"\ncatalog = "glue"')
    words = {"no config": [lake], "output elsewhere": [lake, "--output", tmp_path / "out"]}
    with serving(*words.get(way, ["--config", config])) as server:
        if way == "skipped later":
            assert server.read("sales.orders").column_names == ["id", "city"]
            bridge.regenerate(orders.uri, skip_column="city", **options)
            server.reload()
        assert server.read("sales.orders").column_names == ["id"]
        orders.add("Rome")
        assert server.read("sales.orders").column_names == ["id"]
        assert [[field["name"] for field in schema["fields"]] for schema in _schemas(server)] == [["id"]]


def test_no_flag_shows_a_skipped_column_by_the_way(lake, tmp_path):
    out = tmp_path / "out"
    for name, options in {"symlink": {}, "iceberg": {"format": "iceberg", "output": out / "iceberg"}}.items():
        table = Table(lake / name).write({"id": [1], "email": ["a"], "phone": ["b"], "more": [2]})
        bridge.regenerate(table.uri, skip_column="email", **options)
    with serving(lake, "--output", out, "--format", "iceberg", "--version", "0", "--skip-column", "phone") as server:
        for name in ("default.symlink", "default.iceberg"):
            assert server.read(name).column_names == ["id", "more"]
        bridge.regenerate(str(lake / "symlink"), skip_column=["email", "more"])
        server.reload()
        assert server.read("default.symlink").column_names == ["id"]


def test_a_table_waits_for_the_catalog_that_alone_knows_its_skipped_columns(orders, config, aws, wire):
    bridge.regenerate(orders.uri, name="sales.orders", catalog="glue", skip_column="city")
    shutil.rmtree(orders.path / "_delta_bridge")
    config.write_text(f"""
        [[tables]]
        location = "lake/sales/orders"
        name = "sales.orders"
        catalog = "glue"
        catalog_options = {{ glue_endpoint = "{wire.url}" }}
    """)
    wire.intercept = lambda request, forward: s3_error(403, "AccessDenied")
    with serving("--config", config) as server:
        failed = server.load("sales.orders")
        assert (failed.status, "skip_column" in failed.message) == (503, True)
        wire.intercept = None
        assert server.read("sales.orders").column_names == ["id"]


def test_a_purge_under_a_running_server_shows_no_skipped_column(lake, orders):
    bridge.regenerate(orders.uri, format="iceberg", skip_column="city")
    with serving(lake) as server:
        assert server.read("sales.orders").column_names == ["id"]
        bridge.unregister(orders.uri, format="iceberg", purge=True)
        assert server.read("sales.orders").column_names == ["id"]
        bridge.regenerate(orders.uri, format="iceberg", skip_column=[])
        assert server.read("sales.orders").column_names == ["id", "city"]


def _schemas(server):
    return server.load("sales.orders").json()["metadata"]["schemas"]


@pytest.mark.parametrize("is_in_config", [True, False])
def test_a_name_is_not_served_from_files_that_show_what_it_skips(is_in_config, orders, config):
    bridge.regenerate(orders.uri, skip_column="city")
    config.write_text(f"""
        [[tables]]
        location = "lake/sales/orders"
        name = "sales.whole"
        format = "iceberg"
        [[tables]]
        location = "lake/sales/orders"
        name = "sales.masked"
        {'skip_column = "city"' if is_in_config else ""}
    """)
    with serving("--config", config) as server:
        for _ in range(2):
            refused = server.load("sales.masked")
            assert (refused.status, "skip_column" in refused.message) == (400, True)
            assert server.read("sales.whole").column_names == ["id", "city"]


@pytest.mark.parametrize(
    ("words", "text", "cause"),
    [
        ([], None, "No location"),
        (["lake", "--format", "symlink"], None, "Iceberg metadata only"),
        (["lake", "--version", "0"], None, "--output"),
        ([], '[[tables]]\nlocation = "lake"', "no table to serve"),
        ([], '[[discover]]\nlocation = "lake"\nname = "a.{table}"\nformat = "Symlink"', "no table to serve"),
    ],
)
def test_a_server_with_nothing_to_serve_does_not_start(cli, config, words, text, cause):
    if text:
        config.write_text(text)
    run = cli("serve", *words, *(["--config", config] if text else []))
    assert (run.status, cause in run.err) == (2, True)
