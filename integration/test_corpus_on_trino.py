"""Trino, through Glue and S3, returns what `deltalake` reads from each public table that has rows."""

import json
import re
import tarfile

import boto3
import pyarrow as pa
import pytest

import bridge
from harness.processes import ROOT
from harness.tables import Table
from harness.values import from_arrow

EXPECTED = ROOT.parent / "shared/corpus/expected.json"
CORPUS = json.loads(EXPECTED.read_text()) if EXPECTED.exists() else {"no corpus": {"rows": 1}}

# Columns that we refuse by name, and leave out here.
SKIPPED = {}
# Tables on which the comparison cannot be made, each with its cause.
EXCEPTIONS = {}


@pytest.fixture(scope="session")
def corpus(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    with tarfile.open(shared / "corpus/tables.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def publish(corpus, bucket, name, key):
    client = boto3.client("s3")
    for file in (corpus / key).rglob("*"):
        if file.is_file() and "_symlink_format_manifest" not in file.parts:
            client.put_object(Bucket=bucket[5:], Key=f"t/{file.relative_to(corpus / key)}", Body=file.read_bytes())
    options = {"rewrite": bool(CORPUS[key]["needs"]), "skip_column": SKIPPED.get(key, [])}
    bridge.regenerate(f"{bucket}/t", name=name, catalog="glue", engine="trino", **options)


@pytest.mark.parametrize("key", [key for key, facts in CORPUS.items() if facts.get("rows") and key not in EXCEPTIONS])
def test_same_values(corpus, bucket, name, trino, key):
    publish(corpus, bucket, name, key)
    data = Table(corpus / key).read().drop_columns(SKIPPED.get(key, []))
    assert trino.rows(f"hive.{name}", data.schema) == from_arrow(data)
