"""Follow many tables by polling their logs."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from bridge.commands.orphans import Orphan
from bridge.commands.result import Attempt
from bridge.commands.unregister import unregister
from bridge.config.lake import Config, Lake
from bridge.config.options import Options, Target
from bridge.config.outputs import Output, find_collisions, gather
from bridge.errors import BridgeError, Failure, UsageError, as_bridge_error
from bridge.watcher.followed_table import FollowedTable
from bridge.watcher.inventories import Inventories
from bridge.watcher.shared_listings import SharedListings

_QUICK_POLLS = 16
"""So many quick polls may run at once."""
_SLOW = 0.25
"""A poll that takes more seconds than this, or did so last time, is not counted as quick, so it holds up no other."""
_ALL_POLLS = 256
"""By default, so many polls may run at once. Those that were slow last time may take half of the places."""
_STALLED_AFTER = 30.0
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
        most_polls: int = _ALL_POLLS,
    ) -> None:
        self._most_polls = most_polls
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
        self._last_tick = time.monotonic()
        follow = partial(FollowedTable, interval=schedule.interval, check_every=schedule.check_every)
        self.watched = WatchedTables(config, follow, report, check_every=schedule.check_every, prune=prune)
        self._listings = SharedListings(lambda: (one for table in self.watched.tables.values() for one in table.output))

    @property
    def has_stalled(self) -> bool:
        """Tell whether the process needs a restart. That mends no table, so the tables' states do not count."""
        return time.monotonic() - self._last_tick > _STALLED_AFTER

    def run(self) -> None:
        searcher = threading.Thread(target=self._search, daemon=True)
        searcher.start()
        try:
            while not (self.stopping or (self._stop and self._stop.is_set())):
                self._last_tick = now = time.monotonic()
                pause = _TICK if self._waiting else self._queue_due_tables(now)
                self._start_quick_polls(now)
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

    def request_sync(self, output: Output, then: Callable[[bool], None]) -> None:
        """Ask for an output to be polled now, from any thread. `then` learns whether that succeeds."""
        self.watched.table_for(output).request_sync(then)
        self._finished.put(None)

    def visit(self, table: FollowedTable) -> None:
        """Do all that is due for a table, and report on it. Only one thread may visit a table at a time."""
        for work in (partial(table.inspect_if_due, self._listings.entry_of), table.poll, table.run_gc_if_due):
            if attempt := work():
                self._report(attempt)

    def _queue_due_tables(self, now: float) -> float:
        """Queue the due tables, or start them at once if they were slow. Return the seconds until the next is due."""
        idle = [(table.due, table) for table in self.watched.tables.values() if table not in self._busy]
        for due, table in sorted(idle, key=lambda pair: pair[0]):
            if due > now:
                return min(due - now, _TICK)
            if table.took <= _SLOW:
                self._waiting.append(table)
            elif len(self._busy) < self._most_polls // 2:
                self._start(table, quick_until=now)
        return _TICK

    def _start_quick_polls(self, now: float) -> None:
        quick = sum(until > now for until in self._busy.values())
        while self._waiting and quick < _QUICK_POLLS and len(self._busy) < self._most_polls:
            table = self._waiting.popleft()
            if self.watched.tables.get(table.options.target) is table:  # A new config may have dropped the table.
                self._start(table, quick_until=now + _SLOW)
                quick += 1

    def _start(self, table: FollowedTable, quick_until: float) -> None:
        self._busy[table] = quick_until
        threading.Thread(target=self._poll, args=[table]).start()

    def _collect(self, timeout: float | None) -> None:
        """Wait for a poll to end or for a request, and take all that has come by then."""
        news = [self._finished.get(timeout=timeout)]
        news += [self._finished.get() for _ in range(self._finished.qsize())]
        for finished in filter(None, news):
            del self._busy[finished]

    def _poll(self, table: FollowedTable) -> None:
        try:
            self.visit(table)
        finally:
            self._finished.put(table)

    def _search(self) -> None:
        if not self.watched.lake:  # A server searches before it answers anyone.
            self.watched.refresh()
        while not self.stopping:
            try:
                load = self._reloads.get(timeout=self._schedule.discover_every)
            except queue.Empty:
                self.watched.refresh()
                continue
            if load:
                self.watched.reload(load)


class WatchedTables:
    """This class tracks the config's tables as they come and go, and the orphans that they leave.

    Its attributes are replaced and never changed, so any thread may read them.
    """

    def __init__(
        self,
        config: Config,
        follow: Callable[[Output], FollowedTable],
        report: Callable[[Attempt], None],
        *,
        check_every: float,
        prune: bool,
    ) -> None:
        self.config = config
        self.tables: Mapping[Target, FollowedTable] = {}
        self.orphans: Sequence[Orphan] = ()
        self.lake: Lake | None = None
        """This is what the last search found."""
        self._new_table = follow
        self._report = report
        self._prune = prune
        self._mutex = threading.Lock()
        self._searching = threading.Lock()
        self._reported: set[tuple[str, str]] = set()
        self._inventories = Inventories(check_every)
        self._orphan_failures: list[Failure] = []
        self._follow(config.tables)

    def table_for(self, output: Output) -> FollowedTable:
        """Return an output's followed table, from any thread. Add it if an event names it before a search finds it."""
        with self._mutex:
            if output.target not in self.tables:
                self.tables = {**self.tables, output.target: self._new_table(output)}
            return self.tables[output.target]

    def reload(self, load: Callable[[], Config]) -> None:
        """Load a new config. If it is bad, or makes more tables collide, report that and change nothing."""
        try:
            config = load()
            lake = config.search()
            colliding = {options.table for options, _ in find_collisions(self.lake.tables if self.lake else ())}
            gather([options for options in lake.tables if options.table not in colliding], lake.unselected)
        except Exception as error:
            failure = as_bridge_error(error)
            cause = f"The config was not reloaded, and the old one stays in force. {failure.cause}"
            self._report(Attempt.failure("config", type(failure)(cause, failure.remedy, code=failure.code)))
            return
        self.config = config
        for table in self.tables.values():
            table.probe_again()
        self.refresh()  # The new options are in force by the time that we say so.
        self._report(Attempt(table="config", note="reloaded"))

    def refresh(self) -> None:
        """Search for tables and orphans, from any thread. Report each failure once, for as long as it lasts."""
        with self._searching:
            try:
                failures = self._refresh()
            except Exception as error:
                failures = [("discover", as_bridge_error(error))]
            lasting = {(str(place), str(error)): error for place, error in failures}
            for key, failure in lasting.items():
                if key not in self._reported:
                    self._report(Attempt.failure(key[0], failure))
            self._reported = set(lasting)

    def _refresh(self) -> list[Failure]:
        # A followed table's own polls tell whether it is still there.
        known = {table.options.table for table in self.tables.values() if table.is_known_to_exist}
        self.lake = lake = self.config.search(known)
        # Among tables that collide, follow only those that were followed before.
        collisions = find_collisions(lake.tables)
        followed = {table.options.table for table in self.tables.values()}
        newcomers = {options.table for options, _ in collisions} - followed
        tables = [options for options in lake.tables if options.table not in newcomers]

        self._follow([*tables, *self._missing(tables)])  # A missing table stays in the metrics until we know why.
        self._update_orphans(replace(lake, tables=tables))
        if not (lake.failures or self._orphan_failures):
            self._follow(tables)
        failures: list[Failure] = [*lake.failures, *lake.empty_prefixes, *self._orphan_failures]
        failures += [("discover", error) for _, error in collisions]
        for orphan in self.orphans:
            cause = f"{orphan.options.name} is an orphan: {orphan.cause}."
            failures.append((orphan.options.table, BridgeError(cause, "`prune` drops it.", code="orphan")))
        return failures

    def _missing(self, tables: Sequence[Options]) -> list[Options]:
        """Return the table configs of the followed tables that were not found, but that the config still covers."""
        present = {options.table for options in tables}
        names = {options.name for options in tables if options.name}
        absent = {table.options.table for table in self.tables.values()} - present
        return [options for table in absent for options in self.config.options_for(table) if options.name not in names]

    def _update_orphans(self, lake: Lake) -> None:
        conditions = {target: table.last and bool(table.last.error) for target, table in self.tables.items()}
        inventory = self._inventories.take_if_due(self.config, lake, conditions)
        if inventory is None:
            return
        self._orphan_failures = list(inventory.failures)
        orphans = []
        for orphan in inventory.orphans:
            if not (self._prune and self._drop(orphan)):
                orphans.append(orphan)
        self.orphans = [*orphans, *(old for old in self.orphans if not inventory.has_looked_for(old))]

    def _drop(self, orphan: Orphan) -> bool:
        try:
            changes = unregister(orphan.options, orphan=orphan).changes
        except BridgeError as error:
            self._orphan_failures.append((orphan.options.table, error))
            return False
        note = "; ".join(changes) or f"{orphan.options.name} is gone"
        self._report(Attempt(table=str(orphan.options.table), note=note))
        return True

    def _follow(self, tables: Iterable[Options]) -> None:
        with self._mutex:
            followed = {}
            for output in gather(list(tables), (self.lake or self.config).unselected):
                old = self.tables.get(output.target)
                followed[output.target] = old if old and old.output == output else self._new_table(output)
            before = self.tables
            self.tables = followed
        for table in set(before.values()) - set(followed.values()):
            table.abandon()
