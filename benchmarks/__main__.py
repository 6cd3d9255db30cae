"""Run the benchmarks, or those that are named. Exits 1 if a target is missed."""

import argparse
import re
import sys
import tempfile
from pathlib import Path

import boto3

from benchmarks import iceberg, serving, shapes, targets, watching
from benchmarks.report import HEADER, chart
from harness import servers
from harness.processes import ROOT, isolate_from_aws

BENCHMARKS = [
    *(targets.million_files, targets.no_partitions, targets.large_commit, targets.many_partitions),
    *(targets.ten_million_files, targets.far_away, targets.other_shapes, targets.small_table),
    *(shapes.wide_checkpoint, shapes.registering, shapes.rewriting),
    *(iceberg.iceberg_at_scale, iceberg.iceberg_five_million_files, iceberg.iceberg_ageing),
    iceberg.iceberg_deletion_vectors,
    *(watching.latency, watching.idle, watching.idle_lake, watching.backlog, watching.status),
    *(serving.serve_a_large_table, serving.serve_on_minio, serving.serve_many_tables),
    serving.serve_beside_trinos_delta_connector,
]
BY_NAME = {benchmark.__name__: benchmark for benchmark in BENCHMARKS}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", help=", ".join(BY_NAME))
parser.add_argument("--update-docs", action="store_true", help="put the figures and the chart in docs/performance.md")
arguments = parser.parse_args()
if set(arguments.names) - BY_NAME.keys() or (arguments.names and arguments.update_docs):
    parser.error("name benchmarks from the list in --help, or none with --update-docs")

rows = []
with tempfile.TemporaryDirectory() as scratch, servers.minio(Path(scratch)) as minio:
    isolate_from_aws(minio)
    boto3.client("s3").create_bucket(Bucket="bench")
    print(HEADER)
    for name in arguments.names or BY_NAME:
        with tempfile.TemporaryDirectory() as folder:
            for row in BY_NAME[name](Path(folder), minio):
                print(row, flush=True)
                rows.append(row)

if arguments.update_docs:
    page, table = ROOT / "docs/performance.md", "\n".join([HEADER, *(row.for_the_manual() for row in rows)])
    page.write_text(re.sub(r"(?m)^\| work \|.*\n(\|.*\n)+", lambda _: f"{table}\n", page.read_text()))
    (ROOT / "docs/performance.svg").write_text(chart(rows))
sys.exit(not all(check.met for row in rows for check in row.checks))
