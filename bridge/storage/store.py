"""What we ask of a place that holds files."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import IO, Protocol

from msgspec import Struct

from bridge.errors import StorageError
from bridge.storage.location import Location

ABSENT = ""
"""The tag of a file that does not exist."""

# Trino reads even hidden subfolders of the manifest folder, so all else of ours lives beside it.
OWN_FOLDER = "_delta_bridge"
TMP_FOLDER = f"{OWN_FOLDER}/tmp"


class Conflict(StorageError):
    """Someone else wrote first."""

    code = "write_conflict"


class NoSuchFile(StorageError):
    """From `open`. The other calls return None."""

    code = "file_missing"


class FileInfo(Struct, frozen=True, kw_only=True):
    """A file in a listing. Its `tag` is an ETag, or stands in for one: it changes when the content does."""

    key: str
    size: int
    modified: float
    tag: str


class Blob(Struct, frozen=True, kw_only=True):
    """A file's content, and its tag at the time it was read."""

    data: bytes
    tag: str


class Chunks(Struct, frozen=True, kw_only=True):
    """Content that need not be held whole. A store that must have it whole calls `bytes` on it."""

    size: int
    read: Callable[[], Iterable[bytes | memoryview]]

    def __len__(self) -> int:
        return self.size

    def __bytes__(self) -> bytes:
        return b"".join(self.read())


Content = bytes | memoryview | Chunks


Write = tuple[str, Content, str]
"""A file's key, its new content, and the tag that it must have now."""


def chunks_of(content: Content) -> Iterable[bytes | memoryview]:
    return content.read() if isinstance(content, Chunks) else [content]


class Store(Protocol):
    """The files below `root`, by keys that are taken literally. Every failure is a StorageError."""

    root: Location
    tmp_folder: str
    """Holds files while they are being written, on a store that puts them in place by a rename."""
    workers: int
    """How many calls are worth making at once."""
    writes_at_a_time: int
    """How many files are worth giving to one call of `write_together`."""
    lists_cheaply: bool
    """Whether listing a small folder is free, where an object store charges a request."""

    def read(self, key: str) -> Blob | None: ...

    def stat(self, key: str) -> FileInfo | None: ...

    def holds(self, entry: FileInfo, content: Content) -> bool:
        """Whether a listed file has exactly this content."""

    def files(self, folder: str, after: str = "", before: str = "\U0010ffff") -> list[FileInfo]:
        """The files directly in `folder` whose names lie between the bounds, sorted."""

    def folders(self, folder: str) -> list[str]:
        """The names of the folders directly in `folder`."""

    def walk(self, folder: str) -> list[FileInfo]:
        """The files at any depth below `folder`."""

    def open(self, key: str) -> AbstractContextManager[IO[bytes]]:
        """A seekable file that fetches only what is read."""

    def write(self, key: str, content: Content, expect: str | None = None) -> str:
        """Replace a file in one step and return its tag. Raises Conflict unless it has the tag `expect`."""

    def write_together(self, writes: Iterable[Write]) -> None:
        """As `write`, for each of several files. A failure leaves each of them either written or as it was."""

    def create(self, key: str) -> AbstractContextManager[IO[bytes]]:
        """Stream a large file. It appears whole when the block ends well, and otherwise not at all."""

    def delete(self, keys: Sequence[str]) -> None:
        """A file that is already gone is no error."""

    def remove_empty_folders(self, folder: str) -> None:
        """It, and those below it, where the store has such things."""

    def lock(self, key: str) -> AbstractContextManager[bool]:
        """Wait for the OS lock on the file `key`, then empty `tmp_folder`. Yields False where there is no such lock."""
