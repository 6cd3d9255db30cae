"""A client goes on querying real engines while a name changes its format, and changes back."""

import threading

import pytest
from trino.exceptions import TrinoQueryError

import bridge


def answer(engine, table):
    try:
        return sorted(row[0] for row in engine.query(f"SELECT id FROM {table}"))
    except TrinoQueryError as error:
        return error.message


@pytest.mark.parametrize("kind", [{}, {"atomic": True, "grace": 0, "view_catalog": "awsdatacatalog"}], ids=str)
def test_trino_on_glue_gets_no_wrong_answer_and_never_misses_the_table(trino, s3_table, name, wire, kind):
    """The catalog `awsdatacatalog` is a Hive catalog with `hive.iceberg-catalog-name`."""
    table, options = f"awsdatacatalog.{name}", {"name": name, "catalog": "glue", **wire.options}
    bridge.regenerate(s3_table.add("Oslo", "Lima", "Oslo").uri, engine="trino", **options, **kind)
    after_each_call, racing, done = [], [], threading.Event()

    def ask_after_each_change(request, forward):
        reply = forward()
        if request.operation and not request.operation.startswith("Get"):
            after_each_call.append(answer(trino, table))
        return reply

    def keep_asking():
        while not done.is_set():
            racing.append(answer(trino, table))

    wire.intercept = ask_after_each_change
    client = threading.Thread(target=keep_asking)
    client.start()
    try:
        for format in ("iceberg", "symlink", "iceberg"):
            bridge.regenerate(s3_table.uri, format=format, switch_format=True, **options)
    finally:
        done.set()
        client.join()
    bridge.gc(s3_table.uri, retain=0, **options)
    bridge.regenerate(s3_table.uri, format="symlink", switch_format=True, **options)

    right = s3_table.ids()
    assert len(after_each_call) > 5
    assert after_each_call == [right] * len(after_each_call)
    # A query that Trino has just handed to its Iceberg catalog fails if the entry changes back at that moment.
    assert right in racing
    assert [found for found in racing if found != right and "Not an Iceberg table" not in found] == []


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
    "statement", ["ANALYZE {}", "COMMENT ON TABLE {} IS 'For analysts'", "DELETE FROM {} WHERE id = 0"]
)
def test_only_a_commit_of_trinos_that_changes_rows_stops_the_table(trino, s3_table, name, statement):
    table, options = f"iceberg.{name}", {"name": name, "catalog": "glue"}
    bridge.regenerate(s3_table.add("Oslo", "Lima", "Oslo").uri, format="iceberg", engine="trino", **options)
    trino.query(statement.format(table))
    if statement.startswith("DELETE"):
        assert bridge.status(s3_table.uri, full=False, **options).state == "broken"
        options["adopt"] = True
    else:
        assert bridge.status(s3_table.uri, full=False, **options).state == "current"
    bridge.regenerate(s3_table.add("Rome").uri, **options)
    assert answer(trino, table) == s3_table.ids()
