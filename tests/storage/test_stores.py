import uuid

import boto3
import fsspec
import pytest

import bridge
from bridge.storage.filesystem import FilesystemStore
from bridge.storage.location import locate
from bridge.storage.registry import open_store
from bridge.storage.s3 import S3Store
from bridge.storage.store import ABSENT, Conflict
from harness.tables import Table, manifests
from tests.storage.suite import StoreSuite


class TestLocal(StoreSuite):
    @pytest.fixture
    def store(self, tmp_path):
        return open_store(locate(tmp_path / "root"), {})

    def test_writes_files_together(self, store):
        tag = store.write("top/old/file", b"0")
        store.write("top/taken/other", b"0")
        writes = [("top/new/deep/file", b"1", ABSENT), ("top/old/file", b"2", tag), ("top/taken/file", b"3", ABSENT)]
        store.write_together(iter(writes))
        assert [store.read(key).data for key, _, _ in writes] == [b"1", b"2", b"3"]

    @pytest.mark.parametrize("expect", [ABSENT, "another"])
    def test_a_conflict_among_files_written_together_leaves_nothing_half_done(self, store, expect):
        store.write("top/b/file", b"theirs")
        with pytest.raises(Conflict, match="top/b/file"):
            store.write_together([("top/a/file", b"1", ABSENT), ("top/b/file", b"2", expect), ("top/c/f", b"", ABSENT)])
        assert store.folders("top") == ["a", "b"]
        left = {entry.key: store.read(entry.key).data for entry in store.walk("")}
        assert left == {"top/a/file": b"1", "top/b/file": b"theirs"}


class TestS3(StoreSuite):
    @pytest.fixture
    def store(self, bucket):
        return open_store(locate(f"{bucket}/root"), {})


class TestFsspecMemory(StoreSuite):
    @pytest.fixture
    def store(self):
        return open_store(locate(f"memory://{uuid.uuid4()}/root"), {})


class TestFsspecDisk(StoreSuite):
    @pytest.fixture
    def store(self, tmp_path):
        return FilesystemStore(locate(tmp_path / "root"), {"filesystem": fsspec.filesystem("file")})


def test_a_table_on_an_fsspec_store(events):
    events.delta.create_checkpoint()
    memory, url = fsspec.filesystem("memory"), f"memory://{uuid.uuid4()}/events"
    memory.put(events.uri, url, recursive=True)
    bridge.regenerate(url, read_as=events.url)
    lines = memory.cat(f"{url}/_symlink_format_manifest/city=Oslo/manifest").decode().splitlines()
    assert lines == events.expected()[("city", "Oslo"),]
    assert bridge.regenerate(url).outcome == "unchanged"


def test_a_table_at_the_top_of_a_bucket(bucket):
    table = Table(bucket).add("Oslo")
    bridge.regenerate(f"{bucket}/")
    assert table.listed() == table.expected()


def test_a_profile_supplies_keys_region_and_endpoint(s3_table, aws, tmp_path, monkeypatch):
    expected = s3_table.add("Oslo").expected()
    config = tmp_path / "config"
    config.write_text(
        f"[profile p]\naws_access_key_id=a\naws_secret_access_key=b\nregion=us-east-1\nendpoint_url={aws}\n"
    )
    with monkeypatch.context() as patch:
        patch.setattr(boto3, "DEFAULT_SESSION", None)
        for variable in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "REGION", "DEFAULT_REGION", "ENDPOINT_URL"):
            patch.delenv(f"AWS_{variable}")
        patch.setenv("AWS_CONFIG_FILE", str(config))
        patch.setenv("AWS_PROFILE", "p")
        # Checked before any request, so that a fault here cannot reach the real S3.
        assert S3Store(locate(s3_table.uri), {})._bucket.config["endpoint"] == aws
        bridge.regenerate(s3_table.uri)
    assert s3_table.listed() == expected


def test_a_link_in_the_manifest_folder_is_not_followed(events, tmp_path):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/manifest").write_text("theirs\n")
    bridge.regenerate(events.uri)
    (events.path / "_symlink_format_manifest/city=Link").symlink_to(tmp_path / "theirs")
    bridge.regenerate(events.uri, full=True)
    assert (tmp_path / "theirs/manifest").read_text() == "theirs\n"
    assert len(manifests(events.uri)) == 2
