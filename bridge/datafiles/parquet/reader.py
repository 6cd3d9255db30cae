"""Open a table's data file as Parquet. pyarrow is loaded only if more than the footer is needed."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import IO, Any

from bridge.datafiles.parquet.footer import MAGIC, Footer, parse_footer, parse_rows, read_footer
from bridge.delta.epoch import MICROSECONDS_A_DAY
from bridge.errors import RESTORE, LogError, Malformed
from bridge.storage.location import Location
from bridge.storage.registry import open_file

_SAMPLED_ROWS = 4096


class DataFileReader:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._footer_bytes = read_footer(file)
        self.size = file.seek(0, io.SEEK_END)

    @cached_property
    def footer(self) -> Footer:
        return parse_footer(self._footer_bytes)

    @property
    def rows(self) -> int:
        return parse_rows(self._footer_bytes)

    @cached_property
    def arrow_schema(self) -> Any:
        from bridge.delta.plain_types import plain_schema

        with parquet_errors():
            return plain_schema(self.parquet().schema_arrow)

    def parquet(self, **settings: Any) -> Any:
        """Return pyarrow's reader. Use it inside `parquet_errors`, and never call `column()`, which can abort."""
        import pyarrow.parquet as pq

        metadata = pq.read_metadata(io.BytesIO(MAGIC + self._footer_bytes))
        # Without a buffer, all of a column chunk is read at once. In nanoseconds, INT96 overflows outside 1677 to 2262.
        return pq.ParquetFile(
            self._file,
            metadata=metadata,
            buffer_size=1 << 20,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
            **settings,
        )

    def first_day(self, path: str) -> int | None:
        """Return the earliest value of a date or timestamp column, in days since 1970."""
        import pyarrow as pa
        import pyarrow.compute as pc

        days = []
        with parquet_errors():
            for values in self._values(path):
                if pa.types.is_date(values.type):
                    days.append(pc.min(values.cast(pa.int32())).as_py())
                elif values.null_count < len(values):
                    days.append(pc.min(_microseconds(values)).as_py() // MICROSECONDS_A_DAY)
        return min((day for day in days if day is not None), default=None)

    def starts_with_microseconds(self, path: str) -> bool:
        with parquet_errors():
            for values in self._values(path):
                return any(moment % 1000 for moment in _microseconds(values).drop_null().to_pylist())
        return False

    def longest_first_text(self, path: str) -> int:
        """Return the length in bytes of the longest text among a column's first values."""
        import pyarrow as pa
        import pyarrow.compute as pc

        with parquet_errors():
            for values in self._values(path):
                return int(pc.max(pc.binary_length(values.cast(pa.large_binary()))).as_py() or 0)
        return 0

    def _values(self, path: str) -> Iterator[Any]:
        """Yield a column's values in batches, taken out of any structs and lists around them."""
        import pyarrow as pa

        for batch in self.parquet().iter_batches(_SAMPLED_ROWS, columns=[path], use_threads=False):
            values = batch.column(0)
            while pa.types.is_nested(values.type):
                values = values.flatten()[0] if pa.types.is_struct(values.type) else values.values
            yield values


@contextmanager
def open_data_file(location: Location, storage_options: Mapping[str, Any]) -> Iterator[DataFileReader]:
    """Open a data file. A `Malformed` that is raised inside the block becomes an error that names this file."""
    store, key = open_file(location, storage_options)
    with store.open(key) as file:
        try:
            yield DataFileReader(file)
        except Malformed as error:
            cause = f"The data file {location} is damaged, or does not read as the table says: {error}."
            raise LogError(cause, RESTORE, code="data_file_damaged") from error


@contextmanager
def parquet_errors() -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise Malformed(str(error).partition("\n")[0].rstrip(". ")) from error


def _microseconds(timestamps: Any) -> Any:
    import pyarrow as pa

    return timestamps.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
