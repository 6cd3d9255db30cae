"""Symlink manifests, on each shape of table that has a target. Each function yields rows of the report."""

import sys
import time

from benchmarks import floors
from benchmarks.contenders import (
    OURS,
    PEER,
    afresh,
    against_the_peer,
    check_against_the_first_release,
    listed,
    release,
    upload,
)
from benchmarks.logs import Log
from benchmarks.report import Row, at_least, at_most, either
from benchmarks.timing import in_turn, once
from harness.processes import CLI
from harness.proxy import proxy
from harness.tables import MANIFESTS

FLOOR = "Its floor: read two columns, and write as many bytes"


def as_fast(bound, ours, peer):
    return at_least(bound, peer.time / ours.time, "{} times as fast")


def near_the_floor(bound, ours, floor):
    return at_most(bound, ours.time / floor.time, "{} times the floor's time")


def one_commit(log, command=OURS):
    """A contender that appends a file and publishes it."""
    afresh(command, log.uri)
    return lambda: once([*command, log.append().uri])


def million_files(folder, minio):
    large = Log(folder / "large", {"date": 1000}).checkpointed(1_000_000)
    ours, peer, floor = against_the_peer(large.uri, 7, floors.read_and_write(large, 1000))
    checks = [
        either(as_fast(8, ours, peer), near_the_floor(1.3, ours, floor)),
        at_most(0.5, ours.memory / peer.memory, "{} of the memory"),
    ]
    yield Row("Full run, 1,000,000 files in 1,000 partitions", ours, peer, checks, charted=True)
    yield Row(FLOOR, floor)

    small = Log(folder / "small", {"date": 10}).checkpointed(1000)
    commit, small_commit = in_turn(31, one_commit(large), one_commit(small))
    edited = listed(large.uri)
    check_against_the_first_release(large.uri)
    afresh(PEER, large.uri)
    assert edited == listed(large.uri), "our edits and deltalake's full run disagree"
    growth = at_most(1.3, commit.time / small_commit.time, "{} times as long as on 1,000 files")
    yield Row("One commit on those 1,000,000 files", commit, peer, [as_fast(25, commit, peer), growth], charted=True)


def no_partitions(folder, minio):
    log = Log(folder / "flat", {}).checkpointed(1_000_000)
    ours, peer, floor = against_the_peer(log.uri, 7, floors.read_and_write(log, 1))
    yield Row("Full run, 1,000,000 files in no partitions", ours, peer, [as_fast(5, ours, peer)], charted=True)
    yield Row(FLOOR, floor)

    twin = Log(folder / "twin", {}).checkpointed(1_000_000)
    copy = floors.copy_and_rename(twin, folder)
    commit, released, floor = in_turn(21, one_commit(log), one_commit(twin, release()), copy)
    check_against_the_first_release(log.uri)
    checks = [
        at_least(2, released.time / commit.time, "{} times as fast as the first release"),
        at_most(60, commit.memory, "{} MB"),
    ]
    yield Row("One commit on that table", commit, None, checks, f"the first release takes {released.time:.3f} s")
    yield Row("Its floor: copy the manifest, and rename the copy", floor)


def large_commit(folder, minio):
    log = Log(folder / "commit", {"date": 100})
    log.commit(*log.head).append(200_000)
    ours, peer, floor = against_the_peer(log.uri, 15, floors.decode_and_write(log, 100))
    yield Row("Full run, one commit of 200,000 files", ours, peer, [as_fast(2.5, ours, peer)], charted=True)
    yield Row("Its floor: decode two members of each line, and write as many bytes", floor)


def many_partitions(folder, minio):
    many = Log(folder / "many", {"date": 100_000}).checkpointed(1_000_000)
    ours, peer, floor = against_the_peer(many.uri, 3, floors.folders(many, 100_000))
    check = either(as_fast(2, ours, peer), near_the_floor(1.2, ours, floor))
    yield Row("Full run, 1,000,000 files in 100,000 partitions", ours, peer, [check], charted=True)
    yield Row("Its floor: make as many folders and files", floor)

    few = Log(folder / "few", {"date": 1000}).checkpointed(1_000_000)
    commit, few_commit = in_turn(15, one_commit(many), one_commit(few))
    check_against_the_first_release(many.uri)
    check = at_most(2, commit.time / few_commit.time, "{} times as long as on 1,000 partitions")
    yield Row("One commit on that table", commit, None, [check])


def ten_million_files(folder, minio):
    log = Log(folder / "huge", {"date": 1000}).checkpointed(10_000_000)
    others = floors.read_and_write(log, 1000), lambda: afresh(release(), log.uri)
    floor, released, ours = in_turn(5, *others, lambda: afresh(OURS, log.uri))
    assert sum(file.read_bytes().count(b"\n") for file in log.path.glob(f"{MANIFESTS}/*/manifest")) == 10_000_000
    check_against_the_first_release(log.uri)
    checks = [
        at_most(600, ours.memory, "{} MB"),
        at_least(1, released.time / ours.time, "{} times as fast as the first release"),
    ]
    note = f"the first release takes {released.time:.2f} s and {released.memory:,.0f} MB"
    yield Row("Full run, 10,000,000 files in 1,000 partitions", ours, None, checks, note)
    yield Row(FLOOR, floor)


def far_away(folder, minio):
    uri = upload(Log(folder / "far", {"date": 2000}).checkpointed(20_000), "s3://bench/far")
    with proxy(minio) as slow:
        slow.intercept = lambda request, forward: time.sleep(0.02) or forward()
        variables = {"AWS_ENDPOINT_URL": slow.url}
        ours, peer, floor = against_the_peer(uri, 3, floors.uploads(uri, 2000, variables), variables=variables)
    yield Row("Full run, 2,000 partitions on MinIO, 20 ms away", ours, peer, [as_fast(12, ours, peer)], charted=True)
    yield Row("Its floor: upload as many files", floor)


def small_table(folder, minio):
    log = Log(folder / "small", {"date": 10}).checkpointed(1000)
    others = floors.read_and_write(log, 10), lambda: afresh(release(), log.uri)
    ours, peer, floor, released = against_the_peer(log.uri, 21, *others)
    check = at_most(1.6, ours.time / peer.time, "{} times as long")
    note = f"the first release takes {released.time:.3f} s"
    yield Row("Full run, 1,000 files in 10 partitions", ours, peer, [check], note, charted=True)
    yield Row(FLOOR, floor)

    usage, python = in_turn(15, lambda: once([CLI, "--help"]), lambda: once([sys.executable, "-c", "pass"]))
    note = f"Python starts in {python.time:.3f} s"
    yield Row("`delta-bridge --help`", usage, None, [at_most(0.3, usage.time, "{} s")], note)
