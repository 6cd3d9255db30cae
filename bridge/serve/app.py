"""Answer HTTP requests: the read endpoints of Iceberg's REST specification, and the watcher's health and metrics."""

import asyncio
import logging
from collections import Counter
from urllib.parse import unquote

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from bridge.config.parsers import Name
from bridge.errors import as_bridge_error
from bridge.serve.catalog import ServedCatalog
from bridge.serve.replies import empty_reply, error_reply, json_reply, reply_to_failure, table_reply
from bridge.serve.shared_runs import Unavailable
from bridge.serve.tokens import Tokens
from bridge.watcher.metrics import CONTENT_TYPE, health_of, metrics_of
from bridge.watcher.watcher import Watcher

logger = logging.getLogger(__name__)

LONGEST_HEAD = 16 << 10
"""A request's path and headers may have so many bytes together."""
_LONGEST_BODY = 1 << 20
_LONGEST_FORM = 16 << 10
_SECONDS_FOR_A_BODY = 10.0

_NAMESPACE = "/v1/{prefix}/namespaces/{namespace}"
_ENDPOINTS = (
    "GET /v1/{prefix}/namespaces",
    f"GET {_NAMESPACE}",
    f"HEAD {_NAMESPACE}",
    f"GET {_NAMESPACE}/tables",
    f"GET {_NAMESPACE}/tables/{{table}}",
    f"HEAD {_NAMESPACE}/tables/{{table}}",
)
_READ_ONLY = "This catalog is read-only: Delta Bridge serves it from Delta tables. Make the change in the Delta table."


class _Rejected(Exception):
    def __init__(self, status: int, message: str, kind: str = "") -> None:
        self.reply = error_reply(status, message, kind)


class App:
    """This is the ASGI application. Every error that it sends has the form that the specification gives."""

    def __init__(self, catalog: ServedCatalog, tokens: Tokens, watcher: Watcher) -> None:
        self._catalog, self._tokens, self._watcher = catalog, tokens, watcher
        self._replies: Counter[int] = Counter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            reply = await self._answer(Request(scope, receive))
        except _Rejected as rejection:
            reply = rejection.reply
        except Exception as error:
            failure = as_bridge_error(error)
            if failure is not error or (isinstance(failure, Unavailable) and failure.code == "too_slow"):
                logger.warning("A request failed. %s", failure.cause)  # A sync reports its own failure.
            reply = reply_to_failure(failure)
        self._replies[reply.status_code] += 1
        await reply(scope, receive, send)

    async def _answer(self, request: Request) -> Response:
        raw_path: bytes = request.scope["raw_path"]
        headers = sum(len(name) + len(value) for name, value in request.headers.raw)
        if len(raw_path) + len(request.scope["query_string"]) + headers > LONGEST_HEAD:
            raise _Rejected(431, f"A request's path and headers may have {LONGEST_HEAD:,} bytes at most.")
        # The path is split before it is decoded, since a name may hold a slash. A URL may end in a slash too.
        path = [unquote(part).lower() for part in raw_path.decode("latin-1").split("/") if part]
        authorization = request.headers.get("Authorization", "")
        match request.method, path:
            case "GET" | "HEAD", ["healthz" | "health"]:
                status, text = health_of(self._watcher)
                return Response(text, status, media_type=CONTENT_TYPE)
            case "POST", ["v1", "oauth", "tokens"]:
                return self._access_token(authorization, await _body(request, _LONGEST_FORM))
        if not self._tokens.admits(authorization):
            raise _Rejected(401, "Send the server's token as a bearer token, or as an OAuth client secret.")
        await _body(request, _LONGEST_BODY)
        if request.method in ("GET", "HEAD"):
            return await self._read(request, path)
        match request.method, path:
            case "POST", ["v1", "namespaces", _, "tables", _, "metrics"]:
                return empty_reply()
        raise _Rejected(403, _READ_ONLY)

    async def _read(self, request: Request, path: list[str]) -> Response:
        match path:
            case ["v1", "namespaces", database, "tables", table]:
                return await self._table(request.method, Name(database=database, table=table))
            case ["v1", "config"]:
                return json_reply({"defaults": {}, "overrides": {}, "endpoints": _ENDPOINTS})
            case ["v1", "namespaces"]:
                if parent := request.query_params.get("parent"):
                    await self._check_database(parent.lower())
                return json_reply({"namespaces": [] if parent else [[name] for name in self._catalog.databases()]})
            case ["v1", "namespaces", database]:
                await self._check_database(database)
                is_head = request.method == "HEAD"
                return empty_reply() if is_head else json_reply({"namespace": [database], "properties": {}})
            case ["v1", "namespaces", database, "tables" | "views" as kind]:
                await self._check_database(database)
                names = [name for name in self._catalog.names() if name.database == database and kind == "tables"]
                tables = sorted(name.table for name in names)
                return json_reply({"identifiers": [{"namespace": [database], "name": table} for table in tables]})
            case ["v1", "namespaces", _, "views", _]:
                raise _Rejected(404, "This catalog has no views.", "NoSuchViewException")
            case ["metrics"]:
                return Response(
                    await run_in_threadpool(metrics_of, self._watcher, self._metrics()), media_type=CONTENT_TYPE
                )
        raise _Rejected(404, "There is no such endpoint. Give an Iceberg REST client this server's URL, with no path.")

    async def _table(self, method: str, name: Name) -> Response:
        if _is_plausible(name.database) and _is_plausible(name.table):
            if method == "GET":
                return table_reply(await self._catalog.load(name))
            if await self._catalog.has_table(name):
                return empty_reply()
        raise _Rejected(404, "No such table is served.", "NoSuchTableException")

    async def _check_database(self, database: str) -> None:
        if not (_is_plausible(database) and await self._catalog.has_database(database)):
            raise _Rejected(404, "No table is served in this namespace.", "NoSuchNamespaceException")

    def _metrics(self) -> list[Metric]:
        replies = CounterMetricFamily(
            "delta_bridge_replies", "Replies that were sent, by HTTP status.", labels=["status"]
        )
        for status, number in sorted(self._replies.items()):
            replies.add_metric([str(status)], number)
        text = "Requests that are waiting for a sync or a search."
        return [replies, GaugeMetricFamily("delta_bridge_waiting_requests", text, self._catalog.waiting)]

    def _access_token(self, authorization: str, form: bytes) -> Response:
        if not self._tokens.admits_oauth_client(authorization, form):
            error = {"error": "invalid_client", "error_description": "The client secret is not the server's token."}
            return json_reply(error, 401)
        kind = "urn:ietf:params:oauth:token-type:access_token"
        return json_reply(
            {"access_token": self._tokens.access_token, "token_type": "bearer", "issued_token_type": kind}
        )


def _is_plausible(part: str) -> bool:
    """Tell whether a name is worth a search. Spark tries `db.t.snapshots` as a table in a nested namespace first."""
    return part.isprintable() and "." not in part


async def _body(request: Request, limit: int) -> bytes:
    too_long = f"This request's body may have {limit:,} bytes at most."
    if int(request.headers.get("Content-Length", 0)) > limit:
        raise _Rejected(413, too_long)
    body = bytearray()
    try:
        async with asyncio.timeout(_SECONDS_FOR_A_BODY):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    raise _Rejected(413, too_long)
    except (ClientDisconnect, TimeoutError):
        raise _Rejected(408, "The request's body did not arrive.") from None
    return bytes(body)
