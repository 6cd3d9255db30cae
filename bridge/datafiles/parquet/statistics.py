"""Sum up what a footer's row groups say about the values of one column."""

from decimal import Decimal
from typing import Any

from msgspec import Struct

from bridge.datafiles.parquet.footer import Chunk, Footer, Node

_NANOSECONDS = {"timestamp ms": 1_000_000, "timestamp us": 1000, "timestamp ns": 1}
_WIDTHS = {"INT32": 4, "INT64": 8}


class ColumnStatistics(Struct, frozen=True, kw_only=True):
    nulls: int | None = None
    minimum: Any = None
    """This is an int, a Decimal, the bytes of a text, or a number of days or of microseconds. It may be None."""
    maximum: Any = None
    is_partial: bool = False
    """Says whether some row group has values and no bounds. The bounds here then cover only the other groups."""


def column_statistics(footer: Footer, column: Node, delta_type: str) -> ColumnStatistics:
    """Read a column that is not repeated. It has no bounds if the file stores it as another kind than the table's."""
    chunks = footer.chunks(column)
    counts = [chunk.nulls for chunk in chunks if chunk.nulls is not None]
    nulls = sum(counts) if len(counts) == len(chunks) else None
    bounds = [_bounds(chunk, column, delta_type) for chunk in chunks if chunk.values != chunk.nulls and chunk.values]
    known = [pair for pair in bounds if pair]
    if not known:
        return ColumnStatistics(nulls=nulls)
    return ColumnStatistics(
        nulls=nulls,
        minimum=min(low for low, _ in known),
        maximum=max(high for _, high in known),
        is_partial=len(known) < len(bounds),
    )


def _bounds(chunk: Chunk, column: Node, delta_type: str) -> tuple[Any, Any] | None:
    low, high, annotation = chunk.minimum, chunk.maximum, column.annotation
    if low is None or high is None:
        return None
    if column.physical in _WIDTHS:
        if not len(low) == len(high) == _WIDTHS[column.physical]:
            return None
        first, last = (int.from_bytes(bound, "little", signed=True) for bound in (low, high))
    elif not chunk.has_ordered_bounds:
        return None
    elif annotation == "decimal":
        first, last = (int.from_bytes(bound, "big", signed=True) for bound in (low, high))
    else:
        return (low, high) if delta_type == "string" and column.physical == "BYTE_ARRAY" else None

    if annotation == "decimal" and delta_type.startswith("decimal("):
        return Decimal(f"{first}e{-column.scale}"), Decimal(f"{last}e{-column.scale}")
    if annotation in _NANOSECONDS and delta_type.startswith("timestamp"):
        unit = _NANOSECONDS[annotation]
        return first * unit // 1000, last * unit // 1000
    is_integer = annotation.startswith("int") or not annotation
    if (is_integer and delta_type in ("byte", "short", "integer", "long")) or annotation == delta_type == "date":
        return first, last
    return None
