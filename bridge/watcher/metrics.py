"""Serve the watcher's Prometheus metrics and its health check."""

import socket
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from msgspec.structs import replace

from bridge.commands.status.status import Health, worst
from bridge.config.options import Options
from bridge.errors import BridgeError, extra
from bridge.watcher.followed_table import FollowedTable
from bridge.watcher.watcher import Watcher

with extra("metrics"):
    from prometheus_client import CollectorRegistry, generate_latest
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_LONGEST_CAUSE = 500
_Labels = tuple[tuple[str, str], ...]
_GAUGES = {
    "published_version": "The version that the manifests reflect.",
    "lag_commits": "Commits seen and not yet published.",
    "lag_seconds": "Time since the table was first seen to be ahead of its manifests.",
    "last_success_timestamp_seconds": "When the manifests were last known to be current.",
    "up": "1 if the name is current or is catching up, and 0 if it needs a person.",
    "copies": "Our copies of data files.",
    "copy_bytes": "Their size.",
    "unused_copy_seconds": "How long the oldest copy that may hold deleted rows has been out of use.",
    "state": "1, with the label state: current, behind, refused, failed, broken or orphan.",
    "error": "1, with the labels code and cause, while a name has an error.",
    "discovered_tables": "The tables that were found under a prefix.",
}


class _Collector:
    def __init__(self, watcher: Watcher, more: Sequence[Metric]) -> None:
        self._watched, self._more = watcher.watched, more

    def collect(self) -> Iterator[Metric]:
        gauges = {name: GaugeMetricFamily(f"delta_bridge_{name}", text) for name, text in _GAUGES.items()}
        failures = CounterMetricFamily("delta_bridge_failures", "Looks that failed or were refused.")

        def add(labels: dict[str, str], health: Health | None, readings: Mapping[str, float | None]) -> None:
            for name, value in readings.items():
                if value is not None:
                    gauges[name].add_sample(gauges[name].name, labels, value)
            if health:
                gauges["state"].add_sample(gauges["state"].name, labels | {"state": health.state}, 1)
            if health and health.code:
                error = {"code": health.code, "cause": (health.cause or "")[:_LONGEST_CAUSE]}
                gauges["error"].add_sample(gauges["error"].name, labels | error, 1)

        orphans = {_labels(orphan.options, orphan.options.format): orphan for orphan in self._watched.orphans}
        for labels, orphan in orphans.items():
            add(dict(labels), Health(state="orphan", cause=orphan.cause, code="orphan"), {"up": 0})
        for table in self._watched.tables.values():
            # One name may stand in two catalogs, and then has one series.
            healths: dict[_Labels, list[Health]] = {}
            known = table.healths
            for number, options in enumerate(table.table_configs):
                healths.setdefault(_labels(options, table.formats[number]), []).extend(known[number : number + 1])
            for labels, found in healths.items():
                failures.add_sample("delta_bridge_failures_total", dict(labels), table.failures)
                if labels not in orphans:
                    health = worst(found) if found else None
                    add(dict(labels), _with_last_error(health, table), _readings(table, health))
        lake = self._watched.lake
        for prefix, tables in lake.found.items() if lake else ():
            add({"prefix": str(prefix)}, None, {"discovered_tables": tables})
        yield from (*gauges.values(), failures, *self._more)


def _labels(options: Options, format: str) -> _Labels:
    """Return a table's labels. Prometheus treats a label that is left out as empty."""
    labels = {"table": str(options.table), "output": str(options.output)}
    if options.name:
        labels["name"] = str(options.name)
    return tuple((labels | {"format": format} if format == "iceberg" else labels).items())


def _with_last_error(health: Health | None, table: FollowedTable) -> Health | None:
    """Add the watcher's own error to a name that is behind. It is on no record if nothing could be written."""
    last = table.last
    if health and health.state == "behind" and last and last.error:
        return replace(Health.of_error(last.error), state=health.state)
    return health


def _readings(table: FollowedTable, health: Health | None) -> dict[str, float | None]:
    # Each attribute is read once, since another thread may be changing the table.
    published, latest = table.published, table.latest
    since = table.behind_since
    last = table.last
    has_failed = last is not None and last.error is not None
    copies = table.housekeeping.copies
    return {
        "published_version": published,
        "lag_commits": None if published is None or latest is None else latest - published,
        "lag_seconds": time.time() - since if since else 0,
        "last_success_timestamp_seconds": table.last_success,
        "up": None
        if health is None
        else int(health.state == "current" or (health.state == "behind" and not has_failed)),
        "copies": copies.count,
        "copy_bytes": copies.size,
        "unused_copy_seconds": copies.unused_seconds,
    }


def metrics_of(watcher: Watcher, more: Sequence[Metric] = ()) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Collector(watcher, more))
    return generate_latest(registry)


def health_of(watcher: Watcher) -> tuple[int, bytes]:
    """Return the HTTP status and the body of `/healthz`."""
    return (503, b"stalled\n") if watcher.has_stalled else (200, b"ok\n")


def serve_metrics(watcher: Watcher, host: str, port: int) -> ThreadingHTTPServer:
    """Start the server. A restart mends no table, so `/healthz` is about the process, and `/metrics` about tables."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            status, body = 404, b"Try /metrics or /healthz.\n"
            match self.path.partition("?")[0].rstrip("/"):
                case "/metrics":
                    status, body = 200, metrics_of(watcher)
                case "/healthz" | "/health":
                    status, body = health_of(watcher)
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """Log nothing: a line for each scrape would drown the lines about tables."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        server = Server((host, port), Handler)
    except (OSError, OverflowError) as error:
        cause = f"Cannot serve metrics on {host}:{port}: {error}."
        raise BridgeError(cause, "Choose another --metrics-port.") from error
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server
