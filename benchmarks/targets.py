"""The figures that we hold ourselves to. Each function yields rows: work, ours, the peer's, and a verdict."""

import shutil
import sys
import time
from pathlib import Path

from benchmarks.contenders import OURS, PEER, afresh, against_the_peer, listed, upload
from benchmarks.logs import Log
from benchmarks.report import Row, at_least, at_most
from benchmarks.timing import in_turn, once
from harness.processes import CLI
from harness.proxy import proxy
from harness.tables import MANIFESTS


def full_and_incremental(folder, minio):
    large = Log(folder / "large", {"date": 1000}).checkpointed(1_000_000)
    ours, peer = against_the_peer(large.uri, 7)
    checks = [
        at_least("speed-up", peer.time / ours.time, 5),
        at_most("share of memory", ours.memory / peer.memory, 0.5),
    ]
    yield Row("Full run, 1,000,000 files in 1,000 partitions", ours, peer, checks, charted=True)

    size = sum(file.stat().st_size for file in large.path.glob(f"{MANIFESTS}/*/manifest"))

    def floor():
        shutil.rmtree(folder / "floor", ignore_errors=True)
        checkpoint = next(large.path.glob("_delta_log/*.parquet"))
        return once([sys.executable, Path(__file__).with_name("floor.py"), checkpoint, folder / "floor", 1000, size])

    yield Row("Its floor: start Python, read two columns, write the same bytes", *in_turn(7, floor))

    small = Log(folder / "small", {"date": 10}).checkpointed(1000)
    few, few_peer = against_the_peer(small.uri, 15)
    yield Row(
        "Full run, 1,000 files", few, few_peer, [at_most("share of time", few.time / few_peer.time, 2)], charted=True
    )

    for log in (large, small):
        afresh(OURS, log.uri)
    contenders = (lambda: once([*OURS, large.append().uri]), lambda: once([*OURS, small.append().uri]))
    commit, small_commit, python = in_turn(31, *contenders, lambda: once([sys.executable, "-c", "pass"]))
    edited = listed(large.uri)
    afresh(PEER, large.uri)
    assert edited == listed(large.uri), "our edits and deltalake's full run disagree"
    checks = [
        at_least("speed-up", peer.time / commit.time, 25),
        at_most("over 1,000 files", commit.time / small_commit.time, 1.3),
    ]
    yield Row("One commit at 1,000,000 files", commit, peer, checks, charted=True)
    yield Row("One commit at 1,000 files", small_commit)
    yield Row("Its floor: start Python", python)

    (usage,) = in_turn(15, lambda: once([CLI, "--help"]))
    yield Row("`delta-bridge --help`", usage, None, [at_most("seconds", usage.time, 0.3)])


def scaling(folder, minio):
    before = None
    for files in (100_000, 1_000_000, 10_000_000):
        log = Log(folder / str(files), {"date": 1000}).checkpointed(files)
        (runs,) = in_turn(5, lambda uri=log.uri: afresh(OURS, uri))
        assert sum(file.read_bytes().count(b"\n") for file in log.path.glob(f"{MANIFESTS}/*/manifest")) == files
        checks = []
        if before:
            checks = [
                at_most("growth in time", runs.time / before.time, 12),
                at_most("in memory", runs.memory / before.memory, 12),
            ]
        yield Row(f"Scaling: {files:,} files in 1,000 partitions", runs, None, checks)
        before = runs
        shutil.rmtree(log.path)


def far_away(folder, minio):
    uri = upload(Log(folder / "far", {"date": 2000}).checkpointed(20_000), "s3://bench/far")
    with proxy(minio) as slow:
        slow.intercept = lambda request, forward: time.sleep(0.02) or forward()
        ours, peer = against_the_peer(uri, 3, {"AWS_ENDPOINT_URL": slow.url})
    checks = [at_least("speed-up", peer.time / ours.time, 5)]
    yield Row("Full run, 2,000 partitions on MinIO, 20 ms added", ours, peer, checks, charted=True)
