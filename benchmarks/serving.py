"""`serve`: what a load costs, how many it answers, and a query through it beside Trino's own Delta connector."""

import datetime as dt
import json
import os
import random
import re
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.logs import Log
from benchmarks.report import Row, at_least, at_most
from harness import servers
from harness.actions import add, metadata, protocol
from harness.engines import engine
from harness.processes import lasting_port, wait_until
from harness.proxy import lists_a_log, proxy
from harness.serving import serving
from harness.tables import Table

TABLES, CLIENTS, MINUTES = 1000, 32, 10
FILES, DAYS = 100_000, 1000


def milliseconds(work):
    started = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - started)


def time_of_load(server, name, link=None):
    def load():
        answer = server.load(name, link=link)
        assert answer.status == 200, answer.body

    return milliseconds(load)


def megabytes(server):
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(server.process.pid)])) / 1024


def serve_a_large_table(folder, minio):
    large = Log(folder / "lake/large", {"date": 1000}).checkpointed(1_000_000)
    Table(folder / "lake/small").add("Oslo")
    with serving(folder / "lake") as server, closing(server.connect()) as link:
        time_of_load(server, "default.small", link)
        beside = []
        while "default.large, iceberg" not in server.log:
            beside.append(time_of_load(server, "default.small", link))
            time.sleep(0.02)
        time.sleep(5)  # The first `gc` follows the warm-up.
        idle = [time_of_load(server, "default.large", link) for _ in range(500)]
        commits = [large.append() and time_of_load(server, "default.large", link) for _ in range(50)]
    for work, times, bound in (("nothing new", idle, 10), ("one commit", commits, 150)):
        checks = [at_most(bound, statistics.median(times), "{} ms at the median")]
        yield Row(f"`serve`: a load with {work}, 1,000,000 files", None, None, checks, f"{max(times):.0f} ms at most")
    note = f"{statistics.median(beside):.0f} ms at the median"
    checks = [at_most(100, statistics.quantiles(beside, n=100)[98], "99 in 100 within {} ms")]
    yield Row("`serve`: a small table's loads during that table's first full run", None, None, checks, note)


def serve_on_minio(folder, minio):
    for name in ("quick", "slow"):  # With real data files, since each load looks again for one that was missing.
        Table(f"s3://bench/served/{name}").add(*(f"City {number}" for number in range(100)))

    def delay(request, forward):
        time.sleep(3 if lists_a_log(request) and "slow" in request.path else 0)
        return forward()

    with proxy(minio) as wire, serving("s3://bench/served", env=os.environ | {"AWS_ENDPOINT_URL": wire.url}) as server:
        server.wait_for_warm_up(2)
        time.sleep(2)
        time_of_load(server, "default.quick")  # The first load of a version also reads its metadata file.
        wire.requests.clear()
        times = [time_of_load(server, "default.quick") for _ in range(100)]
        checks = [at_most(3, len(wire.requests) / len(times), "{} requests")]
        note = f"{statistics.median(times):.0f} ms at the median"
        yield Row("`serve`: a load with nothing new, on MinIO", None, None, checks, note)

        wire.intercept = delay
        with ThreadPoolExecutor(40) as clients:
            slow = [clients.submit(time_of_load, server, "default.slow") for _ in range(40)]
            server.wait_for_requests(40)
            times = []
            while not all(load.done() for load in slow):
                times.append(time_of_load(server, "default.quick"))
        assert min(load.result() for load in slow) > 2500
    checks = [at_most(100, max(times), "{} ms at most")]
    note = f"{statistics.median(times):.0f} ms at the median"
    yield Row("`serve`: loads beside 40 that wait for a sync of 3 s", None, None, checks, note)


def serve_many_tables(folder, minio):
    first = Table(folder / "lake/db/t0").add("Oslo", "Lima")
    for number in range(1, TABLES):
        subprocess.run(["cp", "-r", first.path, folder / f"lake/db/t{number}"], check=True)
    with serving(folder / "lake") as server, ThreadPoolExecutor(CLIENTS) as clients:
        server.wait_for_warm_up(TABLES)
        end = time.monotonic() + 60 * MINUTES

        def keep_loading(seed):
            chance, loads = random.Random(seed), 0
            with closing(server.connect()) as link:
                while time.monotonic() < end:
                    loads += bool(time_of_load(server, f"db.t{chance.randrange(TABLES)}", link))
            return loads

        loads, memory = clients.map(keep_loading, range(CLIENTS)), []
        for _ in range(MINUTES):
            time.sleep(60)
            memory.append(megabytes(server))
        checks = [
            at_least(200, sum(loads) / (60 * MINUTES), "{} loads a second"),
            at_most(400, max(memory), "{} MB"),
            at_most(1.1, memory[-1] / memory[1], "{} times that of the second minute"),
        ]
    yield Row(f"`serve`: {TABLES:,} tables and {CLIENTS} clients, for {MINUTES} minutes", None, None, checks)


def _file_of_one_row(table, row):
    """Write a real data file, and return its `add` action."""
    day = dt.date(2020, 1, 1) + dt.timedelta(row % DAYS)
    file = table.path / f"day={day}/{row}.parquet"
    file.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"id": [row]}), file)
    figures = {"numRecords": 1, "minValues": {"id": row}, "maxValues": {"id": row}, "nullCount": {"id": 0}}
    return add(f"day={day}/{row}.parquet", {"day": str(day)}, size=file.stat().st_size, stats=json.dumps(figures))


def serve_beside_trinos_delta_connector(folder, minio):
    table, port = Table(folder / "lake/db/events"), lasting_port()
    table.commit(protocol(), metadata({"id": "long", "day": "date"}, ["day"]))
    table.commit(*(_file_of_one_row(table, row) for row in range(FILES)))
    table.delta.create_checkpoint()
    delta = {"connector.name": "delta_lake", "delta.register-table-procedure.enabled": "true"}
    delta |= {"hive.metastore": "file", "hive.metastore.catalog.dir": (folder / "metastore").as_uri()}
    filters = {"day and id": "day = DATE '{day}' AND id = {row}", "id alone": "id = {row}"}
    with servers.moto(folder) as aws, serving(folder / "lake", port=port) as server:
        wait_until(lambda: "Ctrl-C" in server.log)
        printed = dict(re.findall(r"(?m)^ +((?:connector|iceberg)\.[\w.-]+)=(.*)", server.log))
        with engine("trino", folder / "trino", aws, more_catalogs={"ours": printed, "delta": delta}) as trino:
            trino.query("CREATE SCHEMA delta.db")
            trino.query(f"CALL delta.system.register_table('db', 'events', '{table.url}')")
            times = {(kind, catalog): [] for kind in filters for catalog in ("ours", "delta")}
            for row, (kind, catalog) in enumerate(list(times) * 40, FILES):
                table.commit(file := _file_of_one_row(table, row))
                condition = filters[kind].format(row=row, **file["add"]["partitionValues"])
                started = time.perf_counter()
                assert trino.query(f"SELECT id FROM {catalog}.db.events WHERE {condition}") == [[row]]
                times[kind, catalog].append(1000 * (time.perf_counter() - started))
    for kind in filters:
        ours, theirs = (statistics.median(times[kind, catalog][10:]) for catalog in ("ours", "delta"))
        note = f"{ours:.0f} ms through `serve`, and {theirs:.0f} ms through Trino's Delta connector"
        work = f"Trino: one row by {kind}, just after a commit, {FILES:,} files"
        yield Row(work, None, None, [at_least(2, theirs / ours, "{} times as fast")], note)
