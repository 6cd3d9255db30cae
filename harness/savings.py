"""This pytest plugin takes out costs that test nothing. It changes no code and no setting of `bridge`."""

import gc
import os
import shutil
import tempfile
from functools import cache

from botocore.loaders import JSONFileLoader

from harness.properties import EXHAUSTIVE

_MEMORY = "/dev/shm"
_ROOM_NEEDED = 4 << 30


def pytest_configure():
    gc.set_threshold(50_000)
    os.environ.setdefault("PYICEBERG_MAX_WORKERS", "1")  # Its threads cost more than our tiny files do.
    # Each boto3 session would parse the same megabytes of JSON, which describe AWS's APIs.
    JSONFileLoader.load_file = staticmethod(cache(JSONFileLoader().load_file))
    if "TMPDIR" not in os.environ and not EXHAUSTIVE and _memory_can_hold_our_files():
        os.environ["TMPDIR"] = tempfile.tempdir = _MEMORY


def _memory_can_hold_our_files():
    if not os.access(_MEMORY, os.W_OK) or os.statvfs(_MEMORY).f_flag & os.ST_NOEXEC:
        return False
    return shutil.disk_usage(_MEMORY).free > _ROOM_NEEDED


def pytest_collection_finish():
    gc.freeze()  # Python's collector need never again look through the modules that are loaded by now.
