"""A command says what it did."""

from harness.tables import Table


def test_register_names_each_entry_that_it_changed_and_each_name_that_it_altered(lake, run):
    Table(lake.folder / "lake/sales/Daily-Totals").add("Oslo")
    first = run("register")
    assert "  created sales.daily_totals in thrift://memory\n" in first.out
    assert first.out.count("was changed to") == 2  # The other is sales.eu/orders.
    assert "The name sales.Daily-Totals was changed to sales.daily_totals" in first.out
    assert first.out.endswith("\n4 tables: 4 updated\n")

    lake.tables["hr/staff"].add("Lima")
    lake.tables["sales/items"].add("Oslo", mode="overwrite", schema_mode="overwrite", partition_by=["id"])
    entries = {line["name"]: line["entry"] for line in run("register", "--json").json()}
    assert entries == {
        "hr.staff": "updated",
        "sales.items": "rebuilt",
        "sales.eu_orders": None,
        "sales.daily_totals": None,
    }


def test_a_run_ends_with_a_summary_and_gives_a_repeated_warning_once(cli, aws, tmp_path):
    for name in "abcdef":
        Table(tmp_path / "lake/db" / name).add("Oslo")
    Table(tmp_path / "lake/db/odd").write({"id": [1], "p": [float("inf")]}, partition_by=["p"])
    Table(tmp_path / "lake/stray").add("Oslo")
    config = tmp_path / "bridge.toml"
    config.write_text('[[discover]]\nlocation = "lake"\nname = "{database}.{table}"\nengine = "trino"')
    assert cli("register", "db.a", "--config", config).out.endswith("  created db.a in glue\n")

    run = cli("register", "--config", config, "--format", "iceberg", "--switch-format")
    assert (run.status, run.out.splitlines()[-1]) == (3, "8 tables: 1 failed, 1 refused, 6 updated")
    assert "  switched db.a to iceberg in glue\n" in run.out
    assert (run.err.count("Deny engines"), run.err.count("update-table-optimizer")) == (1, 1)
    assert run.err.count("The same goes for 5 more tables") == 2
    assert cli("verify", "db.?", "--config", config).out.endswith("\n6 tables: 6 exact\n")
