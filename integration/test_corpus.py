"""The public tables, judged by the checker that comes with them."""

import re
import subprocess
import sys

import pytest

from harness.processes import CLI


@pytest.mark.parametrize(("flags", "exact"), [([], 124), (["--rewrite"], 140)])
def test_no_table_is_wrong_or_failed(shared, flags, exact):
    command = [sys.executable, shared / "tools/check_corpus.py", "--command", f"'{CLI}' regenerate", *flags]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert int(re.search(r"(\d+) exact", run.stdout)[1]) >= exact
