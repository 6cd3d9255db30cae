"""Keep the metadata files that were served last. None goes stale: a file never changes, and no name is used twice."""

import threading
from collections import OrderedDict

from bridge.config.options import Options
from bridge.formats.iceberg.layout import METADATA
from bridge.formats.iceberg.metadata import is_intact
from bridge.storage.location import Location
from bridge.storage.registry import open_store

_MOST_BYTES = 64 << 20


class MetadataCache:
    """Holds one file for each output. It is safe to use from several threads."""

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._files: OrderedDict[Location, tuple[str, bytes]] = OrderedDict()
        self._size = 0

    def read(self, options: Options, url: str) -> bytes | None:
        """Return the bytes of the output's metadata file at this URL, or None if it is missing or damaged."""
        with self._mutex:
            known_url, data = self._files.get(options.output, ("", b""))
            if known_url == url:
                self._files.move_to_end(options.output)
                return data
        blob = open_store(options.output, options.output_settings).read(f"{METADATA}/{url.rpartition('/')[2]}")
        if blob is None or not is_intact(blob.data):
            return None
        with self._mutex:
            _, replaced = self._files.pop(options.output, ("", b""))
            self._files[options.output] = url, blob.data
            self._size += len(blob.data) - len(replaced)
            while self._size > _MOST_BYTES:
                _, (_, oldest) = self._files.popitem(last=False)
                self._size -= len(oldest)
        return blob.data
