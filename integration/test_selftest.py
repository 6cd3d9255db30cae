"""`selftest` on real Trino and Presto, and on the stand-ins for Athena and Redshift, which Trino answers for."""

import json
import urllib.request

import boto3
import pytest

import bridge
from bridge.commands.selftest.cases import CASES
from harness.policies import actions_for
from harness.query_apis import Athena, Redshift

REFUSED = {("deletion vectors", "symlink"): "refused", ("column mapping", "symlink"): "refused"}


@pytest.fixture
def selftest(bucket, cli):
    """Returns the exit status and the cases that are not right. It must leave nothing behind."""

    def databases():
        return {database["Name"] for database in boto3.client("glue").get_databases()["DatabaseList"]}

    def run(*words):
        before, done = databases(), cli("selftest", f"{bucket}/scratch", "--json", *words)
        assert (databases(), boto3.client("s3").list_objects_v2(Bucket=bucket[5:])["KeyCount"]) == (before, 0)
        assert len(done.json()) > 20, done.err
        others = [line for line in done.json() if line["result"] != "right"]
        print(*(f"{line['case']}, {line['format']}: {line['detail']}" for line in others), sep="\n")
        return done.status, {(line["case"], line["format"]): line["result"] for line in others}

    return run


@pytest.fixture
def stand_in(wire, trino, monkeypatch):
    def start(api):
        wire.intercept = api(lambda sql: trino.query(sql, "awsdatacatalog"), polls=0)
        for service in ("ATHENA", "REDSHIFT_DATA"):
            monkeypatch.setenv(f"AWS_ENDPOINT_URL_{service}", wire.url)
        return wire.intercept

    return start


def test_trino(selftest, trino):
    assert selftest("--engine", "trino", "--trino", trino.url) == (0, REFUSED)


def test_presto(selftest, presto):
    more = {("deletion vectors", "iceberg"): "refused", ("timestamp partitions", "iceberg"): "refused"}
    assert selftest("--engine", "presto", "--trino", presto.url) == (0, REFUSED | more)


def test_athena(selftest, stand_in, trino):
    stand_in(Athena)
    assert selftest("--engine", "athena") == (0, REFUSED)


def test_redshift(selftest, stand_in, trino):
    api = stand_in(Redshift)
    more = {("a map", "symlink"): "not asked", ("an array with a NULL", "symlink"): "not asked"}
    assert selftest("--engine", "redshift", "--redshift", "cluster", "--format", "symlink") == (0, REFUSED | more)
    assert api.schemas == set()


def test_redshift_gives_elements_by_a_join_and_cuts_iceberg_text(bucket, cli, stand_in, trino, monkeypatch):
    stand_in(Redshift).longest_text = 16_384
    cases = [case for case in CASES if case.selected[-1].is_only_element or "16,384" in case.title]
    monkeypatch.setattr("bridge.commands.selftest.run.CASES", cases)
    run = cli("selftest", f"{bucket}/scratch", "--engine", "redshift", "--redshift", "cluster", "--json")
    assert [line["result"] for line in run.json()] == ["right", "right", "right", "refused"], run.out
    assert "(16,384 characters)" in run.json()[-1]["detail"]


def test_a_sabotaged_table_is_wrong(bucket, cli, wire, trino, monkeypatch):
    def list_files_twice(request, forward):
        is_victim = request.method == "PUT" and "case_0_symlink/_symlink_format_manifest" in request.path
        return forward(request.body * 2) if is_victim else forward()

    wire.intercept = list_files_twice
    flags = ["--format", "symlink", "--storage-options", f"endpoint={wire.url}"]
    monkeypatch.setattr("bridge.commands.selftest.run.CASES", CASES[:2])
    run = cli("selftest", f"{bucket}/scratch", "--engine", "trino", "--trino", trino.url, "--json", *flags)
    assert (run.status, [line["result"] for line in run.json()]) == (1, ["wrong", "right"])
    assert boto3.client("s3").list_objects_v2(Bucket=bucket[5:])["KeyCount"] == 0


@pytest.mark.parametrize(("api", "address"), [(Athena, {"athena": "primary"}), (Redshift, {"redshift": "serverless"})])
def test_verify_asks_athena_and_redshift(s3_table, bucket, name, stand_in, trino, api, address):
    stand_in(api).schemas = {name.split(".")[0]}
    rows = {"id": [1, 2, 3], "ok": [True, False, None], "x": [0.5, 1e300, None], "city": ["Oslo", "Lima", None]}
    bridge.regenerate(s3_table.write(rows, partition_by=["city"]).uri, name=name, catalog="glue")
    assert bridge.verify(s3_table.uri, name=name, **address).problems == ()
    boto3.client("glue").delete_partition(DatabaseName=name.split(".")[0], TableName="events", PartitionValues=["Oslo"])
    in_glue, in_the_engine = bridge.verify(s3_table.uri, name=name, **address).problems
    assert "a sync would add partitions" in in_glue
    assert "The engine has 0 rows in city=Oslo" in in_the_engine


@pytest.mark.parametrize("format", ["symlink", "iceberg"])
def test_the_engines_policy_allows_their_calls_to_glue(s3_table, name, aws, trino, presto, format):
    def calls_of(engine):
        urllib.request.urlopen(f"{aws}/harness/calls").close()
        catalog = "hive" if format == "symlink" else "iceberg"
        assert engine.query(f"SELECT id FROM {catalog}.{name} WHERE city = 'Oslo'") == [[0]]
        with urllib.request.urlopen(f"{aws}/harness/calls") as reply:
            return set(json.load(reply))

    bridge.regenerate(s3_table.add("Oslo").uri, name=name, catalog="glue", format=format)
    assert {"glue:GetTable"} <= calls_of(presto) <= actions_for("engine", "presto")
    assert {"glue:GetTable"} <= calls_of(trino) <= actions_for("engine", "trino")
