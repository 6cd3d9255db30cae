"""Run `delta-bridge serve` as a user does, and ask it with plain HTTP or with PyIceberg."""

import http.client
import json
import re
import signal
import subprocess
import threading
from contextlib import closing, contextmanager
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from harness.processes import CLI, wait_until

TOKEN = "dummy-token"
"""The engines of the tests send this."""


class Answer(NamedTuple):
    status: int
    headers: object
    body: bytes

    def json(self):
        return json.loads(self.body)

    @property
    def message(self):
        return self.json()["error"]["message"]

    @property
    def version(self):
        """The Delta version of a loaded table's current snapshot."""
        metadata = self.json()["metadata"]
        (current,) = [one for one in metadata["snapshots"] if one["snapshot-id"] == metadata["current-snapshot-id"]]
        return int(current["summary"]["delta-bridge.version"])


def path_of(name):
    database, table = (quote(part, safe="") for part in name.split("."))
    return f"/v1/namespaces/{database}/tables/{table}"


class Server:
    def __init__(self, process):
        self.process, self._lines = process, []
        self._reader = threading.Thread(target=lambda: [self._lines.append(line) for line in process.stdout])
        self._reader.start()
        found = wait_until(
            lambda: re.search(r"Serving .* at (https?://[^\s\"]+)", self.log) or self._ended(), pause=0.01
        )
        self.url = found[1]
        self.port = urlsplit(self.url).port

    def _ended(self):
        if self.process.poll() is not None:
            self._reader.join()
            raise RuntimeError(f"serve ended early:\n{self.log}")

    @property
    def log(self):
        """All that it has printed, on either stream."""
        return "".join(self._lines)

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def ask(self, method, path, body=None, headers=None, link=None):
        if link is None:
            with closing(self.connect()) as link:
                return self.ask(method, path, body, headers, link)
        link.request(method, path, body, headers or {})
        reply = link.getresponse()
        return Answer(reply.status, reply.headers, reply.read())

    def load(self, name, **options):
        return self.ask("GET", path_of(name), **options)

    def catalog(self, **properties):
        from pyiceberg.catalog.rest import RestCatalog

        return RestCatalog("lake", uri=self.url, **properties)

    def read(self, name, **properties):
        """The table's rows, by PyIceberg."""
        return self.catalog(**properties).load_table(name).scan().to_arrow()

    def ids(self, name, **properties):
        return sorted(self.read(name, **properties)["id"].to_pylist())

    def metric(self, start, headers=None):
        """The value of the one line of `/metrics` that starts so."""
        lines = self.ask("GET", "/metrics", headers=headers).body.decode().splitlines()
        (value,) = [line.rpartition(" ")[2] for line in lines if line.startswith(start)]
        return float(value)

    def wait_for_requests(self, number, headers=None):
        """Wait until so many requests are waiting for a sync."""
        wait_until(lambda: self.metric("delta_bridge_waiting_requests ", headers) == number, pause=0.01)

    def wait_for_warm_up(self, tables=1):
        wait_until(lambda: self.log.count(", iceberg): ") >= tables, pause=0.01)

    def reload(self):
        """Send SIGHUP, and wait until it has said how that went."""
        told = self.log.count("reloaded")
        self.process.send_signal(signal.SIGHUP)
        wait_until(lambda: self.log.count("reloaded") > told, pause=0.01)

    def stop(self):
        self.process.terminate()
        status = self.process.wait(60)
        self._reader.join()
        return status


@contextmanager
def serving(*words, port=0, **options):
    command = [CLI, "serve", "--port", str(port), *map(str, words)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8", "errors": "replace"}
    with subprocess.Popen(command, **pipes, **options) as process:
        server = None
        try:
            yield (server := Server(process))
        finally:
            process.kill()
            if server:
                server.stop()
