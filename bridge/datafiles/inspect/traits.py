"""Find the traits of one data file. Its footer settles nearly all, and the log or the values settle the rest."""

from collections.abc import Callable, Container
from functools import partial

from bridge.datafiles.inspect.columns import ColumnFinder, FoundColumn, is_convertible, trait_of_type
from bridge.datafiles.parquet import calendars
from bridge.datafiles.parquet.footer import Chunk, Footer
from bridge.datafiles.parquet.reader import DataFileReader
from bridge.datafiles.readers import ReadSchema
from bridge.delta.epoch import day_number
from bridge.delta.statistics import FileStatistics
from bridge.engines.file_traits import LENGTH_LIMITS, Trait

_BY_CODEC = {"LZ4_RAW": Trait.LZ4_RAW, "BROTLI": Trait.BROTLI}
_UNITS_A_MILLISECOND = {"timestamp ms": 1, "timestamp us": 1000, "timestamp ns": 1_000_000}


class TraitFinder:
    """Examines one file. With `may_sample_values` it reads a column's first values, for traits that only warn."""

    def __init__(
        self,
        reader: DataFileReader,
        log_statistics: Callable[[], FileStatistics],
        wanted: Container[Trait],
        *,
        may_sample_values: bool,
    ) -> None:
        self._reader = reader
        self._footer: Footer = reader.footer
        self._log_statistics = log_statistics
        self._wanted = wanted
        self._may_sample_values = may_sample_values
        self.at_top: set[Trait] = set()
        """Holds the traits that `find` has found in a column which is not nested."""

    def find(self, schema: ReadSchema) -> dict[Trait, str]:
        """Return the wanted traits that the file has, each with a column that has it."""
        traits: dict[Trait, str] = {}
        if not self._footer.rows:
            return traits
        for found in ColumnFinder(self._footer, schema).find():
            if isinstance(found, FoundColumn):
                for trait in self._traits_of(found):
                    traits.setdefault(trait, found.name)
                    if len(found.statistics_path or ()) == 1:
                        self.at_top.add(trait)
            else:
                traits.setdefault(found[1], found[0])
        return {trait: column for trait, column in traits.items() if trait in self._wanted}

    def _traits_of(self, column: FoundColumn) -> list[Trait]:
        chunks = self._footer.chunks(column.node)
        traits = [_BY_CODEC[chunk.codec] for chunk in chunks if chunk.codec in _BY_CODEC]
        traits += _traits_of_encodings(column, {encoding for chunk in chunks for encoding in chunk.encodings})
        if column.type == "timestamp" and (column.node.physical == "INT96" or column.node.annotation == "timestamp ms"):
            traits.append(Trait.COARSE_TIMESTAMPS)
        if column.type.startswith("timestamp") and column.node.annotation == "timestamp ms":
            traits.append(Trait.MILLISECONDS)
        if column.node.annotation.startswith("uint"):
            traits.append(Trait.UNSIGNED)
        if column.type == "long" and column.node.annotation in ("int8", "int16", "int32"):
            traits.append(Trait.MARKED_INTEGER_AS_LONG)
        if column.node.physical == "BYTE_ARRAY" and column.type == ("binary" if column.node.is_text else "string"):
            traits.append(Trait.TEXT_OR_BINARY)
        of_type = trait_of_type(column)
        if column.node.annotation == "null" and of_type is not Trait.OTHER_TYPE:  # Such a column is stored as INT32.
            traits.append(Trait.NULL_TYPE_FOR_INTEGERS)
        if of_type is Trait.OTHER_TYPE and column.node.annotation == "null":
            traits.append(Trait.NULL_TYPE)
        elif of_type is Trait.OTHER_TYPE and is_convertible(column):
            traits.append(Trait.CONVERTIBLE_TYPE)
        elif of_type:
            traits.append(of_type)
        chunks = [chunk for chunk in chunks if chunk.values != chunk.nulls]
        if of_type is Trait.OTHER_TYPE or not chunks:
            return traits

        tests: dict[Trait, Callable[[FoundColumn, list[Chunk]], bool]] = {
            Trait.LARGE_UNSIGNED: self._has_large_unsigned,
            Trait.LEGACY_CALENDAR: self._has_legacy_values,
            Trait.MICROSECONDS: self._has_microseconds,
            **{trait: partial(self._has_long_values, *limit) for trait, limit in LENGTH_LIMITS.items()},
        }
        return traits + [trait for trait, test in tests.items() if trait in self._wanted and test(column, chunks)]

    def _has_large_unsigned(self, column: FoundColumn, chunks: list[Chunk]) -> bool:
        if column.node.annotation != "uint32" or column.type != "long":
            return False
        bounds = _integer_bounds(chunks)
        return bounds is None or min(bounds) < 0  # The bounds are read with a sign, as engines read them.

    def _has_legacy_values(self, column: FoundColumn, chunks: list[Chunk]) -> bool:
        node, properties = column.node, self._footer.properties
        is_int96 = node.physical == "INT96"
        if column.type not in ("date", "timestamp") or not calendars.is_legacy(properties, int96=is_int96):
            return False
        safe_day = calendars.first_safe_day(column.type, properties)
        bounds = None if is_int96 else _integer_bounds(chunks)
        if bounds:
            units_a_day = 1 if column.type == "date" else 86_400_000 * _UNITS_A_MILLISECOND[node.annotation]
            return min(bounds) // units_a_day < safe_day
        logged = self._log_statistics().first_day(column.statistics_path) if column.statistics_path else None
        if logged is not None and abs(day_number(logged) - safe_day) > 1:  # The log's day may be a local one.
            return day_number(logged) < safe_day
        first_day = self._reader.first_day(column.parquet_path)
        return first_day is not None and first_day < safe_day

    def _has_microseconds(self, column: FoundColumn, chunks: list[Chunk]) -> bool:
        if not column.type.startswith("timestamp") or column.node.annotation == "timestamp ms":
            return False
        if column.node.physical == "INT64":
            units = _UNITS_A_MILLISECOND[column.node.annotation]
            if any(bound % units for bound in _integer_bounds(chunks) or ()):
                return True
        return self._may_sample_values and self._reader.starts_with_microseconds(column.parquet_path)

    def _has_long_values(self, kind: str, longest: int, column: FoundColumn, chunks: list[Chunk]) -> bool:
        if column.type != kind or all(chunk.uncompressed_bytes <= longest for chunk in chunks):
            return False
        for chunk in chunks:
            longer_bound = max(len(chunk.minimum or b""), len(chunk.maximum or b""))
            average = chunk.uncompressed_bytes // max(chunk.values, 1)
            if longer_bound > longest or average > 4 * longest:  # Page headers can hold two more copies.
                return True
        return self._may_sample_values and self._reader.longest_first_text(column.parquet_path) > longest


def _traits_of_encodings(column: FoundColumn, encodings: set[str]) -> list[Trait]:
    physical, traits = column.node.physical, []
    if "BYTE_STREAM_SPLIT" in encodings:
        traits.append(Trait.BYTE_STREAM_SPLIT)
        if physical not in ("FLOAT", "DOUBLE"):
            traits.append(Trait.SPLIT_NON_FLOATS)
    if encodings & {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}:
        traits.append(Trait.DELTA_BYTE_ARRAY)
    if physical == "BOOLEAN" and "RLE" in encodings:
        traits.append(Trait.RLE_BOOLEANS)
    if physical == "FIXED_LEN_BYTE_ARRAY" and column.type in ("string", "binary") and "PLAIN" in encodings:
        traits.append(Trait.PLAIN_FIXED_LENGTH_BINARY)
    return traits


def _integer_bounds(chunks: list[Chunk]) -> list[int] | None:
    """Return the minimum and the maximum of every chunk, or None if any is missing."""
    bounds = []
    for chunk in chunks:
        if not (chunk.minimum and chunk.maximum):
            return None
        bounds += [int.from_bytes(bound, "little", signed=True) for bound in (chunk.minimum, chunk.maximum)]
    return bounds
