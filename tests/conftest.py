from collections import defaultdict

import pytest

from bridge.catalogs.metastore.catalog import MetastoreCatalog
from bridge.catalogs.registry import CATALOGS
from harness.memory_metastore import MemoryMetastore


@pytest.fixture
def metastores(monkeypatch):
    """Every `thrift://HOST` is a metastore in memory. These are they, by address."""
    by_address = defaultdict(MemoryMetastore)
    monkeypatch.setitem(CATALOGS, "thrift", lambda options: MetastoreCatalog(by_address[options.catalog]))
    return by_address


@pytest.fixture
def memory(metastores):
    """The one at `thrift://memory`."""
    return metastores["thrift://memory"]
