"""Work out what the log's statistics allow an engine to answer for one column of one partition.

Statistics may be missing for some files, are cut short for text and timestamps, and still count the rows that a
deletion vector has removed. So each figure is a range, and only an answer outside it is a fault.
"""

from collections.abc import Iterator, Sequence
from datetime import date
from decimal import Decimal
from typing import Any

from bridge.delta.epoch import parse_microseconds
from bridge.delta.statistics import FileStatistics

_UNCUT_BYTES = 30
"""Writers cut text to 32 characters or more, and then change the end of a maximum."""
_TRUSTED_CHARACTERS = 7
_RELATIVE_ERRORS = {"float": Decimal("1e-6"), "double": Decimal("1e-14"), "decimal": Decimal("1e-14")}


class Expectation:
    def __init__(self, delta_type: str, physical_path: Sequence[str]) -> None:
        self._type = delta_type.partition("(")[0]
        self._path = physical_path
        self._fewest_nulls = self._most_nulls = 0
        self._bounds: list[tuple[Any, Any]] = []
        """This list holds each file's minimum and maximum."""
        self._attained: list[tuple[Any, Any]] = []
        """These bounds are of the files that have lost no row, so the engine must reach them."""
        self._all_bounds_known = True

    def add_file(self, statistics: FileStatistics, rows: int, deleted_rows: int) -> None:
        live = rows - deleted_rows
        nulls = statistics.nulls(self._path)
        if nulls is None:
            self._most_nulls += live
        else:
            self._fewest_nulls += max(nulls - deleted_rows, 0)
            self._most_nulls += min(nulls, live)
        if nulls == rows or not live:
            return
        bounds = self._parse(statistics.minimum(self._path)), self._parse(statistics.maximum(self._path))
        if None in bounds:
            self._all_bounds_known = False
            return
        self._bounds.append(bounds)
        if not deleted_rows:
            self._attained.append(bounds)

    def faults(self, nulls: int, minimum: Any, maximum: Any) -> Iterator[str]:
        """Yield each way in which the engine's figures contradict the log. Each completes "The engine has ..."."""
        if not self._fewest_nulls <= nulls <= self._most_nulls:
            exact = self._fewest_nulls == self._most_nulls
            logged = f"{self._most_nulls:,}" if exact else f"{self._fewest_nulls:,} to {self._most_nulls:,}"
            yield f"{nulls:,} NULLs where the log says {logged}"
            return
        if not self._bounds or (minimum is None and not self._attained):
            return
        low, high = self._parse(minimum), self._parse(maximum)
        if low is None or high is None:
            yield f"values from {minimum} to {maximum}, which the log's bounds rule out"
            return
        too_high = any(self._exceeds(low, bound) for bound, _ in self._attained)
        too_low = self._all_bounds_known and all(self._exceeds(bound, low) for bound, _ in self._bounds)
        if too_high or too_low:
            yield f"the minimum {minimum}, which the log's bounds rule out"
        too_low = any(self._exceeds(bound, high) for _, bound in self._attained)
        too_high = self._all_bounds_known and all(self._exceeds(high, bound) for _, bound in self._bounds)
        if too_high or too_low:
            yield f"the maximum {maximum}, which the log's bounds rule out"

    def _exceeds(self, one: Any, other: Any) -> bool:
        """Tell whether one value exceeds another by more than writers and engines round."""
        if self._type == "string":
            if max(len(one.encode(errors="replace")), len(other.encode(errors="replace"))) >= _UNCUT_BYTES:
                return bool(one[:_TRUSTED_CHARACTERS] > other[:_TRUSTED_CHARACTERS])
            return bool(one > other)
        if self._type.startswith("timestamp"):
            return bool(one - other > 1000)
        return bool(one - other > _RELATIVE_ERRORS.get(self._type, 0) * max(abs(one), abs(other)))

    def _parse(self, value: Any) -> Any:
        """Return a bound from the log or the engine as text, or as a number for other types. Return None if invalid."""
        if value is None or self._type == "string":
            return value if isinstance(value, str) else None
        try:
            if self._type == "date":
                return date.fromisoformat(value).toordinal()
            if self._type.startswith("timestamp"):
                return parse_microseconds(str(value).removesuffix(" UTC"))
            number = Decimal(int(value) if isinstance(value, bool) else str(value))
        except (ArithmeticError, TypeError, ValueError):
            return None
        return number if number.is_finite() else None
