"""Listen on an address, safely by default, and run uvicorn there on a thread beside the watcher."""

import ipaddress
import logging
import resource
import socket
import ssl
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

import uvicorn
from msgspec import Struct

from bridge.commands.result import Attempt
from bridge.errors import BridgeError, UsageError
from bridge.serve.app import LONGEST_HEAD, App
from bridge.serve.catalog import ServedCatalog
from bridge.serve.shared_runs import DEADLINE
from bridge.serve.tokens import Tokens
from bridge.watcher.watcher import Watcher

logger = logging.getLogger(__name__)

_IDLE_CONNECTION = 75
"""We keep an idle connection for so many seconds. That is longer than a load balancer does, so that it closes first."""
_BACKLOG = 2048
_OPEN_FILES = 65536
_THREAD_SWITCH = 0.001
"""A full run keeps Python busy. A load needs the interpreter back after each request, and waits this long for it."""


class Address(Struct, frozen=True, kw_only=True):
    host: str
    port: int
    has_token: bool
    tls_cert: str | None = None
    tls_key: str | None = None


def listen(address: Address) -> tuple[socket.socket, str]:
    """Return a listening socket and its URL. Refuse an address that others can reach, unless there is a token."""
    host = address.host.strip().removeprefix("[").removesuffix("]")
    _check_tls(address)
    if not 0 <= address.port <= 65535:
        raise UsageError(f"{address.port} is not a port number.", "Give a number up to 65535, or 0 for any free port.")
    try:
        found = socket.getaddrinfo(host or None, address.port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        family, _, _, _, place = min(found, key=lambda one: one[0] != socket.AF_INET)
        ip = ipaddress.ip_address(place[0])
        if not (ip.is_loopback or address.has_token):
            raise UsageError(
                f"On {ip}, anyone who can reach this machine could read every table's schema and location.",
                "Pass --token-file, or leave --host out to listen on loopback.",
            )
        listener = socket.create_server(place, family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        raise BridgeError(
            f"Cannot listen on {host}:{address.port}: {error}.", "Choose another --host or --port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or a reply's body would wait 40 ms for an ACK.
    if not (ip.is_loopback or address.tls_cert):
        logger.warning("Warning: The token crosses the network in the clear. Pass --tls-cert and --tls-key.")
    shown = socket.gethostname() if ip.is_unspecified else f"[{host}]" if ":" in host else host
    return listener, f"{'https' if address.tls_cert else 'http'}://{shown}:{listener.getsockname()[1]}"


def _check_tls(address: Address) -> None:
    if bool(address.tls_cert) != bool(address.tls_key):
        raise UsageError("TLS needs both a certificate and its key.", "Pass --tls-cert and --tls-key.")
    if address.tls_cert:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(address.tls_cert, address.tls_key, password="")
        except OSError as error:
            remedy = "Give two PEM files that belong together, with no password on the key."
            raise UsageError(f"Cannot use --tls-cert and --tls-key: {error.strerror}.", remedy) from None


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, watcher: Watcher) -> None:
        super().__init__(config)
        self._watcher = watcher

    async def on_tick(self, counter: int) -> bool:
        return self._watcher.stopping or await super().on_tick(counter)


@contextmanager
def answering(
    listener: socket.socket, address: Address, tokens: Tokens, watcher: Watcher, report: Callable[[Attempt], None]
) -> Iterator[None]:
    """Answer requests until the watcher stops, and then finish the loads in hand."""
    sys.setswitchinterval(_THREAD_SWITCH)
    _allow_many_connections()
    with closing(ServedCatalog(watcher.watched, report)) as catalog:
        config = uvicorn.Config(
            App(catalog, tokens, watcher),
            interface="asgi3",
            loop="asyncio",
            http="h11",
            ws="none",
            lifespan="off",
            h11_max_incomplete_event_size=2 * LONGEST_HEAD,
            timeout_keep_alive=_IDLE_CONNECTION,
            timeout_graceful_shutdown=int(2 * DEADLINE),
            backlog=_BACKLOG,
            ssl_certfile=address.tls_cert,
            ssl_keyfile=address.tls_key,
            proxy_headers=False,
            server_header=False,
            # A request's path is not ours to log: a client may have put a secret in it.
            access_log=False,
            log_config=None,
            log_level="error",
        )
        failures: list[BaseException] = []

        def run() -> None:
            try:
                _Server(config, watcher).run([listener])
            except BaseException as error:
                failures.append(error)
            finally:
                watcher.stopping = True

        thread = threading.Thread(target=run)
        thread.start()
        try:
            yield
        finally:
            watcher.stopping = True
            thread.join()
    if failures:
        raise BridgeError(f"The HTTP server has failed: {failures[0]!r}", code="unexpected")


def _allow_many_connections() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError, ValueError):
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
