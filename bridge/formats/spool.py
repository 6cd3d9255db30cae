"""Hold what a full run has worked out and not yet written: in memory at first, and then in a temporary file."""

import os
import threading
import weakref
from collections.abc import Callable
from functools import partial

from bridge.errors import StorageError


class Spool:
    """Stores data for any thread. Its file has no name, and goes once nothing can read from it."""

    def __init__(self, bytes_in_memory: int) -> None:
        self._room = bytes_in_memory
        self._mutex = threading.Lock()
        self._descriptor: int | None = None
        self._end = 0

    def has_room_for(self, size: int) -> bool:
        """Take this much of the room in memory, and tell whether there was enough."""
        with self._mutex:
            self._room -= size
            return self._room >= 0

    def put_on_disk(self, data: memoryview) -> Callable[[], bytes]:
        """Append the data to the temporary file, and return the function that reads it back."""
        try:
            descriptor, start = self._reserve(len(data))
            written = 0
            while written < len(data):
                written += os.pwrite(descriptor, data[written:], start + written)
        except OSError as error:
            remedy = "Set TMPDIR to a folder with 1 GB of room for each million files."
            raise StorageError(f"Cannot write a temporary file: {error.strerror}.", remedy) from error
        return partial(self._read, descriptor, start, len(data))

    def _reserve(self, size: int) -> tuple[int, int]:
        with self._mutex:
            if self._descriptor is None:
                from tempfile import TemporaryFile

                file = TemporaryFile()  # noqa: SIM115 (it lives as long as we do)
                weakref.finalize(self, file.close)
                self._descriptor = file.fileno()
            self._end += size
            return self._descriptor, self._end - size

    def _read(self, descriptor: int, start: int, size: int) -> bytes:
        """Read as a method, so that the spool, and with it the file, lives as long as any reader does."""
        return os.pread(descriptor, size, start)
