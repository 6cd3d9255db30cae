"""Follow many tables by polling their logs."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from msgspec import Struct

from bridge.commands.result import Attempt
from bridge.config.lake import Config
from bridge.config.options import Options
from bridge.errors import UsageError
from bridge.watcher.followed_table import FollowedTable
from bridge.watcher.watched_tables import WatchedTables

_QUICK_POLLS = 16
"""So many quick polls may run at once."""
_SLOW = 0.25
"""A poll that takes more seconds than this, or did so last time, is not counted as quick, so it holds up no other."""
_SLOW_POLLS = 128
_ALL_POLLS = 256
_TICK = 0.2
_LONGEST_WAIT_FOR_A_SEARCH = 5.0


class Schedule(Struct, frozen=True, kw_only=True):
    """A schedule gives the watcher's intervals, in seconds."""

    interval: float
    check_every: float
    discover_every: float

    def __post_init__(self) -> None:
        if 0 in (self.interval, self.check_every, self.discover_every):
            raise UsageError("An interval must be longer than zero.")


class Watcher:
    def __init__(
        self,
        config: Config,
        report: Callable[[Attempt], None],
        schedule: Schedule,
        *,
        prune: bool = False,
        stop: threading.Event | None = None,
    ) -> None:
        self._report = report
        self._schedule = schedule
        self._stop = stop
        self._finished: queue.SimpleQueue[FollowedTable | None] = queue.SimpleQueue()  # None just wakes `run`.
        self._reloads: queue.SimpleQueue[Callable[[], Config] | None] = queue.SimpleQueue()
        self._busy: dict[FollowedTable, float] = {}
        """This holds each table that is being polled, and the time until which that poll counts as quick."""
        self._waiting: deque[FollowedTable] = deque()
        self.stopping = False
        """Once this is set, even by a signal handler, `run` finishes the running syncs and returns."""
        self.last_tick = time.monotonic()
        follow = partial(FollowedTable, interval=schedule.interval, check_every=schedule.check_every)
        self.watched = WatchedTables(config, follow, report, check_every=schedule.check_every, prune=prune)

    def run(self) -> None:
        searcher = threading.Thread(target=self._search, daemon=True)
        searcher.start()
        try:
            while not (self.stopping or (self._stop and self._stop.is_set())):
                self.last_tick = time.monotonic()
                pause = _TICK if self._waiting else self._queue_due_tables(self.last_tick)
                self._start_quick_polls(self.last_tick)
                with suppress(queue.Empty):
                    self._collect(timeout=max(pause, 0.01))
        finally:
            self.stopping = True
            self._reloads.put(None)
            while self._busy:
                self._collect(timeout=None)
            searcher.join(_LONGEST_WAIT_FOR_A_SEARCH)

    def reload(self, load: Callable[[], Config]) -> None:
        """Ask for the config to be loaded again, from any thread or from a signal handler."""
        self._reloads.put(load)

    def request_sync(self, table_configs: Sequence[Options], then: Callable[[bool], None]) -> None:
        """Ask for an output to be polled now, from any thread. `then` learns whether that succeeds."""
        self.watched.table_for(table_configs).request_sync(then)
        self._finished.put(None)

    def _queue_due_tables(self, now: float) -> float:
        """Queue the due tables, or start them at once if they were slow. Return the seconds until the next is due."""
        idle = [(table.due, table) for table in self.watched.tables.values() if table not in self._busy]
        for due, table in sorted(idle, key=lambda pair: pair[0]):
            if due > now:
                return min(due - now, _TICK)
            if table.took <= _SLOW:
                self._waiting.append(table)
            elif len(self._busy) < _SLOW_POLLS:
                self._start(table, quick_until=now)
        return _TICK

    def _start_quick_polls(self, now: float) -> None:
        quick = sum(until > now for until in self._busy.values())
        while self._waiting and quick < _QUICK_POLLS and len(self._busy) < _ALL_POLLS:
            table = self._waiting.popleft()
            if self.watched.tables.get(table.options.target) is table:  # A new config may have dropped the table.
                self._start(table, quick_until=now + _SLOW)
                quick += 1

    def _start(self, table: FollowedTable, quick_until: float) -> None:
        self._busy[table] = quick_until
        threading.Thread(target=self._poll, args=[table]).start()

    def _collect(self, timeout: float | None) -> None:
        finished = self._finished.get(timeout=timeout)
        if finished:
            del self._busy[finished]

    def _poll(self, table: FollowedTable) -> None:
        try:
            for work in (table.visit, table.run_gc_if_due):
                if attempt := work():
                    self._report(attempt)
        finally:
            self._finished.put(table)

    def _search(self) -> None:
        while not self.stopping:
            self.watched.refresh()
            with suppress(queue.Empty):
                if load := self._reloads.get(timeout=self._schedule.discover_every):
                    self.watched.reload(load)
