"""Other shapes of table, and other work than manifests."""

import os
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.contenders import OURS, afresh, check_against_the_release, upload
from benchmarks.logs import Log
from benchmarks.report import Row, at_most
from benchmarks.timing import in_turn, once
from harness import servers
from harness.actions import add, deletion_vector, metadata, protocol
from harness.proxy import proxy
from harness.tables import Table


def wide_checkpoint(folder, minio):
    log = Log(folder / "wide", {"date": 100}, stats_columns=100).checkpointed(200_000)
    uri, size = upload(log, "s3://bench/wide"), next(log.path.glob("_delta_log/*.parquet")).stat().st_size
    with proxy(minio) as wire:
        (runs,) = in_turn(3, lambda: afresh(OURS, uri, {"AWS_ENDPOINT_URL": wire.url}))
    check_against_the_release(uri)
    requests = sum("checkpoint.parquet" in request.path for request in wire.requests) // 3
    note = f"fetches {wire.bytes_sent / 3e6:.0f} MB of the checkpoint's {size / 1e6:.0f} MB, in {requests} requests"
    yield Row("Full run, 200,000 files on MinIO, statistics for 100 columns", runs, note=note)


def registering(folder, minio):
    log = Log(folder / "registered", {"date": 10_000}).checkpointed(10_000 + 5)
    with servers.moto(folder) as aws, proxy(aws) as wire:
        names = iter(range(3))
        variables = {"AWS_ENDPOINT_URL": wire.url}
        once([*OURS, log.uri])
        (runs,) = in_turn(
            3, lambda: once([*OURS, log.uri, "--catalog", "glue", "--name", f"d{next(names)}.t"], variables)
        )
    calls = Counter(request.operation for request in wire.requests)
    note = f"{calls.total() // 3} calls, {calls['BatchCreatePartition'] // 3} of them batches"
    yield Row("Registering 10,000 partitions in Glue (moto)", runs, note=note)


def rewriting(folder, minio):
    table, rows = Table(folder / "huge"), 4_000_000
    table.path.mkdir()

    def noise():
        return pa.Array.from_buffers(pa.binary(135), rows, [None, pa.py_buffer(os.urandom(rows * 135))]).cast(
            pa.binary()
        )

    pq.write_table(pa.table({name: noise() for name in "abcd"}), table.path / "huge.parquet", row_group_size=rows)
    vector = deletion_vector(table.path, range(0, rows, 100))
    table.commit(
        protocol("deletionVectors"),
        metadata(dict.fromkeys("abcd", "binary")),
        add("huge.parquet", deletionVector=vector),
    )
    (runs,) = in_turn(3, lambda: afresh([*OURS, "--rewrite"], table.uri))
    assert pq.read_metadata(*table.path.glob("_delta_bridge/copies/*/*")).num_rows == rows * 0.99
    size = (table.path / "huge.parquet").stat().st_size
    yield Row(
        f"Rewriting a {size / 2**30:.1f} GB file of one row group",
        runs,
        None,
        [at_most(500, runs.memory, "{} MB")],
    )
