"""Fixtures that the quick tests and the integration tests share."""

import json
import logging
import os
import urllib.request
import uuid
from typing import NamedTuple

import boto3
import pytest

from bridge.cli.main import main
from harness import servers
from harness.processes import ROOT, isolate_from_aws
from harness.proxy import proxy
from harness.tables import Table

isolate_from_aws()


pytest_plugins = ["harness.savings", "harness.scheduling"]


class Run(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def fallbacks(caplog):
    """Give a function that lists the test's fallbacks to older log files. `tests/test_damage.py` shows that it does."""
    caplog.set_level(logging.INFO, logger="bridge")
    return lambda: [record.message for record in caplog.get_records("call") if "to older files" in record.message]


@pytest.fixture(autouse=True)
def no_unexpected_fallback(request, fallbacks):
    """Falling back to older log files gives the right answer, so it would hide any fault in reading a checkpoint."""
    yield
    if not request.node.get_closest_marker("damaged_checkpoint"):
        assert fallbacks() == []


@pytest.fixture
def cli(capsys):
    def run(*words):
        capsys.readouterr()
        return Run(main([str(word) for word in words]), *capsys.readouterr())

    return run


@pytest.fixture
def table(tmp_path):
    """A place for a table on local disk."""
    return Table(tmp_path / "table")


@pytest.fixture
def events(table):
    return table.add("Oslo", "Lima", "Oslo")


@pytest.fixture(scope="session")
def moto(tmp_path_factory):
    with servers.moto(tmp_path_factory.mktemp("moto")) as url:
        yield url


@pytest.fixture
def aws(moto, monkeypatch):
    """Emptied after each test: a search for orphans goes through every database."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", moto)
    yield moto
    urllib.request.urlopen(f"{moto}/moto-api/reset", b"").close()


@pytest.fixture
def bucket(aws):
    name = f"lake-{uuid.uuid4().hex[:12]}"
    boto3.client("s3").create_bucket(Bucket=name)
    return f"s3://{name}"


@pytest.fixture
def s3_table(bucket):
    return Table(f"{bucket}/table")


@pytest.fixture
def wire(aws):
    """A proxy in front of moto. Pass `wire.options` to send just our own requests through it."""
    with proxy(aws) as server:
        server.options = {"storage_options": {"endpoint": server.url, "glue_endpoint": server.url}}
        yield server


@pytest.fixture
def name():
    return f"db_{uuid.uuid4().hex[:12]}.events"


@pytest.fixture(scope="session")
def shared():
    """The folder of public test tables, which is not part of this repository."""
    folder = ROOT.parent / "shared"
    if not (folder / "corpus/tables.tar.gz").exists():
        (pytest.fail if os.getenv("CI") else pytest.skip)("the public test tables are not in ../shared/corpus")
    return folder
