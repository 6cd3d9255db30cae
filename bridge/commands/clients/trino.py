"""Query a running Trino or Presto."""

import os
from urllib.parse import unquote, urlsplit

from bridge.commands.clients.client import QueryClient, Row, as_text
from bridge.config.parsers import Name
from bridge.engines.profiles import lower_quoted
from bridge.errors import CatalogError, UsageError, extra
from bridge.threads import READ_TIMEOUT, waiting_for


class TrinoClient(QueryClient):
    def __init__(self, url: str, format: str, catalog: str = "") -> None:
        """Use the catalog that is given, or else the URL's, or else the usual catalog for the format."""
        self._address = urlsplit(url if "://" in url else f"http://{url}")
        self._catalog = catalog or self._address.path.strip("/") or ("iceberg" if format == "iceberg" else "hive")
        if self._address.password:
            raise UsageError("The --trino URL holds a password.", "Put it in TRINO_PASSWORD instead.")

    def table(self, name: Name) -> str:
        return f"{lower_quoted(self._catalog)}.{super().table(name)}"

    def query(self, sql: str) -> list[Row]:
        with extra("trino"):
            import trino

        address = self._address
        user = unquote(address.username or "delta-bridge")
        password = os.getenv("TRINO_PASSWORD")
        try:
            connection = trino.dbapi.connect(
                host=address.hostname,
                port=address.port or (443 if address.scheme == "https" else 8080),
                http_scheme=address.scheme,
                user=user,
                auth=trino.auth.BasicAuthentication(user, password) if password else None,
                # With these headers, Presto answers Trino's client too.
                http_headers={"X-Presto-User": user, "X-Presto-Time-Zone": "UTC"},
                timezone="UTC",
                legacy_primitive_types=True,
                request_timeout=READ_TIMEOUT,
                max_attempts=2,
            )
            with connection, waiting_for(f"the engine at {address.hostname}"):
                return [list(map(as_text, row)) for row in connection.cursor().execute(sql).fetchall()]
        except (trino.exceptions.Error, trino.exceptions.HttpError, OSError, ValueError) as error:
            cause = f"The engine at {address.hostname} failed: {error}"
            raise CatalogError(cause, "Give the URL as http://USER@HOST:PORT/CATALOG.", code="engine_failed") from error
