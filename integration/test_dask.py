import distributed
import pytest

import bridge
from harness.actions import delete_rows


def local_cluster(workers):
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    return distributed.LocalCluster(n_workers=workers, threads_per_worker=1, **options)


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(workers=2) as cluster:
        yield cluster


def copies(output):
    return {file.relative_to(output): file.read_bytes() for file in output.glob("_delta_bridge/copies/*/*")}


def test_two_workers_make_the_same_copies_as_threads(table, tmp_path, cluster):
    table.add(*(f"city {n % 8}" for n in range(80)))
    for add in table.adds():
        delete_rows(table, add, [0, 3])
    bridge.regenerate(table.uri, rewrite=True, output=tmp_path / "threads")
    with distributed.Client(cluster) as client:
        assert bridge.regenerate(table.uri, rewrite=True, scheduler=cluster.scheduler_address).copies == 8
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) == 8
    assert copies(table.path) == copies(tmp_path / "threads")
    assert table.listed_ids() == table.ids()


def test_a_workers_error_keeps_its_kind(table, cluster):
    delete_rows(table.add("Oslo"), table.adds()[0], [5])
    with pytest.raises(bridge.LogError, match="rows that the file lacks"):
        bridge.regenerate(table.uri, rewrite=True, scheduler=cluster.scheduler_address)


@pytest.mark.waits
def test_a_cluster_with_no_workers_fails_the_run(table):
    delete_rows(table.add("Oslo", "Oslo"), table.adds()[0], [0])
    with local_cluster(workers=0) as empty, pytest.raises(bridge.BridgeError, match="no workers") as failure:
        bridge.regenerate(table.uri, rewrite=True, scheduler=empty.scheduler_address)
    assert failure.value.code == "cluster_failed"
    assert bridge.regenerate(table.uri, rewrite=True).copies == 1
