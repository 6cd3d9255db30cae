"""The config describes the lake."""

import pytest

import bridge
from harness.tables import Table

ALL = ["hr.staff", "sales.eu_orders", "sales.items"]


def names(lake):
    return sorted(str(entry.name) for entry in bridge.load_config(lake.config))


@pytest.mark.parametrize(
    ("exclude", "left"),
    [
        ("[]", ALL),
        ('"hr"', ALL[1:]),
        ('["./sales/"]', ALL[:1]),
        ('["sales/*"]', ALL[:1]),
        ('["*/items", "**/hr"]', ALL[1:2]),
        ('["items", "sale"]', ALL),
    ],
)
def test_exclude_takes_globs_on_the_path_below_the_location(lake, exclude, left):
    lake.configure(f"exclude = {exclude}")
    assert names(lake) == left


def test_a_listed_table_inherits_from_the_entry_that_would_find_it(lake):
    lake.configure(
        'engine = "trino"\noutput = "out/{database}/{table}"\n[[tables]]\nlocation = "lake/hr/staff/"\nrewrite = true'
    )
    staff, orders, _ = bridge.load_config(lake.config)
    assert (str(staff.name), staff.engine, staff.rewrite, orders.rewrite) == ("hr.staff", ("trino",), True, False)
    assert (staff.output.path, orders.output.path) == (
        f"{lake.folder}/out/hr/staff",
        f"{lake.folder}/out/sales/eu/orders",
    )


def test_two_sections_that_give_one_table_one_name_in_both_formats_are_told_how_to_choose(lake, run):
    section = '[[discover]]\nlocation = "lake/hr"\nname = "hr.{table}"\nformat = "iceberg"\ncatalog = "thrift://memory"'
    lake.configure(section)
    result = run("regenerate")
    assert (result.status, "Two entries for" in result.err, "`exclude`" in result.err) == (2, True, True)
    lake.configure(f'exclude = "hr"\n{section}')
    assert run("regenerate").status == 0
    assert {str(one.name): one.format for one in bridge.load_config(lake.config)}["hr.staff"] == "iceberg"


def test_tables_whose_names_collide_are_left_alone_and_the_others_go_on(lake, run, registered):
    Table(lake.folder / "lake/sales/eu_orders").add("Lima")
    result = run("regenerate")
    assert (result.status, "shares the name sales.eu_orders" in result.err) == (2, True)
    assert registered() == ["hr.staff", "sales.items"]
    assert not list(lake.folder.glob("lake/sales/eu*/**/_delta_bridge"))
    status = run("status")
    assert (status.status, status.out.splitlines()[-1]) == (1, "4 tables: 2 failed, 2 current")
    staff = lake.tables["hr/staff"].add("Rome")
    with pytest.raises(bridge.UsageError, match="shares the name"):
        bridge.regenerate(bridge.load_config(lake.config))
    assert staff.listed() == staff.expected()


def test_a_table_with_no_database_folder_is_named_and_the_others_go_on(lake, run, registered):
    Table(lake.folder / "lake/loose").add("Lima")
    result = run("regenerate")
    assert (result.status, "lake/loose lies in no folder" in result.err, registered()) == (2, True, ALL)


def test_a_prefix_that_finds_no_table_is_reported(lake, run):
    lake.configure('[[discover]]\nlocation = "lkae"')
    results = [run(command) for command in ("regenerate", "verify", "status")]
    assert [result.status for result in results] == [0, 1, 1]
    assert all("No Delta table was found under" in result.out + result.err for result in results)


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ('[[tables]]\nlocation = "a"\n[[tables]]\nlocation = "b"\ncatalog = "glue"', r"entry 2 of \[\[tables]] \(b\)"),
        ("exclude = 1", r"entry 1 of \[\[discover]] \(lake\): exclude must be"),
        ('[[tables]]\nlocation = "a"\nexclude = "x"', "Unknown key 'exclude'"),
        ('[defaults]\nengine = "hive"', r"\[defaults]: Unknown engine"),
        ('[[tables]]\nlocation = "ftp://me:hush@host/a"', r"entry 1 of \[\[tables]]: A ftp"),
    ],
)
def test_an_error_names_the_entry_at_fault(lake, more, words):
    lake.configure(more)
    with pytest.raises(bridge.UsageError, match=words):
        bridge.load_config(lake.config)


def test_a_remembered_option_that_the_config_does_not_give_is_told(lake, run):
    lake.configure('skip_column = "city"')
    assert run("regenerate").err == ""
    lake.configure()
    line = run("regenerate", "hr.staff", "--json").json()[0]
    assert (line["outcome"], line["warning_codes"]) == ("unchanged", ["remembered_option"])
    assert 'skip_column = ["city"] is remembered' in line["warnings"][0]
    assert "set skip_column = []" in line["warnings"][0]
    lake.configure("skip_column = []")
    assert run("regenerate").err == ""


def test_a_name_selects_its_table(lake, run, registered):
    assert (run("regenerate", "Sales.Items").status, registered()) == (0, ["sales.items"])


@pytest.mark.parametrize("narrow_first", [False, True])
def test_of_two_entries_that_find_a_table_the_longer_prefix_wins(lake, narrow_first):
    narrow = '[[discover]]\nlocation = "lake/hr"\nname = "people.{table}"\nskip_column = "city"\n'
    lake.configure(narrow)
    if narrow_first:
        lake.config.write_text(narrow + lake.config.read_text().removesuffix(narrow))
    found = {str(entry.name): entry.skip_column for entry in bridge.load_config(lake.config)}
    assert found == {"people.staff": ("city",), "sales.eu_orders": (), "sales.items": ()}


def test_two_entries_in_two_formats_both_publish_and_a_listed_table_replaces_just_one(lake):
    second = '[[discover]]\nlocation = "lake"\nname = "{database}.{table}_ice"\nformat = "iceberg"\n'
    lake.configure(second + '[[tables]]\nlocation = "lake/hr/staff"\nformat = "iceberg"\nrewrite = true')
    assert names(lake) == sorted([*ALL, *(f"{name}_ice" for name in ALL)])
    assert [str(entry.name) for entry in bridge.load_config(lake.config) if entry.rewrite] == ["hr.staff_ice"]


def test_two_entries_with_one_prefix_and_one_format_may_not_find_the_same_table(lake, run, registered):
    lake.configure('[[discover]]\nlocation = "lake"\nskip_column = "city"\nexclude = "sales"')
    result = run("regenerate")
    assert (result.status, "Two [[discover]] entries" in result.err, registered()) == (2, True, ALL[1:])


def test_selecting_one_name_keeps_the_engines_of_the_outputs_other_names(lake, run):
    entry = '[[tables]]\nlocation = "lake/hr/staff"\nname = "hr.{0}"\nengine = "{0}"\n'
    lake.configure(entry.format("trino") + entry.format("presto"))
    run("regenerate")
    assert [line["outcome"] for line in run("regenerate", "hr.trino", "--json").json()] == ["unchanged"]
    assert run("ddl", "hr.trino").status == 0
