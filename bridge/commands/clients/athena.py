"""Query Athena through its API. The workgroup must have a place for its results."""

from collections.abc import Mapping
from typing import Any

from bridge.commands.clients.client import TIMEOUT, QueryClient, Row, poll
from bridge.errors import CatalogError
from bridge.storage.aws import aws_client, aws_errors
from bridge.threads import waiting_for


class AthenaClient(QueryClient):
    def __init__(self, workgroup: str, settings: Mapping[str, str], timeout: float = TIMEOUT) -> None:
        self._workgroup = workgroup
        self._settings = settings
        self._timeout = timeout

    def query(self, sql: str) -> list[Row]:
        with aws_errors(CatalogError, "query Athena", code="engine_failed"), waiting_for("Athena"):
            client = aws_client("athena", self._settings)
            started = client.start_query_execution(
                QueryString=sql,
                WorkGroup=self._workgroup,
                # A result that Athena has cached could come from an earlier version of the table.
                ResultReuseConfiguration={"ResultReuseByAgeConfiguration": {"Enabled": False}},
            )
            query = {"QueryExecutionId": started["QueryExecutionId"]}

            def outcome() -> Any:
                status = client.get_query_execution(**query)["QueryExecution"]["Status"]
                return None if status["State"] in ("QUEUED", "RUNNING") else status

            status = poll(outcome, lambda: client.stop_query_execution(**query), self._timeout, "Athena")
            if status["State"] != "SUCCEEDED":
                reason = status.get("StateChangeReason", status["State"])
                raise CatalogError(f"Athena failed: {reason}", code="engine_failed")
            pages = client.get_paginator("get_query_results").paginate(**query)
            rows = [row["Data"] for page in pages for row in page["ResultSet"]["Rows"]]
        return [[cell.get("VarCharValue") for cell in row] for row in rows[1:]]  # The first row is the header.
