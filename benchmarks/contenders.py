"""One run of each tool, and the checks that they wrote the same."""

import hashlib
import os
import shutil
import sys
import tempfile
from compileall import compile_dir
from functools import cache
from pathlib import Path

import boto3

from benchmarks.timing import in_turn, once
from harness.processes import CLI
from harness.release import RELEASES, extract_release
from harness.tables import MANIFESTS, manifests

PEER = [sys.executable, "-c", "import sys, deltalake; deltalake.DeltaTable(sys.argv[1]).generate()"]
OURS = [CLI, "regenerate"]

_scratch = tempfile.TemporaryDirectory()


@cache
def release():
    """Return the last release's command, as `OURS` is this code's."""
    commit, folder = RELEASES[-1], tempfile.mkdtemp(dir=_scratch.name)
    assert extract_release(commit, folder), f"this checkout's history lacks {commit}"
    compile_dir(folder, quiet=True)
    start = f"import sys; sys.path.insert(0, {folder!r}); import bridge.__main__"
    return [sys.executable, "-c", start, "regenerate"]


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
    return {key: _digest("".join(sorted(text.replace("file://", "").split()))) for key, text in manifests(uri).items()}


def written(uri):
    """A digest of each manifest's bytes."""
    return {key: _digest(text) for key, text in manifests(uri).items()}


def _digest(text):
    return hashlib.md5(text.encode()).hexdigest()


def check_against_the_release(uri):
    """Fails unless the manifests that are there now are, to the byte, those of its full run."""
    ours = written(uri)
    afresh(release(), uri)
    assert ours, f"nothing was written for {uri}"
    assert ours == written(uri), f"we and {RELEASES[-1]} disagree on {uri}"


def against_the_peer(uri, rounds, variables=None):
    """Our runs, the peer's and the last release's. Fails unless all three agree."""
    seen = []

    def contender(command):
        def run():
            measured = afresh(command, uri, variables)
            if len(seen) < 2:
                seen.append(listed(uri))
                if command is OURS:
                    check_against_the_release(uri)
            return measured

        return run

    runs = in_turn(rounds, contender(OURS), contender(PEER), contender(release()))
    assert seen[0] == seen[1], f"we and deltalake disagree on {uri}"
    return runs


def upload(log, uri):
    bucket, _, prefix = uri[5:].partition("/")
    client = boto3.client("s3")
    for file in log.path.glob("_delta_log/*"):
        client.upload_file(file, bucket, f"{prefix}/_delta_log/{file.name}")
    return uri
