"""Turn a deletion vector into a position-delete file."""

from typing import IO

import pyarrow as pa

from bridge.config.options import Options
from bridge.datafiles.parquet.writer import open_writer
from bridge.delta.actions import DataFile
from bridge.delta.deletion_vectors import deleted_rows
from bridge.delta.statistics import FileStatistics
from bridge.errors import RESTORE, LogError
from bridge.formats.iceberg.entries import FILE_PATH_ID, POSITION_ID

_ROWS_PER_GROUP = 1 << 20
_SCHEMA = pa.schema(
    [
        pa.field("file_path", pa.dictionary(pa.int8(), pa.string()), False, {"PARQUET:field_id": str(FILE_PATH_ID)}),
        pa.field("pos", pa.int64(), False, {"PARQUET:field_id": str(POSITION_ID)}),
    ]
)


def write_delete_file(sink: IO[bytes], options: Options, file: DataFile, url: str) -> None:
    """Write one row group at a time. `url` is the data file's URL in its entry."""
    assert file.deletion_vector
    deleted = deleted_rows(file.deletion_vector, options.table, options.storage_options)
    rows = FileStatistics(file.statistics).rows
    if deleted.max() >= (2**63 if rows is None else rows):
        cause = f"The deletion vector of {url} names rows that the file lacks."
        raise LogError(cause, RESTORE, code="deletion_vector_damaged")
    with open_writer(sink, _SCHEMA, use_dictionary=["file_path"]) as writer:
        for start in range(0, len(deleted), _ROWS_PER_GROUP):
            piece = deleted[start : start + _ROWS_PER_GROUP].to_array()
            positions = pa.Array.from_buffers(pa.int64(), len(piece), [None, pa.py_buffer(piece)])
            paths = pa.DictionaryArray.from_arrays(pa.repeat(pa.scalar(0, pa.int8()), len(piece)), pa.array([url]))
            writer.write_table(pa.table([paths, positions], _SCHEMA))
