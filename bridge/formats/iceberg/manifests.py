"""Write manifests, and read them back.

A manifest's entries are sorted by URL, so the first and the last URL say whether it can hold a file. An index in its
header says where the pieces of each entry end, so that we can take the manifest apart without decoding it.
"""

import base64
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from isal import isal_zlib
from msgspec import Struct

from bridge.delta.file_batch import ArrowArray
from bridge.errors import Refused
from bridge.formats.iceberg import avro
from bridge.formats.iceberg.entries import ENTRIES, RECORD, ManifestEntries, entry_schema, ranges_of
from bridge.formats.iceberg.layout import METADATA, manifest_name
from bridge.formats.iceberg.partitions import Partitions, Ranges
from bridge.storage.store import ABSENT, Store

_INDEX = "delta-bridge.entries"
_INDEX_COLUMNS = 6
_INDEX_VERSION_KEY, _INDEX_VERSION = "delta-bridge.index-version", 1
"""The index in the header of a manifest or a manifest list has this version. A file that gives none has 1."""
VERSIONS = {"format-version": "2", _INDEX_VERSION_KEY: str(_INDEX_VERSION)}
_EXISTING, _ADDED = avro.long(0), avro.long(1)


class DamagedMetadata(Exception):
    """One of our files is not as we wrote it. The message says which file."""


class ManifestFile(Struct, frozen=True, kw_only=True):
    name: str
    length: int
    checksum: int
    added_files: int
    added_rows: int
    existing_files: int
    existing_rows: int
    total_size: int
    """Adds up the sizes of the files that the manifest lists."""

    @property
    def files(self) -> int:
        return self.added_files + self.existing_files

    @property
    def rows(self) -> int:
        return self.added_rows + self.existing_rows


class ManifestPair(Struct, frozen=True, kw_only=True):
    """Joins a manifest of data files with the manifest of their delete files, if they have any."""

    data: ManifestFile
    deletes: ManifestFile | None
    first: str
    last: str
    snapshot_id: int
    sequence: int
    min_sequence: int
    ranges: Ranges | None
    """This is None in a pair that an earlier release wrote for a float column. Redshift fails on that, so it goes."""

    @property
    def manifests(self) -> list[ManifestFile]:
        return [self.data, self.deletes] if self.deletes else [self.data]


class Draft(Struct, frozen=True, kw_only=True):
    """Describes a manifest pair that a plan will write."""

    files: int
    entries: Callable[[], ManifestEntries]
    """Returns the entries, sorted by URL. It is called once the copies and the delete files exist."""
    sources: Sequence[ManifestPair] = ()
    """Lists the pairs that the entries come from, if they are not new."""


class ManifestWriter:
    """Writes the manifests of one snapshot. It is safe to use from several threads."""

    def __init__(
        self,
        store: Store,
        partitions: Partitions,
        *,
        schema: Mapping[str, Any],
        spec: Mapping[str, Any],
        snapshot_id: int,
        sequence: int,
    ) -> None:
        self._store, self._partitions = store, partitions
        self._snapshot_id, self._sequence = snapshot_id, sequence
        self._avro_schema = entry_schema(partitions.avro_record([field["field-id"] for field in spec["fields"]]))
        self._properties = {
            **VERSIONS,
            "schema": json.dumps(schema),
            "schema-id": str(schema["schema-id"]),
            "partition-spec": json.dumps(spec["fields"]),
            "partition-spec-id": str(spec["spec-id"]),
        }

    def write(self, number: int, draft: Draft) -> ManifestPair:
        entries = draft.entries()
        data, deletes = entries["data"].combine_chunks(), entries["deletes"].combine_chunks()
        positions = pa.arange(0, len(data))
        delete_manifest = None
        if deletes.null_count < len(deletes):
            delete_manifest = self._write(number, deletes.drop_null(), positions.filter(deletes.is_valid()), True)
        return ManifestPair(
            data=self._write(number, data, positions, False),
            deletes=delete_manifest,
            first=data.field("url")[0].as_py().decode(),
            last=data.field("url")[-1].as_py().decode(),
            snapshot_id=self._snapshot_id,
            sequence=self._sequence,
            min_sequence=min((source.min_sequence for source in draft.sources), default=self._sequence),
            ranges=ranges_of(entries, self._partitions),
        )

    def _write(self, number: int, records: ArrowArray, positions: ArrowArray, of_deletes: bool) -> ManifestFile:
        """Write one manifest. A removed file gets no DELETED entry, or an engine's expiry might delete the file."""
        heads, urls, tails, rows, sizes = records.flatten()
        urls = urls.cast(pa.binary())
        tails = tails.cast(pa.binary())
        is_new = heads.is_null()
        origin = b"".join(avro.optional(avro.long(n)) for n in (self._snapshot_id, self._sequence, self._sequence))
        new_heads = avro.joined(_ADDED + origin + avro.long(of_deletes), avro.longs(pc.binary_length(urls)))
        heads = pc.coalesce(pc.binary_replace_slice(heads, 0, 1, _EXISTING), new_heads)

        lengths = [pc.binary_length(piece).cast(pa.int64()) for piece in (heads, urls, tails)]
        index = pa.concat_arrays([*lengths, rows, sizes, positions]).buffers()[1][: 8 * _INDEX_COLUMNS * len(records)]
        properties = {**self._properties, "content": "deletes" if of_deletes else "data", _INDEX: pack(index)}
        encoded = avro.end_to_end(avro.joined(heads, urls, tails))
        content = avro.write_container(self._avro_schema, properties, encoded, len(records))
        name = manifest_name(self._snapshot_id, number, of_deletes=of_deletes)
        self._store.write(f"{METADATA}/{name}", content, ABSENT)
        added_rows = _total(rows.filter(is_new))
        return ManifestFile(
            name=name,
            length=len(content),
            checksum=isal_zlib.crc32(content),
            added_files=is_new.true_count,
            added_rows=added_rows,
            existing_files=is_new.false_count,
            existing_rows=_total(rows) - added_rows,
            total_size=_total(sizes),
        )


def read_entries(store: Store, pair: ManifestPair) -> ManifestEntries:
    data, _ = _read_manifest(store, pair.data)
    deletes = pa.nulls(len(data), RECORD)
    if pair.deletes:
        deletes, positions = _read_manifest(store, pair.deletes)
        deletes = deletes.take(pc.index_in(pa.arange(0, len(data)), positions))
    return pa.table([data, deletes, pa.nulls(len(data), pa.int32())], ENTRIES)


def read_checked(store: Store, name: str, checksum: int | None) -> avro.Container:
    blob = store.read(f"{METADATA}/{name}")
    if blob is None or checksum not in (None, isal_zlib.crc32(blob.data)):
        raise DamagedMetadata(f"{name} was changed or deleted by someone else")
    container = avro.Container(blob.data)
    version = int(container.properties.get(_INDEX_VERSION_KEY, 1))
    if version > _INDEX_VERSION:
        cause = f"{store.root.child(METADATA)}/{name} was written by a newer Delta Bridge (index version {version})."
        raise Refused(cause, "Upgrade this one.", code="newer_state")
    return container


def pack(data: Any) -> str:
    """Compress data into text, because some readers take every value in a file's header for text."""
    return base64.b64encode(isal_zlib.compress(data, 1)).decode()


def unpack(text: str) -> bytes:
    return isal_zlib.decompress(base64.b64decode(text))


def _read_manifest(store: Store, file: ManifestFile) -> tuple[ArrowArray, ArrowArray]:
    """Return a manifest's records, and the position of each record's data file in the manifest pair."""
    container = read_checked(store, file.name, file.checksum)
    count = file.files
    packed = pa.py_buffer(unpack(container.properties[_INDEX]))
    index = pa.Array.from_buffers(pa.int64(), _INDEX_COLUMNS * count, [None, packed])
    head_lengths, url_lengths, tail_lengths, rows, sizes, positions = (
        index[start : start + count] for start in range(0, len(index), count)
    )
    ends = pc.cumulative_sum(pc.add(head_lengths, pc.add(url_lengths, tail_lengths)))
    tail_starts = pc.subtract(ends, tail_lengths)
    url_starts = pc.subtract(tail_starts, url_lengths)
    offsets = pa.concat_arrays([pa.array([0]), url_starts, tail_starts, ends]).sort()
    buffers = [None, offsets.buffers()[1], pa.py_buffer(container.read_records())]
    pieces = pa.Array.from_buffers(pa.large_binary(), 3 * count, buffers)
    heads, urls, tails = (pieces.take(pa.arange(first, 3 * count, 3)) for first in range(3))
    return pa.StructArray.from_arrays([heads.cast(pa.binary()), urls, tails, rows, sizes], type=RECORD), positions


def _total(numbers: ArrowArray) -> int:
    return int(pc.sum(numbers).as_py() or 0)
