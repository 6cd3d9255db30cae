"""`verify --trino` on a stand-in for a coordinator. `integration/test_second_opinion.py` has the real ones."""

import pytest

import bridge
from harness.proxy import proxy
from harness.query_apis import Coordinator


@pytest.fixture
def verify(table):
    """The table has one row, whose text is `a`."""
    bridge.regenerate(table.write({"note": ["a"]}).uri)

    def ask(coordinator):
        with proxy("127.0.0.1:9") as server:
            server.intercept = coordinator
            return bridge.verify(table.uri, name="a.b", trino=server.url).problems

    return ask


@pytest.mark.parametrize("protocols", [["Trino"], ["Presto"], ["Trino", "Presto"]], ids=str)
def test_each_kind_of_coordinator_answers(verify, protocols):
    assert verify(Coordinator(protocols, [[1, 1, "a", "a"]])) == ()


@pytest.mark.parametrize(("name", "blames_url"), [("ICEBERG_BAD_DATA", False), ("CATALOG_NOT_FOUND", True)])
def test_a_failed_query_is_not_blamed_on_a_right_url(verify, name, blames_url):
    with pytest.raises(bridge.CatalogError, match="query_1: It broke") as raised:
        verify(Coordinator(["Trino"], error={"errorName": name, "message": "It broke"}))
    assert ("Give the URL" in raised.value.remedy) == blames_url


def test_a_long_value_is_cut_short(verify):
    problems = verify(Coordinator(["Trino"], [[1, 1, "z" * 5000, "z" * 5000]]))
    assert [len(problem) < 250 and "zzz... (5,000 characters)" in problem for problem in problems] == [True, True]
