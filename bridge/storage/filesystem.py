"""Reach a folder through fsspec. It has no conditional write, so `expect` is checked just before writing."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import IO, Any

import fsspec

from bridge.errors import BridgeError, StorageError
from bridge.storage.location import Location
from bridge.storage.store import ABSENT, SAMPLE, TMP_FOLDER, Blob, Conflict, Content, FileInfo, NoSuchFile
from bridge.threads import waiting_for

# fsspec has no common names for these.
_TIME_KEYS = ("mtime", "LastModified", "last_modified", "updated", "modificationTime", "created")
_TAG_KEYS = ("ETag", "etag", "generation", *_TIME_KEYS)


class FilesystemStore:
    tmp_folder = TMP_FOLDER

    def __init__(self, root: Location, storage_options: Mapping[str, Any]) -> None:
        self.root = root
        self._secrets = [value for value in storage_options.values() if isinstance(value, str) and len(value) > 3]
        self._base = ""
        with self._doing("reach", ""):
            self._fs: Any = storage_options.get("filesystem")
            if self._fs:  # Every filesystem implements this hook, and fsspec has no other way to ask a given one.
                base = self._fs._strip_protocol(str(root))
            else:
                self._fs, base = fsspec.url_to_fs(str(root), **storage_options)
            self._base = base.rstrip("/")
        # The asynchronous filesystems are the object stores; others may share one connection.
        self.workers = 32 if self._fs.async_impl else 1
        self.lists_cheaply = not self._fs.async_impl

    def read(self, key: str) -> Blob | None:
        if info := self.stat(key):
            with self._doing("read", key) as path, suppress(FileNotFoundError):
                return Blob(data=self._fs.cat_file(path), tag=info.tag)
        return None

    def stat(self, key: str) -> FileInfo | None:
        with self._doing("read", key) as path, suppress(FileNotFoundError):
            self._fs.invalidate_cache()
            return _file_info(key, self._fs.info(path))
        return None

    def holds(self, info: FileInfo, content: Content) -> bool:
        return info.size == len(content) and (blob := self.read(info.key)) is not None and blob.data == bytes(content)

    def files(self, folder: str, after: str = "", before: str = "\U0010ffff") -> list[FileInfo]:
        return [
            _file_info(f"{folder}/{name}".lstrip("/"), info)
            for name, info in self._scan(folder)
            if info["type"] == "file" and after < name < before
        ]

    def folders(self, folder: str) -> list[str]:
        return [name for name, info in self._scan(folder) if info["type"] == "directory"]

    def walk(self, folder: str) -> list[FileInfo]:
        with self._doing("list", folder) as path:
            self._fs.invalidate_cache()
            found = self._fs.find(path, detail=True)
        return [_file_info(name[len(self._base) + 1 :], info) for name, info in found.items() if name != path]

    def some_keys(self) -> list[str]:
        """Look no deeper than the top folder, since fsspec cannot stop a listing early."""
        return [f"{name}/" if info["type"] == "directory" else name for name, info in self._scan("")[:SAMPLE]]

    @contextmanager
    def open(self, key: str) -> Iterator[IO[bytes]]:
        with self._doing("read", key) as path:
            try:
                file = self._fs.open(path, "rb")
            except FileNotFoundError:
                raise NoSuchFile(f"Cannot read {self.root.child(key)}: No such file.") from None
        with file:
            yield file

    def write(self, key: str, content: Content, expect: str | None = None) -> str:
        if expect is not None and expect != self._tag(key):
            raise Conflict(f"{self.root.child(key)} changed while we worked.")
        if self._fs.async_impl:
            with self._doing("write", key) as path:
                self._fs.pipe_file(path, bytes(content))
        else:
            with self.create(key) as file:
                file.write(bytes(content))
        return self._tag(key)

    @contextmanager
    def create(self, key: str) -> Iterator[IO[bytes]]:
        temporary = f"{self._base}/{self.tmp_folder}/{os.urandom(12).hex()}.tmp"
        with self._doing("write", key) as path:
            self._fs.makedirs(os.path.dirname(temporary), exist_ok=True)
            try:
                with self._fs.open(temporary, "wb") as file:
                    yield file
                self._fs.makedirs(os.path.dirname(path), exist_ok=True)
                self._fs.mv(temporary, path)
            except BaseException:
                with suppress(Exception):
                    self._fs.rm_file(temporary)
                raise

    def delete(self, keys: Sequence[str]) -> None:
        for key in keys:
            with self._doing("delete", key) as path, suppress(FileNotFoundError):
                self._fs.rm_file(path)

    def remove_empty_folders(self, folder: str) -> None:
        """Do nothing: a folder goes with its last file, or is harmless."""

    @contextmanager
    def lock(self, key: str) -> Iterator[bool]:
        yield False

    def _tag(self, key: str) -> str:
        return info.tag if (info := self.stat(key)) else ABSENT

    def _scan(self, folder: str) -> list[tuple[str, Any]]:
        with self._doing("list", folder) as path, suppress(FileNotFoundError):
            self._fs.invalidate_cache()
            by_name = {info["name"].rstrip("/").rpartition("/")[2]: info for info in self._fs.ls(path, detail=True)}
            return sorted(by_name.items())
        return []

    @contextmanager
    def _doing(self, verb: str, key: str) -> Iterator[str]:
        try:
            with waiting_for(f"the store to {verb} in {self.root}"):
                yield f"{self._base}/{key}".rstrip("/")
        except BridgeError:
            raise
        except Exception as error:  # Each filesystem raises its own library's errors.
            cause = str(error).partition("\n")[0]
            for secret in self._secrets:
                cause = cause.replace(secret, "***")
            raise StorageError(f"Cannot {verb} {self.root.child(key)}: {type(error).__name__}: {cause}") from None


def _file_info(key: str, info: Mapping[str, Any]) -> FileInfo:
    modified = _first(info, _TIME_KEYS)
    if isinstance(modified, str):
        modified = datetime.fromisoformat(modified).timestamp()
    return FileInfo(key=key, size=info["size"], modified=modified, tag=f"{info['size']}-{_first(info, _TAG_KEYS)}")


def _first(info: Mapping[str, Any], keys: Sequence[str]) -> Any:
    value = next((info[key] for key in keys if info.get(key)), 0.0)
    return value.timestamp() if isinstance(value, datetime) else value
