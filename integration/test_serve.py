"""Real engines read through `delta-bridge serve`. Trino signs in by OAuth, and the others send a bearer token."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import count

import boto3
import pytest
from trino.exceptions import TrinoQueryError

from harness.actions import protocol
from harness.batches import Question, wrong_answers
from harness.corpus import LARGE, SKIPPED, assert_same_checksum, samples_of
from harness.duckdb_reader import DuckDB
from harness.iceberg_readers import QueryFailed
from harness.properties import EXHAUSTIVE
from harness.proxy import Hold, lists_a_log
from harness.serving import TOKEN, serving
from harness.tables import Table

BEARER = {"Authorization": f"Bearer {TOKEN}"}
ROUNDS, HELD_ROUNDS = (200, 200) if EXHAUSTIVE else (20, 4)
QUERY = "SELECT id FROM served.sales.orders"
WRITES = (
    "INSERT INTO served.sales.orders VALUES (99, 'Bern')",
    "DELETE FROM served.sales.orders WHERE id = 0",
    "DROP TABLE served.sales.orders",
)


@pytest.fixture
def serve(serve_port, tmp_path):
    (tmp_path / "token").write_text(TOKEN)
    return lambda *words: serving(*words, "--token-file", tmp_path / "token", port=serve_port)


@pytest.fixture
def orders(tmp_path):
    return Table(tmp_path / "lake/sales/orders").add("Oslo", "Lima", partition_by=None)


def attached_duckdb(folder, server):
    duckdb = DuckDB(folder)
    duckdb.run(f"ATTACH 'lake' AS served (TYPE iceberg, ENDPOINT '{server.url}', TOKEN '{TOKEN}')")
    return duckdb


def upload_new_files(table, url):
    s3, (bucket, _, prefix) = boto3.client("s3"), url.removeprefix("s3://").partition("/")
    commit = max(table.path.glob("_delta_log/*.json"))
    for file in (table.path / table.adds()[-1]["path"], commit):
        s3.put_object(Bucket=bucket, Key=f"{prefix}/{file.relative_to(table.path)}", Body=file.read_bytes())


@pytest.fixture
def check_freshness(serve, orders, bucket, wire, tmp_path):
    """Give a check that each answer has the commit before it. It takes a function that connects to the server.

    Spark has no S3 jars here. So the server follows a copy of the table on S3, and the clients read it on disk.
    """
    ids = count(2)

    def commit():
        row = next(ids)
        orders.write({"id": [row], "city": ["Rome"]}, mode="overwrite")
        upload_new_files(orders, f"{bucket}/orders/sales/orders")
        return [[row]]

    def check(connect):
        upload_new_files(orders.keep_open(), f"{bucket}/orders/sales/orders")
        words = ["--output", tmp_path / "out", "--read-as", f"file://{tmp_path}/lake"]
        with serve(f"{bucket}/orders", *words, "--storage-options", f"endpoint={wire.url}") as server:
            query = connect(server)
            assert query() == [[0], [1]]
            for _ in range(ROUNDS):
                assert commit() == query()
            with ThreadPoolExecutor() as clients:
                for _ in range(HELD_ROUNDS):
                    commit()
                    wire.intercept = hold = Hold(lists_a_log)
                    held = clients.submit(server.load, "sales.orders", headers=BEARER)
                    assert hold.is_holding.wait(20)
                    expected, answer = commit(), clients.submit(query)
                    server.wait_for_requests(2, BEARER)
                    hold.release.set()
                    assert (answer.result(), held.result().status) == (expected, 200)

    return check


def test_trino_never_gets_an_old_answer(check_freshness, trino):
    check_freshness(lambda server: lambda: trino.query(QUERY))


def test_spark_never_gets_an_old_answer(check_freshness, spark):
    check_freshness(lambda server: lambda: spark.run(QUERY))


def test_duckdb_never_gets_an_old_answer(check_freshness, tmp_path):
    check_freshness(lambda server: partial(attached_duckdb(tmp_path, server).run, QUERY))


def test_pyiceberg_never_gets_an_old_answer(check_freshness):
    check_freshness(lambda server: lambda: [[row] for row in server.ids("sales.orders", token=TOKEN)])


def files_of(table):
    return {file: file.read_bytes() for file in table.path.rglob("*") if file.is_file()}


def test_trino_fails_while_a_table_is_refused_and_cannot_write(serve, orders, trino, tmp_path):
    with serve(tmp_path / "lake", "--output", tmp_path / "out"):
        assert trino.query("SHOW TABLES FROM served.sales") == [["orders"]]
        orders.add("Rome").delta.delete("id = 1")  # A file is left that only Delta's earlier versions need.
        before = files_of(orders)
        maintenance = ["ANALYZE served.sales.orders", "ALTER TABLE served.sales.orders EXECUTE optimize"]
        for statement in (*WRITES, *maintenance):
            with pytest.raises(TrinoQueryError) as refusal:
                trino.query(statement)
            assert "read-only" in json.dumps(refusal.value.failure_info), statement
        for procedure in ("expire_snapshots", "remove_orphan_files(retention_threshold => '0s')"):
            with suppress(TrinoQueryError):
                trino.query(f"ALTER TABLE served.sales.orders EXECUTE {procedure}")
        assert files_of(orders) == before
        assert trino.returns("served.sales.orders", orders.add("Bern").read())

        orders.commit(protocol("somethingNew"))
        with pytest.raises(TrinoQueryError) as refusal:
            trino.query(QUERY)
        assert "somethingNew" in json.dumps(refusal.value.failure_info)
        orders.commit(protocol())
        assert sorted(trino.query(QUERY)) == [[0], [2], [3]]
        shutil.rmtree(orders.path)
        with pytest.raises(TrinoQueryError, match="does not exist"):
            trino.query(QUERY)


def test_spark_and_duckdb_cannot_write(serve, orders, spark, tmp_path):
    before = files_of(orders)
    with serve(tmp_path / "lake", "--output", tmp_path / "out") as server:
        duckdb = attached_duckdb(tmp_path, server)
        for client, statements in {spark: [*WRITES, "DROP TABLE served.sales.orders PURGE"], duckdb: WRITES}.items():
            for statement in statements:
                with pytest.raises(QueryFailed, match=r"read-only|Cannot purge|Server does not support endpoint"):
                    client.run(statement)
            assert sorted(client.run(QUERY)) == [[0], [1]]
        assert spark.run("SELECT count(*) FROM served.sales.orders.snapshots") == [[1]]
    assert files_of(orders) == before


def test_trino_reads_each_public_table_right_or_its_load_is_refused(serve, shared, corpus, trino, tmp_path):
    samples = samples_of(shared, corpus)
    names = {key: ".".join(re.sub(r"\W", "_", part) for part in key.lower().split("/", 1)) for key in samples}
    with serve(corpus, "--output", tmp_path / "out") as server:
        loads = {key: server.load(name, headers=BEARER) for key, name in names.items()}
        refused = {key: load.message for key, load in loads.items() if load.status != 200}
        assert refused.keys() == {*SKIPPED, "spark/type-widening"}
        assert all("variant" in refused[key] for key in SKIPPED)
        assert "--rewrite" in refused["spark/type-widening"]
        in_sql = {key: 'served."{}"."{}"'.format(*name.split(".")) for key, name in names.items()}
        questions = {key: Question(in_sql[key], samples[key].rows) for key in names if key not in refused}
        assert_same_checksum(trino, *questions.pop(LARGE))
        assert wrong_answers(trino, questions) == {}
