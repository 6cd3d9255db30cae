"""What a sync costs on S3, and what it says when S3 says no."""

import io
import random
from contextlib import suppress

import boto3
import pyarrow.parquet as pq
import pytest

import bridge
from harness.processes import SECRET
from harness.proxy import Reply, s3_error


@pytest.mark.parametrize("partitions", [2, 60])
def test_requests_do_not_grow_with_the_table(s3_table, wire, partitions):
    s3_table.add(*(f"city {n}" for n in range(partitions))).delta.create_checkpoint()
    bridge.regenerate(s3_table.uri)
    assert bridge.regenerate(s3_table.uri, **wire.options).outcome == "unchanged"
    assert [request.method for request in wire.requests] == ["GET", "GET"]

    for commit in (lambda: s3_table.add("city 1"), lambda: s3_table.delta.delete("city = 'city 0'")):
        commit()
        wire.requests.clear()
        assert bridge.regenerate(s3_table.uri, **wire.options).mode == "incremental"
        assert len(wire.requests) == 7
    assert s3_table.listed() == s3_table.expected()


def test_a_full_run_neither_reads_nor_writes_a_manifest_that_is_right(s3_table, wire):
    bridge.regenerate(s3_table.add("Oslo", "Lima").uri)
    assert bridge.regenerate(s3_table.uri, full=True, **wire.options).outcome == "unchanged"
    assert not [request for request in wire.requests if request.method != "GET" or request.path.endswith("/manifest")]


def first_checkpoint(table):
    bucket, _, prefix = table.uri.removeprefix("s3://").partition("/")
    return boto3.resource("s3").Object(bucket, f"{prefix}/_delta_log/{0:020}.checkpoint.parquet")


def test_a_small_checkpoint_takes_one_request(s3_table, wire):
    s3_table.add("Oslo", "Lima").delta.create_checkpoint()
    bridge.regenerate(s3_table.uri, **wire.options)
    assert [request.method for request in wire.requests if request.path.endswith(".checkpoint.parquet")] == ["GET"]
    assert s3_table.listed() == s3_table.expected()


def test_a_large_checkpoint_is_fetched_without_the_columns_that_we_do_not_need(s3_table, wire):
    s3_table.add("Oslo", "Lima").delta.create_checkpoint()
    file = first_checkpoint(s3_table)
    actions, padded = pq.read_table(io.BytesIO(file.get()["Body"].read())), io.BytesIO()
    noise = [random.Random(row).randbytes(2 << 20) for row in range(len(actions))]
    pq.write_table(actions.append_column("other", [noise]), padded)
    file.put(Body=padded.getvalue())

    bridge.regenerate(s3_table.uri, **wire.options)
    assert any(request.path.endswith(".checkpoint.parquet") for request in wire.requests)
    assert wire.bytes_sent < 1 << 20
    assert s3_table.listed() == s3_table.expected()


@pytest.mark.damaged_checkpoint
@pytest.mark.parametrize("kept", [slice(0), slice(100), slice(-100, None)], ids=["nothing", "start", "end"])
def test_a_damaged_checkpoint_is_passed_over(s3_table, kept):
    expected = s3_table.add("Oslo", "Lima").expected()
    s3_table.delta.create_checkpoint()
    file = first_checkpoint(s3_table)
    file.put(Body=file.get()["Body"].read()[kept])
    assert bridge.regenerate(s3_table.uri).warning_codes == ("checkpoint_passed_over",)
    assert s3_table.listed() == expected


def test_throttling_and_lost_replies_are_ridden_out(s3_table, wire):
    chance, failed = random.Random(1), set()

    def flaky(request, forward):
        if (request.path, request.body) in failed or len(failed) > 20:
            return forward()
        failed.add((request.path, request.body))
        if chance.random() < 0.5:
            return s3_error(503, "SlowDown")
        forward()
        return s3_error(500, "InternalError")

    wire.intercept = flaky
    for cities in (["Oslo", "Lima"], ["Oslo"]):
        failed.clear()
        bridge.regenerate(s3_table.add(*cities).uri, **wire.options)
        assert s3_table.listed() == s3_table.expected()


@pytest.mark.parametrize("takes_effect", [False, True])
def test_a_write_whose_connection_closes_is_repeated(s3_table, wire, takes_effect):
    closed = set()

    def hang_up(request, forward):
        if request.method != "PUT" or request.path in closed:
            return forward()
        closed.add(request.path)
        if takes_effect:
            forward()
        raise ConnectionError

    wire.intercept = hang_up
    bridge.regenerate(s3_table.add("Oslo").uri, **wire.options)
    assert (len(closed), s3_table.listed()) == (2, s3_table.expected())


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (s3_error(403, "AccessDenied"), "lack the permission"),
        (s3_error(400, "ExpiredToken"), "expired"),
        (s3_error(400, "KMS.DisabledException"), "KMS key's state"),
        (s3_error(400, "AuthorizationHeaderMalformed"), "another region"),
        (Reply(301, b"<Error><Code>PermanentRedirect</Code></Error>"), "another region"),
        (Reply(403, f"<Error><Code>InvalidToken</Code><Token-0>{SECRET}</Token-0></Error>".encode()), "session token"),
    ],
)
def test_s3_errors_say_what_to_do(s3_table, wire, cli, reply, advice):
    wire.intercept = lambda request, forward: reply
    run = cli("regenerate", s3_table.uri, "--storage-options", f"endpoint={wire.url}")
    assert (run.status, len(run.err.splitlines())) == (1, 2)
    assert advice in run.err
    assert SECRET not in run.err


def test_read_only_credentials_point_to_output(s3_table, wire):
    wire.intercept = lambda request, forward: s3_error(403, "AccessDenied") if request.method == "PUT" else forward()
    with pytest.raises(bridge.StorageError, match=r"(?s)Cannot write.*--output"):
        bridge.regenerate(s3_table.add("Oslo").uri, **wire.options)


def test_a_missing_bucket(aws, cli):
    run = cli("regenerate", "s3://no-such-bucket/table")
    assert run.status == 1
    assert "NoSuchBucket" in run.err


def test_missing_credentials(s3_table, cli, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    run = cli("regenerate", s3_table.uri)
    assert run.status == 1
    assert "no AWS credentials" in run.err


def test_a_writers_options_work_and_never_reach_the_state(s3_table, aws, wire):
    options = {"AWS_ACCESS_KEY_ID": "given", "AWS_SECRET_ACCESS_KEY": "hush-hush", "AWS_ENDPOINT_URL": f"{wire.url}/"}
    bridge.regenerate(s3_table.add("Oslo").uri, storage_options=options | {"AWS_S3_ALLOW_UNSAFE_RENAME": "true"})
    assert all("Credential=given/" in request.headers["Authorization"] for request in wire.requests)
    assert not any(b"hush" in request.body or wire.url.encode() in request.body for request in wire.requests)
    assert s3_table.listed() == s3_table.expected()


@pytest.mark.parametrize("takes_effect", [False, True])
def test_a_failure_of_each_request_in_turn(s3_table, wire, monkeypatch, takes_effect):
    monkeypatch.setattr("bridge.publication.lease.TERM", 1.0)
    bridge.regenerate(s3_table.add("Oslo").keep_open().uri)

    def fail_one(request, forward):
        if len(wire.requests) - 1 != turn:
            return forward()
        if takes_effect:
            forward()
        return s3_error(400, "Injected")

    wire.intercept = fail_one
    for turn in range(7):
        wire.requests.clear()
        with suppress(bridge.StorageError):
            bridge.regenerate(s3_table.add("Oslo").uri, **wire.options)
        assert len(wire.requests) > turn
        bridge.regenerate(s3_table.add("Lima").uri)
        assert s3_table.listed() == s3_table.expected(), f"after request {turn}"
