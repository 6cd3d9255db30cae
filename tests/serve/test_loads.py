"""A load that succeeds has every commit that was complete when it arrived. Any other load fails, and says why."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bridge
from harness import iceberg
from harness.actions import add, delete_rows, protocol
from harness.processes import listening, wait_until
from harness.proxy import Hold, lists_a_log, s3_error
from harness.serving import path_of, serving
from harness.tables import Table


def ids_of(answer):
    assert answer.status == 200, answer.body
    return iceberg.ids_at(answer.json()["metadata-location"])


def test_a_table_is_followed_through_its_life(lake, orders):
    with serving(lake) as server:
        assert server.ids("sales.orders") == [0, 1]
        assert server.ids("sales.orders") == orders.ids()
        orders.add("Rome").add("Oslo", "Oslo")
        assert server.ids("sales.orders") == orders.ids()
        delete_rows(orders, orders.adds()[-1], [0])
        answer = server.load("SALES.Orders")
        assert ids_of(answer) == orders.ids() == [0, 1, 2, 4]
        assert iceberg.metadata_path(orders).read_bytes() in answer.body
        assert (answer.json()["config"], answer.headers["Cache-Control"]) == ({}, "no-store")

        shutil.rmtree(orders.path / "_delta_log")
        gone = server.load("sales.orders")
        assert (gone.status, gone.json()["error"]["type"]) == (404, "NoSuchTableException")
        assert server.ask("HEAD", path_of("sales.orders")).status == 404
        assert server.catalog().list_namespaces() == []
        orders.add("Bern")
        assert server.ids("sales.orders") == orders.ids() == [5]
        assert "stays published" not in server.log
        assert "not registered" not in server.log


def test_a_refused_or_damaged_table_fails_until_it_is_mended(lake, orders):
    with serving(lake) as server:
        assert server.load("sales.orders").version == 0
        orders.commit(protocol("somethingNew"))
        for _ in range(4):
            refused = server.load("sales.orders")
            assert (refused.status, "somethingNew" in refused.message) == (400, True)
        assert "stays published" not in refused.message
        assert server.catalog().list_tables("sales") == [("sales", "orders")]
        assert server.metric("delta_bridge_up{") == 0
        assert 'state="refused"' in server.ask("GET", "/metrics").body.decode()
        wait_until(lambda: server.log.count("somethingNew") >= 4)
        orders.commit(protocol())
        assert server.load("sales.orders").version == 2
        assert server.metric("delta_bridge_up{") == 1

        commit = orders.add("Rome").path / f"_delta_log/{3:020}.json"
        whole = commit.read_bytes()
        commit.write_bytes(whole[:-30])
        damaged = server.load("sales.orders")
        assert (damaged.status, commit.name in damaged.message) == (400, True)
        commit.write_bytes(whole)
        assert server.ids("sales.orders") == [0, 1, 2]


@pytest.mark.parametrize("damage", ["output", "state", "metadata"])
def test_damage_to_our_own_files_is_mended_by_the_next_load(lake, orders, damage):
    bridge.regenerate(orders.uri, format="iceberg", engine="trino")
    with serving(lake) as server:
        wait_until(lambda: "delta_bridge_up{" in server.ask("GET", "/metrics").body.decode())
        if damage == "output":
            shutil.rmtree(orders.path / "_delta_bridge")
        else:
            file = orders.path / "_delta_bridge/iceberg.json" if damage == "state" else iceberg.metadata_path(orders)
            file.write_bytes(file.read_bytes()[:-9])
        assert server.ids("sales.orders") == [0, 1]


def test_with_no_engine_files_are_judged_for_trino_and_other_readers_get_a_warning(lake):
    for name, settings in {"brotli": {"compression": "brotli"}, "booleans": {"data_page_version": "2.0"}}.items():
        table = Table(lake / name).write({"id": [1], "b": [True]})
        pq.write_table(pa.table({"id": [2], "b": [False]}), table.path / "odd.parquet", **settings)
        table.commit(add("odd.parquet", size=(table.path / "odd.parquet").stat().st_size))
    Table(lake / "nan").write({"id": [1], "p": [float("nan")]}, partition_by=["p"])
    with serving(lake) as server:
        refused = server.load("default.brotli")
        assert (refused.status, "Trino" in refused.message, "--rewrite" in refused.message) == (400, True, True)
        assert (server.ids("default.booleans"), server.load("default.nan").status) == ([1, 2], 200)
        wait_until(lambda: "Java reader" in server.log and "DuckDB would miss" in server.log)
        assert {server.load("default.brotli").status for _ in range(2)} == {400}
        bridge.regenerate(str(lake / "brotli"), rewrite=True)
        server.reload()
        assert server.ids("default.brotli") == [1, 2]
    with serving(lake / "brotli", "--engine", "duckdb", "--no-rewrite") as server:
        assert server.ids("default.brotli") == [1, 2]


def test_a_load_with_nothing_new_takes_three_requests_and_the_lake_may_be_read_only(
    s3_orders, bucket, wire, through_wire
):
    writes = []

    def read_only(request, forward):
        if request.method in ("GET", "HEAD") or request.path.split("/")[2:3] == ["bridge"]:
            return forward()
        writes.append(request.path)
        return s3_error(403, "AccessDenied")

    wire.intercept = read_only
    with serving(*through_wire, "--output", f"{bucket}/bridge/") as server:
        assert ids_of(server.load("sales.orders")) == [0, 1]
        s3_orders.add("Rome")
        answer = server.load("sales.orders")
        assert ids_of(answer) == [0, 1, 2]
        assert answer.json()["metadata"]["location"] == f"{bucket}/bridge/sales/orders/_delta_bridge/iceberg"

        def requests_of_a_load():
            wire.requests.clear()
            assert server.load("sales.orders").body == answer.body
            return [request.method for request in wire.requests]

        wait_until(lambda: requests_of_a_load() == ["GET", "GET", "HEAD"], 10)  # The first `gc` may run beside one.
    assert writes == []


def test_a_store_that_fails_gives_a_503_and_never_an_older_version(s3_orders, wire, through_wire):
    with serving(*through_wire) as server:
        assert server.load("sales.orders").status == 200
        wire.intercept = lambda request, forward: s3_error(403, "AccessDenied")
        failed, unknown = server.load("sales.orders"), server.load("sales.other")
        assert (failed.status, failed.headers["Retry-After"]) == (503, "2")
        assert (unknown.status, "search" in unknown.message) == (503, True)
        assert server.catalog().list_tables("sales") == [("sales", "orders")]
        wire.intercept = None
        assert (server.load("sales.orders").status, server.load("sales.other").status) == (200, 404)


def test_loads_wait_for_a_later_sync_share_it_and_delay_no_other_table(s3_orders, bucket, wire, through_wire):
    Table(f"{bucket}/lake/other").add("Rome")
    with serving(*through_wire) as server, ThreadPoolExecutor(300) as clients:
        server.wait_for_warm_up(2)
        server.load("sales.orders")
        wire.intercept = hold = Hold(lambda request: lists_a_log(request) and "orders" in request.path)
        first = clients.submit(server.load, "sales.orders")
        assert hold.is_holding.wait(20)
        s3_orders.add("Rome")
        later = [clients.submit(server.load, "sales.orders") for _ in range(249)]
        server.wait_for_requests(250)
        one_too_many = server.load("sales.orders")
        assert (one_too_many.status, "250" in one_too_many.message) == (503, True)
        assert server.load("default.other").status == 200
        wire.requests.clear()
        hold.release.set()
        assert (first.result().version, {load.result().version for load in later}) == (0, {1})
        assert len(wire.requests) < 40


@pytest.mark.waits
def test_a_load_past_the_deadline_is_a_503_and_its_sync_goes_on(s3_orders, wire, through_wire):
    with serving(*through_wire) as server:
        server.load("sales.orders")
        s3_orders.add("Rome")
        holds = [Hold(lists_a_log), Hold(lambda request: request.path.endswith("00001.json"))]
        wire.intercept = lambda request, forward: holds[0](request, lambda: holds[1](request, forward))
        with ThreadPoolExecutor() as clients:
            load = clients.submit(server.load, "sales.orders")
            with pytest.raises(TimeoutError):
                load.result(13)  # One request may not take all the time, or the store's client would send it again.
            holds[0].release.set()
            assert (load.result().status, "goes on" in load.result().message) == (503, True)
        holds[1].release.set()
        wait_until(lambda: "published version 1" in server.log)


def test_sigterm_finishes_the_loads_in_hand(s3_orders, wire, through_wire):
    with serving(*through_wire) as server, ThreadPoolExecutor() as clients:
        server.load("sales.orders")
        s3_orders.add("Rome")
        wire.intercept = hold = Hold(lists_a_log)
        loads = [clients.submit(server.load, "sales.orders") for _ in range(2)]
        server.wait_for_requests(2)
        ended = clients.submit(server.stop)
        wait_until(lambda: not listening(server.port))
        hold.release.set()
        assert ([load.result().version for load in loads], ended.result()) == ([1, 1], 0)


@pytest.mark.waits
def test_a_kill_at_any_write_of_a_load_leaves_the_next_one_exact(bucket, wire, through_wire):
    """Each table is stopped at another of a sync's six writes, so that one lease's term serves for all."""
    tables = {f"t{number}": Table(f"{bucket}/lake/t{number}").add("Oslo") for number in range(6)}
    with ThreadPoolExecutor(6) as clients:
        with serving(*through_wire) as server:
            assert {server.load(f"default.{name}").status for name in tables} == {200}
            writes = {name: count() for name in tables}

            def is_last(request):
                name = request.path.split("/")[3] if request.method == "PUT" else ""
                return name in writes and next(writes[name]) == int(name[1])

            holds = {name: Hold(is_last) for name in tables}
            for table in tables.values():
                table.add("Lima")
            wire.intercept = lambda request, forward: next(
                hold(request, forward) for name, hold in holds.items() if f"lake/{name}/" in request.path
            )
            for name in tables:
                clients.submit(server.load, f"default.{name}")
            assert all(hold.is_holding.wait(20) for hold in holds.values())
        wire.intercept = None
        for name, table in tables.items():
            holds[name].release.set()
            table.add("Rome")
        with serving(*through_wire) as server:

            def load(name):
                return wait_until(lambda: (answer := server.load(f"default.{name}")).status != 503 and answer)

            assert list(map(ids_of, clients.map(load, tables))) == [[0, 1, 2]] * 6


def test_two_servers_and_a_hook_share_an_output(lake, orders):
    orders.keep_open()
    with serving(lake) as one, serving(lake) as other, ThreadPoolExecutor() as clients:
        one.load("sales.orders")
        for version in range(1, 16):
            orders.add("Rome")
            loads = [clients.submit(server.load, "sales.orders") for server in (one, other, one, other)]
            location = bridge.regenerate(orders.uri, format="iceberg").metadata_location
            answers = [load.result() for load in loads]
            assert {(answer.version, answer.json()["metadata-location"]) for answer in answers} == {(version, location)}
        assert other.ids("sales.orders") == orders.ids()


def test_it_runs_gc(lake, orders):
    with serving(lake, "--retain", "1s") as server:
        first = server.load("sales.orders").json()["metadata"]["snapshots"][0]["manifest-list"]
        orders.delta.delete("city = 'Lima'")
        assert server.ids("sales.orders") == [0]
        wait_until(lambda: not Path(first.removeprefix("file://")).exists(), 20)
        assert server.ids("sales.orders") == [0]
