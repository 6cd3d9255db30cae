"""Query a running Trino or Presto."""

import os
from urllib.parse import unquote, urlsplit

from bridge.commands.clients.client import QueryClient, Row, as_text, shortened
from bridge.config.parsers import Name
from bridge.engines.profiles import lower_quoted
from bridge.errors import CatalogError, UsageError, extra
from bridge.threads import READ_TIMEOUT, waiting_for

_GIVE_THE_URL = "Give the URL as http://USER@HOST:PORT/CATALOG."
_LONGEST_MESSAGE = 1000
_NO_SUCH_CATALOG = ("CATALOG_NOT_FOUND", "MISSING_CATALOG")


class TrinoClient(QueryClient):
    def __init__(self, url: str, format: str, catalog: str = "") -> None:
        """Use the catalog that is given, or else the URL's, or else the usual catalog for the format."""
        self._address = urlsplit(url if "://" in url else f"http://{url}")
        self._catalog = catalog or self._address.path.strip("/") or ("iceberg" if format == "iceberg" else "hive")
        self._sends_presto_headers = True
        if self._address.password:
            raise UsageError("The --trino URL holds a password.", "Put it in TRINO_PASSWORD instead.")

    def table(self, name: Name) -> str:
        return f"{lower_quoted(self._catalog)}.{super().table(name)}"

    def query(self, sql: str) -> list[Row]:
        with extra("trino"):
            import trino

        failed = f"The engine at {self._address.hostname} failed"
        try:
            try:
                return self._send(sql, with_presto_headers=self._sends_presto_headers)
            except trino.exceptions.HttpError:
                if not self._sends_presto_headers:
                    raise
            # A Trino that is set up to take Presto's headers too rejects a request that has both kinds.
            rows = self._send(sql, with_presto_headers=False)
            self._sends_presto_headers = False
            return rows
        except trino.exceptions.TrinoQueryError as error:
            remedy = _GIVE_THE_URL if error.error_name in _NO_SUCH_CATALOG else ""
            cause = f"{failed} on the query {error.query_id}: {shortened(error.message, _LONGEST_MESSAGE)}"
            raise CatalogError(cause, remedy, code="engine_failed") from error
        except (trino.exceptions.Error, trino.exceptions.HttpError, OSError, ValueError) as error:
            raise CatalogError(f"{failed}: {error}", _GIVE_THE_URL, code="engine_failed") from error

    def _send(self, sql: str, *, with_presto_headers: bool) -> list[Row]:
        import trino

        address = self._address
        user = unquote(address.username or "delta-bridge")
        password = os.getenv("TRINO_PASSWORD")
        # With these headers, Presto answers Trino's client too.
        presto_headers = {"X-Presto-User": user, "X-Presto-Time-Zone": "UTC"}
        connection = trino.dbapi.connect(
            host=address.hostname,
            port=address.port or (443 if address.scheme == "https" else 8080),
            http_scheme=address.scheme,
            user=user,
            auth=trino.auth.BasicAuthentication(user, password) if password else None,
            http_headers=presto_headers if with_presto_headers else {},
            timezone="UTC",
            legacy_primitive_types=True,
            request_timeout=READ_TIMEOUT,
            max_attempts=2,
        )
        with connection, waiting_for(f"the engine at {address.hostname}"):
            return [list(map(as_text, row)) for row in connection.cursor().execute(sql).fetchall()]
