"""Run work on threads, so that each request gets the result of a run that began after the request arrived.

A run that is under way may have listed the log before the commit that a request must see. So a request never joins
it: it joins the next run, which all who wait share. Waiting takes no thread.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Hashable
from concurrent.futures import Executor
from typing import Generic, TypeVar

from bridge.errors import BridgeError

T = TypeVar("T")

DEADLINE = 25.0
"""A request waits for at most so many seconds, since DuckDB gives up after 30. The run goes on."""
MOST_WAITING = 1000
MOST_WAITING_FOR_ONE = 250


class Unavailable(BridgeError):
    """The server cannot answer now, and the client may try again."""


class SharedRuns(Generic[T]):
    """Keeps at most one running and one queued run for each key. Use it only on the event loop's thread."""

    def __init__(self, threads: Executor) -> None:
        self._threads = threads
        self._queued: dict[Hashable, tuple[Callable[[], T], asyncio.Future[T]]] = {}
        self._running: dict[Hashable, asyncio.Task[None]] = {}
        self._waiting_for: Counter[Hashable] = Counter()
        self.waiting = 0
        """So many requests are waiting now."""

    async def run(self, key: Hashable, work: Callable[[], T], what: str) -> T:
        """Return the result of the next run for this key. `what` names the run in an error."""
        if self.waiting >= MOST_WAITING or self._waiting_for[key] >= MOST_WAITING_FOR_ONE:
            cause = (
                f"Too many requests are waiting: {MOST_WAITING_FOR_ONE} may for one table, and {MOST_WAITING:,} in all."
            )
            raise Unavailable(cause, "Try again soon, or start another server.", code="too_many_loads")
        result = self._queued[key][1] if key in self._queued else asyncio.get_running_loop().create_future()
        self._queued[key] = work, result  # The latest request's work has the latest config.
        if key not in self._running:
            self._running[key] = asyncio.create_task(self._run_queued(key))
        self._waiting_for[key] += 1
        self.waiting += 1
        try:
            await asyncio.wait([result], timeout=DEADLINE)
        finally:
            self.waiting -= 1
            self._waiting_for[key] -= 1
            if not self._waiting_for[key]:
                del self._waiting_for[key]
        if not result.done():
            raise Unavailable(
                f"{what} has taken over {DEADLINE:.0f} s, and goes on.", "Try again soon.", code="too_slow"
            )
        return result.result()

    async def _run_queued(self, key: Hashable) -> None:
        while key in self._queued:
            work, result = self._queued.pop(key)
            try:
                result.set_result(await asyncio.get_running_loop().run_in_executor(self._threads, work))
            except Exception as error:
                result.set_exception(error)
                result.exception()  # Or asyncio would log it, if all who waited have left.
        del self._running[key]
