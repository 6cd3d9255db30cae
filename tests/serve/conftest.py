import pytest

from harness.tables import Table


@pytest.fixture
def lake(tmp_path):
    return tmp_path / "lake"


@pytest.fixture
def orders(lake):
    """It is served as `sales.orders`."""
    return Table(lake / "sales/orders").add("Oslo", "Lima")


@pytest.fixture
def s3_orders(bucket):
    return Table(f"{bucket}/lake/sales/orders").add("Oslo", "Lima")


@pytest.fixture
def through_wire(bucket, wire):
    """The words that serve the lake on S3, with our requests going through the proxy."""
    return f"{bucket}/lake", "--storage-options", f"endpoint={wire.url}"
