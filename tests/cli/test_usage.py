"""The command line as people really type it."""

import os
import pty
import re
import shlex
import signal
import subprocess
import sys
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bridge
from bridge.cli.arguments import parse_arguments
from harness.processes import CLI
from harness.tables import Table

COMMANDS = ["regenerate", "register", "unregister", "ddl", "verify", "status", "history", "watch", "gc"]


@pytest.mark.parametrize(
    "spelling",
    ["{}/", "{}/_delta_log", "{}/_delta_log/", "file:{}", "FILE://{}//", "my table", "./my table/../my table"],
)
def test_spellings_of_a_table(tmp_path, cli, monkeypatch, spelling):
    table = Table(tmp_path / "my table").add("Oslo")
    monkeypatch.chdir(tmp_path)
    assert (
        cli("regenerate", spelling.format(table.uri.replace(" ", "%20") if ":" in spelling else table.uri)).status == 0
    )
    assert table.listed() == table.expected()


@pytest.mark.parametrize(
    ("words", "status", "advice"),
    [
        ("regenerate {}/city=Oslo", 1, "looks like a partition"),
        ("regenerate {}/bridge.toml", 1, "looks like a config"),
        ("regenerate {}/*", 1, "A glob matches the names"),
        ("regenerate sales.orders", 1, "also pass the --config"),
        ("regenerate s3:/lake/events", 2, "names no bucket"),
        ("regenerate {}/absent", 1, "Check the path"),
        ("regenerate {}/plain", 1, "convert it first"),
        ("gc {}/absent", 1, "no Delta table"),
        ("regenerate {} --engine athina", 2, "Did you mean 'athena'"),
        ("regenerate {} --dryrun", 2, "Did you mean '--dry-run'"),
        ("regenrate {}", 2, "Did you mean 'regenerate'"),
        ("regenerate", 2, "Give a path"),
        ("regenerate {} --skip-column citty", 2, "Did you mean 'city'"),
        ("regenerate {} --version 0", 2, "--output"),
        ("regenerate {} --version 5 --output {}/out", 2, "latest is 0"),
        ("regenerate {} --timestamp 03/04/2026 --output {}/out", 2, "year first"),
        ("regenerate {} --output {}/_delta_log/x", 2, "inside a _delta_log"),
        ("regenerate {} {}/other --output {}/out", 2, "Give each its own"),
        ("regenerate {} --atomic", 2, "--catalog"),
        ("regenerate sftp://me:hunter2@127.0.0.1/t", 2, "storage_options"),
        ("regenerate nosuchscheme://x/t", 1, "Protocol not known"),
        ("register {}", 2, "--name"),
        ("register {} --name events", 2, "lake.events"),
        ("register {} --name a.b --catalog hive", 2, "thrift://HOST:PORT"),
        ("register {} --name a.b --catalog thrift://127.0.0.1:9", 1, "Check its address"),
        ("ddl {} --name a.b", 2, "--engine"),
        ("ddl {} --name a.b;drop --engine athena", 2, "letters, digits"),
        ("gc {} --retain soon", 2, "like 30s"),
        ("watch {} --interval 0", 2, "longer than zero"),
    ],
)
def test_a_mistake_is_told_in_two_lines(events, cli, words, status, advice):
    (events.path / "plain").mkdir()
    pq.write_table(pa.table({"id": [1]}), events.path / "plain/part-0.parquet")
    run = cli(*words.replace("{}", events.uri).split())
    assert (run.status, run.out, events.listed()) == (status, "", {})
    assert advice in run.err
    assert len(run.err.splitlines()) <= 2
    assert "hunter2" not in run.err


def test_every_table_is_tried_and_the_highest_status_wins(events, tmp_path, cli):
    run = cli("regenerate", Table(tmp_path / "bad").add("\\N").uri, "--json", tmp_path / "absent", events.uri)
    assert run.status == 3
    assert [line["outcome"] for line in run.json()] == ["refused", "failed", "updated"]
    assert all({"table", "version", "mode", "written", "deleted", "reason"} < line.keys() for line in run.json())


@pytest.mark.parametrize("command", COMMANDS)
def test_the_example_in_each_help_parses(command, capsys):
    with pytest.raises(SystemExit):
        parse_arguments([command, "--help"])
    example = shlex.split(capsys.readouterr().out.partition("example:")[2])
    assert parse_arguments(example[1:]).command == command


def test_version_and_completion():
    assert subprocess.check_output([CLI, "--version"], text=True) == f"delta-bridge {bridge.__version__}\n"
    script = f'eval "$({CLI} completion bash)"; COMP_WORDS=(delta-bridge gc --ret); COMP_CWORD=2; '
    script += "_shtab_delta_bridge; echo $COMPREPLY"
    assert subprocess.check_output(["bash", "-c", script], text=True) == "--retain\n"


@pytest.mark.parametrize(("command", "shown"), [("regenerate", b"Writing"), ("watch", b"s ago")])
def test_on_a_terminal(events, command, shown):
    ours, theirs = pty.openpty()
    variables = os.environ | {"TERM": "xterm", "COLUMNS": "200"}
    process, seen = subprocess.Popen([CLI, command, events.uri], stdout=theirs, stderr=theirs, env=variables), b""
    os.close(theirs)
    with suppress(OSError):
        while shown not in seen:
            seen += os.read(ours, 4096)
    if command == "watch":
        process.send_signal(signal.SIGINT)
    assert (process.wait(20), shown in seen) == (0, True)
    os.close(ours)


def test_an_incremental_run_loads_nothing_heavy(events):
    events.delta.create_checkpoint()
    bridge.regenerate(events.uri)
    code = "import sys; from bridge.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    out = subprocess.check_output([sys.executable, "-c", code, "regenerate", events.add("Rome").uri], text=True)
    assert "incremental" in out
    assert not {"pyarrow", "boto3", "fsspec", "obstore", "jinja2", "rich"} & set(out.split())


def test_in_an_ascii_locale(table):
    variables = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    table.add("São Paulo")
    sql = subprocess.check_output([CLI, "ddl", table.uri, "--engine", "athena", "--name", "a.b"], env=variables)
    assert "'São Paulo'" in sql.decode()
    run = subprocess.run([CLI, "regenerate", table.uri], env=variables, capture_output=True, text=True)
    assert run.returncode == 0 or run.stderr.endswith("Set PYTHONUTF8=1.\n")


def test_help_shows_the_most_used_flags_first_and_the_rest_in_groups(capsys):
    with pytest.raises(SystemExit):
        parse_arguments(["register", "--help"])
    first, *others = capsys.readouterr().out.partition("most used:")[2].split("\n\n")
    flags = ["--config", "--name", "--catalog", "--format", "--output", "--engine", "--switch-format", "--dry-run"]
    assert re.findall(r"(?m)^  (--[\w-]+)", first) == flags
    assert any(group.startswith("for engines that cannot read Iceberg:") and "--atomic" in group for group in others)
