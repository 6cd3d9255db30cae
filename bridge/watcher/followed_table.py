"""Decide when to poll one followed table, and sync it when it has changed."""

import logging
import math
import random
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from bridge.commands.gc import collect_garbage
from bridge.commands.result import Attempt, Result, try_each
from bridge.commands.status.status import Copies, count_copies
from bridge.commands.sync import sync
from bridge.config.options import Options
from bridge.config.outputs import Output
from bridge.delta.log import DeltaLog
from bridge.delta.log_segment import LogPosition
from bridge.formats.registry import open_publication
from bridge.publication.state import PublishedVersion

logger = logging.getLogger(__name__)

MAX_BACKOFF = 60.0
NOTICE_RECREATION_WITHIN = 50.0
_LONGEST_PAUSE = 3600.0


class FollowedTable:
    """A followed table is one output, with a table config for each name that it is published under.

    Only one thread works on it at a time. It keeps nothing that grows with the table.
    """

    def __init__(self, output: Output, interval: float, check_every: float) -> None:
        self.output = output
        self.table_configs = table_configs = tuple(output)
        self.options = table_configs[0]
        self.format = self.options.format
        self._interval = interval
        self._check_every = check_every
        self._position: LogPosition | None = None
        self._retries = 0
        # The first check comes at a random time, so that a thousand tables are not all checked in the same second.
        self._next_check = time.monotonic() + check_every * random.uniform(0.5, 1)
        self._due = 0.0
        self._last_recreation_check = -math.inf
        self._sync_requests: deque[Callable[[bool], None]] = deque()
        self.last: Attempt | None = None
        self.latest: int | None = None
        self.behind_since: float | None = None
        self.last_success: float | None = None
        self.housekeeping = Housekeeping(table_configs)
        self.failures = 0
        self.took = 0.0
        """The last poll took this many seconds."""

    @property
    def published(self) -> int | None:
        return self._position.version if self._position else None

    @property
    def due(self) -> float:
        if self._sync_requests and not self._retries:
            return 0.0
        return min(self._due, time.monotonic() + self.housekeeping.due - time.time())

    @property
    def state(self) -> str | None:
        """Return the state as `status` names it, or None before the first poll."""
        if self.last is None:
            return None
        if self.last.error:
            return self.last.outcome
        return "behind" if self.behind_since else "current"

    def run_gc_if_due(self) -> Attempt | None:
        """Run `gc` if it is due, even if the last sync failed. Return what there is to report."""
        if time.time() < self.housekeeping.due:
            return None
        try:
            deleted = self.housekeeping.run()
        except Exception as error:
            return None if self.last and self.last.error else Attempt.failure(self.options.table, error)
        return Attempt(table=str(self.options.table), note=f"gc deleted files ({deleted:,})") if deleted else None

    def request_sync(self, then: Callable[[bool], None]) -> None:
        """Ask for a poll, from any thread. `then` learns whether the first poll that starts after now succeeds."""
        self._sync_requests.append(then)

    def abandon(self) -> None:
        """Fail the waiting requests, since this table will not be polled again."""
        with suppress(IndexError):
            while True:
                self._sync_requests.popleft()(False)

    def poll(self) -> Attempt | None:
        """Poll the table, and sync it if need be. Return the attempt if it is an update, or its error has changed."""
        started = time.monotonic()
        previous = self.last
        sync_requests = [self._sync_requests.popleft() for _ in range(len(self._sync_requests))]
        check_is_due = started >= self._next_check
        try:
            if self._has_changed(was_requested=bool(sync_requests or self._retries)) or check_is_due or self._retries:
                self.last = self._sync(full=check_is_due)
        except Exception as error:
            self.last = Attempt.failure(self.options.table, error)
            self._back_off()
        else:
            self._retries = 0
            self.behind_since = None
            self.last_success = time.time()
            if check_is_due:
                self._next_check = started + self._check_every
            self._due = min(started + self._interval, self._next_check)
        for then in sync_requests:
            then(not self._retries)
        self.took = time.monotonic() - started

        if self.last is None or self.last is previous:
            return None
        is_worth_reporting = self.last.outcome == "updated" or _condition(self.last) != _condition(previous)
        return self.last if is_worth_reporting else None

    def _sync(self, *, full: bool) -> Attempt:
        """Sync every table config, and then raise the first failure, if there was one."""
        failures: list[Attempt] = []
        synced = try_each(partial(sync, full=full), self.table_configs, failures.append)
        results: list[Result] = []
        for result, published in synced:
            if not results:  # A commit may land between two syncs. The first has not seen it, so it must count as new.
                self._position = published.position
            self.latest = published.version
            self.format = result.format
            self.housekeeping.note_sync(published, updated=result.outcome == "updated", full=full)
            results.append(result.without_changes())
        if failures and failures[0].error:
            raise failures[0].error
        return Attempt.of(next((result for result in results if result.outcome == "updated"), results[0]))

    def _back_off(self) -> None:
        self._retries += 1
        self.failures += 1
        pause = min(min(self._interval, 1) * 2 ** min(self._retries, 20), MAX_BACKOFF)
        logger.debug("Trying %s again in %.1f s", self.options.table, pause)
        self._due = time.monotonic() + pause

    def _has_changed(self, *, was_requested: bool) -> bool:
        """Tell whether the log has changed. The listing includes the published commit, to reveal a recreated table."""
        if self._position:
            if self.options.pinned:
                return False
            log = DeltaLog.open(self.options.table, self.options.storage_options)
            if not (log.store.lists_cheaply or was_requested or self._is_worth_a_listing(log, self._position)):
                return False
            listing = log.listing(self._position.version)
            self.latest = max(listing.latest, self._position.version)
            if listing.ends_at(self._position):
                return False
        self.behind_since = self.behind_since or time.time()
        return True

    def _is_worth_a_listing(self, log: DeltaLog, position: LogPosition) -> bool:
        """Probe for the next commit, and now and then for the published commit. A HEAD costs a twelfth of a LIST."""
        if log.has_commit(position.version + 1):
            return True
        if time.monotonic() + self._interval < self._last_recreation_check + NOTICE_RECREATION_WITHIN:
            return False
        self._last_recreation_check = time.monotonic()
        return not log.seems_to_hold(position)


def _condition(attempt: Attempt | None) -> object:
    """Return an attempt's error without its digits: counts and timings change while the condition does not."""
    return attempt and [character for character in str(attempt.error or "") if not character.isdigit()]


class Housekeeping:
    """This class counts a table's copies, and runs `gc` by the wall clock if `retain` is given or remembered."""

    def __init__(self, table_configs: Sequence[Options]) -> None:
        self._table_configs = table_configs
        self._retain = table_configs[0].retain
        self._last_run = self._last_update = 0.0
        self._due = 0.0
        self._has_copies = False
        self.copies = Copies()

    @property
    def due(self) -> float:
        """Return when `gc` is next due. Runs are kept some way apart, since a busy table always has something due."""
        if self._retain is None:
            return math.inf
        return max(self._due, self._last_run + min(self._retain / 20, _LONGEST_PAUSE))

    def note_sync(self, published: PublishedVersion, *, updated: bool, full: bool) -> None:
        self._retain = published.options.get("retain")
        now = time.time()
        if updated:
            self._last_update = now
            self._due = min(self._due, now + (self._retain or 0))
        if full:  # Another run may have left garbage.
            self._due = min(self._due, now)
        had_copies = self._has_copies
        self._has_copies = bool(published.options.get("rewrite") or published.retired)
        if self._has_copies and (updated or full or not had_copies):
            self._count()

    def run(self) -> int:
        """Run `gc`, and return the number of files that it deleted."""
        assert self._retain is not None
        self._last_run = now = time.time()
        self._due = now + _LONGEST_PAUSE / 60  # If this run fails, retry then.
        options = replace(self._table_configs[0], retain=self._retain)
        garbage, _ = collect_garbage(options)
        deleted = len(garbage.files) + len(garbage.other_files)
        if len(self._table_configs) > 1:  # The other names must leave the snapshots that have just expired.
            for other in self._table_configs[1:]:
                sync(other)
            garbage, _ = collect_garbage(options)
            deleted += len(garbage.files)
        later = [since + self._retain for since in (*garbage.waiting.values(), self._last_update)]
        self._due = min((moment for moment in later if moment >= now), default=math.inf)
        if garbage.waiting:  # An overdue file is held by a snapshot that is just about to expire.
            self._due = min(self._due, max(min(garbage.waiting.values()) + self._retain, now + self._retain / 20))
        if self._has_copies:
            self._count()
        return deleted

    def _count(self) -> None:
        publication, _, state = open_publication(self._table_configs[0])
        self.copies = count_copies(publication, state.published)
