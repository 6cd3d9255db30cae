"""The Iceberg format: a full run against PyIceberg's writer, and what a commit costs as the table grows and ages."""

import json
import logging
import subprocess
import sys
from pathlib import Path

import boto3
from pyroaring import BitMap64

import bridge
from benchmarks.contenders import OURS, afresh, release, upload
from benchmarks.logs import Log
from benchmarks.report import Row, at_least, at_most, beside_the_release
from benchmarks.timing import in_turn, once
from harness.actions import add, deletion_vector, protocol, remove
from harness.iceberg import manifests_of, metadata_path

ICEBERG = [*OURS, "--format", "iceberg"]
SYNCS = 20_000
DELETED_ROWS = 160_000_000


def iceberg_at_scale(folder, minio):
    large = Log(folder / "large", {"date": 1000}).checkpointed(1_000_000)
    released = [*release(), "--format", "iceberg"]
    before, ours = in_turn(3, lambda: afresh(released, large.uri), lambda: afresh(ICEBERG, large.uri))
    writer = [sys.executable, Path(__file__).with_name("pyiceberg_writer.py"), metadata_path(large), folder / "m.avro"]
    seconds, files = map(float, subprocess.check_output(writer).split())
    assert files == 1_000_000
    checks = [at_least(10, seconds / ours.time, "{} times as fast as that"), at_most(400, ours.memory, "{} MB")]
    checks.append(beside_the_release(ours, before))
    note = f"PyIceberg's writer alone takes {seconds:.1f} s"
    yield Row("Iceberg: full run, 1,000,000 files with statistics", ours, None, checks, note)
    yield Row(
        "Iceberg: a full run that finds nothing to change", *in_turn(3, lambda: once([*ICEBERG, "--full", large.uri]))
    )

    small = Log(folder / "small", {"date": 10}).checkpointed(1000)
    afresh(ICEBERG, small.uri)
    commits = {"an append": Log.append, "a delete": lambda log: log.commit(remove(log.old_paths.pop()))}
    for name, commit in commits.items():
        many, few = in_turn(15, *(lambda log=log, c=commit: once([*ICEBERG, c(log).uri]) for log in (large, small)))
        checks = [at_most(2, many.time / few.time, "{} times as long as on 1,000 files")]
        yield Row(f"Iceberg: {name} on 1,000,000 files", many, None, checks)
    assert bridge.verify(large.uri).ok


def iceberg_five_million_files(folder, minio):
    log = Log(folder / "large", {"date": 1000}).checkpointed(5_000_000)
    released = [*release(), "--format", "iceberg"]
    ours, before = in_turn(3, lambda: afresh(ICEBERG, log.uri), lambda: afresh(released, log.uri))
    checks = [at_most(700, ours.memory, "{} MB"), beside_the_release(ours, before)]
    yield Row("Iceberg: full run, 5,000,000 files", ours, None, checks)


def iceberg_ageing(folder, minio):
    young, old = (Log(folder / name, {"date": 10}).checkpointed(1000) for name in ("young", "old"))
    for log in (young, old):
        afresh(ICEBERG, log.uri)
    logging.getLogger("bridge").setLevel(logging.ERROR)  # The data files are missing on purpose.
    for version, file in enumerate(old.new_files(SYNCS).to_pylist(), old.delta.version() + 1):
        action = {"add": file | {"partitionValues": dict(file["partitionValues"])}}
        (old.path / f"_delta_log/{version:020}.json").write_text(json.dumps(action) + "\n")
        bridge.regenerate(old.uri)
    first, last = in_turn(15, *(lambda log=log: once([*ICEBERG, log.append().uri]) for log in (young, old)))
    checks = [
        at_most(1.5, last.time / first.time, "{} times as long as the first"),
        at_most(1.5, metadata_path(old).stat().st_size / 1e6, "a metadata file of {} MB"),
    ]
    yield Row(f"Iceberg: a commit after {SYNCS:,} syncs", last, None, checks, f"{len(manifests_of(old))} manifests")


def iceberg_deletion_vectors(folder, minio):
    for files in (1, 160):
        log, rows = Log(folder / f"vectors{files}", {}), 2 * DELETED_ROWS // files
        log.commit(protocol("deletionVectors"), log.head[1])
        vector = deletion_vector(log.path, BitMap64(range(0, rows, 2)))
        statistics = json.dumps({"numRecords": rows})
        log.commit(*(add(f"{n}.parquet", stats=statistics, deletionVector=vector) for n in range(files)))
        uri = upload(log, f"s3://bench/{log.path.name}")
        for file in log.path.glob("dv/*"):
            boto3.client("s3").upload_file(file, "bench", str(file.relative_to(folder)))
        (ours,) = in_turn(3, lambda uri=uri: afresh(ICEBERG, uri))
        title = f"Iceberg: {DELETED_ROWS:,} deleted rows in {files} of Delta's vectors, on MinIO"
        yield Row(title, ours, None, [at_most(500, ours.memory, "{} MB")])
