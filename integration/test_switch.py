"""A client goes on querying real engines while a name changes its format, and changes back.

The catalog `awsdatacatalog` is a Hive catalog with `hive.iceberg-catalog-name`.
"""

import itertools
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import pytest
from trino.exceptions import TrinoQueryError

import bridge
from harness.proxy import Reply, proxy

KINDS = {"plain": {}, "atomic": {"atomic": True, "grace": 0, "view_catalog": "awsdatacatalog"}}


def answer(engine, table, where="true"):
    try:
        return sorted(row[0] for row in engine.query(f"SELECT id FROM {table} WHERE {where}"))
    except TrinoQueryError as error:
        return error.message


def error_on_the_way_back(name, kind):
    """Return what Trino says if the entry leaves Iceberg just after its Hive catalog has handed a query over."""
    if kind == "plain":
        return f"Not an Iceberg table: {name}"
    target = f"'iceberg.{name}'"
    return f"Table 'awsdatacatalog.{name}' redirected to {target}, but the target table {target} does not exist"


def switch(table, format, kind, **options):
    own = KINDS[kind] if format == "symlink" else {}
    return bridge.regenerate(table.uri, format=format, switch_format=True, **options, **own)


@contextmanager
def asking_all_the_time(trino, table):
    """Yield a list that gets every answer of a client which queries without a pause."""
    answers, done = [], threading.Event()

    def keep_asking():
        while not done.is_set():
            answers.append(answer(trino, table))
        answers.append(answer(trino, table))

    with ThreadPoolExecutor() as pool:
        client = pool.submit(keep_asking)
        try:
            yield answers
        finally:
            done.set()
    client.result()


@contextmanager
def asking_after_each_change(trino, table, wire):
    """Yield a list that gets an answer after each of our calls that changes Glue."""
    answers = []

    def ask(request, forward):
        reply = forward()
        if request.operation and "Get" not in request.operation:
            answers.append(answer(trino, table))
        return reply

    wire.intercept = ask
    yield answers
    wire.intercept = None


@pytest.mark.parametrize(("kind", "round_trips"), [("plain", 2), ("atomic", 1)])
def test_trino_on_glue_gets_no_wrong_answer_all_through_a_switch(trino, s3_table, name, wire, kind, round_trips):
    """Partitions come and go between the switches, so what the other format left behind would give wrong rows."""
    table, options = f"awsdatacatalog.{name}", {"name": name, "catalog": "glue", **wire.options}
    bridge.regenerate(s3_table.add("Oslo", "city 0").uri, engine="trino", **options, **KINDS[kind])
    for number, format in enumerate(["iceberg", "symlink"] * round_trips):
        s3_table.add("Oslo", f"city {number + 1}").delta.delete(f"city = 'city {number}'")
        bridge.regenerate(s3_table.uri, **options)
        right = s3_table.ids()
        with asking_all_the_time(trino, table) as racing, asking_after_each_change(trino, table, wire) as stepwise:
            switch(s3_table, format, kind, **options)
            if number == 2:  # So the last switch starts from nothing.
                assert bridge.gc(s3_table.uri, retain=0, **options).deleted
        assert stepwise
        assert stepwise == [right] * len(stepwise)
        assert racing[-1] == right
        failures = [found for found in racing if found != right]
        assert failures in ([], [error_on_the_way_back(name, kind)] if format == "symlink" else [])


def test_a_hive_catalog_with_no_iceberg_catalog_name_fails_after_a_switch(trino, s3_table, name):
    options = {"name": name, "catalog": "glue"}
    bridge.regenerate(s3_table.add("Oslo").uri, engine="trino", **options)
    switch(s3_table, "iceberg", "plain", **options)
    assert answer(trino, f"hive.{name}") == f"Cannot query Iceberg table '{name}'"


@contextmanager
def holding_a_call_to_glue(aws, number, action):
    """Run `action` while the engine's call with this number waits. Yield a list that then gets its result."""
    numbers, results = itertools.count(), []

    def hold(request, forward):
        if next(numbers) == number:
            results.append(action())
        return Reply(200)

    with proxy(aws) as listener:
        listener.intercept = hold
        urllib.request.urlopen(f"{aws}/harness/announce?{listener.server_port}").close()
        try:
            yield results
        finally:
            urllib.request.urlopen(f"{aws}/harness/announce").close()


@pytest.mark.parametrize(("kind", "filters"), [("plain", False), ("plain", True), ("atomic", True)])
def test_a_switch_in_the_midst_of_a_query_fails_it_only_as_the_manual_says(trino, s3_table, name, aws, kind, filters):
    """A whole switch runs before each of the calls that a query makes to Glue, so no moment is left to chance."""
    where, right = ("city = 'Oslo'", [0, 2]) if filters else ("true", [0, 1, 2])
    table, options = f"awsdatacatalog.{name}", {"name": name, "catalog": "glue"}
    bridge.regenerate(s3_table.add("Oslo", "Lima", "Oslo").uri, engine="trino", **options, **KINDS[kind])
    answers = {}
    for number in itertools.count():
        for format in ("iceberg", "symlink"):
            action = partial(switch, s3_table, format, kind, **options)
            with holding_a_call_to_glue(aws, number, action) as switched:
                found = answer(trino, table, where)
            if switched:
                answers[format, number] = found
            else:  # The query makes fewer calls.
                action()
        if ("iceberg", number) not in answers and ("symlink", number) not in answers:
            break

    assert answers.pop(("symlink", 1)) == error_on_the_way_back(name, kind)
    assert answers["iceberg", 0] == answers["symlink", 0] == right
    # Glue cannot filter by a partition column that the entry has just lost. The tables behind a view keep theirs.
    errors = {"Failed to fetch partitions from Glue Data Catalog"} if filters and kind == "plain" else set()
    assert {str(found) for found in answers.values() if found != right} == errors
    assert len(answers) > 5


@pytest.mark.parametrize("partition_by", [[], ["city"]], ids=["in place", "by a rebuild"])
def test_a_hive_metastore_follows_too(trino, events, metastore, name, partition_by):
    events.add("Oslo", "Lima", mode="overwrite", schema_mode="overwrite", partition_by=partition_by)
    options = {"name": name, "catalog": metastore}
    bridge.regenerate(events.uri, **options)
    for format, catalog in (("iceberg", "iceberg_hms"), ("symlink", "hms")):
        result = bridge.regenerate(events.add("Rome").uri, format=format, switch_format=True, **options)
        assert ("entry_rebuilt" in result.warning_codes) == bool(partition_by)
        assert answer(trino, f"{catalog}.{name}") == events.ids()
        bridge.gc(events.uri, retain=0, **options)
        assert bridge.status(events.uri, **options).state == "current"


@pytest.mark.parametrize(
    ("statement", "state"),
    [
        ("ANALYZE {}", "current"),
        ("COMMENT ON TABLE {} IS 'For analysts'", "current"),
        ("ALTER TABLE {} RENAME COLUMN id TO key", "behind"),
        ("DELETE FROM {} WHERE id = 0", "broken"),
    ],
)
def test_only_a_commit_of_trinos_that_changes_rows_stops_the_table(trino, s3_table, name, statement, state):
    table, options = f"iceberg.{name}", {"name": name, "catalog": "glue"}
    bridge.regenerate(s3_table.add("Oslo", "Lima", "Oslo").uri, format="iceberg", engine="trino", **options)
    trino.query(statement.format(table))
    assert [bridge.status(s3_table.uri, full=full, **options).state for full in (False, True)] == [state, state]
    bridge.regenerate(s3_table.add("Rome").uri, adopt=state == "broken", **options)
    assert answer(trino, table) == s3_table.ids()
