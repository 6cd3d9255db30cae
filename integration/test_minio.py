"""S3 as MinIO has it. Its races are in `test_races.py`."""

import boto3
import pytest

import bridge
from bridge.storage.location import locate
from bridge.storage.registry import open_store
from harness.proxy import Reply, proxy
from tests.storage.suite import StoreSuite

NO_CHECKSUM = (
    b"<Error><Code>InvalidRequest</Code><Message>Content-MD5 OR x-amz-checksum- HTTP header is required for Put Object"
    b" requests with Object Lock parameters</Message></Error>"
)


class TestMinio(StoreSuite):
    @pytest.fixture
    def store(self, minio_bucket):
        return open_store(locate(f"{minio_bucket}/root"), {})

    def test_a_write_that_expects_a_file_that_is_gone(self, store):
        """Unlike S3, MinIO lets `If-Match` pass on an absent key, so a late write can bring back a deleted file."""
        tag = store.write("top/one/file", b"1")
        store.write("top/two/file", b"2", tag)
        assert store.read("top/two/file").data == b"2"


def test_a_bucket_under_object_lock(events, minio, minio_bucket):
    """MinIO checks a checksum but does not ask for one, so the proxy does."""
    s3, locked = boto3.client("s3"), f"{minio_bucket}-locked"
    s3.create_bucket(Bucket=locked[5:], ObjectLockEnabledForBucket=True)
    rule = {"ObjectLockEnabled": "Enabled", "Rule": {"DefaultRetention": {"Mode": "GOVERNANCE", "Days": 1}}}
    s3.put_object_lock_configuration(Bucket=locked[5:], ObjectLockConfiguration=rule)

    def like_s3(request, forward):
        lacks_checksum = request.method == "PUT" and "x-amz-checksum-sha256" not in request.headers
        return Reply(400, NO_CHECKSUM) if lacks_checksum else forward()

    with proxy(minio) as strict:
        strict.intercept = like_s3
        for _ in range(2):
            bridge.regenerate(events.uri, output=locked, storage_options={"endpoint": strict.url})
            assert events.listed(locked) == events.expected()
            events.add("Oslo").delta.delete("city = 'Lima'")
