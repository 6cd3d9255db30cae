"""Query Redshift through its Data API. A table's database is an external schema there, as `ddl` makes it."""

from collections.abc import Mapping
from typing import Any

from bridge.commands.clients.client import TIMEOUT, QueryClient, Row, as_text, poll
from bridge.config.options import Options
from bridge.config.parsers import Name
from bridge.engines.profiles import REDSHIFT
from bridge.errors import CatalogError
from bridge.storage.aws import aws_client, aws_errors
from bridge.threads import waiting_for

_UNKNOWN_TARGET = ("ValidationException", "ResourceNotFoundException", "AccessDeniedException")


class RedshiftClient(QueryClient):
    def __init__(self, address: str, options: Options, settings: Mapping[str, str], timeout: float = TIMEOUT) -> None:
        """Take an `address`: a serverless workgroup or a cluster, followed by `/DATABASE` unless that is `dev`."""
        self._target, _, database = address.partition("/")
        self._database = database or "dev"
        self._kinds = ["WorkgroupName", "ClusterIdentifier"]
        self._options = options
        self._settings = settings
        self._timeout = timeout

    def query(self, sql: str) -> list[Row]:
        with aws_errors(CatalogError, "query Redshift", code="engine_failed"), waiting_for("Redshift"):
            client = aws_client("redshift-data", self._settings)
            statement = {"Id": self._start(client, sql)}

            def outcome() -> Any:
                found = client.describe_statement(**statement)
                return found if found["Status"] in ("FINISHED", "FAILED", "ABORTED") else None

            found = poll(outcome, lambda: client.cancel_statement(**statement), self._timeout, "Redshift")
            if found["Status"] != "FINISHED":
                raise CatalogError(f"Redshift failed: {found.get('Error', found['Status'])}", code="engine_failed")
            pages = client.get_paginator("get_statement_result").paginate(**statement) if found["HasResultSet"] else ()
            return [list(map(_value, record)) for page in pages for record in page["Records"]]

    def table(self, name: Name) -> str:
        return super().table(Name(database=f"{name.database}_views", table=name.table) if self._options.view else name)

    def element(self, column: str, key: int | str, delta_type: str) -> None:
        return None  # Spectrum reaches elements only by a join.

    def joined_element(self, column: str, *, is_map: bool) -> tuple[str, str]:
        return "e.value" if is_map else "e", f" LEFT JOIN {self.column([column], '')} AS e ON true"

    def use_database(self, database: str) -> None:
        role = REDSHIFT.literal(self._options.iam_role) if self._options.iam_role else "default"
        source = f"FROM DATA CATALOG DATABASE {REDSHIFT.literal(database)} IAM_ROLE {role}"
        self.query(f"CREATE EXTERNAL SCHEMA IF NOT EXISTS {REDSHIFT.identifier(database)} {source}")

    def forget_database(self, database: str) -> None:
        self.query(f"DROP SCHEMA IF EXISTS {REDSHIFT.identifier(database)}")

    def _start(self, client: Any, sql: str) -> str:
        """Start a statement and return its id. A name may be a workgroup's or a cluster's, so at first try both."""
        try:
            started = client.execute_statement(Sql=sql, Database=self._database, **{self._kinds[0]: self._target})
        except client.exceptions.ClientError as error:
            if len(self._kinds) == 1 or error.response["Error"]["Code"] not in _UNKNOWN_TARGET:
                raise
            del self._kinds[0]
            return self._start(client, sql)
        del self._kinds[1:]
        return str(started["Id"])


def _value(field: Mapping[str, Any]) -> str | None:
    return None if field.get("isNull") else as_text(next(value for kind, value in field.items() if kind != "isNull"))
