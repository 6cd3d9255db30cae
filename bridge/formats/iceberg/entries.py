"""Encode files as the entries of manifests, one column at a time.

An entry's bytes are its `head`, its `url` and its `tail`. The head says which snapshot added the entry, so it is null
until the entry is first written. The entries of a data file and of its delete file form one row, and move together.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from bridge.delta.actions import DataFile
from bridge.delta.file_batch import ArrowArray, FileBatch
from bridge.formats.iceberg import avro
from bridge.formats.iceberg.bounds import decode_bound, encode_bounds
from bridge.formats.iceberg.metrics import MetricsColumn, metrics_of, parse_statistics
from bridge.formats.iceberg.partitions import Partitions, Ranges

ManifestEntries = Any
"""This is an Arrow table with the schema `ENTRIES`."""

RECORD = pa.struct(
    {"head": pa.binary(), "url": pa.large_binary(), "tail": pa.large_binary(), "rows": pa.int64(), "size": pa.int64()}
)
ENTRIES = pa.schema({"data": RECORD, "deletes": RECORD, "partition": pa.int32()})
"""`partition` is a number from `Partitions`. It is null in an entry that was read from a manifest."""

FILE_PATH_ID, POSITION_ID = 2147483546, 2147483545
"""These are the field ids of the two columns of a position-delete file."""

_VALUES_AT_A_TIME = 1 << 17
_PARQUET = avro.sized(b"PARQUET")

Measure = Callable[[Sequence[DataFile]], Sequence[tuple[int, int]]]
"""Reads each file's rows and size from its footer."""


class DeleteFile(msgspec.Struct, frozen=True, kw_only=True):
    url: str
    size: int


def entry_schema(partition: Any) -> Any:
    """Return the Avro schema of an entry. `EntryEncoder` joins its bytes in this order."""

    def metric(name: str, number: int, key: int, kind: str) -> Any:
        pair = avro.record(f"k{key}_v{key + 1}", avro.field("key", key, "int"), avro.field("value", key + 1, kind))
        return avro.field(name, number, {"type": "array", "items": pair, "logicalType": "map"}, is_optional=True)

    data_file = avro.record(
        "r2",
        avro.field("content", 134, "int"),
        avro.field("file_path", 100, "string"),
        avro.field("file_format", 101, "string"),
        avro.field("partition", 102, partition),
        avro.field("record_count", 103, "long"),
        avro.field("file_size_in_bytes", 104, "long"),
        metric("column_sizes", 108, 117, "long"),
        metric("value_counts", 109, 119, "long"),
        metric("null_value_counts", 110, 121, "long"),
        metric("nan_value_counts", 137, 138, "long"),
        metric("lower_bounds", 125, 126, "bytes"),
        metric("upper_bounds", 128, 129, "bytes"),
    )
    return avro.record(
        "manifest_entry",
        avro.field("status", 0, "int"),
        avro.field("snapshot_id", 1, "long", is_optional=True),
        avro.field("sequence_number", 3, "long", is_optional=True),
        avro.field("file_sequence_number", 4, "long", is_optional=True),
        avro.field("data_file", 2, data_file),
    )


class EntryEncoder:
    """Turns batches of files into entries. It is safe to use from several threads."""

    def __init__(self, columns: Sequence[MetricsColumn], partitions: Partitions, measure: Measure) -> None:
        self.columns = columns
        """Lists the columns whose metrics are published."""
        self._partitions = partitions
        self._measure = measure

    def encode(
        self,
        batch: FileBatch,
        urls: ArrowArray,
        *,
        rows_left_out: Sequence[int] | None = None,
        delete_files: Sequence[DeleteFile | None] | None = None,
    ) -> ManifestEntries:
        """Encode the files at these URLs. `rows_left_out` counts for each file the rows that its copy lacks."""
        codes = batch.partition_codes.unique()
        numbers = pa.array([self._partitions.number_of(batch.partitions[c]) for c in codes.to_pylist()], pa.int32())
        numbers = numbers.take(pc.index_in(batch.partition_codes, codes))
        left_out = pa.repeat(0, len(batch)) if rows_left_out is None else pa.array(rows_left_out, pa.int64())

        records = []
        step = max(1024, _VALUES_AT_A_TIME // max(1, len(self.columns)))
        for start in range(0, len(batch), step):
            part = slice(start, start + step)
            records.append(self._encode_data(batch.slice(part), urls[part], numbers[part], left_out[part]))
        deletes = pa.nulls(len(batch), RECORD)
        if delete_files and any(delete_files):
            columns = (batch.files(), urls.to_pylist(), numbers.to_pylist(), delete_files)
            deletes = pa.array(map(self._encode_deletes, *columns), RECORD)
        return pa.table([pa.chunked_array(records, RECORD), deletes, numbers], ENTRIES)

    def _encode_data(self, batch: FileBatch, urls: ArrowArray, numbers: ArrowArray, left_out: ArrowArray) -> ArrowArray:
        statistics = parse_statistics(batch.statistics, self.columns)
        rows, sizes = self._rows_and_sizes(batch, statistics.rows())
        rows = pc.max_element_wise(pc.subtract(rows, left_out), 0)
        row_counts = avro.longs(rows)

        metrics = metrics_of(statistics, self.columns, rows, batch.vector_codes.is_valid())
        nulls = {number: avro.longs(counts) for number, counts in metrics.nulls.items()}
        types = {column.id: column.type for column in self.columns}
        lower = {number: encode_bounds(types[number], bounds) for number, bounds in metrics.lower.items()}
        upper = {number: encode_bounds(types[number], bounds) for number, bounds in metrics.upper.items()}
        values = {number: pc.if_else(counts.is_valid(), row_counts, None) for number, counts in nulls.items()}

        coded = numbers.dictionary_encode()
        distinct = coded.dictionary.to_pylist()
        for position, column in enumerate(self._partitions.columns):
            # Without these counts, Trino returns the rows of the null partition for `p < x`.
            is_null = pa.array([self._partitions.values[n][position] is None for n in distinct]).take(coded.indices)
            values[column.source_id] = row_counts
            nulls[column.source_id] = pc.if_else(is_null, row_counts, avro.long(0))
        tails = avro.joined(
            _PARQUET,
            pa.array([self._partitions.encoded[number] for number in distinct], pa.binary()).take(coded.indices),
            row_counts,
            avro.longs(sizes),
            avro.NULL,
            *avro.optional_maps(values),
            *avro.optional_maps(nulls),
            avro.NULL,
            *avro.optional_maps(lower),
            *avro.optional_maps(upper),
        )
        pieces = [pa.nulls(len(batch), pa.binary()), urls.cast(pa.large_binary()), tails.cast(pa.large_binary())]
        return pa.StructArray.from_arrays([*pieces, rows, sizes], type=RECORD)

    def _rows_and_sizes(self, batch: FileBatch, rows: ArrowArray) -> tuple[ArrowArray, ArrowArray]:
        sizes = pc.if_else(pc.greater(batch.sizes, 0), batch.sizes, None)
        is_unknown = pc.or_(rows.is_null(), sizes.is_null())
        if not is_unknown.true_count:
            return rows, sizes
        _, unknown_files = batch.split(is_unknown)
        footer_rows, footer_sizes = zip(*self._measure(unknown_files), strict=True)
        rows = pc.replace_with_mask(rows, is_unknown, pa.array(footer_rows, pa.int64()))
        filled = pc.replace_with_mask(sizes, is_unknown, pa.array(footer_sizes, pa.int64()))
        return rows, pc.coalesce(sizes, filled)

    def _encode_deletes(self, file: DataFile, url: str, partition: int, deletes: DeleteFile | None) -> Any:
        """Encode a delete file's entry. Its bounds tell an engine which data file it applies to."""
        if deletes is None:
            return None
        bounds = avro.optional(avro.array([avro.long(FILE_PATH_ID) + avro.sized(url.encode())]))
        counts = avro.long(file.deleted_rows) + avro.long(deletes.size)
        tail = _PARQUET + self._partitions.encoded[partition] + counts + 4 * avro.NULL + 2 * bounds
        return {"url": deletes.url.encode(), "tail": tail, "rows": file.deleted_rows, "size": deletes.size}


def decode_metrics(record: Mapping[str, Any], columns: Sequence[MetricsColumn]) -> dict[int, list[Any]]:
    """Return each column's NULL count and bounds from a data file's record."""
    # The partition's length depends on the types of its time, so look for the bytes that follow it.
    after_partition = avro.long(record["rows"]) + avro.long(record["size"]) + avro.NULL + avro.PRESENT
    start = record["tail"].index(after_partition, len(_PARQUET)) + len(after_partition) - len(avro.PRESENT)
    decoder = avro.Decoder(record["tail"], start)
    _, nulls, _ = (decoder.optional_map(decoder.long) for _ in range(3))
    lower, upper = (decoder.optional_map(decoder.sized) for _ in range(2))
    metrics = {column.id: [nulls.get(column.id), None, None] for column in columns}
    for column in columns:
        if column.id in lower:
            metrics[column.id][1:] = [decode_bound(column.type, bounds[column.id]) for bounds in (lower, upper)]
    return metrics


def ranges_of(entries: ManifestEntries, partitions: Partitions) -> Ranges:
    """Return the ranges of the entries' partitions, whether the entries are new or were read from a manifest."""
    if not partitions.columns:
        return []
    numbers = entries["partition"]
    found = {partitions.values[number] for number in numbers.drop_null().unique().to_pylist()}
    if numbers.null_count:
        last_start = None
        for tail in pc.struct_field(entries["data"], "tail").filter(numbers.is_null()).to_pylist():
            if last_start is None or not tail.startswith(last_start):  # Neighbours mostly share a partition.
                decoder = avro.Decoder(tail, len(_PARQUET))
                found.add(partitions.decode(decoder))
                last_start = tail[: decoder.position]
    return partitions.ranges(found)


def urls_of(entries: ManifestEntries) -> ArrowArray:
    return pc.struct_field(entries["data"], "url")
