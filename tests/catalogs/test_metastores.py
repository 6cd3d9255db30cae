import pytest

from bridge.catalogs.metastore.glue import Glue
from harness.memory_metastore import MemoryMetastore
from tests.catalogs.suite import MetastoreSuite


class TestMemory(MetastoreSuite):
    @pytest.fixture
    def metastore(self):
        return MemoryMetastore()


class TestGlue(MetastoreSuite):
    @pytest.fixture
    def metastore(self, aws):
        return Glue("", {})
