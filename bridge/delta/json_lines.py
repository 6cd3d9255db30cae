"""Decode the log's JSON files into records that have only the members we use."""

import io
import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any, ClassVar, Generic, TypeVar, cast

import msgspec

from bridge.errors import RESTORE, LogError, Refused, StorageError
from bridge.storage.store import NoSuchFile, Store

MAX_ACTION_BYTES = 64 << 20
_PIECE_BYTES = 1 << 18


class FileAction(msgspec.Struct, rename="camel", gc=False):
    """Holds the body of an `add` or a `remove`. `actions.py` checks the members that are typed `Any` here."""

    path: Any = None
    size: Any = None
    partition_values: dict[str, Any] | None = None
    deletion_vector: Any = None
    modification_time: Any = None
    data_change: Any = None
    stats: ClassVar[Any] = None


class WithStatistics(FileAction):
    stats: Any = None  # type: ignore[misc]


Add = TypeVar("Add", bound=FileAction, covariant=True)


class Line(msgspec.Struct, Generic[Add], rename="camel", gc=False):
    """Holds the one action on a line of the log."""

    add: Add | None = None
    remove: FileAction | None = None
    protocol: Any = None
    meta_data: Any = None
    commit_info: Any = None
    sidecar: Any = None


# A fraction in an action can only be a partition value, whose digits must all be kept.
_DECODER = msgspec.json.Decoder(Line[FileAction], float_hook=str)
_DECODER_WITH_STATISTICS = msgspec.json.Decoder(Line[WithStatistics], float_hook=str)


def read_log_file(store: Store, key: str) -> bytes:
    blob = store.read(key)
    if blob is None:
        raise _gone(store, key)
    return blob.data


def decode_lines(data: bytes, key: str, with_statistics: bool = False) -> list[Line[FileAction]]:
    return [line for piece in decode_in_pieces(io.BytesIO(data), key, with_statistics) for line in piece]


def decode_from_disk(store: Store, key: str, with_statistics: bool = False) -> Iterator[list[Line[FileAction]]]:
    """Decode a local file in pieces, without holding all of it. On an object store each piece would be a request."""
    try:
        with store.open(key) as file:
            yield from decode_in_pieces(io.BufferedReader(cast(io.RawIOBase, file)), key, with_statistics)
    except NoSuchFile:
        raise _gone(store, key) from None
    except OSError as error:
        raise StorageError(f"Cannot read {store.root.child(key)}: {error.strerror}.") from error


def decode_in_pieces(file: IO[bytes], key: str, with_statistics: bool = False) -> Iterator[list[Line[FileAction]]]:
    """Yield a few hundred lines at a time, so that the work on a large commit stays in the processor's cache."""
    decoder = _DECODER_WITH_STATISTICS if with_statistics else _DECODER
    is_empty = True
    while text := file.read(_PIECE_BYTES) + file.readline(MAX_ACTION_BYTES):
        start = file.tell() - len(text)
        last_line = text.rfind(b"\n", 0, -1) + 1
        if len(text) - last_line > MAX_ACTION_BYTES:
            raise Refused(
                f"{_line_at(start + last_line, file, key)} is over {MAX_ACTION_BYTES >> 20} MiB, "
                "which is our limit for one action.",
                "Find out what the writer put there; a checkpoint after it lets us skip the commit.",
                code="past_limit",
            )
        try:
            piece = decoder.decode_lines(text)
        except (msgspec.DecodeError, RecursionError, UnicodeError):
            piece = []
            for line in io.BytesIO(text):
                if line.strip():
                    piece.append(_decode_leniently(line, decoder.type, partial(_line_at, start, file, key)))
                start += len(line)
        is_empty = is_empty and not piece
        yield list(piece)
    if is_empty:
        raise LogError(f"{key} is empty.", RESTORE)


def _decode_leniently(line: bytes, kind: Any, place: Callable[[], str]) -> Any:
    """Decode a line that holds NaN or half a surrogate pair, as some writers' do. Raise if it is really damaged."""
    try:
        action = json.loads(line.decode(), parse_float=str, parse_constant=str)
    except (RecursionError, ValueError):
        action = None
    if not isinstance(action, dict):
        raise LogError(f"{place()} is no JSON object.", RESTORE)
    try:
        return msgspec.convert(action, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise LogError(f"{place()} holds a damaged action: {error}.", RESTORE) from None


def _line_at(position: int, file: IO[bytes], key: str) -> str:
    """Name the line at a byte position, for a message. This reads the file again from its start."""
    file.seek(0)
    number = file.read(position).count(b"\n") + 1
    return f"Line {number} of {key}"


def _gone(store: Store, key: str) -> LogError:
    remedy = "If the log was being cleaned, run again."
    return LogError(f"{store.root.child(key)} is gone.", remedy, code="log_file_gone")
