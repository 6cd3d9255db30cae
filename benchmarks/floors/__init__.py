"""Floors: scripts that do only the work which no tool can avoid. Each function here gives a contender."""

import shutil
import sys
from pathlib import Path

from benchmarks.contenders import OURS, afresh, unpublish
from benchmarks.timing import once
from harness.tables import MANIFESTS


def _script(name):
    return [sys.executable, Path(__file__).with_name(name)]


def _run(log, *command):
    unpublish(log.uri)
    return once(command)


def _size(log):
    """The bytes of all its manifests."""
    afresh(OURS, log.uri)
    return sum(file.stat().st_size for file in log.path.glob(f"{MANIFESTS}/**/manifest"))


def read_and_write(log, partitions):
    checkpoint, size = next(log.path.glob("_delta_log/*.parquet")), _size(log)
    return lambda: _run(log, *_script("read_and_write.py"), checkpoint, log.path / MANIFESTS, partitions, size)


def decode_and_write(log, partitions):
    commit, size = max(log.path.glob("_delta_log/*.json")), _size(log)
    return lambda: _run(log, *_script("decode_and_write.py"), commit, log.path / MANIFESTS, partitions, size)


def copy_and_rename(log, folder):
    """On a copy of its one manifest."""
    afresh(OURS, log.uri)
    manifest = shutil.copy(log.path / MANIFESTS / "manifest", folder)
    return lambda: once([*_script("copy_and_rename.py"), manifest])


def folders(log, partitions):
    size = _size(log)
    return lambda: _run(log, *_script("folders.py"), log.path / MANIFESTS, partitions, size)


def uploads(uri, partitions, variables):
    def run():
        unpublish(uri)
        return once([*_script("uploads.py"), f"{uri}/{MANIFESTS}", partitions], variables)

    return run
