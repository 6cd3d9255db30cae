"""The public tables, judged by the checker that comes with them."""

import importlib.util
import json
import subprocess
from collections import Counter
from types import SimpleNamespace

import pytest

from harness.processes import CLI
from harness.properties import EXHAUSTIVE


@pytest.fixture
def check(shared, copy_of_corpus, cli):
    """Give a function that returns how many tables the checker finds rightly refused. All the others are exact."""
    spec = importlib.util.spec_from_file_location("check_corpus", shared / "tools/check_corpus.py")
    checker = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(checker)

    def run_in_this_process(command, **options):
        """To start Python takes ten times as long as to publish such a table."""
        return subprocess.CompletedProcess(command, *cli(*command[1:]))

    if not EXHAUSTIVE:
        checker.subprocess = SimpleNamespace(run=run_in_this_process)

    def count_refusals(tables, rewrite):
        command = [CLI, "regenerate"]
        verdicts = {key: checker.judge(copy_of_corpus / key, facts, command, rewrite) for key, facts in tables.items()}
        assert {key: verdict for key, verdict in verdicts.items() if verdict[0] not in ("exact", "refused")} == {}
        counts = Counter(verdict for verdict, _ in verdicts.values())
        assert counts["exact"]
        return counts["refused"]

    return count_refusals


@pytest.fixture
def expected(shared):
    return json.loads((shared / "corpus/expected.json").read_text())


def test_no_table_is_wrong_or_failed(check, expected):
    assert check(expected, rewrite=False) <= 24


def test_rewrite_serves_all_that_it_can(check, expected):
    """The checker passes `--rewrite` only for a table with needs. For the others it would repeat the test above."""
    hard = {key: facts for key, facts in expected.items() if facts.get("needs") or facts.get("broken")}
    assert check(hard, rewrite=True) <= 8
