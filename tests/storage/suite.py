"""One set of tests for every back end. A subclass supplies the `store` fixture."""

import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bridge import StorageError
from bridge.storage.store import ABSENT, Blob, Conflict

ODD_NAMES = ["a b", "%2F", "%", "a+b", "#?", "[x*{", "é", "a\\b", "x=1:2"]


class StoreSuite:
    def test_reads_what_was_written(self, store):
        tag = store.write("a/b", memoryview(b"hello"))
        assert store.read("a/b") == Blob(data=b"hello", tag=tag)
        (entry,) = store.walk("a")
        assert (entry.key, entry.size, entry.tag) == ("a/b", 5, tag)
        assert abs(entry.modified - time.time()) < 600
        assert store.stat("a/b").tag == tag

    def test_what_is_absent_is_no_error(self, store):
        store.delete(["no/file"])
        assert (store.read("no/file"), store.stat("no/file")) == (None, None)
        assert store.files("no") == store.walk("no") == store.folders("no") == []

    @pytest.mark.parametrize("name", ODD_NAMES)
    def test_keys_are_literal(self, store, name):
        store.write(f"top/{name}/file", b"1")
        store.write("top/other/file", b"2")
        assert store.read(f"top/{name}/file").data == b"1"
        assert sorted(entry.key for entry in store.walk("top")) == sorted([f"top/{name}/file", "top/other/file"])
        store.delete([f"top/{name}/file"])
        assert [entry.key for entry in store.walk("top")] == ["top/other/file"]

    def test_lists_one_folder_between_bounds(self, store):
        for key in ("log/3", "log/1", "log/2", "log/_x", "log/2d/deep", "log2/1", "top"):
            store.write(key, b"")
        assert [entry.key for entry in store.files("log")] == ["log/1", "log/2", "log/3", "log/_x"]
        assert [entry.key for entry in store.files("log", after="1", before=":")] == ["log/2", "log/3"]
        assert [entry.key for entry in store.files("")] == ["top"]
        assert store.folders("log") == ["2d"]
        assert len(store.walk("log")) == 5

    def test_conditional_writes(self, store):
        first = store.write("file", b"one", ABSENT)
        with pytest.raises(Conflict):
            store.write("file", b"two", ABSENT)
        store.write("file", b"three", first)
        with pytest.raises(Conflict):
            store.write("file", b"four", first)
        assert store.read("file").data == b"three"

    def test_a_write_that_expects_a_file_that_is_gone(self, store):
        """It conflicts, and leaves not even a folder."""
        tag = store.write("top/one/file", b"1")
        with pytest.raises(Conflict):
            store.write("top/two/file", b"2", tag)
        assert store.folders("top") == ["one"]
        assert [entry.key for entry in store.walk("")] == ["top/one/file"]

    def test_a_write_straight_after_a_conflict_succeeds(self, store):
        """MinIO resets the connection after a conflict, and about one in three of the next requests meets that."""
        tag = store.write("file", b"first", ABSENT)
        for number in range(20):
            with pytest.raises(Conflict):
                store.write("file", b"other", ABSENT)
            tag = store.write("file", b"x" * number, tag)
        assert store.read("file").data == b"x" * 19

    def test_compares_content(self, store):
        store.write("a/file", b"abc")
        (entry,) = store.walk("a")
        assert [store.holds(entry, text) for text in (b"abc", b"abd", b"ab")] == [True, False, False]

    def test_reads_ranges(self, store):
        store.write("file", b"0123456789")
        with store.open("file") as file:
            file.seek(-3, 2)
            assert (file.read(2), file.tell(), file.read(9), file.read(1)) == (b"78", 9, b"9", b"")
        with pytest.raises(StorageError, match="absent"), store.open("absent"):
            pass

    def test_arrow_can_write_and_read_parquet(self, store):
        with store.create("a/file") as file:
            pq.write_table(pa.table({"id": [1, 2]}), file)
        with store.open("a/file") as file:
            assert pq.ParquetFile(file).read().to_pydict() == {"id": [1, 2]}

    def test_a_stream_appears_whole_or_not_at_all(self, store):
        with store.create("a/file") as file:
            file.write(b"x" * 1000)
            assert store.walk("a") == []

        def fail_half_way():
            with store.create("a/file") as file:
                file.write(b"half")
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            fail_half_way()
        assert [(entry.key, entry.size) for entry in store.walk("a")] == [("a/file", 1000)]
