import distributed
import pytest

import bridge
from harness.actions import delete_rows


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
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
