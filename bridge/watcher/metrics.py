"""Serve the watcher's Prometheus metrics and its health check."""

import socket
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from bridge.config.options import Options
from bridge.errors import BridgeError, extra
from bridge.watcher.followed_table import FollowedTable
from bridge.watcher.watcher import Watcher

with extra("metrics"):
    from prometheus_client import CollectorRegistry, generate_latest
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

_STALLED_AFTER = 30.0
_GAUGES = {
    "published_version": "The version that the manifests reflect.",
    "lag_commits": "Commits seen and not yet published.",
    "lag_seconds": "Time since the table was first seen to be ahead of its manifests.",
    "last_success_timestamp_seconds": "When the manifests were last known to be current.",
    "up": "1 if the last look at the table succeeded, 0 if it failed or was refused, and for an orphan.",
    "copies": "Our copies of data files.",
    "copy_bytes": "Their size.",
    "unused_copy_seconds": "How long the oldest copy that may hold deleted rows has been out of use.",
    "state": "1, with the label state: current, behind, refused, failed or orphan.",
    "discovered_tables": "The tables that were found under a prefix.",
}


class _Collector:
    def __init__(self, watcher: Watcher) -> None:
        self._watched = watcher.watched

    def collect(self) -> Iterator[Metric]:
        gauges = {name: GaugeMetricFamily(f"delta_bridge_{name}", text) for name, text in _GAUGES.items()}
        failures = CounterMetricFamily("delta_bridge_failures", "Looks that failed or were refused.")

        def add(labels: dict[str, str], state: str | None, readings: Mapping[str, float | None]) -> None:
            for name, value in readings.items():
                if value is not None:
                    gauges[name].add_sample(gauges[name].name, labels, value)
            if state:
                gauges["state"].add_sample(gauges["state"].name, labels | {"state": state}, 1)

        orphans = [_labels(orphan.options, orphan.options.format) for orphan in self._watched.orphans]
        for labels in _distinct(orphans):
            add(labels, "orphan", {"up": 0})
        for table in self._watched.tables.values():
            for labels in _distinct([_labels(options, table.format) for options in table.table_configs]):
                failures.add_sample("delta_bridge_failures_total", labels, table.failures)
                if labels not in orphans:
                    add(labels, table.state, _readings(table))
        for prefix, tables in self._watched.found.items():
            add({"prefix": str(prefix)}, None, {"discovered_tables": tables})
        yield from (*gauges.values(), failures)


def _labels(options: Options, format: str) -> dict[str, str]:
    """Return a table's labels. Prometheus treats a label that is left out as empty."""
    labels = {"table": str(options.table), "output": str(options.output)}
    if options.name:
        labels["name"] = str(options.name)
    return labels | {"format": format} if format == "iceberg" else labels


def _distinct(labels: list[dict[str, str]]) -> Iterable[dict[str, str]]:
    """Return the sets of labels without repeats, which arise when one name stands in two catalogs."""
    return {tuple(each.items()): each for each in labels}.values()


def _readings(table: FollowedTable) -> dict[str, float | None]:
    # Each attribute is read once, since another thread may be changing the table.
    published, latest = table.published, table.latest
    since = table.behind_since
    last = table.last
    copies = table.housekeeping.copies
    return {
        "published_version": published,
        "lag_commits": None if published is None or latest is None else latest - published,
        "lag_seconds": time.time() - since if since else 0,
        "last_success_timestamp_seconds": table.last_success,
        "up": None if last is None else int(last.error is None),
        "copies": copies.count,
        "copy_bytes": copies.size,
        "unused_copy_seconds": copies.unused_seconds,
    }


def serve_metrics(watcher: Watcher, host: str, port: int) -> ThreadingHTTPServer:
    """Start the server. A restart mends no table, so `/healthz` is about the process, and `/metrics` about tables."""
    registry = CollectorRegistry()
    registry.register(_Collector(watcher))

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            status, body = 404, b"Try /metrics or /healthz.\n"
            match self.path.partition("?")[0].rstrip("/"):
                case "/metrics":
                    status, body = 200, generate_latest(registry)
                case "/healthz" | "/health":
                    stalled = time.monotonic() - watcher.last_tick > _STALLED_AFTER
                    status, body = (503, b"stalled\n") if stalled else (200, b"ok\n")
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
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
