"""Turn Delta's minimums and maximums into Iceberg's bounds. A bound may be wide, but never loses a row.

Floats get no bounds, since writers leave NaN out of theirs. Nor do booleans and binary, which few writers record.
"""

from collections.abc import Callable
from datetime import date
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bridge.delta.epoch import MICROSECONDS_A_DAY, day_number, parse_microseconds
from bridge.delta.file_batch import ArrowArray
from bridge.delta.schema import decimal_size
from bridge.formats.iceberg import avro
from bridge.formats.iceberg.values import as_bound

_EXACT_DIGITS = 15
"""Some writers pass a decimal through a double, which keeps this many digits."""
_PREFIX = 32
"""Delta cuts text at this many characters by default, but a table can set any length."""
_HIGHEST_CHARACTER = "\U0010ffff"
_FIRST_DAY = day_number(date(1900, 1, 1))
"""Before this day, Spark's statistics may use another calendar or another offset than its files."""
_CUT_OFF = 999
"""Writers keep only milliseconds, so a bound may be off by this many microseconds."""
_MINUTE = 60_000_000
"""An offset is written without seconds, although some zones once had them."""


def type_in_log(kind: str) -> Any:
    """Return the Arrow type in which to read the log's bounds for an Iceberg type, or None to ignore them."""
    if kind in ("int", "long"):
        return pa.int64()
    if kind.startswith("decimal("):
        return pa.float64() if decimal_size(kind)[0] <= _EXACT_DIGITS else None
    return pa.string() if kind in ("string", "date", "timestamp", "timestamptz") else None


def widened_bounds(kind: str, logged: ArrowArray, *, is_upper: bool) -> ArrowArray:
    """Return each bound as an integer or as the bytes of a text, or as null if it is in doubt."""
    if kind == "string":
        return _text(logged, is_upper).cast(pa.binary())
    if kind.startswith("decimal("):
        scale = 10.0 ** decimal_size(kind)[1]
        plausible = _only(logged, pc.less(pc.abs(logged), 10.0**_EXACT_DIGITS / scale))
        return pc.round(pc.multiply(plausible, scale)).cast(pa.int64())
    if kind == "date":
        return _days(logged)
    if kind.startswith("timestamp"):
        return _microseconds(logged, 1 if is_upper else -1)
    if kind == "int":
        return _only(logged, pc.equal(logged.cast(pa.int32(), safe=False), logged)).cast(pa.int32())
    return logged


def were_in_order(kind: str, lower: ArrowArray, upper: ArrowArray) -> ArrowArray:
    """Tell for each pair of widened bounds whether the logged minimum was at most the logged maximum."""
    return pc.less_equal(pc.add(lower, 2 * _CUT_OFF) if kind.startswith("timestamp") else lower, upper)


def encode_bounds(kind: str, bounds: ArrowArray) -> ArrowArray:
    """Encode the result of `widened_bounds` as Avro bytes."""
    if kind == "string":
        return avro.all_sized(bounds)
    if kind.startswith("decimal("):
        return _each(bounds, lambda unscaled: avro.sized(as_bound(kind, unscaled)), pa.binary())
    width = bounds.type.byte_width
    return avro.joined(avro.long(width), bounds.view(pa.binary(width)).cast(pa.binary()))


def decode_bound(kind: str, encoded: bytes) -> bytes | int:
    """Turn a published bound back into the form that `widened_bounds` gives."""
    if kind == "string":
        return encoded
    return int.from_bytes(encoded, "big" if kind.startswith("decimal(") else "little", signed=True)


def _text(logged: ArrowArray, is_upper: bool) -> ArrowArray:
    """Widen text bounds. A logged maximum may be cut short, and its last two characters may be made up."""
    if not is_upper:  # Spark can cut a pair of surrogates in two, and then writes "?", which is lower.
        return _without_marks(pc.utf8_slice_codeunits(logged, 0, _PREFIX))
    start = _without_marks(pc.utf8_slice_codeunits(logged, 0, _PREFIX - 2))
    start = _only(start, pc.invert(pc.ends_with(start, "?")))
    return pc.binary_join_element_wise(start, _HIGHEST_CHARACTER, "")


def _without_marks(texts: ArrowArray) -> ArrowArray:
    """Drop each text with one of the two characters that writers put in place of what they cut or cannot decode."""
    if bytes(avro.end_to_end(texts)).isascii():
        return texts
    return _only(texts, pc.invert(pc.match_substring_regex(texts, f"[\ufffd{_HIGHEST_CHARACTER}]")))


def _days(logged: ArrowArray) -> ArrowArray:
    days = _each(logged, lambda text: day_number(date.fromisoformat(text)), pa.int32())
    return _only(days, pc.greater_equal(days, _FIRST_DAY))


def _microseconds(logged: ArrowArray, direction: int) -> ArrowArray:
    """Parse timestamps, and widen them in `direction`. A timestamp with no offset is in UTC."""
    has_offset = pc.match_substring_regex(logged, r":\d\d(\.\d*)?[+-]")
    try:
        zoned = pc.if_else(pc.or_(has_offset, pc.ends_with(logged, "Z")), logged, None).cast(pa.timestamp("us", "UTC"))
        plain = pc.if_else(zoned.is_valid(), None, logged).cast(pa.timestamp("us"))
        moments = pc.coalesce(zoned.cast(pa.int64()), plain.cast(pa.int64()))
    except pa.ArrowInvalid:
        moments = _each(logged, parse_microseconds, pa.int64())
    margin = pc.if_else(has_offset, direction * (_MINUTE + _CUT_OFF), direction * _CUT_OFF)
    return pc.add(_only(moments, pc.greater_equal(moments, _FIRST_DAY * MICROSECONDS_A_DAY)), margin)


def _only(values: ArrowArray, mask: ArrowArray) -> ArrowArray:
    return pc.if_else(mask, values, None)


def _each(values: ArrowArray, convert: Callable[[Any], Any], kind: Any) -> ArrowArray:
    """Convert each distinct value in Python. A value that `convert` rejects becomes null."""
    coded = values.dictionary_encode()
    converted = []
    for value in coded.dictionary.to_pylist():
        try:
            converted.append(convert(value))
        except (OverflowError, ValueError):
            converted.append(None)
    return pa.array(converted, kind).take(coded.indices)
