"""Room for what a full run has worked out and not yet written: memory at first, and then a temporary file."""

import os
import threading
import weakref
from collections.abc import Callable
from functools import partial

from bridge.errors import StorageError

_Extent = tuple[int, int]
"""A stretch of the file: its start and its size."""


class Spool:
    """From any thread. Its file has no name, and goes once nothing can read from it."""

    def __init__(self, bytes_in_memory: int) -> None:
        self._room = bytes_in_memory
        self._mutex = threading.Lock()
        self._descriptor: int | None = None
        self._end = 0
        self._free: list[_Extent] = []
        """Used again before the file grows, which saves room, and the system's time for new pages."""

    def has_room_for(self, size: int) -> bool:
        """If so, that room is taken."""
        with self._mutex:
            self._room -= size
            return self._room >= 0

    def put_on_disk(self, data: memoryview, *, read_once: bool = False) -> Callable[[], bytes]:
        """Returns the function that reads it back. If `read_once`, that also frees its place in the file."""
        try:
            descriptor, extents = self._reserve(len(data))
            for start, size in extents:
                end = start + size
                while start < end:
                    written = os.pwrite(descriptor, data[: end - start], start)
                    data, start = data[written:], start + written
        except OSError as error:
            remedy = "Set TMPDIR to a folder with as much room as the table's manifests take."
            raise StorageError(f"Cannot write a temporary file: {error.strerror}.", remedy) from error
        return partial(self._read, extents, read_once)

    def _reserve(self, size: int) -> tuple[int, list[_Extent]]:
        with self._mutex:
            if self._descriptor is None:
                from tempfile import TemporaryFile

                file = TemporaryFile()  # noqa: SIM115 (it lives as long as we do)
                weakref.finalize(self, file.close)
                self._descriptor = file.fileno()
            extents = []
            while size and self._free:
                start, room = self._free.pop()
                if room > size:
                    self._free.append((start + size, room - size))
                extents.append((start, min(room, size)))
                size -= min(room, size)
            if size:
                extents.append((self._end, size))
                self._end += size
            return self._descriptor, extents

    def _read(self, extents: list[_Extent], then_free: bool) -> bytes:
        assert self._descriptor is not None
        data = b"".join([os.pread(self._descriptor, size, start) for start, size in extents])
        if then_free:
            with self._mutex:
                self._free += extents
        return data
