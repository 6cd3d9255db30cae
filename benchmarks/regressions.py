"""Time each large shape beside the last release, in one run. No shape may have become more than a tenth slower."""

import time

from benchmarks.contenders import OURS, afresh, release, upload, written
from benchmarks.logs import Log
from benchmarks.report import Row, at_most
from benchmarks.timing import in_turn, once
from harness.actions import remove
from harness.proxy import proxy
from harness.release import RELEASES

LAST = RELEASES[-1]
ICEBERG = ["--format", "iceberg"]


def compared(work, ours, released):
    check = at_most(1.1, ours.time / released.time, "{} times as long")
    return Row(f"Beside the last release: {work}", ours, None, [check], f"{LAST} takes {released}")


def full_runs(work, uri, rounds, flags=(), variables=None):
    """Time full runs in turn. Both must write the same symlink manifests, to the byte."""
    manifests = []

    def contender(command):
        def run():
            measured = afresh([*command, *flags], uri, variables)
            if len(manifests) < 2:
                manifests.append(written(uri))
            return measured

        return run

    ours, released = in_turn(rounds, contender(OURS), contender(release(LAST)))
    assert manifests[0] == manifests[1], f"we and {LAST} disagree on {uri}"
    return compared(work, ours, released)


def commits(work, log, commit=Log.append, commands=None):
    """Time one commit in turn. The table is published already, and by default each builds on the other's state."""
    commands = commands or (OURS, release(LAST))
    contenders = [lambda command=command: once([*command, commit(log).uri]) for command in commands]
    return compared(work, *in_turn(31, *contenders))


def manifests_beside_the_release(folder, minio):
    shapes = {
        "1,000 partitions": ({"date": 1000}, 9),
        "no partitions": ({}, 9),
        "three partition columns": (dict.fromkeys("abc", 10), 9),
        "100,000 partitions": ({"date": 100_000}, 3),
    }
    for title, (levels, rounds) in shapes.items():
        log = Log(folder / title.replace(" ", "_").replace(",", ""), levels).checkpointed(1_000_000)
        yield full_runs(f"full run, 1,000,000 files, {title}", log.uri, rounds)
        yield commits("one commit on that table", log)

    log = Log(folder / "commit", {"date": 100})
    log.commit(*log.head).append(200_000)
    yield full_runs("full run, one commit of 200,000 files", log.uri, 15)
    yield full_runs("full run, 5,000 commits", Log(folder / "commits", {"date": 100}).one_commit_each(5000).uri, 15)
    yield full_runs("full run, 10,000,000 files", Log(folder / "huge", {"date": 1000}).checkpointed(10**7).uri, 5)


def minio_beside_the_release(folder, minio):
    uri = upload(Log(folder / "far", {"date": 2000}).checkpointed(20_000), "s3://bench/far-released")
    with proxy(minio) as slow:
        slow.intercept = lambda request, forward: time.sleep(0.02) or forward()
        yield full_runs("full run, 2,000 partitions, 20 ms away", uri, 3, variables={"AWS_ENDPOINT_URL": slow.url})
    wide = Log(folder / "wide", {"date": 100}, stats_columns=100).checkpointed(200_000)
    yield full_runs("full run on MinIO, statistics for 100 columns", upload(wide, "s3://bench/wide-released"), 9)


def iceberg_beside_the_release(folder, minio):
    log = Log(folder / "large", {"date": 1000}).checkpointed(1_000_000)
    yield full_runs("Iceberg, full run, 1,000,000 files", log.uri, 3, ICEBERG)
    # Each gets an output of its own, since we check anew whatever the last release has published.
    commands = [[*OURS, *ICEBERG, "--output", folder / "ours"], [*release(LAST), *ICEBERG, "--output", folder / "last"]]
    checks = [lambda command=command: once([*command, "--full", log.uri]) for command in commands]
    in_turn(1, *checks)
    yield compared("Iceberg, a full run that finds nothing to change", *in_turn(3, *checks))
    yield commits("Iceberg, an append", log, commands=commands)
    yield commits("Iceberg, a delete", log, lambda log: log.commit(remove(log.old_paths.pop())), commands)
