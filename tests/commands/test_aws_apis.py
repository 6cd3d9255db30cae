"""Paging, polling, time-outs and errors of Athena's API and Redshift's, on stand-ins."""

import pytest

import bridge
from bridge.commands.clients.athena import AthenaClient
from bridge.commands.clients.redshift import RedshiftClient
from bridge.config.options import parse_options
from harness.query_apis import Athena, Redshift

ROWS = [[1, True, "a"], [2, False, ""], [None, None, None], [4, True, "d"], [5, True, "e"]]


@pytest.fixture(params=["primary", "serverless", "cluster/dev"])
def connect(request, wire, monkeypatch):
    def client(run, polls=2, address=request.param, **settings):
        monkeypatch.setenv("AWS_ENDPOINT_URL", wire.url)
        if request.param == "primary":
            wire.intercept = Athena(run, polls)
            return AthenaClient(address, {}, **settings)
        wire.intercept = Redshift(run, polls)
        return RedshiftClient(address, parse_options("table", {}), {}, **settings)

    return client


def test_every_page_is_read_once_the_query_has_finished(connect):
    assert connect(lambda sql: ROWS).query("SELECT 1") == [
        ["1", "true", "a"],
        ["2", "false", ""],
        [None, None, None],
        ["4", "true", "d"],
        ["5", "true", "e"],
    ]


def test_a_failed_query_gives_the_engines_reason(connect):
    def fail(sql):
        raise ValueError("no such column")

    with pytest.raises(bridge.CatalogError, match="no such column") as caught:
        connect(fail).query("SELECT 1")
    assert caught.value.code == "engine_failed"


def test_a_query_that_never_ends_is_cancelled(connect, wire):
    with pytest.raises(bridge.CatalogError, match="cancelled"):
        connect(lambda sql: ROWS, polls=10**9, timeout=0.1).query("SELECT 1")
    assert wire.intercept.cancelled == ["0"]


def test_an_unknown_workgroup(connect):
    with pytest.raises(bridge.CatalogError, match="not found"):
        connect(lambda sql: ROWS, address="absent").query("SELECT 1")


def test_one_engine_at_a_time_and_it_needs_a_name(events, cli):
    assert "one engine at a time" in cli("verify", events.uri, "--athena", "a", "--redshift", "b").err
    assert "--athena needs the table's name" in cli("verify", events.uri, "--athena", "a").err
