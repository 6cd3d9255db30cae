"""The manual's commands and code are run, and its links and lists are held to the product."""

import inspect
import json
import os
import re
import shlex
import textwrap
import urllib.request

import boto3
import pytest

import bridge
from bridge.cli.arguments import parse_arguments
from bridge.config.keywords import Keywords
from bridge.engines.profiles import ENGINES
from harness import iceberg
from harness.policies import Policy
from harness.processes import CLI, ROOT, free_port, listening, running, wait_until
from harness.tables import Table
from harness.values import from_arrow

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]
WALK_THROUGH = ROOT / "docs/production.md"
# These need a server or never end. Here they are only parsed; the integration tests run their like.
ELSEWHERE = re.compile(r"watch|serve|thrift:|snowflake:|--trino|--athena|--redshift|--snowflake|--scheduler|--version$")


def blocks(page):
    return [(kind, textwrap.dedent(text)) for kind, text in re.findall(r"(?s)```(\w+)\n(.*?)```", page.read_text())]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "delta-bridge " in page.read_text() and page != WALK_THROUGH],
    ids=lambda page: page.stem,
)
def test_commands_and_code_run(page, bucket, name, cli, tmp_path):
    Table(f"{bucket}/events").add("Oslo", "Lima").add("Rome")
    Table(f"{bucket}/warehouse/hr/staff").add("Oslo")
    for path in ("events", "warehouse/hr/staff"):
        bridge.regenerate(f"{bucket}/{path}")
    for kind, text in blocks(page):
        text = text.replace("s3://lake", bucket).replace("lake.events", name)
        if kind == "python":
            exec(text, {})
            assert Table(f"{bucket}/events").listed() == Table(f"{bucket}/events").expected()
        elif kind == "toml":
            (tmp_path / "bridge.toml").write_text(text)
            assert list(bridge.load_config(tmp_path / "bridge.toml"))
        for line in text.splitlines() if kind == "sh" else ():
            program, *words = shlex.split(line, comments=True)
            assert program == "delta-bridge"
            if not ELSEWHERE.search(line):
                assert cli(*words).status == 0, line
            elif words != ["--version"]:
                assert parse_arguments(words).command == words[0]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
        ]


def reference_section(title):
    return (ROOT / "docs/reference.md").read_text().partition(f"\n## {title}\n")[2].partition("\n## ")[0]


def names_with_a_row(section):
    """Return the names that the first column of the section's tables gives as code."""
    first_cells = re.findall(r"(?m)^\| (.*?) \|", section)
    return set(re.findall(r"`(\w+)[`(]", " ".join(first_cells)))


def test_the_reference_lists_every_command_option_and_flag(cli):
    completion = cli("completion", "bash").out
    commands = set(re.findall(r"[a-z]+", re.search(r"_subparsers=\((.*)\)", completion)[1]))
    assert names_with_a_row(reference_section("Commands")) == commands - {"completion"}
    options = set(Keywords.__annotations__)
    assert names_with_a_row(reference_section("Table options")) == options

    declared = "\n".join(re.findall(r".*_option_strings=.*", completion))
    flags = set(re.findall(r"--(?!no-|help)([a-z-]+)", declared))
    option_flags = {option.replace("_", "-") for option in options}
    assert option_flags < flags
    assert flags - option_flags <= set(re.findall(r"--([a-z-]+)", reference_section("Commands")))


def test_the_reference_lists_every_public_name():
    section = reference_section("Python")
    functions = {name for name in bridge.__all__ if inspect.isfunction(getattr(bridge, name))}
    assert names_with_a_row(section) == functions
    assert set(bridge.__all__) - functions <= set(re.findall(r"`(\w+)`", section))


def test_every_code_is_listed_and_every_listed_code_is_used():
    source = "".join(file.read_text() for file in ROOT.glob("bridge/**/*.py"))
    used = set(re.findall(r'code ?= ?"(\w+)"', source))
    used |= {f"cuts_{trait.name.lower()}" for engine in ENGINES.values() for trait in engine.cuts}
    rows = re.findall(r"(?m)^\| (`.*?) \|", (ROOT / "docs/codes.md").read_text())
    assert set(re.findall(r"`(\w+)`", "".join(rows))) == used


def test_the_walk_through_runs_with_just_the_policy_that_it_prints(bucket, wire, tmp_path, monkeypatch, cli):
    rows = {"id": [1, 2], "email": ["a@example.com", "b@example.com"]}
    tables = {
        path: Table(f"{bucket}/warehouse/{path}").write(rows) for path in ("sales/orders", "sales/items", "hr/staff")
    }
    Table(f"{bucket}/warehouse/scratch/t").write(rows)
    glue, port, log = boto3.client("glue"), free_port(), tmp_path / "log"
    pieces = [(kind, text.replace("s3://lake", bucket)) for kind, text in blocks(WALK_THROUGH)]
    (tmp_path / "bridge.toml").write_text(dict(pieces)["toml"])
    monkeypatch.chdir(tmp_path)

    def served(name):
        database, table = name.split(".")
        location = glue.get_table(DatabaseName=database, Name=table)["Table"]["Parameters"]["metadata_location"]
        return iceberg.table_at(location).scan().to_arrow()

    def watch(words):
        variables = os.environ | {"AWS_ENDPOINT_URL": wire.url}
        metrics = f"http://127.0.0.1:{port}/metrics"
        with running([CLI, *words], log, lambda: listening(port), env=variables) as watcher:
            wait_until(lambda: urllib.request.urlopen(metrics).read().count(b'state="current"') == 3)
            tables["sales/orders"].write({"id": [3], "email": ["c@example.com"]})
            wait_until(lambda: "published version 1" in log.read_text())
            scraped = urllib.request.urlopen(metrics).read().decode()
            watcher.terminate()
            assert watcher.wait() == 0
        for metric in re.findall(r"delta_bridge_\w+", dict(pieces)["yaml"]):
            assert f"\n{metric}{{" in scraped

    for line in (line for kind, text in pieces if kind == "sh" for line in text.splitlines()):
        command, _, file = line.replace("9464", str(port)).partition(" > ")
        _, *words = shlex.split(command)
        if words[0] == "watch":
            watch(words)
            continue
        with monkeypatch.context() as through_the_proxy:
            through_the_proxy.setenv("AWS_ENDPOINT_URL", wire.url)
            run = cli(*words)
        assert run.status == 0, run
        if file:
            assert wire.requests == []
            wire.intercept = wire.intercept or Policy(json.loads(run.out))

    assert (wire.intercept.denied, "glue:UpdateTable" in wire.intercept.used) == ([], True)
    assert from_arrow(served("sales.orders")) == tables["sales/orders"].rows()
    assert served("hr.staff").to_pydict() == {"id": [1, 2]}
    assert [database["Name"] for database in glue.get_databases()["DatabaseList"]] == ["sales", "hr"]
