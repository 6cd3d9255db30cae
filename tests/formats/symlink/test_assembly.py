import random
import tempfile
import zlib
from operator import itemgetter

import pyarrow as pa
import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from bridge.errors import StorageError
from bridge.formats.symlink.assembly import Assembler
from harness.properties import SEED, examples

FILES = st.lists(st.tuples(st.sampled_from(["p=1", "p=2", ""]), st.text("ab/é城", min_size=1, max_size=3)))


def assert_assembled(batches, bytes_in_memory):
    assembler, lines = Assembler("s3://lake/é/", itemgetter("folder"), bytes_in_memory), {}
    shared = [{}]  # As a checkpoint's: they grow, and one that no file has need not have a folder.
    for number, files in enumerate(batches):
        partitions = shared if number % 2 == 0 else []
        partitions += [{"folder": folder} for folder in sorted({folder for folder, _ in files})]
        folders = [partition.get("folder") for partition in partitions]
        codes = pa.array([folders.index(folder) for folder, _ in files], pa.int32())
        assembler.add(pa.array([path for _, path in files], pa.string()), codes, partitions)
        for folder, path in files:
            lines.setdefault(folder, set()).add(f"s3://lake/é/{path}".encode())
    manifests = assembler.manifests()
    assert manifests.keys() == lines.keys()
    for folder, own in lines.items():
        text = b"\n".join(sorted(own)) + b"\n"
        is_the_same = bytes(manifests[folder].content) == text  # Apart, or pytest would work out a diff of megabytes.
        assert is_the_same, folder
        assert manifests[folder].checksum() == f"{len(own)}:{len(text)}:{zlib.crc32(text):08x}"
        assert manifests[folder].first_and_last_lines() == (min(own), max(own))


@seed(SEED)
@examples(100)
@given(st.lists(FILES, max_size=3), st.sampled_from([0, 100, 1 << 20]))
def test_each_manifest_has_its_paths_once_and_sorted(batches, bytes_in_memory):
    assert_assembled(batches, bytes_in_memory)


NAMES = {
    "as Spark names them": lambda chance: f"part-{chance.randrange(200):05}-{chance.getrandbits(64):x}.parquet",
    "short, often repeated, and some the start of others": lambda chance: f"{chance.randrange(60_000):x}",
    "with a long common start": lambda chance: "é" * 40 + f"城{chance.getrandbits(40)}",
    "nearly all the same": lambda chance: "same" if chance.random() < 0.999 else f"sam{chance.randrange(9)}",
}


@pytest.mark.parametrize("bytes_in_memory", [1 << 20, 1 << 30])
@pytest.mark.parametrize("names", NAMES)
def test_a_folder_too_large_for_one_job_among_small_ones(names, bytes_in_memory):
    chance = random.Random(SEED)
    folders = ["p=large"] * 20 + ["p=1", "p=2", "p=3"]
    batches = [[(chance.choice(folders), NAMES[names](chance)) for _ in range(size)] for size in (70_000, 5, 30_000)]
    assert_assembled(batches, bytes_in_memory)


def test_a_temporary_file_that_cannot_be_written_is_a_message(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(StorageError, match="TMPDIR"):
        assert_assembled([[("", "a")]], 0)
