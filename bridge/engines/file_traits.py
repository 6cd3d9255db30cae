"""A trait is something in a Parquet footer that matters to an engine. A profile lists the traits that it misreads."""

from enum import Enum


class Trait(Enum):
    """Each value completes "These files ..."."""

    LZ4_RAW = "are compressed with LZ4_RAW"
    BROTLI = "are compressed with Brotli"
    BYTE_STREAM_SPLIT = "use the encoding BYTE_STREAM_SPLIT"
    SPLIT_NON_FLOATS = "use the encoding BYTE_STREAM_SPLIT for other values than floats"
    DELTA_BYTE_ARRAY = "use the encoding DELTA_BYTE_ARRAY or DELTA_LENGTH_BYTE_ARRAY"
    RLE_BOOLEANS = "hold booleans in the encoding RLE, as version 2 pages do"
    NANOSECONDS = "hold timestamps in nanoseconds"
    LEGACY_CALENDAR = "hold old dates or timestamps in Spark's legacy calendar"
    NARROWER_INTEGER = "hold a narrower integer than the table"
    MARKED_INTEGER_AS_LONG = "hold integers that are marked as 8, 16 or 32 bits wide where the table has longs"
    WIDER_INTEGER = "hold a wider integer than the table"
    LARGE_UNSIGNED = "hold unsigned 32-bit integers of 2^31 and over"
    FLOAT_AS_DOUBLE = "hold floats where the table has doubles"
    DECIMAL_SCALE = "hold decimals of another scale than the table"
    DECIMAL_WIDTH = "hold decimals on the other side of 18 digits than the table"
    SHORT_DECIMAL_BYTES = "hold decimals of up to 18 digits, as bytes, where the table has more"
    FIXED_LENGTH_BINARY = "hold binary values of fixed length"
    PLAIN_FIXED_LENGTH_BINARY = "hold binary values of fixed length outside a dictionary"
    TEXT_OR_BINARY = "hold binary values where the table has text, or text where it has binary values"
    CONVERTIBLE_TYPE = "hold another type than the table, though one that converts to it"
    OTHER_TYPE = "hold another type than the table"
    NULL_TYPE = "hold a column of Parquet's null type"
    NULL_TYPE_FOR_INTEGERS = "hold a column of Parquet's null type where the table has integers or dates"
    TWIN_NAMES = "have two columns whose names differ only in case"
    NO_MEMBERS = "hold a struct with none of the table's fields"
    FOREIGN_IDS = "carry other field ids than the table's"
    NO_IDS = "hold columns under other names and carry no field ids"
    RENAMED_MEMBERS = "hold struct fields under other names"
    PARTS_WITHOUT_IDS = "carry field ids, but not the table's on the parts of an array or a map"
    WITHOUT_IDS = "carry no field ids"
    MILLISECONDS = "hold timestamps in milliseconds"
    UNSIGNED = "hold unsigned integers"
    LEGACY_LIST = "hold an array in one of Parquet's older forms"
    OTHER_LIST_NAME = "hold an array as Spark's legacy format does, with no group called `list`"
    OTHER_ELEMENT_NAME = "call the elements of an array by another name than `element`"

    COARSE_TIMESTAMPS = "hold timestamps as INT96 or in milliseconds"
    MICROSECONDS = "hold timestamps finer than milliseconds"
    LONG_TEXT = "hold text of over 65,535 bytes"
    TEXT_OVER_16_KB = "hold text of over 16,384 bytes"
    LONG_BINARY = "hold binary values of over 64,000 bytes"

    @property
    def code_when_cut(self) -> str:
        return "cuts_long_text" if self in LENGTH_LIMITS else f"cuts_{self.name.lower()}"


NO_ENGINE_READS = frozenset({Trait.LEGACY_CALENDAR, Trait.CONVERTIBLE_TYPE, Trait.OTHER_TYPE, Trait.NULL_TYPE})
LENGTH_LIMITS = {
    Trait.LONG_TEXT: ("string", 65_535),
    Trait.TEXT_OVER_16_KB: ("string", 16_384),
    Trait.LONG_BINARY: ("binary", 64_000),
}
"""A file has each of these traits if a value of that type has more than that many bytes."""
