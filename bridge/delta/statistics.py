"""Read one file's statistics from the log. They are optional, so whatever cannot be read counts as absent."""

import json
from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from typing import Any

_DECODER = json.JSONDecoder(parse_float=Decimal, parse_constant=lambda name: None)


class FileStatistics:
    """Looks up a column by its physical name and the names of the structs around it, outermost first."""

    def __init__(self, text: str | None) -> None:
        try:
            self._raw = _DECODER.decode(text or "{}")
        except (ArithmeticError, RecursionError, ValueError):
            self._raw = {}

    @property
    def rows(self) -> int | None:
        """Return the number of rows, including deleted rows."""
        return _count(self._find("numRecords", ()))

    def nulls(self, column: Sequence[str]) -> int | None:
        return _count(self._find("nullCount", column))

    def minimum(self, column: Sequence[str]) -> Any:
        return self._find("minValues", column)

    def maximum(self, column: Sequence[str]) -> Any:
        return self._find("maxValues", column)

    def first_day(self, column: Sequence[str]) -> date | None:
        """Return the earliest day in a date or a timestamp column."""
        try:
            return date.fromisoformat(str(self.minimum(column))[:10])
        except ValueError:
            return None

    def _find(self, kind: str, column: Sequence[str]) -> Any:
        value = self._raw
        for key in (kind, *column):
            value = value.get(key) if isinstance(value, dict) else None
        return None if isinstance(value, dict | list) else value


def _count(value: Any) -> int | None:
    return value if type(value) is int and 0 <= value < 2**63 else None
