"""Reach a folder on a local or mounted disk."""

import errno
import fcntl
import logging
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count, islice
from typing import IO

from bridge.errors import StorageError
from bridge.storage.location import Location
from bridge.storage.store import ABSENT, SAMPLE, TMP_FOLDER, Blob, Conflict, Content, FileInfo, NoSuchFile, chunks_of
from bridge.threads import CORES, waiting_for

logger = logging.getLogger(__name__)

_MISSING = (FileNotFoundError, NotADirectoryError)
_READ_ONLY = "Check the permissions, or pass --output with a folder that you can write to."
_REMEDIES = {errno.ENOSPC: "Free some space and run again.", errno.EACCES: _READ_ONLY, errno.EROFS: _READ_ONLY}


class LocalStore:
    tmp_folder = TMP_FOLDER
    workers = CORES
    lists_cheaply = True

    def __init__(self, root: Location) -> None:
        self.root = root
        self._id = os.urandom(12).hex()
        self._drafts = count()
        self._making_folders = threading.Lock()

    def read(self, key: str) -> Blob | None:
        with self._doing("read", key) as path, suppress(*_MISSING), open(path, "rb", buffering=0) as file:
            return Blob(data=file.read(), tag=_tag(os.fstat(file.fileno())))
        return None

    def stat(self, key: str) -> FileInfo | None:
        with self._doing("read", key) as path, suppress(*_MISSING):
            return _file_info(key, os.stat(path))
        return None

    def holds(self, info: FileInfo, content: Content) -> bool:
        if info.size == len(content):
            with self._doing("read", info.key) as path, suppress(*_MISSING), open(path, "rb", buffering=0) as file:
                return all(file.read(len(chunk)) == bytes(chunk) for chunk in chunks_of(content))
        return False

    def files(self, folder: str, after: str = "", before: str = "\U0010ffff") -> list[FileInfo]:
        names = sorted(item.name for item in self._scan(folder) if after < item.name < before and not item.is_dir())
        return [info for name in names if (info := self.stat(os.path.join(folder, name)))]

    def folders(self, folder: str) -> list[str]:
        return sorted(item.name for item in self._scan(folder) if item.is_dir())

    def walk(self, folder: str) -> list[FileInfo]:
        found = []
        for item in self._scan(folder):
            key = os.path.join(folder, item.name)
            # A link may lead out of our folders, to files that we must never count as ours to delete.
            if item.is_dir(follow_symlinks=False):
                found += self.walk(key)
            elif info := self.stat(key):
                found.append(info)
        return found

    def some_keys(self) -> list[str]:
        folders = islice(os.walk(self.root.path or "/"), SAMPLE)
        paths = (os.path.join(folder, name) for folder, _, names in folders for name in names)
        return [os.path.relpath(path, self.root.path or "/") for path in islice(paths, SAMPLE)]

    @contextmanager
    def open(self, key: str) -> Iterator[IO[bytes]]:
        with self._doing("read", key) as path:
            try:
                file = open(path, "rb", buffering=0)  # noqa: SIM115 (errors in the caller's block are not ours)
            except _MISSING:
                raise NoSuchFile(f"Cannot read {path}: No such file.") from None
        with file:
            yield file

    def write(self, key: str, content: Content, expect: str | None = None) -> str:
        with self._replacing(key, expect) as descriptor:
            _write(descriptor, content)
            return _tag(os.fstat(descriptor))

    def write_together(self, writes: Iterable[tuple[str, Content, str]]) -> None:
        """Do what `write` does for several files. A failure leaves each of them either written or as it was.

        This makes all the drafts, then all the folders, and then does all the renames. Each of the three takes a lock
        in the kernel, for which threads would wait file by file. That costs a quarter more time on 100,000 partitions.
        """
        drafts: list[tuple[str, str, str]] = []
        new_folders: dict[str, str] = {}
        key = ""
        try:
            for key, content, expect in writes:
                drafts.append((key, draft := self._draft(), expect))
                descriptor = _create(draft)
                try:
                    _write(descriptor, content)
                finally:
                    os.close(descriptor)
            with self._making_folders:
                for key, _, expect in drafts:
                    if expect == ABSENT and _make_folder(folder := f"{self.root.path}/{key}".rpartition("/")[0]):
                        new_folders[key] = folder
            for key, draft, expect in drafts:
                self._put_in_place(draft, key, None if key in new_folders else expect)  # A new folder holds no file.
        except BaseException:
            for _, draft, _ in drafts:
                _discard(draft)
            for folder in new_folders.values():
                with suppress(OSError):  # This fails, rightly, if the folder has its file by now.
                    os.rmdir(folder)
            with self._doing("write", key):
                raise

    @contextmanager
    def create(self, key: str) -> Iterator[IO[bytes]]:
        with self._replacing(key) as descriptor, open(descriptor, "wb", closefd=False) as file:
            yield file
            file.flush()
            os.fsync(descriptor)  # Otherwise a power cut could leave an empty file under the final name.

    def delete(self, keys: Sequence[str]) -> None:
        for key in keys:
            with self._doing("delete", key) as path, suppress(*_MISSING):
                os.unlink(path)
            with suppress(OSError):  # Empty folders go too, as on an object store; the top one stays.
                folder = os.path.dirname(key)
                while "/" in folder:
                    os.rmdir(f"{self.root.path}/{folder}")
                    folder = os.path.dirname(folder)

    def remove_empty_folders(self, folder: str) -> None:
        for path, _, _ in os.walk(f"{self.root.path}/{folder}", topdown=False):
            with suppress(OSError):
                os.rmdir(path)

    @contextmanager
    def lock(self, key: str) -> Iterator[bool]:
        with self._doing("write", key) as path:
            _make_folder(os.path.dirname(path))
            file = open(path, "ab")  # noqa: SIM115 (errors in the caller's block are not ours)
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                logger.debug("Waiting for the lock %s", path)
                with waiting_for(f"another run to let go of {path}"):
                    fcntl.flock(file, fcntl.LOCK_EX)
        with file:
            self.delete([info.key for info in self.files(self.tmp_folder) if info.key.endswith(".tmp")])
            yield True

    def _draft(self) -> str:
        """Return a new path for a temporary file, where no engine can see it."""
        return f"{self.root.path}/{self.tmp_folder}/{self._id}-{next(self._drafts)}.tmp"

    @contextmanager
    def _replacing(self, key: str, expect: str | None = None) -> Iterator[int]:
        """Yield a temporary file, and rename it to `key` if the block succeeds."""
        draft = self._draft()
        with self._doing("write", key) as path:
            descriptor = _create(draft)
            try:
                try:
                    yield descriptor
                finally:
                    os.close(descriptor)
                if expect in (None, ABSENT):
                    _make_folder(os.path.dirname(path))
                self._put_in_place(draft, key, expect)
            except BaseException:
                _discard(draft)
                raise

    def _put_in_place(self, draft: str, key: str, expect: str | None) -> None:
        # Check and rename are two steps; `lock` keeps other publishers out from between them.
        if expect is not None and expect != self._current_tag(key):
            raise Conflict(f"{self.root.child(key)} changed while we worked.")
        os.replace(draft, f"{self.root.path}/{key}")

    def _current_tag(self, key: str) -> str:
        return info.tag if (info := self.stat(key)) else ABSENT

    def _scan(self, folder: str) -> list[os.DirEntry[str]]:
        with self._doing("list", folder) as path, suppress(*_MISSING):
            return list(os.scandir(path))
        return []

    @contextmanager
    def _doing(self, verb: str, key: str) -> Iterator[str]:
        path = f"{self.root.path}/{key}"
        try:
            yield path
        except UnicodeEncodeError as error:
            raise StorageError(
                f"Cannot {verb} {path}: the path has characters that the locale's encoding lacks.", "Set PYTHONUTF8=1."
            ) from error
        except ValueError as error:  # A path from the log may hold a NUL.
            raise StorageError(f"Cannot {verb} {path!r}: {error}.") from error
        except OSError as error:
            remedy = _REMEDIES.get(error.errno or 0, "")
            raise StorageError(f"Cannot {verb} {path}: {error.strerror or error}.", remedy) from error


def _file_info(key: str, stat: os.stat_result) -> FileInfo:
    return FileInfo(key=key, size=stat.st_size, modified=stat.st_mtime, tag=_tag(stat))


def _tag(stat: os.stat_result) -> str:
    return f"{stat.st_ino}-{stat.st_mtime_ns}-{stat.st_size}"


def _create(path: str) -> int:
    """Create a file. Its folder nearly always exists, so the folder is made only after a failed try."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    try:
        return os.open(path, flags, 0o666)
    except FileNotFoundError:
        _make_folder(os.path.dirname(path))
        return os.open(path, flags, 0o666)


def _write(descriptor: int, content: Content) -> None:
    for chunk in chunks_of(content):
        while (written := os.write(descriptor, chunk)) < len(chunk):
            chunk = memoryview(chunk)[written:]


def _discard(draft: str) -> None:
    with suppress(OSError):
        os.unlink(draft)


def _make_folder(path: str) -> bool:
    """Make a folder, and tell whether it was missing. This takes one system call where `os.makedirs` takes three."""
    try:
        os.mkdir(path)
    except FileExistsError:
        return False
    except FileNotFoundError:
        os.makedirs(path, exist_ok=True)
    return True
