"""Write and read a snapshot's manifest list. Its header holds our own index of the manifest pairs."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from isal.igzip_lib import IsalError

from bridge.formats.iceberg import avro
from bridge.formats.iceberg.manifests import (
    VERSIONS,
    DamagedMetadata,
    ManifestFile,
    ManifestPair,
    pack,
    read_checked,
    unpack,
)
from bridge.formats.iceberg.partitions import PartitionColumn, Ranges
from bridge.formats.iceberg.values import as_bound
from bridge.storage.store import Store

LIST_CHECKSUM = "delta-bridge.list-checksum"
"""This key lies in a snapshot's summary."""
_PAIRS = "delta-bridge.segments"

_SUMMARY = avro.record(
    "r508",
    avro.field("contains_null", 509, "boolean"),
    avro.field("contains_nan", 518, "boolean", is_optional=True),
    avro.field("lower_bound", 510, "bytes", is_optional=True),
    avro.field("upper_bound", 511, "bytes", is_optional=True),
)
_SCHEMA = avro.record(
    "manifest_file",
    avro.field("manifest_path", 500, "string"),
    avro.field("manifest_length", 501, "long"),
    avro.field("partition_spec_id", 502, "int"),
    avro.field("content", 517, "int"),
    avro.field("sequence_number", 515, "long"),
    avro.field("min_sequence_number", 516, "long"),
    avro.field("added_snapshot_id", 503, "long"),
    avro.field("added_files_count", 504, "int"),
    avro.field("existing_files_count", 505, "int"),
    avro.field("deleted_files_count", 506, "int"),
    avro.field("added_rows_count", 512, "long"),
    avro.field("existing_rows_count", 513, "long"),
    avro.field("deleted_rows_count", 514, "long"),
    avro.field("partitions", 507, {"type": "array", "items": _SUMMARY, "element-id": 508}, is_optional=True),
)


def encode_manifest_list(
    pairs: Sequence[ManifestPair],
    columns: Sequence[PartitionColumn],
    *,
    folder_url: str,
    spec_id: int,
    snapshot: Mapping[str, Any],
) -> bytes:
    records = []
    for pair in pairs:
        summaries = avro.optional(_summaries(pair.ranges or [], columns))
        for content, file in enumerate(pair.manifests):
            numbers = (
                *(file.length, spec_id, content, pair.sequence, pair.min_sequence, pair.snapshot_id),
                *(file.added_files, file.existing_files, 0, file.added_rows, file.existing_rows, 0),
            )
            path = avro.sized(f"{folder_url}/{file.name}".encode())
            records.append(path + b"".join(map(avro.long, numbers)) + summaries)
    properties = {
        **VERSIONS,
        "snapshot-id": str(snapshot["snapshot-id"]),
        "parent-snapshot-id": str(snapshot.get("parent-snapshot-id", "null")),
        "sequence-number": str(snapshot["sequence-number"]),
        _PAIRS: pack(json.dumps(list(map(_as_row, pairs))).encode()),
    }
    return avro.write_container(_SCHEMA, properties, b"".join(records), len(records))


def list_name(snapshot: Mapping[str, Any]) -> str:
    return str(snapshot["manifest-list"].rpartition("/")[2])


def read_manifest_list(store: Store, snapshot: Mapping[str, Any]) -> list[ManifestPair]:
    container = read_checked(store, list_name(snapshot), int(snapshot["summary"][LIST_CHECKSUM]))
    return _pairs_in(container)


def read_dropped_list(store: Store, name: str) -> tuple[list[ManifestPair], int | None]:
    """Read a list whose checksum went with its snapshot. Returns its pairs, and the id of the snapshot before it."""
    try:
        container = read_checked(store, name, None)
        parent = container.properties["parent-snapshot-id"]
        return _pairs_in(container), int(parent) if parent != "null" else None
    except (LookupError, TypeError, ValueError, IsalError) as error:  # type: ignore[misc]
        raise DamagedMetadata(f"{name} was changed by someone else") from error


def _pairs_in(container: avro.Container) -> list[ManifestPair]:
    return [_from_row(*row) for row in json.loads(unpack(container.properties[_PAIRS]))]


def _summaries(ranges: Ranges, columns: Sequence[PartitionColumn]) -> bytes:
    summaries = []
    for column, (has_null, *bounds) in zip(columns, ranges, strict=True):
        encoded = [None if bound is None else avro.sized(as_bound(column.type, bound)) for bound in bounds]
        summaries.append(bytes([has_null]) + b"".join(map(avro.optional, [bytes([column.is_float]), *encoded])))
    return avro.array(summaries)


# These rows are a stored format. A later release may add to their ends.
_FILE_KEYS = (
    "name", "length", "checksum", "added_files", "added_rows", "existing_files", "existing_rows", "total_size",
)  # fmt: skip
_PAIR_KEYS = ("first", "last", "snapshot_id", "sequence", "min_sequence", "ranges")


def _as_row(pair: ManifestPair) -> list[Any]:
    files = [[getattr(file, key) for key in _FILE_KEYS] for file in pair.manifests]
    return [files, *(getattr(pair, key) for key in _PAIR_KEYS)]


def _from_row(files: list[list[Any]], *values: Any) -> ManifestPair:
    data, *deletes = (ManifestFile(**dict(zip(_FILE_KEYS, file, strict=False))) for file in files)
    return ManifestPair(
        data=data, deletes=deletes[0] if deletes else None, **dict(zip(_PAIR_KEYS, values, strict=False))
    )
