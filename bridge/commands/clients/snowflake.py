"""Query Snowflake through its connector. The session keeps its own time zone, as a reader's would."""

from collections.abc import Sequence
from datetime import UTC, datetime

from bridge.catalogs.snowflake.session import Session, sql_name
from bridge.commands.clients.client import TIMEOUT, QueryClient, Row, as_text
from bridge.config.parsers import Name
from bridge.engines.columns import type_name
from bridge.engines.profiles import SNOWFLAKE


class SnowflakeClient(QueryClient):
    def __init__(self, connection_name: str) -> None:
        self._session = Session(connection_name.removeprefix("snowflake://"))
        self._column_names: dict[str, str] = {}

    def query(self, sql: str) -> list[Row]:
        return [list(map(_value, row)) for row in self._session.query(sql, int(TIMEOUT))]

    def table(self, name: Name) -> str:
        """Return a table's name in SQL, and learn its columns' names, whose case Snowflake may have changed."""
        described = self._session.run(f"DESCRIBE TABLE {sql_name(name)}")
        self._column_names = {row["name"].upper(): row["name"] for row in described}
        return sql_name(name)

    def column(self, names: Sequence[str], delta_type: str) -> str:
        column_name = self._column_names.get(names[0].upper(), names[0]).replace('"', '""')
        value = f't."{column_name}"'
        for name in names[1:]:
            value = f"GET({value}, {SNOWFLAKE.literal(name)})"
        return f"CAST({value} AS {type_name(delta_type, SNOWFLAKE)})" if names[1:] else value

    def element(self, column: str, key: int | str, delta_type: str) -> str:
        index = key if isinstance(key, int) else SNOWFLAKE.literal(key)
        return f"CAST(GET({self.column([column], '')}, {index}) AS {type_name(delta_type, SNOWFLAKE)})"

    def hex(self, value: str) -> str:
        return f"HEX_ENCODE({value})"

    def close(self) -> None:
        self._session.close()


def _value(value: object) -> str | None:
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    return as_text(value)
