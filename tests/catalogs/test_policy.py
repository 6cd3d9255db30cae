"""What `policy` prints, against the requests of a table's whole life. moto holds every other test to its actions."""

import json

import boto3
import pytest

import bridge
from harness.policies import Policy
from harness.tables import Table

# AWS checks the first for BatchUpdatePartition, and the second is needed only when a large upload fails.
NOT_SEEN = {"glue:UpdatePartition", "s3:AbortMultipartUpload"}
S3, GLUE = "arn:aws:s3:::", "arn:aws:glue:us-east-1:123456789012:"


@pytest.fixture
def policy(cli, tmp_path):
    def printed(*words, config=None):
        if config:
            (tmp_path / "policy.toml").write_text(config)
            words = [*words, "--config", tmp_path / "policy.toml"]
        run = cli("policy", *words)
        assert run.status == 0, run.err
        found = Policy(json.loads(run.out))
        found.warnings = run.err
        return found

    return printed


@pytest.mark.parametrize("kind", ["listed", "discovered", "discovered, with an output"])
def test_it_allows_every_request_and_no_other_action(kind, policy, bucket, wire, tmp_path):
    table = Table(f"{bucket}/lake/db/events").add("Oslo", "Lima", configuration={"delta.columnMapping.mode": "name"})
    boto3.client("glue").create_database(DatabaseInput={"Name": "theirs"})
    text = (
        f'[defaults]\ncatalog = "glue"\nstorage_options = {{endpoint = "{wire.url}", glue_endpoint = "{wire.url}"}}\n'
    )
    if kind == "listed":
        text += f'[[tables]]\nlocation = "{table.uri}"\nname = "lake_db.events"\n'
    else:
        text += f'[[discover]]\nlocation = "{bucket}/lake"\nname = "lake_{{database}}.{{table}}"\n'
        text += f'output = "{bucket}/bridge/{{table}}"' * ("output" in kind)
    wire.intercept = allowed = policy(config=text)

    def config(**options):
        return bridge.load_config(tmp_path / "policy.toml", **options)

    bridge.register(config(rewrite=True))
    table.add("Oslo").delta.delete("city = 'Lima'")
    bridge.regenerate(config())
    bridge.regenerate(config(atomic=True, grace=0))
    bridge.regenerate(config(format="iceberg"), switch_format=True)
    bridge.gc(config(retain=0))
    assert all(bridge.verify(config(), files=True))
    assert [status.state for status in bridge.status(config())] == ["current"]
    assert bridge.prune(config()) == []
    (entry,) = config()
    assert bridge.unregister(entry, purge=True).deleted

    assert set(allowed.denied) == {("glue:GetTables", f"{GLUE}database/theirs")}
    assert allowed.actions - allowed.used == NOT_SEEN
    for key in ("_delta_log/00000000000000000009.json", "city=Oslo/part-0.parquet"):
        assert not allowed.covers("s3:DeleteObject", f"{S3}{bucket[5:]}/lake/db/events/{key}")
    assert not allowed.covers("s3:GetObject", f"{S3}{bucket[5:]}/lake2/secret")


def test_paths_and_names_stay_text(policy):
    odd = 's3://lake/a*b?/${aws:username}/"x'
    for audience, action in {"bridge": "s3:GetObject", "engine": "s3:GetObject", "bucket": "s3:PutObject"}.items():
        printed = policy(f"{odd}/", "--name", "d*.t?", "--for", audience)
        assert printed.covers(action, f"{S3}{odd[5:]}/file")
        assert not printed.covers(action, f"{S3}{odd[5:].replace('*', 'xx')}/file")
        assert not printed.covers("glue:GetTable", f"{GLUE}table/dd/tt")
        assert printed.covers("glue:GetTable", f"{GLUE}table/d*/t?") == (audience != "bucket")


def test_keys_and_a_queue(policy, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "cn-north-1")
    key = "arn:aws-cn:kms:cn-north-1:123456789012:key/1234"
    words = ["--kms-key", key, "--kms-key", "alias/lake", "--storage-options", "sse_kms_key_id=5678"]
    ours = policy("s3://lake/t", *words, "--queue", "https://sqs.cn-north-1.amazonaws.com.cn/123456789012/commits/")
    by_purpose = {statement["Sid"]: statement for statement in ours.statements}
    assert by_purpose["UseKeys"]["Resource"] == ["arn:aws-cn:kms:*:*:key/5678", key]
    assert by_purpose["UseKeysByAlias"]["Condition"]["ForAnyValue:StringEquals"] == {
        "kms:ResourceAliases": ["alias/lake"]
    }
    assert ours.covers("sqs:DeleteMessage", "arn:aws-cn:sqs:cn-north-1:123456789012:commits")
    assert not any(action.startswith("glue") for action in ours.actions)
    engine = policy("s3://lake/t", *words, "--for", "Engine")
    assert engine.actions == {"s3:ListBucket", "s3:GetBucketLocation", "s3:GetObject", "kms:Decrypt"}


def test_an_engine_reads_the_tables_where_it_sees_them_and_the_output(policy):
    config = """
        [[discover]]
        location = "/mnt/lake"
        name = "{database}.{table}"
        read_as = "s3a://lake/{database}/{table}"
        output = "s3://bridge/out/{table}"
    """
    engine = policy("--for", "engine", config=config)
    for file in ("lake/db/t/part-0.parquet", "bridge/out/db/t/_delta_bridge/iceberg/metadata/v1.metadata.json"):
        assert engine.covers("s3:GetObject", S3 + file)
    assert not engine.covers("s3:GetObject", f"{S3}bridge/other")
    assert engine.covers("glue:GetPartitions", f"{GLUE}table/db/t")


def test_the_bucket_denies_changes_to_all_but_the_writers(policy):
    roles = ["arn:aws:iam::123456789012:role/etl", "arn:aws:iam::123456789012:role/delta-bridge"]
    config = '[[discover]]\nlocation = "s3://lake/warehouse"\n[[tables]]\nlocation = "s3://lake/warehouse/db/t"'
    bucket = policy("--for", "bucket", "--writer", roles[0], "--writer", roles[1], config=config)
    (statement,) = bucket.statements
    assert (statement["Effect"], statement["Principal"], statement["Resource"]) == (
        "Deny",
        "*",
        [f"{S3}lake/warehouse/*"],
    )
    assert (statement["Condition"], bucket.warnings) == ({"ArnNotEquals": {"aws:PrincipalArn": roles}}, "")
    assert "--writer" in policy("--for", "bucket", config=config).warnings
    assert "several buckets" in policy("s3://one/t", "s3://two/t", "--for", "bucket").warnings
    assert "6,144" in policy(*(f"s3://lake/table{number}" for number in range(60))).warnings


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["/local/table"], "do not lie in S3"),
        (["s3://lake/t", "--queue", "commits"], "queue's URL"),
        (["s3://lake/t", "--for", "bucket", "--writer", "etl"], "ARN"),
    ],
)
def test_mistakes_are_named(cli, words, cause):
    run = cli("policy", *words)
    assert (run.status, cause in run.err) == (2, True)


def test_a_glob_warns_that_later_tables_are_not_covered(policy, bucket):
    Table(f"{bucket}/lake/sales/items").add("Oslo")
    config = f'[[discover]]\nlocation = "{bucket}/lake"\nname = "{{database}}.{{table}}"'
    assert "only the tables that match today" in policy("sales.*", config=config).warnings
