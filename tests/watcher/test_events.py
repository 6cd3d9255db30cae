"""S3 events, from a queue and in Lambda."""

import json
import os
import threading
from urllib.parse import quote_plus

import boto3
import pytest

import bridge
from bridge.aws_lambda import handler
from harness.backlog import Backlog
from harness.processes import CLI, running, wait_until
from harness.tables import Table


def where(table, file):
    bucket, _, key = table.uri.removeprefix("s3://").partition("/")
    return {"bucket": {"name": bucket}, "object": {"key": quote_plus(f"{key}/{file}", safe="/")}}


def direct(table, file=f"_delta_log/{0:020}.json"):
    return {"Records": [{"eventSource": "aws:s3", "eventName": "ObjectCreated:Put", "s3": where(table, file)}]}


def through_sns(table):
    return {"Type": "Notification", "Message": json.dumps(direct(table))}


def eventbridge(table):
    return {"source": "aws.s3", "detail-type": "Object Created", "detail": where(table, f"_delta_log/{0:020}.json")}


def cloudtrail(table):
    bucket, _, key = table.uri.removeprefix("s3://").partition("/")
    parameters = {"bucketName": bucket, "key": f"{key}/_delta_log/{0:020}.json"}
    detail = {"eventSource": "s3.amazonaws.com", "eventName": "PutObject", "requestParameters": parameters}
    return {"source": "aws.s3", "detail-type": "AWS API Call via CloudTrail", "detail": detail}


def from_sqs(**bodies):
    texts = {key: body if isinstance(body, str) else json.dumps(body) for key, body in bodies.items()}
    return {"Records": [{"eventSource": "aws:sqs", "messageId": key, "body": text} for key, text in texts.items()]}


@pytest.fixture
def config(bucket, tmp_path, monkeypatch):
    file = tmp_path / "bridge.toml"
    file.write_text(f'[[discover]]\nlocation = "{bucket}/ours/"')
    monkeypatch.setenv("BRIDGE_CONFIG", str(file))
    return file


@pytest.mark.parametrize("wrap", [direct, through_sns, eventbridge, cloudtrail])
def test_each_kind_of_message_and_its_duplicate_make_one_sync(bucket, config, wrap, capsys):
    table = Table(f"{bucket}/ours/my table+é").add("Oslo")
    reply = handler(from_sqs(a=wrap(table), b=wrap(table)))
    assert table.listed() == table.expected()
    assert capsys.readouterr().out.count('"outcome": "updated"') == 1
    assert reply == {"batchItemFailures": []}


def test_lambda_reports_just_the_messages_that_failed(bucket, config):
    good, refused, theirs = (Table(f"{bucket}/{path}") for path in ("ours/good", "ours/refused", "theirs/table"))
    good.add("Oslo"), refused.add("\\N"), theirs.add("Oslo")
    event = from_sqs(
        junk="not JSON",
        refused=direct(refused),
        good=direct(good),
        theirs=direct(theirs),
        data=direct(refused, "part-0.parquet"),
        test={"Service": "Amazon S3", "Event": "s3:TestEvent"},
    )
    assert handler(event) == {"batchItemFailures": [{"itemIdentifier": "junk"}, {"itemIdentifier": "refused"}]}
    assert (good.listed(), theirs.listed()) == (good.expected(), {})
    with pytest.raises(bridge.BridgeError):
        handler(direct(refused))


def test_from_a_commit_through_a_bucket_notification_to_glue(s3_table, bucket, name, tmp_path):
    sqs, glue = boto3.client("sqs"), boto3.client("glue")
    queue = sqs.create_queue(QueueName=bucket[5:], Attributes={"VisibilityTimeout": "1"})["QueueUrl"]

    def attributes():
        return sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=["All"])["Attributes"]

    def queued():
        found = attributes()
        return int(found["ApproximateNumberOfMessages"]) + int(found["ApproximateNumberOfMessagesNotVisible"])

    only_commits = {"Key": {"FilterRules": [{"Name": "suffix", "Value": ".json"}]}}
    rule = {"QueueArn": attributes()["QueueArn"], "Events": ["s3:ObjectCreated:*"], "Filter": only_commits}
    boto3.client("s3").put_bucket_notification_configuration(
        Bucket=bucket[5:], NotificationConfiguration={"QueueConfigurations": [rule]}
    )
    sqs.send_message(QueueUrl=queue, MessageBody="not an event")
    s3_table.add("Oslo")
    log = tmp_path / "log"
    command = [CLI, "watch", s3_table.uri, "--queue", queue, "--name", name, "--catalog", "glue"]
    with running(command, log, lambda: "published version 0" in log.read_text()):
        s3_table.add("São Paulo")
        wait_until(lambda: "published version 1" in log.read_text() and queued() == 1)
        partitions = glue.get_partitions(DatabaseName=name.split(".")[0], TableName="events")["Partitions"]
        assert sorted(partition["Values"] for partition in partitions) == [["Oslo"], ["São Paulo"]]
        assert s3_table.listed() == s3_table.expected()
        s3_table.add("\\N")
        wait_until(lambda: "refused" in log.read_text())
        assert wait_until(lambda: queued() == 2, 5)
    assert log.read_text().count("no S3 event") == 1


def test_an_event_cannot_make_a_discovered_table_take_anothers_name(bucket, config, name):
    config.write_text(f'{config.read_text()}\nname = "{name}_{{table}}"\ncatalog = "glue"\nadopt = true')
    tables = [Table(f"{bucket}/ours/{path}").add("Oslo") for path in ("sales/eu", "sales_eu")]
    assert handler(from_sqs(second=direct(tables[1]))) == {"batchItemFailures": [{"itemIdentifier": "second"}]}
    assert tables[1].listed() == {}


@pytest.mark.parametrize("kind", ["pipe", "schedule"])
def test_lambda_takes_a_pipes_list_and_a_schedule(bucket, config, kind):
    table = Table(f"{bucket}/ours/table").add("Oslo")
    scheduled = {"source": "aws.events", "detail-type": "Scheduled Event", "detail": {}}
    assert handler(from_sqs(a=direct(table))["Records"] if kind == "pipe" else scheduled) == {"batchItemFailures": []}
    assert table.listed() == table.expected()


def test_an_event_of_an_unknown_kind_is_not_taken_as_handled(config):
    event = from_sqs(odd={"detail-type": "Something Else", "detail": {}})
    assert handler(event) == {"batchItemFailures": [{"itemIdentifier": "odd"}]}


def test_a_message_stays_hidden_for_as_long_as_its_sync_takes(s3_table, bucket, wire, tmp_path):
    sqs, log, extensions = boto3.client("sqs"), tmp_path / "log", threading.Semaphore(0)
    queue = sqs.create_queue(QueueName=bucket[5:], Attributes={"VisibilityTimeout": "3"})["QueueUrl"]

    def slow_sync(request, forward):
        if request.operation == "ChangeMessageVisibilityBatch":
            extensions.release()
        if request.method == "PUT" and "Lima" in request.path:
            assert all(extensions.acquire(timeout=20) for _ in range(4))
        return forward()

    wire.intercept, variables = slow_sync, os.environ | {"AWS_ENDPOINT_URL": wire.url}
    command = [CLI, "watch", s3_table.add("Oslo").uri, "--queue", queue]
    with running(command, log, lambda: "published version 0" in log.read_text(), env=variables):
        sqs.send_message(QueueUrl=queue, MessageBody=json.dumps(direct(s3_table.add("Lima"))))
        wait_until(lambda: "DeleteMessageBatch" in [request.operation for request in wire.requests])
    batches = [request.json()["Entries"] for request in wire.requests if b"ReceiptHandle" in request.body]
    receipts = [entry["ReceiptHandle"] for batch in batches for entry in batch]
    assert (len(receipts) > 4, len(set(receipts)), s3_table.listed()) == (True, 1, s3_table.expected())


def test_a_commit_does_not_wait_behind_a_backlog_and_messages_go_in_batches(bucket, wire, tmp_path):
    busy, quiet = (Table(f"{bucket}/{name}").add("Oslo") for name in ("busy", "quiet"))
    wire.intercept, log = Backlog(), tmp_path / "log"
    command = [CLI, "watch", busy.uri, quiet.uri, "--queue", f"{wire.url}/123456789012/commits"]
    variables, backlog = os.environ | {"AWS_ENDPOINT_URL": wire.url}, wire.intercept
    with running(command, log, lambda: log.read_text().count("published version 0") == 2, env=variables):
        backlog.send(busy, times=100_000)
        backlog.send(quiet.add("Lima"), version=1)
        wait_until(lambda: "published version 1" in log.read_text() and backlog.deleted > 100)
        assert len(backlog.waiting) > 50_000
    assert quiet.listed() == quiet.expected()
    assert backlog.deleted > 5 * backlog.calls["DeleteMessageBatch"]
    assert "DeleteMessage" not in backlog.calls
