"""One run of each tool, and the check that they wrote the same."""

import hashlib
import os
import shutil
import sys
from pathlib import Path

import boto3

from benchmarks.timing import in_turn, once
from harness.processes import CLI
from harness.tables import MANIFESTS, manifests

PEER = [sys.executable, "-c", "import sys, deltalake; deltalake.DeltaTable(sys.argv[1]).generate()"]
OURS = [CLI, "regenerate"]


def unpublish(uri):
    for folder in (MANIFESTS, "_delta_bridge"):
        if uri.startswith("s3://"):
            bucket, _, prefix = uri[5:].partition("/")
            boto3.resource("s3").Bucket(bucket).objects.filter(Prefix=f"{prefix}/{folder}/").delete()
        else:
            shutil.rmtree(Path(uri, folder), ignore_errors=True)
    os.sync()


def afresh(command, uri, variables=None):
    """A full run on a table that has no manifests."""
    unpublish(uri)
    return once([*command, uri], variables)


def listed(uri):
    """A digest of each manifest's lines, in any order. The peer writes local paths with no scheme."""
    return {
        key: hashlib.md5("".join(sorted(text.replace("file://", "").split())).encode()).hexdigest()
        for key, text in manifests(uri).items()
    }


def against_the_peer(uri, rounds, variables=None):
    """Our runs and the peer's. Fails unless they agree."""
    seen = []

    def contender(command):
        def run():
            measured = afresh(command, uri, variables)
            if len(seen) < 2:
                seen.append(listed(uri))
            return measured

        return run

    runs = in_turn(rounds, contender(OURS), contender(PEER))
    assert seen[0], f"nothing was written for {uri}"
    assert seen[0] == seen[1], f"we and deltalake disagree on {uri}"
    return runs


def upload(log, uri):
    bucket, _, prefix = uri[5:].partition("/")
    client = boto3.client("s3")
    for file in log.path.glob("_delta_log/*"):
        client.upload_file(file, bucket, f"{prefix}/_delta_log/{file.name}")
    return uri
