"""Define what we ask of a place that holds files."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import IO, Protocol

from msgspec import Struct

from bridge.errors import StorageError
from bridge.storage.location import Location

SAMPLE = 1000
ABSENT = ""
"""This is the tag of a file that does not exist."""

# Trino reads even hidden subfolders of the manifest folder, so all our other files live beside it.
OWN_FOLDER = "_delta_bridge"
TMP_FOLDER = f"{OWN_FOLDER}/tmp"


class Conflict(StorageError):
    """Someone else wrote first."""

    code = "write_conflict"


class NoSuchFile(StorageError):
    """`open` raises this for a missing file. The other calls return None."""

    code = "file_missing"


class FileInfo(Struct, frozen=True, kw_only=True):
    """Describes a listed file. Its `tag` is an ETag or stands in for one, and changes when the content does."""

    key: str
    size: int
    modified: float
    tag: str


class Blob(Struct, frozen=True, kw_only=True):
    """Holds a file's content, and the tag that the file had when it was read."""

    data: bytes
    tag: str


class Chunks(Struct, frozen=True, kw_only=True):
    """Supplies content piece by piece. A store that needs all of it at once calls `bytes` on it."""

    size: int
    read: Callable[[], Iterable[bytes | memoryview]]

    def __len__(self) -> int:
        return self.size

    def __bytes__(self) -> bytes:
        return b"".join(self.read())


Content = bytes | memoryview | Chunks


def chunks_of(content: Content) -> Iterable[bytes | memoryview]:
    return content.read() if isinstance(content, Chunks) else [content]


class Store(Protocol):
    """Holds the files below `root`. Keys are taken literally, and every failure is a StorageError."""

    root: Location
    tmp_folder: str
    """Holds files while they are being written, on a store that puts them in place by a rename."""
    workers: int
    """Says how many calls are worth making at once."""
    lists_cheaply: bool
    """Says whether listing a small folder is free. An object store charges a request for it."""

    def read(self, key: str) -> Blob | None: ...

    def stat(self, key: str) -> FileInfo | None: ...

    def holds(self, info: FileInfo, content: Content) -> bool:
        """Tell whether a listed file has exactly this content."""

    def files(self, folder: str, after: str = "", before: str = "\U0010ffff") -> list[FileInfo]:
        """Return, sorted, the files directly in `folder` whose names lie between the bounds."""

    def folders(self, folder: str) -> list[str]:
        """Return the names of the folders directly in `folder`."""

    def walk(self, folder: str) -> list[FileInfo]:
        """Return the files at any depth below `folder`."""

    def some_keys(self) -> list[str]:
        """Return up to `SAMPLE` keys of files at any depth, at the cost of a request or a few."""

    def open(self, key: str) -> AbstractContextManager[IO[bytes]]:
        """Open a seekable file that fetches only what is read."""

    def write(self, key: str, content: Content, expect: str | None = None) -> str:
        """Replace a file in one step and return its tag. Raises Conflict unless it has the tag `expect`."""

    def create(self, key: str) -> AbstractContextManager[IO[bytes]]:
        """Stream a large file. It appears complete if the block succeeds, and otherwise not at all."""

    def delete(self, keys: Sequence[str]) -> None:
        """Delete files. A file that is already gone is not an error."""

    def remove_empty_folders(self, folder: str) -> None:
        """Remove the folder and its subfolders if they are empty, on a store that has real folders."""

    def lock(self, key: str) -> AbstractContextManager[bool]:
        """Wait for the OS lock on the file `key`, then empty `tmp_folder`. Yields False where there is no such lock."""
