"""The public tables, judged by the checker that comes with them."""

import json
import re
import subprocess
import sys

from harness.processes import CLI


def check(shared, *flags):
    """Return how many tables the checker finds rightly refused. All the others are exact."""
    command = [sys.executable, shared / "tools/check_corpus.py", "--command", f"'{CLI}' regenerate", *flags]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    return int(re.search(r"(\d+) refused", run.stdout.splitlines()[-1])[1])


def test_no_table_is_wrong_or_failed(shared):
    assert check(shared) <= 24


def test_rewrite_serves_all_that_it_can(shared, tmp_path):
    """The checker passes `--rewrite` only for a table with needs. For the others it would repeat the test above."""
    corpus = json.loads((shared / "corpus/expected.json").read_text())
    hard = {key: facts for key, facts in corpus.items() if facts.get("needs") or facts.get("broken")}
    (tmp_path / "expected.json").write_text(json.dumps(hard))
    assert check(shared, "--rewrite", "--expected", tmp_path / "expected.json") <= 8
