"""Run work on threads, and warn the user when a run has been waiting for a while."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# Each decoding thread holds a batch in memory, so more cores than this cost more than they bring.
CORES = min(os.cpu_count() or 1, 8)

# A watcher that starts on a hundred large tables must not read them all at once.
room_for_large_tables = threading.Semaphore(4)

logger = logging.getLogger(__name__)

WARN_AFTER = 5.0
READ_TIMEOUT = 25.0
"""A request is given up after this many seconds of silence. A service gets two such tries."""
_REPEAT_AFTER = 30.0
_TICK = 0.5

_mutex = threading.Lock()
_waits: dict[object, tuple[str, float]] = {}
_watchdog: threading.Thread | None = None


def each(work: Callable[[T], R], items: Iterable[T], workers: int) -> list[R]:
    """Run `work` on each item in threads, and return the results in order.

    After a failure no new item starts, and the running items finish before the failure is raised.
    `concurrent.futures` would queue a future for every item, and go on with them after a failure.
    """
    todo = list(items)
    positions = iter(range(len(todo)))
    results: dict[int, R] = {}
    failures: list[BaseException] = []

    def drain() -> None:
        try:
            for position in positions:
                if failures:
                    break
                results[position] = work(todo[position])
        except BaseException as failure:
            failures.append(failure)

    threads = [threading.Thread(target=drain) for _ in range(min(workers, len(todo)) - 1)]
    for thread in threads:
        thread.start()
    drain()
    for thread in threads:
        thread.join()
    if failures:
        raise failures[0]
    return [results[position] for position in range(len(todo))]


@contextmanager
def waiting_for(what: str) -> Iterator[None]:
    """Warn if the block takes long. This is cheap enough for every request: one thread watches all, while any last."""
    global _watchdog
    token = object()
    with _mutex:
        _waits[token] = what, time.monotonic()
        if _watchdog is None or not _watchdog.is_alive():  # A forked process has no thread but its own.
            _watchdog = threading.Thread(target=_watch, daemon=True)
            _watchdog.start()
    try:
        yield
    finally:
        with _mutex:
            del _waits[token]


def _watch() -> None:
    global _watchdog
    warned_at: dict[str, float] = {}
    while True:
        time.sleep(_TICK)
        with _mutex:
            waits = list(_waits.values())
            if not waits:
                _watchdog = None
                return
        now = time.monotonic()
        warned_at = {what: when for what, when in warned_at.items() if now < when + _REPEAT_AFTER}
        for what, since in waits:
            if now - since >= WARN_AFTER - _TICK and what not in warned_at:
                warned_at[what] = now
                logger.warning("Waiting for %s (%.0f s so far).", what, now - since)
