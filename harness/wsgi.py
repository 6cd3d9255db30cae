"""This WSGI server keeps its connections open. Werkzeug's own spends a connection and a thread on every request."""

import io

from werkzeug.serving import WSGIRequestHandler, make_server
from werkzeug.test import run_wsgi_app


class Handler(WSGIRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def run_wsgi(self):
        request = self.make_environ()
        is_chunked = request.get("wsgi.input_terminated")
        size = -1 if is_chunked else int(request.get("CONTENT_LENGTH") or 0)
        body = request["wsgi.input"].read(size)
        if len(body) < size:  # The client was killed halfway, and a real service would drop such a request.
            self.close_connection = True
            return
        request["wsgi.input"] = io.BytesIO(body)
        pieces, status, headers = run_wsgi_app(self.server.app, request, buffered=True)
        reply = b"".join(pieces)
        headers.setdefault("Content-Length", len(reply))
        headers.setdefault("Date", self.date_time_string())
        lines = [f"HTTP/1.1 {status}", *(f"{name}: {value}" for name, value in headers), "", ""]
        self.wfile.write("\r\n".join(lines).encode("latin-1") + reply)


def serve(application, port):
    server = make_server("127.0.0.1", port, application, threaded=True, request_handler=Handler)
    server.serve_forever()
