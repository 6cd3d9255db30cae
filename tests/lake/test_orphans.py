"""Entries of ours that the config no longer keeps up to date."""

import shutil
from dataclasses import replace

import pytest

import bridge
from bridge.storage.local import LocalStore
from harness.memory_metastore import name_of
from harness.tables import Table

KINDS = ["", 'format = "iceberg"', "atomic = true\ngrace = 0", "view = true", 'output = "out/{table}"']


def orphans(lake):
    return {row.name: row.cause for row in bridge.status(bridge.load_config(lake.config)) if row.state == "orphan"}


@pytest.mark.parametrize("kind", KINDS)
def test_gone_excluded_and_renamed_tables_are_reported_and_pruned(lake, run, registered, kind):
    lake.configure(kind)
    assert (run("regenerate").status, run("verify").status, orphans(lake)) == (0, 0, {})
    shutil.rmtree(lake.tables["hr/staff"].path)
    lake.configure(f'{kind}\nexclude = "sales/eu"\n[[tables]]\nlocation = "lake/sales/items"\nname = "sales.goods"')
    assert set(orphans(lake)) == {"hr.staff", "sales.eu_orders"}, "the old name stays until the new one works"
    renaming = run("regenerate", *(["--no-atomic"] if "atomic" in kind else []))
    assert "sales.items in thrift://memory is served from this output too" in renaming.err

    causes = orphans(lake)
    assert [causes[name].partition(" is ")[2].partition(". ")[0] for name in sorted(causes)] == [
        "gone",
        "excluded",
        "now published as sales.goods",
    ]
    verified = run("verify", "--json", *(["--no-atomic"] if "atomic" in kind else []))
    assert (verified.status, [line["code"] for line in verified.json()]) == (1, [None, "orphan", "orphan", "orphan"])
    before, files = registered(), set(lake.folder.rglob("*.parquet")) | set(lake.folder.rglob("manifest"))
    assert (run("prune", "--dry-run").out.count("would be unregistered"), registered()) == (3, before)
    assert run("prune").status == 0
    assert [name for name in registered() if "goods" not in name] == []
    assert all(file.exists() for file in files)
    assert not lake.tables["hr/staff"].path.exists()
    lake.tables["sales/items"].add("Rome")
    assert [line["warnings"] for line in run("regenerate", "--json", "--no-atomic").json()] == [[]]


@pytest.mark.parametrize("kind", ["", 'output = "out/{database}/{table}"', 'read_as = "s3a://lake/{table}"'])
def test_an_entry_of_the_first_release_is_known_by_its_output(lake, run, memory, kind):
    lake.configure(kind)
    run("regenerate")
    for name, spec in memory.tables.items():
        parameters = {key: value for key, value in spec.parameters.items() if key != "delta_bridge.table"}
        memory.tables[name] = replace(spec, parameters=parameters)
    shutil.rmtree(lake.tables["sales/eu/orders"].path)
    assert [removal.name for removal in bridge.prune(lake.config)] == ["sales.eu_orders"]


def test_what_the_config_does_not_cover_is_left_alone(lake, run, registered, memory):
    run("regenerate")
    elsewhere = Table(lake.folder / "lake2/hr/x").add("Oslo")
    named = {"catalog": "thrift://memory"}
    bridge.regenerate(elsewhere.uri, name="hr.elsewhere", **named)
    bridge.regenerate(lake.tables["hr/staff"].uri, name="hr.then", version=0, output=lake.folder / "then", **named)
    memory.create(name_of("hr.theirs"), replace(memory.spec("hr.staff"), parameters={}))
    shutil.rmtree(elsewhere.path)
    before = registered()
    assert (bridge.prune(lake.config), registered()) == ([], before)


def test_a_listed_table_that_is_gone_is_one_row(lake, run):
    lake.configure('[[tables]]\nlocation = "lake/hr/staff"')
    run("regenerate")
    shutil.rmtree(lake.tables["hr/staff"].path)
    assert [line["state"] for line in run("status", "--json").json()] == ["orphan", "current", "current"]


@pytest.mark.parametrize("failure", ["listing", "not mounted"])
def test_a_listing_that_failed_never_counts_as_gone(lake, run, registered, monkeypatch, failure):
    def fail(store, folder):
        raise bridge.StorageError("Cannot list.")

    run("regenerate")
    before = registered()
    if failure == "listing":
        monkeypatch.setattr(LocalStore, "_scan", fail)
    else:
        (lake.folder / "lake").rename(lake.folder / "away")
    assert (run("prune").status, registered(), orphans(lake)) == (1, before, {})
    with pytest.raises(bridge.BridgeError):
        bridge.prune(lake.config)


def test_a_catalog_that_may_not_be_listed_fails_only_prune(lake, run, memory, monkeypatch):
    def deny(database):
        raise bridge.CatalogError("AccessDenied")

    run("regenerate")
    monkeypatch.setattr(memory, "list_tables", deny)
    results = [run(*words) for words in (["verify"], ["status", "--check"], ["prune"])]
    assert [(result.status, "AccessDenied" in result.err) for result in results] == [(0, True), (0, True), (1, True)]


def test_a_failed_drop_does_not_stop_the_others(lake, run, registered, memory, monkeypatch):
    def drop(name, real=memory.drop):
        if name.table == "staff":
            raise bridge.CatalogError("AccessDenied")
        real(name)

    run("regenerate")
    for path in ("hr/staff", "sales/items"):
        shutil.rmtree(lake.tables[path].path)
    monkeypatch.setattr(memory, "drop", drop)
    with pytest.raises(bridge.CatalogError, match="AccessDenied"):
        bridge.prune(lake.config)
    assert sorted(registered()) == ["hr.staff", "sales.eu_orders"]


@pytest.mark.parametrize(("denied", "status"), [("theirs", 0), ("sales", 1)])
def test_a_database_that_we_may_not_list_hides_no_other(lake, run, memory, monkeypatch, denied, status):
    run("register")
    shutil.rmtree(lake.tables["hr/staff"].path)
    databases, list_tables = memory.databases(), memory.list_tables

    def unless_denied(database):
        if database == denied:
            raise bridge.CatalogError("Access denied.")
        return list_tables(database)

    monkeypatch.setattr(memory, "databases", lambda: ["theirs", *databases])
    monkeypatch.setattr(memory, "list_tables", unless_denied)
    assert [row["name"] for row in run("status", "--json").json() if row["state"] == "orphan"] == ["hr.staff"]
    pruned = run("prune")
    assert (pruned.status, "hr.staff: unregistered" in pruned.out) == (status, True)
