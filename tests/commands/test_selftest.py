"""`selftest` on the stand-in for Snowflake. The other engines are in `integration/test_selftest.py`."""

import boto3
import pyarrow.parquet as pq
import pytest
from snowflake import connector

from bridge.commands.selftest import run as selftest
from bridge.commands.selftest.cases import CASES
from bridge.commands.selftest.writer import Writer
from bridge.storage.location import locate
from bridge.storage.registry import open_store
from harness.snowflake_account import Account
from harness.snowflake_warehouse import Warehouse

SNOWFLAKE = ["--engine", "snowflake", "--snowflake", "prod"]
SYMLINK_CASES = sum("symlink" in case.formats for case in CASES)


def account_with(warehouse, monkeypatch):
    account = Account(warehouse)
    monkeypatch.setattr(connector, "connect", account.connect)
    return account


def others(run):
    return {(line["case"], line["format"]): line["result"] for line in run.json() if line["result"] != "right"}


def test_both_formats_on_the_vectorized_scanner(bucket, cli, monkeypatch):
    account = account_with(Warehouse("vectorized", {"volume": bucket}), monkeypatch)
    boto3.client("s3").put_object(Bucket=bucket[5:], Key="scratch/theirs", Body="")
    run = cli("selftest", f"{bucket}/scratch/", *SNOWFLAKE, "--json")
    assert others(run) == {("deletion vectors", "symlink"): "refused", ("column mapping", "symlink"): "refused"}
    assert (run.status, account.objects, account.schemas) == (0, {}, set())
    assert [item["Key"] for item in boto3.client("s3").list_objects_v2(Bucket=bucket[5:])["Contents"]] == [
        "scratch/theirs"
    ]


def test_it_finds_the_nulls_that_the_default_scanner_drops(tmp_path, cli, monkeypatch):
    account_with(Warehouse("default", {"s3://lake": tmp_path}), monkeypatch)
    run = cli("selftest", tmp_path, "--read-as", "s3://lake", "--format", "symlink", *SNOWFLAKE)
    plan, *lines, total = run.out.splitlines()
    assert plan.startswith(f"This creates {SYMLINK_CASES} small tables in file://{tmp_path}/delta_bridge_selftest_")
    assert [line.split("  ")[0] for line in lines if " wrong " in line] == ["an array with a NULL"]
    assert (run.status, total, list(tmp_path.iterdir())) == (1, f"{SYMLINK_CASES - 3} right, 2 refused, 1 wrong", [])


def test_it_cleans_up_when_it_is_interrupted(tmp_path, cli, monkeypatch):
    account = account_with(Warehouse("default", {"s3://lake": tmp_path}), monkeypatch)

    def interrupt_once():
        if len(account.statements) == 20:
            account.observe = lambda: None
            raise KeyboardInterrupt

    account.observe = interrupt_once
    assert cli("selftest", tmp_path, "--read-as", "s3://lake", "--format", "symlink", *SNOWFLAKE).status == 130
    assert (account.objects, account.schemas, list(tmp_path.iterdir())) == ({}, set(), [])


@pytest.mark.parametrize(
    ("words", "status", "text"),
    [
        (["--engine", "athena", "--dry-run"], 0, "This creates"),
        ([], 2, "one --engine"),
        (["--engine", "spark"], 2, "selftest cannot ask spark"),
        (["--engine", "duckdb", "--format", "iceberg", "--trino", "127.0.0.1:9"], 2, "selftest cannot ask duckdb"),
        (["--engine", "redshift"], 2, "Pass it as --redshift"),
        (["--engine", "trino", "--trino", "127.0.0.1:9"], 1, "The engine at 127.0.0.1 failed"),
    ],
)
def test_nothing_is_created_unless_it_can_start(tmp_path, cli, words, status, text):
    run = cli("selftest", tmp_path, *words)
    assert (run.status, text in run.out + run.err, list(tmp_path.iterdir())) == (status, True, [])


@pytest.mark.parametrize("case", [case for case in CASES if not case.rewrite], ids=lambda case: case.title)
def test_deltalake_reads_the_rows_that_a_case_expects(table, case):
    writer = Writer(open_store(locate(table.uri), {}))
    for _ in case.write(writer):
        writer.commit()

    def select(row, value):
        for name in value.names:
            row = row and row[name]
        if row is not None and value.key is not None:
            return row[value.key] if isinstance(value.key, int) else dict(row)[value.key]
        return row.replace(tzinfo=None) if row and value.type == "timestamp" else row

    found = sorted([select(row, value) for value in case.selected] for row in table.read().to_pylist())
    assert found == list(map(list, case.rows))


@pytest.mark.parametrize(
    ("title", "in_footer"),
    [
        ("files outside the table's location", "int64 field_id=2 a;"),
        ("files with no field ids", "int64 field_id=-1 a;"),
        ("INT96 timestamps", "int96 field_id=2 a;"),
        ("timestamps in milliseconds", "timeUnit=milliseconds"),
        ("an array under column mapping", "int64 field_id=-1 element;"),
        ("a map under column mapping", "int64 field_id=-1 value;"),
        ("elements named item", "int64 field_id=3 item;"),
    ],
)
def test_a_cases_file_has_what_the_case_asks_about(table, title, in_footer):
    (case,) = [case for case in CASES if case.title == title]
    list(case.write(Writer(open_store(locate(table.uri), {}))))
    (file,) = table.path.glob("*.parquet")
    assert in_footer in str(pq.ParquetFile(file).schema)


def test_a_refresh_that_snowflake_rejects_is_a_verdict_and_not_the_end(bucket, cli, monkeypatch):
    def reject(old, new):
        raise connector.ProgrammingError("A file is gone.")

    account_with(Warehouse("vectorized", {"volume": bucket}), monkeypatch)
    monkeypatch.setattr("harness.snowflake_warehouse.check_refresh", reject)
    titles = ["files with no field ids", "files that vanish", "INT96 timestamps"]
    monkeypatch.setattr(selftest, "CASES", [case for title in titles for case in CASES if case.title == title])
    run = cli("selftest", f"{bucket}/scratch", "--format", "iceberg", *SNOWFLAKE, "--json")
    assert [line["result"] for line in run.json()] == ["right", "wrong", "right"]
