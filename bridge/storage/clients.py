"""Keep one client for all the tables that can share it."""

import os
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

_SECONDS = 600
_clients: dict[object, tuple[float, Any]] = {}
_mutex = threading.Lock()


def shared(name: str, settings: Mapping[str, str], connect: Callable[[], Any]) -> Any:
    """Return the client for these settings. It is replaced now and then, so that rotated keys take effect."""
    variables = sorted(variable for variable in os.environ if variable.startswith(("AWS_", "AZURE_", "GOOGLE_")))
    key = name, *sorted(settings.items()), *((variable, os.environ[variable]) for variable in variables)
    with _mutex:
        now = time.monotonic()
        for old in [old for old, (made, _) in _clients.items() if now > made + _SECONDS]:
            del _clients[old]
        found = _clients.get(key)
    if not found:  # Connect outside the lock, or one table's slow sign-in would hold up the others.
        found = now, connect()
        with _mutex:
            _clients[key] = found
    return found[1]
