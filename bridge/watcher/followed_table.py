"""Decide when to poll one followed table, and sync it when it has changed."""

import logging
import math
import random
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress

from msgspec.structs import replace

from bridge.catalogs.catalog import CatalogTable
from bridge.commands.result import Attempt
from bridge.commands.status.health import health_after_sync, status_of
from bridge.commands.status.status import Health, worst
from bridge.commands.sync import Depth, sync
from bridge.config.options import Options
from bridge.config.outputs import Output
from bridge.delta.log import DeltaLog
from bridge.delta.log_segment import LogPosition
from bridge.errors import BridgeError, LogError, Refused, UsageError, as_bridge_error
from bridge.publication.state import PublishedVersion
from bridge.watcher.housekeeping import Housekeeping
from bridge.watcher.shared_listings import database_of
from bridge.watcher.standing_refusal import StandingRefusal

logger = logging.getLogger(__name__)

MAX_BACKOFF = 60.0
NOTICE_RECREATION_WITHIN = 50.0
INSPECT_EVERY = 280.0
"""Every so many seconds each name gets a quick `status`, so that damage shows within five minutes."""
_CHECK = Depth(full_because="its periodic check is due", every_file=True)
_REPAIR = Depth(full_because="what we published was damaged")
_MENDED_BY_A_FULL_RUN = ("entry_changed", "entry_missing", "output_damaged")


class FollowedTable:
    """A followed table is one output, with a table config for each name that it is published under.

    Only one thread polls it at a time, but others may call `sync_now`. It keeps nothing that grows with the table.
    """

    def __init__(self, output: Output, interval: float, check_every: float) -> None:
        self.output = output
        self.table_configs = tuple(output)
        self.options = self.table_configs[0]
        self.formats = [options.format for options in self.table_configs]
        """These are the formats of the table configs, as the last sync found them."""
        self._interval = interval
        self._check_every = check_every
        self._position: LogPosition | None = None
        self._retries = 0
        # The first checks come at random times, so that a thousand tables are not all checked in the same second.
        self._next_check = time.monotonic() + check_every * random.uniform(0.5, 1)
        # The tables of one database get the same time, so that they can share its listing.
        chance = random.Random(str(database_of(self.options) or self.options.target))
        self._next_inspection = time.monotonic() + INSPECT_EVERY * chance.uniform(0.5, 1)
        self._due = 0.0
        self._last_recreation_check = -math.inf
        self._sync_requests: deque[Callable[[bool], None]] = deque()
        self._healths: Sequence[Health] = ()
        self._needs_sync = False
        self._syncing = threading.Lock()
        """A sync waits for the one before it, and does not plan the same work again. Only a check runs beside it."""
        self._probed: set[int] = set()
        """The table configs with these numbers have had a sync that probes, since they last failed."""
        self._skipped: tuple[str, ...] = ()
        """The last sync of a served table skipped these columns. They stay hidden if its state is lost or purged."""
        self._refusals = [StandingRefusal(options) for options in self.table_configs]
        self.last: Attempt | None = None
        self.latest: int | None = None
        self.behind_since: float | None = None
        self.last_success: float | None = None
        self.housekeeping = Housekeeping(output)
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
        return min(self._due, self._next_inspection, time.monotonic() + self.housekeeping.due - time.time())

    @property
    def healths(self) -> Sequence[Health]:
        """Return what `status` says of each table config, or nothing before the first poll."""
        if not self.behind_since:
            return self._healths
        return [
            worst([health, Health(state="behind", cause="A commit is not published yet.")]) for health in self._healths
        ]

    @property
    def is_known_to_exist(self) -> bool:
        """Tell whether the last sync found a Delta log, and nothing has shown since that it is gone."""
        last = self.last
        return last is not None and (last.error is None or isinstance(last.error, Refused))

    def inspect_if_due(self, listed: Callable[[Options], CatalogTable | None] = lambda options: None) -> Attempt | None:
        """Take each name's status if that is due, and have the next poll mend what it can. Return any new damage."""
        if time.monotonic() < self._next_inspection:
            return None
        self._next_inspection = time.monotonic() + INSPECT_EVERY
        if self._retries or not self._healths:  # Each failed sync is followed by a status anyway.
            return None
        earlier, self._healths = self._healths, [self._health_of(one, listed=listed(one)) for one in self.table_configs]
        self._needs_sync = self.options.is_served or any(health.state != "current" for health in self._healths)
        if self.options.is_served:  # A column may be skipped by now in the name's other format.
            self._probed = set()
        for number, health in enumerate(self._healths):
            if health.state == "broken" and health.code != earlier[number].code:
                error = BridgeError(health.cause or "", code=health.code)
                return self._about(number, Attempt.failure(self.options.table, error))
        return None

    def run_gc_if_due(self) -> Attempt | None:
        """Run `gc` if it is due, even if the last sync failed. Return what there is to report."""
        if time.time() < self.housekeeping.due:
            return None
        try:
            note = self.housekeeping.run()
        except Exception as error:
            self._needs_sync = True  # It may have left the output dirty.
            return None if self.last and self.last.error else self._about(0, Attempt.failure(self.options.table, error))
        return self._about(0, Attempt(table=str(self.options.table), note=note)) if note else None

    def request_sync(self, then: Callable[[bool], None]) -> None:
        """Ask for a poll, from any thread. `then` learns whether the first poll that starts after now succeeds."""
        self._sync_requests.append(then)

    def probe_again(self) -> None:
        """Have each name's next sync look as closely as its first did."""
        self._probed = set()
        if self.options.is_served:  # It may inherit `rewrite` by now.
            for refusal in self._refusals:
                refusal.note(None)

    def sync_now(self, options: Options, *, repairs: bool = False) -> tuple[Attempt, bool]:
        """Sync one of the table configs on the caller's thread, whatever the schedule says.

        Return the attempt, and whether it is worth reporting. With `repairs`, the run is a full one.
        """
        number = self.table_configs.index(options)
        with self._syncing:
            previous = self.last
            if (
                options.pinned
                and not repairs
                and previous
                and previous.result
                and number in self._probed
                and self._log().exists()
            ):
                return previous, False  # A past version stays as it is, and each sync of it would be a full run.
            attempt, published = self._sync_one(number, _REPAIR if repairs else self._depth(check_is_due=False))
            self.last = attempt
            if attempt.error:  # The retry takes the name's full state, so that the caller need not wait for that.
                self._note_health(number, Health.of_error(attempt.error))
                if not self._retries:
                    self._back_off()
            elif published:
                self._note_health(number, health_after_sync(options, published))
                self.last_success, self.behind_since = time.time(), None
                if len(self.table_configs) == 1:
                    self._position = published.position
                elif attempt.outcome == "updated":  # The other names' catalogs must follow.
                    self.request_sync(lambda succeeded: None)
        return attempt, _is_news(attempt, previous)

    def abandon(self) -> None:
        """Fail the waiting requests, since this table will not be polled again."""
        with suppress(IndexError):
            while True:
                self._sync_requests.popleft()(False)

    def poll(self) -> Attempt | None:
        """Poll the table, and sync it if need be. Return the attempt if it is an update, or its error has changed."""
        started = time.monotonic()
        previous, attempt = self.last, None
        sync_requests = [self._sync_requests.popleft() for _ in range(len(self._sync_requests))]
        check_is_due = started >= self._next_check
        try:
            has_changed = self._has_changed(was_requested=bool(sync_requests or self._retries))
        except Exception as error:
            failure = as_bridge_error(error)
            self.last = attempt = self._about(0, Attempt.failure(self.options.table, failure))
            self._healths = [Health.of_error(failure)] * len(self.table_configs)
        else:
            if has_changed or check_is_due or self._retries or self._needs_sync:
                with nullcontext() if check_is_due else self._syncing:
                    previous = self.last
                    self.last = attempt = self._sync(self._depth(check_is_due))
        was_checked = check_is_due and not (self.last and self.last.error and self.last.outcome != "refused")
        if was_checked:
            self._next_check = started + self._check_every
        if self.last and self.last.error:
            self._back_off()
        else:
            self._retries = 0
            self.behind_since = None
            self.last_success = time.time()
            self._due = min(started + self._interval, self._next_check)
        for then in sync_requests:
            then(not self._retries)
        self.took = time.monotonic() - started

        return attempt if attempt and _is_news(attempt, previous) else None

    def _depth(self, check_is_due: bool) -> Depth:
        if check_is_due:
            return _CHECK
        if any(health.code in _MENDED_BY_A_FULL_RUN for health in self._healths):
            return _REPAIR
        return Depth()

    def _sync(self, depth: Depth) -> Attempt:
        """Sync every table config. Return the first failure, or else the first update, or else the first result."""
        self._needs_sync = False
        attempts: list[Attempt] = []
        healths = []
        for number, options in enumerate(self.table_configs):
            attempt, published = self._sync_one(number, depth)
            if published and all(earlier.error for earlier in attempts):
                # A commit may land between two syncs. The first has not seen it, so it must count as new.
                self._position = published.position
            attempts.append(attempt)
            healths.append(
                health_after_sync(options, published) if published else self._health_of(options, attempt.error)
            )
        self._healths = healths
        return min(attempts, key=lambda attempt: (attempt.error is None, attempt.outcome != "updated"))

    def _sync_one(self, number: int, depth: Depth) -> tuple[Attempt, PublishedVersion | None]:
        options, refusal, probed = self.table_configs[number], self._refusals[number], self._probed
        if options.is_served and "skip_column" not in options.given:
            options = replace(options, skip_column=self._skipped)  # What the state remembers wins over this.
        try:
            if not depth.every_file:
                refusal.raise_if_it_stands()
            result, published = sync(options, replace(depth, probe=number not in probed))
            self.housekeeping.note_sync(published, updated=result.outcome == "updated", full=depth.every_file)
        except Exception as error:
            failure = as_bridge_error(error).with_traceback(None)  # Its frames may hold a whole snapshot.
            failure.__cause__ = failure.__context__ = None
            refusal.note(failure)
            probed.discard(number)
            return self._about(number, Attempt.failure(options.table, failure)), None
        refusal.note(None)
        probed.add(number)
        self._skipped = tuple(published.options.get("skip_column", ()))
        self.latest = published.version
        self.formats[number] = result.format
        return self._about(number, Attempt.of(result.without_changes())), published

    def _note_health(self, number: int, health: Health) -> None:
        healths = list(self._healths) or [Health(state="behind", cause="It has not been synced yet.")] * len(
            self.formats
        )
        healths[number] = health
        self._healths = healths

    def _health_of(
        self, options: Options, failure: BridgeError | None = None, listed: CatalogTable | None = None
    ) -> Health:
        """Return what `status` says of a name. If its sync has just failed, spare `status` from meeting that again."""
        if failure and failure.code in ("no_answer", "unexpected"):
            return Health.of_error(failure)
        planning_error = failure if isinstance(failure, LogError | Refused | UsageError) else None
        try:
            status = status_of(options, listed=listed, planning_error=planning_error, probes_log=not failure)
        except Exception as error:
            return Health.of_error(as_bridge_error(error))
        self.formats[self.table_configs.index(options)] = status.format or ""
        return status.health

    def _about(self, number: int, attempt: Attempt) -> Attempt:
        name = self.table_configs[number].name
        return replace(attempt, name=str(name) if name else None, format=self.formats[number] or "symlink")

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
            log = self._log()
            if not (log.store.lists_cheaply or was_requested or self._is_worth_a_listing(log, self._position)):
                return False
            listing = log.listing(self._position.version)
            self.latest = max(listing.latest, self._position.version)
            if listing.ends_at(self._position):
                return False
        self.behind_since = self.behind_since or time.time()
        return True

    def _log(self) -> DeltaLog:
        return DeltaLog.open(self.options.table, self.options.storage_options)

    def _is_worth_a_listing(self, log: DeltaLog, position: LogPosition) -> bool:
        """Probe for the next commit, and now and then for the published commit. A HEAD costs a twelfth of a LIST."""
        if log.has_commit(position.version + 1):
            return True
        if time.monotonic() + self._interval < self._last_recreation_check + NOTICE_RECREATION_WITHIN:
            return False
        self._last_recreation_check = time.monotonic()
        return not log.seems_to_hold(position)


def _is_news(attempt: Attempt, previous: Attempt | None) -> bool:
    return attempt.outcome == "updated" or _condition(attempt) != _condition(previous)


def _condition(attempt: Attempt | None) -> object:
    """Return an attempt's trouble without its digits: counts and timings change while the condition does not."""
    if attempt is None:
        return None
    has_missing_file = attempt.result is not None and "data_file_missing" in attempt.result.warning_codes
    return has_missing_file, [character for character in str(attempt.error or "") if not character.isdigit()]
