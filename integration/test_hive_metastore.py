from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from pymetastore.hive_metastore import ttypes

import bridge
from bridge.catalogs.metastore.hive import HiveMetastore
from harness import servers
from harness.memory_metastore import name_of
from harness.processes import free_port, wait_until
from tests.catalogs.suite import MetastoreSuite


class TestHive(MetastoreSuite):
    @pytest.fixture
    def metastore(self, metastore):
        with closing(HiveMetastore(metastore)) as client:
            yield client


def test_an_iceberg_pointer_waits_for_a_writers_lock_and_breaks_one_that_we_left(events, name, tmp_path):
    def lock(user):
        component = ttypes.LockComponent(3, 2, *name.split("."), operationType=ttypes.DataOperationType.NO_TXN)
        return client.lock(ttypes.LockRequest([component], user=user, hostname="here")).lockid

    with (
        servers.hive_metastore(tmp_path, free_port(), with_locks=True) as url,
        closing(HiveMetastore(url)) as metastore,
    ):
        client, options = metastore._client, {"format": "iceberg", "name": name, "catalog": url}
        bridge.regenerate(events.uri, **options)
        lock("delta-bridge")
        bridge.regenerate(events.add("Rome").uri, **options)
        theirs = lock("trino")
        with ThreadPoolExecutor() as pool:
            sync = pool.submit(bridge.regenerate, events.add("Bern").uri, **options)
            wait_until(lambda: len(client.show_locks(ttypes.ShowLocksRequest()).locks) == 2)
            assert metastore.get(name_of(name)).spec.parameters["delta_bridge.version"] == "1"
            client.unlock(ttypes.UnlockRequest(theirs))
        assert metastore.get(name_of(name)).spec.parameters["metadata_location"] == sync.result().metadata_location
        assert not client.show_locks(ttypes.ShowLocksRequest()).locks
