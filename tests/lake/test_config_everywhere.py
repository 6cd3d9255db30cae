"""The Python functions take a config, and a glob on names selects a part of one."""

import threading

import pytest

import bridge
from harness.processes import wait_until
from harness.tables import Table


def is_published(table):
    return table.listed() == table.expected()


def test_each_function_takes_a_config_and_a_stray_table_stops_no_other(lake, registered, caplog):
    Table(lake.folder / "lake/stray").add("Oslo")
    config = bridge.load_config(lake.config)
    assert [result.outcome for result in bridge.register(config)] == ["updated"] * 3
    assert registered() == [str(entry.name) for entry in config] == ["hr.staff", "sales.eu_orders", "sales.items"]
    assert caplog.text.count("lake/stray was left out") == 2
    lake.tables["hr/staff"].add("Lima")
    assert [verification.ok for verification in bridge.verify(config)] == [False, True, True]
    assert [result.version for result in bridge.regenerate(config)] == [1, 0, 0]
    assert [collection.deleted for collection in bridge.gc(config)] == [0, 0, 0]
    assert all(map(is_published, lake.tables.values()))
    with pytest.raises(bridge.UsageError, match="load_config"):
        bridge.regenerate(config, rewrite=True)


def test_an_error_is_raised_once_the_other_tables_are_done(lake):
    lake.tables["hr/staff"].add("\\N")
    with pytest.raises(bridge.Refused):
        bridge.regenerate(bridge.load_config(lake.config))
    assert is_published(lake.tables["sales/items"])


def test_register_needs_a_name_and_defaults_to_glue(events, name, aws):
    with pytest.raises(bridge.UsageError, match="needs a name"):
        bridge.register(events.uri)
    assert bridge.register(events.uri, name=name).outcome == "updated"
    assert bridge.status(events.uri, name=name, catalog="glue").catalog_version == 0


@pytest.mark.parametrize("way", ["name", "path", "DeltaTable"])
def test_the_hook_takes_its_options_from_a_config(lake, registered, way):
    table = lake.tables["sales/items"]
    lake.configure('[[tables]]\nlocation = "lake/sales/items"\n[[tables]]\nlocation = "lake/sales/items"\nname = "x.y"')
    given = {"name": "Sales.Items", "path": table.path, "DeltaTable": table.delta}[way]
    with bridge.post_commit(given, config=bridge.load_config(lake.config) if way == "path" else lake.config) as hook:
        table.add("Lima")
    assert (hook.result.version, is_published(table)) == (1, True)
    assert registered() == (["sales.items"] if way == "name" else ["sales.items", "x.y"])


def test_a_glob_selects_names(lake, run, registered):
    lake.configure('[[tables]]\nlocation = "lake/sales/items"\nname = "shop.items"')
    Table(lake.folder / "lake/stray").add("Oslo")
    assert run("register", "SALES.*").status == 0
    assert registered() == ["sales.eu_orders"]
    assert run("status", "sales.*", "--check").status == 0
    assert run("register", "s*", "hr.staff", "sales.eu_orders").out.count("/lake/") == 3
    assert registered() == ["hr.staff", "sales.eu_orders", "shop.items"]
    assert len(bridge.verify(bridge.load_config(lake.config).select("*.?t*"))) == 2


@pytest.mark.parametrize(("typed", "remedy"), [("hr.staf", "Did you mean 'hr.staff'?"), ("zz*", "`status` lists")])
def test_a_name_that_the_config_lacks_is_told_plainly(run, typed, remedy):
    failed = run("regenerate", typed)
    assert (failed.status, f"no table with the name {typed!r}" in failed.err, remedy in failed.err) == (2, True, True)


def test_a_watcher_on_a_glob_follows_new_tables_that_match(lake, registered):
    stop, config = threading.Event(), bridge.load_config(lake.config).select(["sales.*"])
    watcher = threading.Thread(target=lambda: bridge.watch(config, stop=stop, discover_every=0.05))
    watcher.start()
    try:
        for path in ("hr/new", "sales/new"):
            Table(lake.folder / "lake" / path).add("Oslo")
        wait_until(lambda: len(registered()) == 3, 20)
    finally:
        stop.set()
        watcher.join()
    assert registered() == ["sales.eu_orders", "sales.items", "sales.new"]


def test_a_watcher_may_wait_for_the_first_table_of_a_glob(lake, caplog):
    config = bridge.load_config(lake.config).select("new.*", may_come_later=True)
    assert (list(config), "No table matches 'new.*' yet" in caplog.text) == ([], True)
    Table(lake.folder / "lake/new/one").add("Oslo")
    assert [str(entry.name) for entry in config] == ["new.one"]


@pytest.mark.parametrize(
    ("path", "words"),
    [("lake/sales", "a folder of tables"), ("lake/hr/staff", "The config excludes"), ("sales", "has no table at")],
)
def test_a_location_that_the_config_does_not_publish_is_told_why(lake, run, path, words):
    lake.configure('exclude = "hr"\n[defaults]\ncatalog = "thrift://memory"')
    failed = run("regenerate", lake.folder / path)
    assert (failed.status, words in failed.err) == (2, True)
