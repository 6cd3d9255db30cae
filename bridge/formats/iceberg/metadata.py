"""Write and read metadata files. Each is written once, and holds its own name and checksum to show that it is ours."""

import re
import zlib
from collections.abc import Mapping
from typing import Any

import msgspec

from bridge.errors import Refused
from bridge.formats.iceberg.layout import METADATA, metadata_file, number_of_metadata_file
from bridge.storage.store import Blob, FileInfo, Store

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


def encode_metadata(number: int, document: Json) -> bytes:
    properties = {_CHECKSUM: _NO_CHECKSUM, _OWN_NAME: metadata_file(number), **document["properties"]}
    data = msgspec.json.encode({**document, "properties": properties})
    return _CHECKSUM_IN_FILE.sub(b"%08x" % zlib.crc32(data), data, count=1)


def read_metadata(store: Store, number: int) -> Metadata | None:
    """Read the metadata file with this number. Returns None if it is absent, damaged, or only repeats our rows."""
    name = metadata_file(number)
    blob = store.read(f"{METADATA}/{name}")
    document = _decode(blob)
    if not (blob and isinstance(document, dict) and isinstance(document.get("properties"), dict)):
        return None
    if document["properties"].pop(_OWN_NAME, None) != name:
        if _version_served(document) is not None:
            return None
        raise ForeignMetadata(
            f"Someone wrote to the Iceberg table: {store.root.child(f'{METADATA}/{name}')} is not ours."
            " Delta has none of those changes.",
            "Make them in the Delta table if they are wanted. Then pass --adopt to discard them here.",
        )
    document["properties"].pop(_CHECKSUM, None)
    return Metadata(number=number, document=document) if is_intact(blob.data) else None


def is_intact(data: bytes) -> bool:
    """Tell whether a metadata file has the bytes that we wrote."""
    stored = _CHECKSUM_IN_FILE.search(data)
    checksum = zlib.crc32(_CHECKSUM_IN_FILE.sub(_NO_CHECKSUM.encode(), data, count=1))
    return stored is not None and stored[0] == b"%08x" % checksum


def version_of_foreign(store: Store, url: str) -> int | None:
    """Return the Delta version whose rows an engine's metadata file serves, or None if the engine changed any."""
    name = url.rpartition("/")[2]
    is_plain_name = re.fullmatch(r"[\w.-]+\.json", name)  # We read it only from our own folder.
    return _version_served(_decode(store.read(f"{METADATA}/{name}"))) if is_plain_name else None


def _decode(blob: Blob | None) -> Any:
    try:
        return msgspec.json.decode(blob.data) if blob else None
    except (RecursionError, ValueError):
        return None


def _version_served(document: Any) -> int | None:
    """Return our last snapshot's version, if an engine has since only set properties, analyzed or compacted."""
    try:
        snapshots = {snapshot["snapshot-id"]: snapshot for snapshot in document["snapshots"]}
        ours = [snapshot for snapshot in snapshots.values() if DELTA_VERSION in snapshot["summary"]]
        theirs = [snapshot for snapshot in snapshots.values() if DELTA_VERSION not in snapshot["summary"]]
        current = snapshots[document["current-snapshot-id"]]
        for _ in theirs:
            if DELTA_VERSION not in current["summary"]:
                current = snapshots[current["parent-snapshot-id"]]
        was_rolled_back = current is not max(ours, key=lambda snapshot: snapshot["sequence-number"])
        if was_rolled_back or not all(_keeps_rows(snapshot["summary"]) for snapshot in theirs):
            return None
        return int(current["summary"][DELTA_VERSION])
    except (AttributeError, LookupError, TypeError, ValueError):
        return None


def _keeps_rows(summary: Json) -> bool:
    """Tell by its summary whether a snapshot has its parent's rows. ANALYZE may commit an append of nothing."""
    is_empty_append = summary["operation"] == "append" and summary.get("added-data-files", "0") == "0"
    return bool(summary["operation"] == "replace" or (is_empty_append and "total-data-files" in summary))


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
