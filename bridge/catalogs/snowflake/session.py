"""Run statements on a connection to Snowflake."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from bridge.config.parsers import Name
from bridge.engines.profiles import SNOWFLAKE
from bridge.errors import CatalogError, extra
from bridge.threads import waiting_for

with extra("snowflake"):
    from snowflake import connector

_NO_SUCH_OBJECT = (2003, 2043)

Row = dict[str, Any]


class Session:
    def __init__(self, connection_name: str) -> None:
        with _errors():
            self._connection = connector.connect(connection_name=connection_name)

    def run(self, statement: str, *, if_exists: bool = False) -> list[Row]:
        with _errors(), self._connection.cursor(connector.DictCursor) as cursor:
            try:
                return list(cursor.execute(statement).fetchall())
            except connector.ProgrammingError as error:
                if not (if_exists and error.errno in _NO_SUCH_OBJECT):
                    raise
        return []

    def query(self, sql: str, timeout: int) -> list[Sequence[Any]]:
        """Return a query's rows. The connector polls, fetches each page, and cancels the query after `timeout` s."""
        with _errors("engine_failed"), self._connection.cursor() as cursor:
            return list(cursor.execute(sql, timeout=timeout).fetchall())

    def close(self) -> None:
        self._connection.close()


def sql_name(name: Name) -> str:
    return ".".join(map(SNOWFLAKE.identifier, name.parts))


@contextmanager
def _errors(code: str | None = None) -> Iterator[None]:
    try:
        with waiting_for("Snowflake"):
            yield
    except connector.Error as error:
        remedy = "Check the connection in connections.toml, its database and warehouse, and its role's grants."
        raise CatalogError(f"Snowflake failed: {error}", remedy, code=code) from error
