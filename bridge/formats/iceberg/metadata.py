"""Write and read metadata files. Each is written once, and holds its own name and checksum to show that it is ours."""

import re
import zlib
from collections.abc import Mapping
from typing import Any

import msgspec

from bridge.errors import Refused
from bridge.formats.iceberg.layout import METADATA, metadata_file, number_of_metadata_file
from bridge.storage.store import FileInfo, Store

Json = Mapping[str, Any]

NAME_MAPPING = "schema.name-mapping.default"
ENGINES = "delta-bridge.engines"
STATISTICS = "delta-bridge.statistics"
DOUBTED_COLUMNS = "delta-bridge.doubted-columns"
"""This property lists the field ids whose logged statistics a footer has put in doubt, since a sample may miss it."""
IS_CAPPED = "delta-bridge.capped"
"""This property is present if the number of snapshots has a limit even when no option gives one."""
# These keys lie in a snapshot's summary.
DELTA_VERSION = "delta-bridge.version"
FINGERPRINT = "delta-bridge.fingerprint"
SPEC_ID = "delta-bridge.spec-id"
SYNCED_AT = "delta-bridge.synced-at"

_OWN_NAME = "delta-bridge.file"
_CHECKSUM = "delta-bridge.checksum"
_CHECKSUM_IN_FILE = re.compile(rb'(?<="delta-bridge\.checksum":")[0-9a-f]{8}')
_NO_CHECKSUM = "00000000"


class ForeignMetadata(Refused):
    """A writer that opens the Iceberg table by its path has committed to it."""

    code = "foreign_commit"


class Metadata(msgspec.Struct, frozen=True, kw_only=True):
    number: int
    document: Json

    @property
    def snapshot(self) -> Json:
        """Return the current snapshot."""
        return self.document["snapshots"][-1]  # type: ignore[no-any-return]

    @property
    def is_from_an_earlier_release(self) -> bool:
        """Tell whether its statistics went unchecked, and its snapshots have the times of their syncs."""
        return STATISTICS not in self.document["properties"]

    @property
    def schema(self) -> Json:
        return self.document["schemas"][-1]  # type: ignore[no-any-return]


def encode_metadata(number: int, document: Json) -> bytes:
    properties = {_CHECKSUM: _NO_CHECKSUM, _OWN_NAME: metadata_file(number), **document["properties"]}
    data = msgspec.json.encode({**document, "properties": properties})
    return _CHECKSUM_IN_FILE.sub(b"%08x" % zlib.crc32(data), data, count=1)


def read_metadata(store: Store, number: int) -> Metadata | None:
    """Read the metadata file with this number. Returns None if it is absent or damaged."""
    name = metadata_file(number)
    blob = store.read(f"{METADATA}/{name}")
    try:
        document = msgspec.json.decode(blob.data) if blob else None
    except (RecursionError, ValueError):
        return None
    if not (blob and isinstance(document, dict) and isinstance(document.get("properties"), dict)):
        return None
    if document["properties"].pop(_OWN_NAME, None) != name:
        raise ForeignMetadata(
            f"Someone wrote to the Iceberg table: {store.root.child(f'{METADATA}/{name}')} is not ours."
            " Delta has none of those changes.",
            "Make them in the Delta table if they are wanted. Then pass --adopt to discard them here.",
        )
    checksum = zlib.crc32(_CHECKSUM_IN_FILE.sub(_NO_CHECKSUM.encode(), blob.data, count=1))
    is_intact = document["properties"].pop(_CHECKSUM, None) == f"{checksum:08x}"
    return Metadata(number=number, document=document) if is_intact else None


def is_ours(store: Store, number: int) -> bool:
    """Tell whether we wrote the metadata file with this number, without parsing it."""
    name = metadata_file(number)
    blob = store.read(f"{METADATA}/{name}")
    return blob is not None and f'"{_OWN_NAME}":"{name}"'.encode() in blob.data


def list_metadata(store: Store) -> dict[int, FileInfo]:
    """Return the metadata files by number, lowest first."""
    listed = store.files(METADATA, after="v", before="w")
    numbered = {number_of_metadata_file(info.key.rpartition("/")[2]) or 0: info for info in listed}
    return {number: numbered[number] for number in sorted(numbered) if number}


def find_latest(store: Store, numbers: Mapping[int, FileInfo], *, past_foreign: bool) -> Metadata | None:
    """Return the newest metadata that is ours and is intact."""
    for number in reversed(list(numbers)):
        try:
            metadata = read_metadata(store, number)
        except ForeignMetadata:
            if not past_foreign:
                raise
        else:
            if metadata:
                return metadata
    return None
