"""Write Parquet in the one form that every engine reads, whatever the installed pyarrow would choose."""

from typing import Any

import pyarrow.parquet as pq


def open_writer(sink: Any, schema: Any, *, use_dictionary: bool | list[str] = True) -> Any:
    return pq.ParquetWriter(
        sink,
        schema,
        version="2.6",
        data_page_version="1.0",  # Version 2 pages encode booleans as RLE, on which Spark's Iceberg reader fails.
        data_page_size=1 << 20,
        compression="snappy",
        use_dictionary=use_dictionary,
        use_byte_stream_split=False,
        use_compliant_nested_type=True,
        use_deprecated_int96_timestamps=False,
        coerce_timestamps="us",
        allow_truncated_timestamps=True,
        store_decimal_as_integer=False,
        store_schema=False,
        write_statistics=True,
        write_page_index=False,
        write_page_checksum=False,
    )
