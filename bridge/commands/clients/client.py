"""`verify` and `selftest` query an engine through `QueryClient`. Its SQL is Trino's, unless a subclass overrides it."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeVar

from bridge.config.parsers import Name
from bridge.engines.profiles import lower_quoted, standard_literal
from bridge.errors import CatalogError

T = TypeVar("T")

Row = list[str | None]
"""A row holds each value as text: a timestamp in UTC as `2024-01-02 03:04:05.678`, a boolean as `true` or `false`."""

TIMEOUT = 1800.0
"""A query may take this many seconds. Athena's own limit is the same."""


class QueryClient(ABC):
    """A client runs queries, each of which calls its table `t`. Every failure is a CatalogError."""

    @abstractmethod
    def query(self, sql: str) -> list[Row]: ...

    def table(self, name: Name) -> str:
        """Return a table's name in SQL. Later calls of `column` and `element` refer to this table."""
        return ".".join(map(lower_quoted, name.parts))

    def column(self, names: Sequence[str], delta_type: str) -> str:
        """Return the expression for a primitive column, or for a field of a struct."""
        return ".".join(["t", *map(lower_quoted, names)])

    def element(self, column: str, key: int | str, delta_type: str) -> str | None:
        """Return the expression for an element of a map, or of an array counted from 0. Return None if unable."""
        return f"element_at({self.column([column], '')}, {key + 1 if isinstance(key, int) else standard_literal(key)})"

    def joined_element(self, column: str, *, is_map: bool) -> tuple[str, str] | None:
        """Return the expression for each element, and the join that it needs, if the engine reaches them that way."""
        return None

    def hex(self, value: str) -> str:
        return f"to_hex({value})"

    def use_database(self, database: str) -> None:  # noqa: B027
        """Make a database of the catalog known to the engine, if the engine needs that."""

    def forget_database(self, database: str) -> None:  # noqa: B027
        """Undo `use_database`."""

    def close(self) -> None:  # noqa: B027
        """Close the connection, if the client keeps one."""


def as_text(value: object) -> str | None:
    if isinstance(value, bool):
        return str(value).lower()
    return None if value is None else str(value)


def shortened(value: object, most: int = 80) -> str:
    """Return a value or an engine's message as text that is short enough to print."""
    text = str(value)
    return text if len(text) <= most else f"{text[:most]}... ({len(text):,} characters)"


def poll(outcome: Callable[[], T | None], cancel: Callable[[], object], timeout: float, engine: str) -> T:
    """Call `outcome` until it returns a value. Cancel a query that we stop waiting for, since it costs money."""
    deadline = time.monotonic() + timeout
    pause = 0.05
    try:
        while (found := outcome()) is None:
            if time.monotonic() > deadline:
                cause = f"{engine} did not finish a query in {timeout:,.0f} s, so it was cancelled."
                raise CatalogError(cause, "Run again when the engine is less busy.", code="engine_failed")
            time.sleep(pause)
            pause = min(1.5 * pause, 5)
    except (CatalogError, KeyboardInterrupt):
        cancel()
        raise
    return found
