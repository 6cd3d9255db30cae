"""Glue, on a moto that enforces the API's patterns and limits, and VersionId."""

import json
import random
import time
from collections import Counter
from contextlib import nullcontext
from types import SimpleNamespace

import boto3
import pytest

import bridge
from harness.actions import add, field, metadata, protocol, remove
from harness.proxy import Reply
from harness.tables import Table

SYMLINK = "org.apache.hadoop.hive.ql.io.SymlinkTextInputFormat"


class Glue:
    def __init__(self, name):
        self.client = boto3.client("glue")
        self.database, self.name = name.split(".")

    def table(self):
        return self.client.get_table(DatabaseName=self.database, Name=self.name)["Table"]

    def tables(self):
        return sorted(table["Name"] for table in self.client.get_tables(DatabaseName=self.database)["TableList"])

    def partitions(self):
        pages = self.client.get_paginator("get_partitions").paginate(DatabaseName=self.database, TableName=self.name)
        return {p["Values"][0]: p["StorageDescriptor"]["Location"] for page in pages for p in page["Partitions"]}

    def edit(self, change):
        table = {key: self.table()[key] for key in ("Name", "Parameters", "PartitionKeys", "StorageDescriptor")}
        change(table)
        self.client.update_table(DatabaseName=self.database, TableInput=table)

    def make_by_hand(self, input_format):
        self.client.create_database(DatabaseInput={"Name": self.database})
        storage = {
            "Columns": [{"Name": "id", "Type": "int"}],
            "Location": "s3://old/place",
            "InputFormat": input_format,
        }
        table = {"Name": self.name, "StorageDescriptor": storage, "PartitionKeys": [{"Name": "city", "Type": "string"}]}
        self.client.create_table(DatabaseName=self.database, TableInput=table)
        for city in ("Oslo", "Gone"):
            partition = {"Values": [city], "StorageDescriptor": storage}
            self.client.create_partition(DatabaseName=self.database, TableName=self.name, PartitionInput=partition)


@pytest.fixture
def glue(aws, name):
    return Glue(name)


@pytest.fixture
def register(name, wire):
    return lambda table, **options: bridge.regenerate(table.uri, name=name, catalog="glue", **wire.options, **options)


def glue_error(code):
    return Reply(400, json.dumps({"__type": code, "Message": "injected"}).encode())


def test_2500_partitions_with_throttling_and_partial_failures(table, glue, register, wire):
    chance, injected = random.Random(3), Counter()

    def unreliable(request, forward):
        field = {"BatchCreatePartition": "PartitionInputList", "BatchDeletePartition": "PartitionsToDelete"}.get(
            request.operation
        )
        if field and injected["throttled"] < 3 and chance.random() < 0.2:
            injected["throttled"] += 1
            return glue_error("ThrottlingException")
        body = request.json()
        if not field or len(body[field]) < 20 or chance.random() < 0.5:
            return forward()
        injected["partial"] += 1
        failed, body[field] = body[field][:7], body[field][7:]
        errors = json.loads(forward(json.dumps(body).encode()).body).get("Errors", [])
        errors += [
            {"PartitionValues": item["Values"], "ErrorDetail": {"ErrorCode": "InternalServiceException"}}
            for item in failed
        ]
        return Reply(200, json.dumps({"Errors": errors}).encode())

    wire.intercept = unreliable
    table.commit(
        protocol(), metadata({"id": "long", "n": "long"}, ["n"]), *(add(f"n={n}/f", {"n": str(n)}) for n in range(2500))
    )
    register(table)
    assert glue.partitions() == {str(n): f"{table.url}/_symlink_format_manifest/n={n}" for n in range(2500)}
    assert register(table, full=True).outcome == "unchanged"
    register(table.commit(*(remove(f"n={n}/f") for n in range(200))))
    assert set(glue.partitions()) == {str(n) for n in range(200, 2500)}
    assert injected["throttled"] == 3
    assert injected["partial"] > 5


def test_one_commit_lists_no_partitions_and_archives_nothing(events, glue, register, wire):
    register(events, catalog_id="123456789012")
    wire.requests.clear()
    register(events.add("Rome"), catalog_id="123456789012")
    assert [request.operation for request in wire.requests] == ["GetTable", "BatchCreatePartition", "UpdateTable"]
    assert {request.json()["CatalogId"] for request in wire.requests} == {"123456789012"}
    assert wire.requests[-1].json()["SkipArchive"] is True


def test_what_others_set_is_kept_even_in_a_race(events, glue, register, wire):
    register(events)

    def annotate(table):
        table["Parameters"]["owner"] = "finance"
        table["StorageDescriptor"]["Columns"][0]["Comment"] = "theirs"

    def edit_first(request, forward):
        if request.operation == "UpdateTable":
            wire.intercept = None
            glue.edit(annotate)
        return forward()

    wire.intercept = edit_first
    register(events.write({"id": [9], "city": ["Oslo"], "x": [1.5]}, schema_mode="merge"))
    assert glue.table()["Parameters"]["owner"] == "finance"
    assert glue.table()["StorageDescriptor"]["Columns"] == [
        {"Name": "id", "Type": "bigint", "Comment": "theirs"},
        {"Name": "x", "Type": "double"},
    ]


def test_the_catalog_catches_up_after_runs_that_named_none(events, glue, register, name, cli):
    register(events)
    events.add("Rome").delta.delete("city = 'Lima'")
    assert name in bridge.regenerate(events.uri).warnings[0]
    assert "add partitions" in bridge.verify(events.uri, name=name, catalog="glue").problems[0]
    (status,) = cli("status", events.uri, "--name", name, "--catalog", "glue", "--json").json()
    assert (status["published"], status["catalog_version"]) == (2, 0)
    assert register(events.add("Bern")).mode == "incremental"
    assert set(glue.partitions()) == {"Oslo", "Rome", "Bern"}


@pytest.mark.parametrize("operation", ["GetTable", "BatchCreatePartition", "BatchDeletePartition", "UpdateTable"])
def test_a_failure_never_leaves_a_partition_without_its_manifest(events, glue, register, wire, operation):
    register(events)
    events.add("Rome").delta.delete("city = 'Lima'")
    wire.intercept = lambda request, forward: (
        glue_error("AccessDeniedException") if request.operation == operation else forward()
    )
    with pytest.raises(bridge.CatalogError, match="AccessDenied"):
        register(events)
    assert set(glue.partitions()) <= {partition[0][1] for partition in events.listed()}
    wire.intercept = None
    register(events)
    assert (set(glue.partitions()), events.listed()) == ({"Oslo", "Rome"}, events.expected())


def test_a_lasting_failure_inside_a_200_reply_is_reported(events, register, wire):
    errors = {
        "Errors": [{"PartitionValues": ["Oslo"], "ErrorDetail": {"ErrorCode": "ResourceNumberLimitExceededException"}}]
    }
    wire.intercept = lambda r, forward: Reply(200, json.dumps(errors).encode()) if "Batch" in r.operation else forward()
    with pytest.raises(bridge.CatalogError, match=r"Oslo.*LimitExceeded"):
        register(events)


@pytest.mark.parametrize(("input_format", "adopt"), [(SYMLINK, False), ("MapredParquetInputFormat", True)])
def test_a_table_of_someone_elses_is_left_alone(events, glue, register, cli, name, input_format, adopt):
    glue.make_by_hand(input_format)
    before = glue.table()
    with pytest.raises(bridge.CatalogError, match="not made by Delta Bridge"):
        register(events, adopt=adopt)
    assert cli("unregister", events.uri, "--name", name).status == 1
    assert (glue.table(), events.listed()) == (before, {})


def test_an_adopted_table_is_corrected_and_later_released(events, glue, register, cli, name):
    glue.make_by_hand(SYMLINK)
    register(events, adopt=True)
    assert glue.partitions() == {
        city: f"{events.url}/_symlink_format_manifest/city={city}" for city in ("Oslo", "Lima")
    }
    register(events.add("Rome"))
    assert "release" in cli("unregister", events.uri, "--name", name).out
    assert glue.table()["Parameters"] == {"EXTERNAL": "TRUE"}


def test_one_name_serves_one_table(events, register, tmp_path):
    register(events)
    with pytest.raises(bridge.CatalogError, match=f"serves {events.url}"):
        register(Table(tmp_path / "other").add("Rome"))


def test_unregister_drops_the_table_and_no_file(events, glue, cli, name):
    assert cli("register", events.uri, "--name", name.upper()).status == 0
    assert cli("unregister", events.uri, "--name", name, "--dry-run").status == 0
    assert glue.tables() == ["events"]
    assert cli("unregister", events.uri, "--name", name).status == 0
    assert (glue.tables(), events.listed()) == ([], events.expected())
    assert bridge.regenerate(events.add("Rome").uri).warnings == ()


def test_atomic_waits_for_the_grace_and_switches_in_one_call(events, glue, register, wire, monkeypatch):
    waits = []
    monkeypatch.setattr("bridge.catalogs.metastore.switch.time", SimpleNamespace(sleep=waits.append, time=time.time))
    register(events, atomic=True)
    register(events.add("Rome"))
    assert register(events).outcome == "unchanged"
    wire.requests.clear()
    register(events.add("Bern"), grace="10m")
    assert [round(wait, -2) for wait in waits] == [600]
    changed = [
        r.json().get("TableName") or r.json()["TableInput"]["Name"] for r in wire.requests if r.operation != "GetTable"
    ]
    assert changed == ["events__a", "events__a", "events"]
    register(events, atomic=False)
    assert (glue.tables(), set(glue.partitions())) == (["events"], {"Oslo", "Lima", "Rome", "Bern"})


def test_verify_and_a_full_run_cover_the_side_in_use(events, register, name):
    register(events, atomic=True, grace=0)
    (events.path / "_delta_bridge/a/city=Oslo/manifest").write_text("")
    assert not bridge.verify(events.uri, name=name, catalog="glue")
    register(events, full=True, grace=0)
    assert bridge.verify(events.uri, name=name, catalog="glue")
    register(events.add("Rome"), grace=0)
    assert (events.path / "_delta_bridge/a/city=Oslo/manifest").read_text().split() == events.expected()[
        ("city", "Oslo"),
    ]


def test_for_redshift_text_is_as_wide_as_it_can_be(table, glue, register):
    register(table.commit(protocol(), metadata({"text": "string", "tiny": "byte"})), engine="redshift")
    assert [column["Type"] for column in glue.table()["StorageDescriptor"]["Columns"]] == ["varchar(65535)", "smallint"]


def test_a_wider_type_of_text_does_not_rebuild_the_table_and_lose_its_grants(events, register, wire):
    register(events)
    register(events, engine="redshift")
    assert "DeleteTable" not in [request.operation for request in wire.requests]


@pytest.mark.parametrize("format", ["symlink", "iceberg"])
def test_lake_formation_is_told_where_the_data_lies(s3_table, bucket, glue, register, format):
    register(s3_table.add("Oslo"), format=format, output=f"{bucket}/out")
    partitions = glue.client.get_partitions(DatabaseName=glue.database, TableName=glue.name)["Partitions"]
    for entry in (glue.table(), *partitions):
        assert entry["StorageDescriptor"]["AdditionalLocations"] == [s3_table.uri, f"{bucket}/out"]


@pytest.mark.parametrize("code", ["ConcurrentModificationException", "OperationTimeoutException"])
def test_a_whole_call_that_fails_for_now_is_repeated(events, glue, register, wire, code):
    failed = set()

    def once_each(request, forward):
        if request.operation in failed or request.operation == "UpdateTable":
            return forward()
        failed.add(request.operation)
        return glue_error(code)

    wire.intercept = once_each
    register(events)
    assert (set(glue.partitions()), "BatchCreatePartition" in failed) == ({"Oslo", "Lima"}, True)


@pytest.mark.parametrize("text", ["line one\nline two", "表" * 200])
def test_a_comment_that_glue_would_reject_is_made_to_fit(table, glue, register, text):
    table.commit(protocol(), metadata([field("id", "long", {"comment": text})], description=text))
    register(table)
    (column,) = glue.table()["StorageDescriptor"]["Columns"]
    assert column["Comment"] == text.replace("\n", " ")[:85]
    assert f"COMMENT '{column['Comment']}'" in bridge.ddl(table.uri, engine="athena", name="a.b")
    with pytest.raises(glue.client.exceptions.ClientError, match="CommentString"):
        glue.edit(lambda entry: entry["StorageDescriptor"]["Columns"][0].update(Comment=text))


@pytest.mark.parametrize(
    ("kind", "values", "fails"),
    [("integer", ["1", "2"], False), ("integer", ["1", None], True), ("double", ["1"], True)],
)
def test_we_warn_just_where_glue_cannot_filter_partitions(table, glue, register, kind, values, fails):
    files = (add(f"{number}.parquet", {"n": value}) for number, value in enumerate(values))
    result = register(table.commit(protocol(), metadata({"id": "long", "n": kind}, ["n"]), *files), engine="presto")
    assert ("engine_limit" in result.warning_codes) == fails
    with pytest.raises(glue.client.exceptions.ClientError) if fails else nullcontext():
        glue.client.get_partitions(DatabaseName=glue.database, TableName=glue.name, Expression="n = 1")


def test_a_partition_index_that_rejects_a_null_is_named_as_the_cause(events, register, wire):
    detail = {"ErrorCode": "InvalidInputException", "ErrorMessage": "The value does not fit the partition index."}
    errors = json.dumps({"Errors": [{"PartitionValues": ["Oslo"], "ErrorDetail": detail}]}).encode()
    wire.intercept = lambda request, forward: Reply(200, errors) if "Batch" in request.operation else forward()
    with pytest.raises(bridge.CatalogError, match="Delete the index"):
        register(events)


@pytest.mark.parametrize(("options", "warns"), [({}, True), ({"engine": "athena"}, False)])
def test_a_view_for_no_named_engine_says_which_catalog_it_names(events, register, options, warns):
    assert ("--engine athena" in "".join(register(events, atomic=True, **options).warnings)) == warns


def test_throttling_that_lasts_is_not_blamed_on_the_credentials(events, register, wire, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    wire.intercept = lambda request, forward: glue_error("ThrottlingException")
    with pytest.raises(bridge.CatalogError) as raised:
        register(events)
    assert "rate of requests" in raised.value.remedy
