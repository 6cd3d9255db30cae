"""Find out which rows of a data file are deleted."""

import base64
import os
import struct
import zlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from bridge.delta.actions import DeletionVector
from bridge.delta.paths import decode_path, resolve_path
from bridge.errors import RESTORE, LogError, Malformed
from bridge.storage.location import Location
from bridge.storage.registry import open_file

if TYPE_CHECKING:
    from pyroaring import BitMap64

_MAGIC = struct.pack("<I", 1681511377)
_UUID_LENGTH = 20
# Z85 is Base85 with another alphabet.
_Z85 = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
_BASE85 = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"


def deleted_rows(vector: DeletionVector, root: Location, storage_options: Mapping[str, Any]) -> "BitMap64":
    from pyroaring import BitMap64

    try:
        if vector.storage_type == "i":
            data = _z85(vector.path_or_inline_dv)[: vector.size_in_bytes]
        else:
            data = _read(vector, vector_file(vector, root), storage_options)
        if not data.startswith(_MAGIC):
            raise Malformed("it has an unknown format")
        try:
            rows = BitMap64.deserialize(data[len(_MAGIC) :])
        except ValueError:
            raise Malformed("it is no bitmap") from None
        if len(rows) != vector.cardinality:
            raise Malformed(f"it holds {len(rows)} rows, and the log says {vector.cardinality}")
    except Malformed as error:
        place = vector.id[:80] if vector.storage_type == "i" else vector_file(vector, root)
        raise _damaged(place, error) from error
    return rows


def inline_vector(rows: "BitMap64") -> dict[str, Any]:
    """Encode deleted rows as the inline deletion vector of an `add` action."""
    data = _MAGIC + rows.serialize()
    text = base64.b85encode(data, pad=True).translate(bytes.maketrans(_BASE85, _Z85)).decode()
    return {"storageType": "i", "pathOrInlineDv": text, "sizeInBytes": len(data), "cardinality": len(rows)}


def vector_file(vector: DeletionVector, root: Location) -> Location:
    import uuid  # It is slow to import, and most tables never get here.

    text = vector.path_or_inline_dv
    try:
        if vector.storage_type == "p":
            return resolve_path(decode_path(text, root), root)
        if vector.storage_type != "u" or len(text) < _UUID_LENGTH:
            raise Malformed("its storage type is unknown, or its path is too short")
        name = f"deletion_vector_{uuid.UUID(bytes=_z85(text[-_UUID_LENGTH:]))}.bin"
    except (Malformed, ValueError) as error:
        raise _damaged(vector.id[:80], error) from error
    prefix = text[:-_UUID_LENGTH]
    return root.child(f"{prefix}/{name}" if prefix else name)


def _read(vector: DeletionVector, location: Location, storage_options: Mapping[str, Any]) -> bytes:
    """Read a vector from its file, where it lies between its size and its checksum."""
    store, key = open_file(location, storage_options)
    start = vector.offset or 1  # The file's first byte is its format version.
    with store.open(key) as file:
        if start + vector.size_in_bytes + 8 > file.seek(0, os.SEEK_END):
            raise Malformed("the log puts it past the end of its file")
        file.seek(start)
        stored = file.read(vector.size_in_bytes + 8)
    data = stored[4:-4]
    if int.from_bytes(stored[:4]) != len(data) or int.from_bytes(stored[-4:]) != zlib.crc32(data):
        raise Malformed("its checksum is wrong")
    return data


def _damaged(place: object, why: Exception) -> LogError:
    return LogError(f"The deletion vector {place} is damaged: {why}.", RESTORE, code="deletion_vector_damaged")


def _z85(text: str) -> bytes:
    try:
        return base64.b85decode(text.encode().translate(bytes.maketrans(_Z85, _BASE85)))
    except ValueError:
        raise Malformed("it is not Z85") from None
