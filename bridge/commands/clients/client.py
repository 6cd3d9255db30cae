"""What `verify` and `selftest` ask of an engine. Its SQL is Trino's, unless a subclass says otherwise."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeVar

from bridge.config.parsers import Name
from bridge.engines.quoting import lower_quoted, standard_literal
from bridge.errors import CatalogError

T = TypeVar("T")

Row = list[str | None]
"""Each value as text. A timestamp is in UTC, like `2024-01-02 03:04:05.678`, and a boolean is `true` or `false`."""

TIMEOUT = 1800.0
"""Seconds. Athena's own limit is the same."""


class QueryClient(ABC):
    """A query calls its table `t`. Every failure is a CatalogError."""

    @abstractmethod
    def query(self, sql: str) -> list[Row]: ...

    def table(self, name: Name) -> str:
        """Its name in a query. The expressions that are asked for next are of its columns."""
        return ".".join(map(lower_quoted, name.parts))

    def column(self, names: Sequence[str], delta_type: str) -> str:
        """A primitive column, or a field of a struct."""
        return ".".join(["t", *map(lower_quoted, names)])

    def element(self, column: str, key: int | str, delta_type: str) -> str | None:
        """Of an array, counting from 0, or of a map. None if the engine has no expression for it."""
        return f"element_at({self.column([column], '')}, {key + 1 if isinstance(key, int) else standard_literal(key)})"

    def hex(self, value: str) -> str:
        return f"to_hex({value})"

    def use_database(self, database: str) -> None:  # noqa: B027
        """Make a database of the catalog known to the engine, if that takes anything."""

    def forget_database(self, database: str) -> None:  # noqa: B027
        """Undo `use_database`."""

    def close(self) -> None:  # noqa: B027
        """Of a client that keeps a connection."""


def as_text(value: object) -> str | None:
    if isinstance(value, bool):
        return str(value).lower()
    return None if value is None else str(value)


def poll(outcome: Callable[[], T | None], cancel: Callable[[], object], timeout: float, engine: str) -> T:
    """Ask until there is an outcome. A query that we stop waiting for is cancelled, since it would go on costing."""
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
