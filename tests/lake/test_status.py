"""`status` for the person on call."""

import pytest
from deltalake import DeltaTable

import bridge
from harness.actions import delete_rows
from harness.memory_metastore import name_of
from harness.tables import Table


@pytest.mark.parametrize("format", ["symlink", "iceberg"])
def test_one_row_each_worst_first_then_a_total(lake, run, memory, format):
    lake.configure(f'format = "{format}"\nengine = "presto"')
    for name in ("broken", "dropped", "fine"):
        lake.tables[name] = Table(lake.folder / "lake/x" / name).add("Oslo")
    run("regenerate")
    assert run("status", "--check").status == 0
    delete_rows(lake.tables["hr/staff"], lake.tables["hr/staff"].adds()[0], [0])
    lake.tables["sales/items"].add("Rome").add("Bern")
    (lake.tables["broken"].path / f"_delta_log/{1:020}.json").write_text("{")
    memory.drop(name_of("x.dropped"))
    Table(lake.folder / "lake/x/new").add("Oslo")

    lines = run("status", "--json").json()
    assert [(line["name"], line["state"], line["lag_commits"], line["code"]) for line in lines] == [
        ("x.dropped", "broken", 0, "entry_missing"),
        ("x.broken", "failed", 1, "log_damaged"),
        ("hr.staff", "refused", 1, "needs_rewrite"),
        ("sales.items", "behind", 2, None),
        ("x.new", "behind", None, None),
        ("sales.eu_orders", "current", 0, None),
        ("x.fine", "current", 0, None),
    ]
    assert ({line["format"] for line in lines}, lines[2]["outcome"]) == ({format}, "refused")
    text = run("status").out.splitlines()
    assert (len(text), text[-1]) == (9, "7 tables: 1 broken, 1 failed, 1 refused, 2 behind, 2 current")
    assert text[3].split()[:5] == ["hr.staff", format, "refused", "1", "commit,"]
    assert "deletion vectors" in text[3]
    assert [line["state"] for line in run("status", "--json", "--full").json()] == [line["state"] for line in lines]
    assert [run("status", "hr.staff", *flag).status for flag in ([], ["--check"])] == [0, 1]


def test_a_current_table_costs_two_states_a_listing_and_one_probe(bucket, wire, cli):
    tables = [Table(f"{bucket}/{n}").add("Oslo", "Lima").uri for n in range(3)]
    for table in tables:
        bridge.regenerate(table)
    assert cli("status", *tables, "--check", "--storage-options", f"endpoint={wire.url}").status == 0
    assert len(wire.requests) == 4 * len(tables)


@pytest.mark.parametrize("format", ["symlink", "iceberg"])
def test_copies_are_counted_and_so_is_the_age_of_one_that_holds_deleted_rows(events, format):
    options = {"format": format, "engine": "presto", "rewrite": True}
    for rows in ([0], [0, 1]):
        delete_rows(events, next(file for file in events.adds() if "Oslo" in file["path"]), rows)
        bridge.regenerate(events.uri, **options)
        status = bridge.status(events.uri, full=len(rows) == 1)
        sizes = [file.stat().st_size for file in events.path.glob("_delta_bridge/**/copies/*/*")]
        assert (status.copies, status.copy_bytes, status.unused_copy_seconds > 0) == (
            len(rows),
            sum(sizes),
            len(rows) > 1,
        )


def test_python_does_what_the_commands_do_and_takes_a_delta_table(s3_table, wire, name):
    def opened():
        return DeltaTable(s3_table.uri, storage_options={"AWS_ENDPOINT_URL": wire.url, "timeout": "9s"})

    s3_table.add("Oslo")
    with bridge.post_commit(opened(), raise_errors=True):
        s3_table.add("Lima")
    assert any(request.method == "PUT" for request in wire.requests), "its storage options are used"
    assert bridge.regenerate(opened(), name=name, catalog="glue").version == 1
    assert bridge.verify(opened()).ok
    assert isinstance(bridge.status(opened()), bridge.Status)
    assert [(entry.version, entry.published) for entry in bridge.history(opened())] == [(1, True), (0, False)]
    assert bridge.gc(opened(), retain=0).deleted == 0
    assert bridge.unregister(opened(), name=name, purge=True).changes == (f"drop {name}",)
    assert s3_table.listed() == {}


def test_a_local_delta_table_with_an_odd_path(tmp_path):
    table = Table(tmp_path / "São Paulo").add("Oslo")
    assert bridge.regenerate(table.delta).table == table.url
    with pytest.raises(bridge.UsageError, match="not int"):
        bridge.regenerate(7)
