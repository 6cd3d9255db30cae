"""Reach a prefix in a bucket of S3, Azure or GCS through obstore. All three have conditional writes."""

import errno
import hashlib
import io
import os
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import IO, Any, TypeVar, cast

from obstore import exceptions

from bridge.errors import StorageError
from bridge.storage.location import Location
from bridge.storage.store import ABSENT, SAMPLE, TMP_FOLDER, Blob, Conflict, Content, FileInfo, NoSuchFile
from bridge.threads import READ_TIMEOUT, each, waiting_for

T = TypeVar("T")

CLIENT_SETTINGS: dict[str, Any] = {
    # Copies upload in parts of 16 MB, which the default of 30 s would cut off on a slow line.
    "client_options": {
        "allow_http": True,
        "timeout": timedelta(minutes=2),
        "read_timeout": timedelta(seconds=2 * READ_TIMEOUT),
    },
    "retry_config": {
        "max_retries": 8,
        "retry_timeout": timedelta(seconds=15),
        "backoff": {"init_backoff": timedelta(milliseconds=50), "max_backoff": timedelta(seconds=2), "base": 2},
    },
}
_ATTEMPTS = 4
_PART_BYTES = 16 << 20
_NO_BUCKET = re.compile("NoSuchBucket|ContainerNotFound")


class ObjectStore(ABC):
    tmp_folder = TMP_FOLDER
    workers = 64
    lists_cheaply = False
    service: str
    """Names the service in messages."""
    remedies: Mapping[str, str]
    """Gives the advice for each of the service's error codes."""

    def __init__(self, root: Location) -> None:
        self.root = root
        self._prefix = f"{root.path}/"[1:]
        self._bucket = self._call("reach", "", lambda path: self._connect())

    @abstractmethod
    def _connect(self) -> Any: ...

    def read(self, key: str) -> Blob | None:
        def get(path: str) -> Blob | None:
            try:
                reply = self._bucket.get(path)
            except FileNotFoundError as error:
                if _NO_BUCKET.search(str(error)):
                    raise
                return None
            tag = _tag(reply.meta)
            return Blob(data=bytes(reply.bytes()), tag=tag)

        return self._call("read", key, get)

    def stat(self, key: str) -> FileInfo | None:
        def head(path: str) -> FileInfo | None:
            with suppress(FileNotFoundError):
                return self._file_info(self._bucket.head(path))
            return None

        return self._call("read", key, head)

    def holds(self, info: FileInfo, content: Content) -> bool:
        if info.size != len(content):
            return False
        if info.tag == hashlib.md5(bytes(content), usedforsecurity=False).hexdigest():
            return True
        # On Azure, and under KMS encryption, the ETag is no MD5.
        return (blob := self.read(info.key)) is not None and blob.data == bytes(content)

    def files(self, folder: str, after: str = "", before: str = "\U0010ffff") -> list[FileInfo]:
        def scan(path: str) -> list[FileInfo]:
            found: list[FileInfo] = []
            start = f"{path}/" if path else ""
            for page in self._bucket.list(path, offset=start + after if after else None, chunk_size=1000):
                for meta in page:
                    name = meta["path"][len(start) :]
                    if name >= before:
                        return found
                    if name > after and "/" not in name:
                        found.append(self._file_info(meta))
            return found

        return self._call("list", folder, scan)

    def folders(self, folder: str) -> list[str]:
        listed = self._call("list", folder, self._bucket_call("list_with_delimiter"))
        return [name.rpartition("/")[2] for name in listed["common_prefixes"]]

    def walk(self, folder: str) -> list[FileInfo]:
        return self._call(
            "list", folder, lambda path: [self._file_info(m) for m in self._list(path) if m["path"] != path]
        )

    def some_keys(self) -> list[str]:
        page: Sequence[Any] = self._call("list", "", lambda path: next(self._bucket.list(path, chunk_size=SAMPLE), []))
        return [self._file_info(meta).key for meta in page]

    @contextmanager
    def open(self, key: str) -> Iterator[IO[bytes]]:
        if (info := self.stat(key)) is None:
            raise NoSuchFile(f"Cannot read {self.root.child(key)}: No such file.")
        yield cast(IO[bytes], _RangeReader(self, info))

    def read_range(self, key: str, start: int, end: int) -> bytes:
        return bytes(self._call("read", key, self._bucket_call("get_range", start=start, end=end)))

    def write(self, key: str, content: Content, expect: str | None = None) -> str:
        def put(path: str) -> str:
            try:
                return _tag(self._bucket.put(path, bytes(content), mode=self._mode(path, expect), use_multipart=False))
            except (exceptions.AlreadyExistsError, exceptions.PreconditionError, FileNotFoundError) as error:
                if _NO_BUCKET.search(str(error)) or (expect is None):
                    raise
                raise Conflict(f"{self.root.child(key)} changed while we worked.") from None

        return self._call("write", key, put)

    @contextmanager
    def create(self, key: str) -> Iterator[IO[bytes]]:
        from tempfile import TemporaryFile

        def upload(path: str) -> None:
            # An upload in parts takes at least three requests, which a file of two parts does not repay.
            is_large = spool.seek(0, os.SEEK_END) > 2 * _PART_BYTES
            spool.seek(0)
            self._bucket.put(path, spool, use_multipart=is_large, chunk_size=_PART_BYTES, max_concurrency=4)

        # Write to disk first, so that a copy that fails half way never starts an upload.
        with TemporaryFile() as spool:
            yield spool
            self._call("write", key, upload)

    def delete(self, keys: Sequence[str]) -> None:
        def delete_one(path: str) -> None:
            with suppress(FileNotFoundError):
                self._bucket.delete(path)

        each(lambda key: self._call("delete", key, delete_one), keys, self.workers)

    def remove_empty_folders(self, folder: str) -> None:  # noqa: B027
        """Do nothing: a folder goes with its last file, or is harmless."""

    @contextmanager
    def lock(self, key: str) -> Iterator[bool]:
        yield False

    def _mode(self, path: str, expect: str | None) -> object:
        if expect is None:
            return "overwrite"
        return "create" if expect == ABSENT else self._condition(path, expect)

    def _condition(self, path: str, tag: str) -> Mapping[str, str]:
        """Return obstore's mode for a write that replaces only the file with this tag."""
        return {"e_tag": f'"{tag}"'}

    def _list(self, path: str) -> Sequence[Mapping[str, Any]]:
        return self._bucket.list(path, chunk_size=1000).collect()  # type: ignore[no-any-return]

    def _can_retry(self, message: str) -> bool:
        """Retry after a closed connection, which obstore does not for a conditional write. MinIO closes after a
        conflict.

        A retry is safe: if the first try took effect, the second is a conflict.
        """
        summary = message.partition("\n")[0]  # The rest is a dump, which always mentions retries.
        if "retries" in summary or re.search("timed ?out", message, re.IGNORECASE):
            return False
        return "error sending request" in summary

    def _bucket_call(self, method: str, **arguments: Any) -> Callable[[str], Any]:
        """Return a request that looks up the client at each try, since a failure may replace the client."""
        return lambda path: getattr(self._bucket, method)(path, **arguments)

    def _call(self, verb: str, key: str, request: Callable[[str], T]) -> T:
        with waiting_for(f"{self.service} to {verb} in {self.root}"):
            for attempt in range(1, _ATTEMPTS + 1):
                try:
                    return request((self._prefix + key).rstrip("/"))
                except (exceptions.BaseError, OSError, ValueError) as error:
                    message = str(error)
                if attempt == _ATTEMPTS or not self._can_retry(message):
                    break
                # Otherwise the next try may take another connection that has just been closed.
                time.sleep(0.05 * attempt)
        # The error is not chained, because the reply can quote the access key and the session token.
        cause, remedy = self._explain(message)
        raise StorageError(f"Cannot {verb} {self.root.child(key)}: {cause}.", remedy)

    def _explain(self, message: str) -> tuple[str, str]:
        if code := re.search(r"<Code>([\w.]+)</Code>", message):
            return code[1], self.remedies.get(code[1]) or self.remedies.get(code[1].partition(".")[0], "")
        if "403 Forbidden" in message:  # A HEAD request's reply has no body.
            return "AccessDenied", self.remedies["AccessDenied"]
        cause = re.sub(r"\?\S*", "", message.partition("\n")[0].partition("<")[0])  # A query may hold a signature.
        return cause[:300], "Check the endpoint and the network, and run again."

    def _file_info(self, meta: Mapping[str, Any]) -> FileInfo:
        key = meta["path"][len(self._prefix) :]
        return FileInfo(key=key, size=meta["size"], modified=meta["last_modified"].timestamp(), tag=_tag(meta))


class _RangeReader(io.RawIOBase):
    """Makes one ranged GET for each read. Parquet's reader asks for just what it needs, so there is no read-ahead."""

    def __init__(self, store: ObjectStore, info: FileInfo) -> None:
        self._store, self._file_info, self._position = store, info, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._file_info.size}
        if origins[whence] + offset < 0:
            raise OSError(errno.EINVAL, "a position before the start of the file")
        self._position = origins[whence] + offset
        return self._position

    def read(self, size: int = -1) -> bytes:
        start = self._position
        end = self._file_info.size if size < 0 else min(start + size, self._file_info.size)
        self._position = max(start, end)
        return self._store.read_range(self._file_info.key, start, end) if end > start else b""


def _tag(meta: Mapping[str, Any]) -> str:
    return str(meta["e_tag"]).strip('"')
