"""Query Snowflake through its connector. The session keeps its own time zone, as a reader's would."""

from collections.abc import Sequence
from datetime import UTC, datetime

from bridge.catalogs.snowflake.session import Session, sql_name
from bridge.commands.clients.client import TIMEOUT, QueryClient, Row, as_text
from bridge.config.options import Options
from bridge.config.parsers import Name
from bridge.engines.columns import type_name
from bridge.engines.profiles import SNOWFLAKE
from bridge.engines.relation import has_zoneless_timestamps


class SnowflakeClient(QueryClient):
    def __init__(self, connection_name: str, options: Options) -> None:
        self._session = Session(connection_name.removeprefix("snowflake://"))
        self._column_names: dict[str, str] = {}
        self._has_instants = options.format == "iceberg" and not has_zoneless_timestamps(options.engine)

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
        return self._cast(value, delta_type) if names[1:] else value

    def element(self, column: str, key: int | str, delta_type: str) -> str:
        index = key if isinstance(key, int) else SNOWFLAKE.literal(key)
        return self._cast(f"GET({self.column([column], '')}, {index})", delta_type)

    def hex(self, value: str) -> str:
        return f"HEX_ENCODE({value})"

    def close(self) -> None:
        self._session.close()

    def _cast(self, value: str, delta_type: str) -> str:
        # Iceberg's `timestamptz` is TIMESTAMP_LTZ. Cast to a type with no zone, it would show the session's time.
        if delta_type == "timestamp" and self._has_instants:
            return f"CAST({value} AS timestamp_ltz)"
        return f"CAST({value} AS {type_name(delta_type, SNOWFLAKE)})"


def _value(value: object) -> str | None:
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    return as_text(value)
