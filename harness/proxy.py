"""An HTTP proxy on loopback that records, delays, holds up or answers requests."""

import http.client
import json
import select
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import unquote


class Request(NamedTuple):
    method: str
    raw_path: str
    headers: object
    body: bytes

    @property
    def path(self):
        return unquote(self.raw_path)

    @property
    def operation(self):
        """Of Glue or SQS."""
        return self.headers.get("X-Amz-Target", "").rpartition(".")[2]

    def json(self):
        return json.loads(self.body)


class Reply(NamedTuple):
    status: int
    body: bytes = b""
    headers: tuple = ()


class Proxy(ThreadingHTTPServer):
    """Set `intercept` to a function of the request and of `forward`, which sends it on, to choose the reply."""

    request_queue_size = 256

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), Handler)
        self.upstream = upstream.removeprefix("http://")
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.bytes_sent = [], 0
        self.intercept = None

    def handle_error(self, request, client_address):
        """Clients are killed on purpose."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, body)
        self.server.requests.append(request)
        intercept = self.server.intercept

        def forward(body=body, path=self.path):
            if self.link.sock and select.select([self.link.sock], [], [], 0)[0]:
                self.link.close()  # The server has hung up on an idle connection.
            headers = {name: value for name, value in self.headers.items() if name.lower() != "content-length"}
            self.link.request(self.command, path, body, headers | {"Content-Length": str(len(body))})
            reply = self.link.getresponse()
            return Reply(reply.status, reply.read(), tuple(reply.getheaders()))

        reply = intercept(request, forward) if intercept else forward()
        self.server.bytes_sent += len(reply.body)
        self.send_response_only(reply.status)
        length = len(reply.body)
        for name, value in reply.headers:
            if name.lower() == "content-length" and self.command == "HEAD":
                length = value
            elif name.lower() not in ("content-length", "connection", "transfer-encoding"):
                self.send_header(name, value)
        self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(reply.body)

    do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = relay

    def handle(self):
        self.link = http.client.HTTPConnection(self.server.upstream)
        with suppress(ConnectionError):
            super().handle()
        self.link.close()


class Hold:
    """An `intercept` that sends a request on, and holds up the reply to the first one that `matches`."""

    def __init__(self, matches):
        self._matches, self._first = matches, threading.Lock()
        self.is_holding, self.release = threading.Event(), threading.Event()

    def __call__(self, request, forward):
        reply = forward()
        if self._matches(request) and self._first.acquire(blocking=False):
            self.is_holding.set()
            self.release.wait(60)
        return reply


def lists_a_log(request):
    return "list-type" in request.path and "_delta_log" in request.path


def s3_error(status, code):
    return Reply(status, f"<Error><Code>{code}</Code><Message>injected</Message></Error>".encode())


@contextmanager
def proxy(upstream, tls=None):
    with Proxy(upstream) as server:
        if tls:
            server.socket, server.url = tls.wrap_socket(server.socket, True), server.url.replace("http", "https")
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
