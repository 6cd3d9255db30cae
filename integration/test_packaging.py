"""Installed outside the checkout, with no extras."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from harness import iceberg
from harness.actions import delete_rows
from harness.processes import ROOT

UV = Path(sys.executable).with_name("uv")


def run(*words, **options):
    return subprocess.run([str(word) for word in words], capture_output=True, text=True, **options)


@pytest.fixture(params=["wheel", "git"])
def installed(request, tmp_path):
    if request.param == "git":
        # A repository of its own, so that uncommitted work is tested, and a shallow clone is no obstacle.
        repository = shutil.copytree(ROOT, tmp_path / "repository", ignore=shutil.ignore_patterns(".*", "__pycache__"))
        identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
        for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
            run("git", *identity, *words, cwd=repository, check=True)
        source = f"git+{repository.as_uri()}"
    else:
        run(UV, "build", "--wheel", "--out-dir", tmp_path, ROOT, check=True)
        (source,) = tmp_path.glob("*.whl")
        assert "bridge/py.typed" in zipfile.ZipFile(source).namelist()
    run(UV, "venv", "--python", sys.executable, tmp_path / "venv", check=True)
    run(UV, "pip", "install", "--python", tmp_path / "venv", source, check=True)
    return lambda *words: run(tmp_path / "venv/bin/delta-bridge", *words, cwd=tmp_path)


def test_it_works_and_a_missing_extra_names_its_install_command(installed, events):
    events.delta.create_checkpoint()
    assert installed("regenerate", events.uri).returncode == 0
    assert events.listed() == events.expected()
    assert installed("regenerate", events.uri, "--format", "iceberg").returncode == 0
    assert iceberg.ids(events) == events.ids()
    assert "ADD IF NOT EXISTS" in installed("ddl", events.uri, "--engine", "athena", "--name", "lake.events").stdout

    needs = {
        "hive": ["register", "--name", "a.b", "--catalog", "thrift://127.0.0.1:9"],
        "snowflake": ["register", "--name", "a.b", "--catalog", "snowflake://absent"],
        "trino": ["verify", "--name", "a.b", "--trino", "http://127.0.0.1:9"],
        "metrics": ["watch", "--metrics-port", "0"],
        "serve": ["serve"],
        "dask": ["regenerate", "--rewrite", "--scheduler", "tcp://127.0.0.1:9"],
    }
    for extra, words in needs.items():
        if extra == "dask":
            delete_rows(events, events.adds()[0], [0])
        failed = installed(*words, events.uri)
        assert (failed.returncode, len(failed.stderr.splitlines())) == (1, 2), failed.stderr
        assert f"pip install '.[{extra}]'" in failed.stderr
