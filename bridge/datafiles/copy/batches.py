"""Read a data file's rows in batches whose decoded size is bounded, however well the file compresses."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bridge.datafiles.parquet.footer import Chunk, Node
from bridge.datafiles.parquet.reader import DataFileReader, parquet_errors
from bridge.delta.plain_types import plain_batch

_BATCH_BYTES = 16 << 20
_MAX_BATCH_ROWS = 1 << 18
_BYTES_A_VALUE = 8
"""A value takes this much memory even if it takes no room in the file."""
_PREFIX_CODED_ROWS = 1024
"""DELTA_BYTE_ARRAY stores only how a text differs from the last, so the footer says little of the real size."""


def read_batches(reader: DataFileReader) -> Iterator[Any]:
    """Yield the rows. Text that the file holds as a dictionary is read as one, and expanded a few rows at a time."""
    columns = list(reader.footer.root.columns())
    opened: dict[tuple[int, ...], Any] = {}
    for number, chunks in enumerate(reader.footer.row_groups):
        coded = tuple(node.position for node in columns if _repeats_texts(node, chunks[node.position]))
        with parquet_errors():
            if coded not in opened:
                opened = {coded: reader.parquet(read_dictionary=list(coded))}
            parquet = opened[coded]
            rows = _rows_a_batch(parquet.metadata.row_group(number).num_rows, chunks)
            for batch in parquet.iter_batches(rows, [number], use_threads=False):
                for piece in _pieces(batch):
                    yield plain_batch(piece)


def _repeats_texts(node: Node, chunk: Chunk) -> bool:
    """Tell whether to read a chunk as a dictionary. That gains only if texts repeat, and fails on deltas."""
    has_dictionary = bool(chunk.encodings & {"PLAIN_DICTIONARY", "RLE_DICTIONARY"})
    has_deltas = any(encoding.startswith("DELTA") for encoding in chunk.encodings)
    is_text = node.physical == "BYTE_ARRAY" and node.annotation != "decimal"
    return is_text and has_dictionary and not has_deltas and chunk.uncompressed_bytes < 128 * chunk.values


def _rows_a_batch(rows: int, chunks: Sequence[Chunk]) -> int:
    size = sum(max(chunk.uncompressed_bytes, _BYTES_A_VALUE * chunk.values) for chunk in chunks)
    most = _PREFIX_CODED_ROWS if any("DELTA_BYTE_ARRAY" in chunk.encodings for chunk in chunks) else _MAX_BATCH_ROWS
    return max(1, min(most, 1 + _BATCH_BYTES * rows // max(size, 1)))


def _pieces(batch: Any) -> Iterator[Any]:
    if len(batch) < 2 or sum(map(_expanded_bytes, batch.columns)) <= _BATCH_BYTES:
        yield batch
        return
    middle = len(batch) // 2
    for start, end in ((0, middle), (middle, len(batch))):
        # Take, and do not slice: a slice of a list still holds all the elements, and a cast would expand them all.
        yield from _pieces(batch.take(pa.arange(start, end)))


def _expanded_bytes(array: Any) -> int:
    """Return the bytes that the dictionaries within an array take once they are expanded."""
    if pa.types.is_dictionary(array.type):
        is_text = array.type.value_type in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary())
        return int(pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0) if is_text else 0
    if pa.types.is_struct(array.type):
        return sum(map(_expanded_bytes, array.flatten()))
    return _expanded_bytes(array.values) if pa.types.is_nested(array.type) else 0
