"""Symlink manifests, on each shape of table that has a target. Each function yields rows of the report."""

import sys
import time

from benchmarks.contenders import (
    OURS,
    PEER,
    afresh,
    against_the_peer,
    check_against_the_release,
    listed,
    release,
    upload,
)
from benchmarks.logs import Log
from benchmarks.report import Row, at_least, at_most, beside_the_release, times_as_fast
from benchmarks.timing import in_turn, once
from harness.processes import CLI
from harness.proxy import proxy
from harness.tables import MANIFESTS

PUBLIC_IMPORTS = 0.075
"""The last release saved so many seconds of start-up by importing pyarrow's private modules, and we do not."""


def full_run(title, uri, rounds, variables=None, *, charted=True):
    """A full run must hold the speed of the last release, apart from those imports."""
    ours, peer, released = against_the_peer(uri, rounds, variables)
    checks = [beside_the_release(ours, released, bound=round(1.1 + PUBLIC_IMPORTS / released.time, 2))]
    return Row(f"Full run, {title}", ours, peer, checks, times_as_fast(ours, peer), charted)


def one_commit(log):
    """A contender that appends a file and publishes it."""
    afresh(OURS, log.uri)
    return lambda: once([*OURS, log.append().uri])


def million_files(folder, minio):
    large = Log(folder / "large", {"date": 1000}).checkpointed(1_000_000)
    full = full_run("1,000,000 files in 1,000 partitions", large.uri, 7)
    yield full._replace(checks=[*full.checks, at_most(0.5, full.ours.memory / full.peer.memory, "{} of the memory")])

    small = Log(folder / "small", {"date": 10}).checkpointed(1000)
    commit, small_commit = in_turn(31, one_commit(large), one_commit(small))
    edited = listed(large.uri)
    check_against_the_release(large.uri)
    afresh(PEER, large.uri)
    assert edited == listed(large.uri), "our edits and deltalake's full run disagree"
    checks = [
        at_least(25, full.peer.time / commit.time, "{} times as fast"),
        at_most(1.3, commit.time / small_commit.time, "{} times as long as on 1,000 files"),
    ]
    yield Row("One commit on those 1,000,000 files", commit, full.peer, checks, charted=True)


def no_partitions(folder, minio):
    log = Log(folder / "flat", {}).checkpointed(1_000_000)
    yield full_run("1,000,000 files in no partitions", log.uri, 7)
    (commit,) = in_turn(21, one_commit(log))
    check_against_the_release(log.uri)
    yield Row("One commit on that table", commit, None, [at_most(60, commit.memory, "{} MB")])


def large_commit(folder, minio):
    log = Log(folder / "commit", {"date": 100})
    yield full_run("one commit of 200,000 files", log.commit(*log.head).append(200_000).uri, 11)


def many_partitions(folder, minio):
    many = Log(folder / "many", {"date": 100_000}).checkpointed(1_000_000)
    yield full_run("1,000,000 files in 100,000 partitions", many.uri, 3)
    few = Log(folder / "few", {"date": 1000}).checkpointed(1_000_000)
    commit, few_commit = in_turn(15, one_commit(many), one_commit(few))
    check_against_the_release(many.uri)
    check = at_most(2, commit.time / few_commit.time, "{} times as long as on 1,000 partitions")
    yield Row("One commit on that table", commit, None, [check])


def ten_million_files(folder, minio):
    log = Log(folder / "huge", {"date": 1000}).checkpointed(10_000_000)
    released, ours = in_turn(3, lambda: afresh(release(), log.uri), lambda: afresh(OURS, log.uri))
    assert sum(file.read_bytes().count(b"\n") for file in log.path.glob(f"{MANIFESTS}/*/manifest")) == 10_000_000
    check_against_the_release(log.uri)
    checks = [at_most(600, ours.memory, "{} MB"), beside_the_release(ours, released)]
    yield Row("Full run, 10,000,000 files in 1,000 partitions", ours, None, checks)


def far_away(folder, minio):
    uri = upload(Log(folder / "far", {"date": 2000}).checkpointed(20_000), "s3://bench/far")
    with proxy(minio) as slow:
        slow.intercept = lambda request, forward: time.sleep(0.02) or forward()
        yield full_run("2,000 partitions on MinIO, 20 ms away", uri, 3, {"AWS_ENDPOINT_URL": slow.url})


def other_shapes(folder, minio):
    commits = Log(folder / "commits", {"date": 100}).one_commit_each(5000)
    yield full_run("5,000 commits and no checkpoint", commits.uri, 7, charted=False)
    deep = Log(folder / "deep", dict.fromkeys("abc", 10)).checkpointed(1_000_000)
    yield full_run("1,000,000 files, three partition columns", deep.uri, 5, charted=False)


def small_table(folder, minio):
    yield full_run("1,000 files in 10 partitions", Log(folder / "small", {"date": 10}).checkpointed(1000).uri, 21)
    usage, python = in_turn(15, lambda: once([CLI, "--help"]), lambda: once([sys.executable, "-c", "pass"]))
    note = f"Python itself starts in {python.time:.3f} s"
    yield Row("`delta-bridge --help`", usage, None, [at_most(0.3, usage.time, "{} s")], note)
