"""Run `gc` on a followed table when something is due to expire, and keep count of its copies."""

import math
import time

from msgspec.structs import replace

from bridge.commands.context import open_context
from bridge.commands.gc import collect_garbage
from bridge.commands.status.status import Copies, count_copies
from bridge.config.outputs import Output
from bridge.publication.state import PublishedVersion

_LONGEST_PAUSE = 3600.0
_SHORTEST_RETRY = 0.1
_RETRY_AFTER_FAILURE = 60.0


class Housekeeping:
    """This class goes by the wall clock, since `retain` does."""

    def __init__(self, output: Output) -> None:
        self._table_configs = tuple(output)
        self._retention = self._table_configs[0].retention
        self._last_run = self._last_update = 0.0
        self._due = 0.0
        self._idle_runs = 0
        self._has_copies = False
        self._told: set[str] = set()
        self.copies = Copies()

    @property
    def due(self) -> float:
        """Return when `gc` is next due. Runs are kept some way apart, since a busy table always has something due."""
        return max(self._due, self._last_run + min(self._retention / 20, _LONGEST_PAUSE))

    def note_sync(self, published: PublishedVersion, *, updated: bool, full: bool) -> None:
        self._retention = replace(self._table_configs[0], retain=published.options.get("retain")).retention
        now = time.time()
        if updated:
            self._last_update = now
            self._idle_runs = 0
            self._due = min(self._due, now + self._retention)
        if full:  # Another run may have left garbage.
            self._due = min(self._due, now)
        had_copies = self._has_copies
        self._has_copies = bool(published.options.get("rewrite") or published.retired)
        if self._has_copies and (updated or full or not had_copies):
            self._count()

    def run(self) -> str:
        """Run `gc` for each name. Return what it deleted and any new warning, or the empty string."""
        self._last_run = now = time.time()
        self._due = now + _RETRY_AFTER_FAILURE
        found = [collect_garbage(options) for options in self._table_configs]
        last = found[-1]
        self._retention = retention = last.retention
        moments = [since + retention for since in (*last.waiting_since, self._last_update)]
        self._due = min((moment for moment in moments if moment >= now), default=math.inf)
        if any(since + retention < now for since in last.garbage.waiting.values()):
            # A snapshot that is about to expire holds an overdue copy. If a name does, ask less and less often.
            pause = max(retention / 20, _SHORTEST_RETRY) * 4 ** min(self._idle_runs, 10)
            self._due = min(self._due, now + min(pause, _LONGEST_PAUSE))
            self._idle_runs += 1
        if self._has_copies:
            self._count()

        deleted = sum(len(one.garbage.files) + len(one.garbage.other_files) for one in found)
        warnings = {warning.text for warning in last.warnings}
        news, self._told = sorted(warnings - self._told), warnings
        if not (deleted or news):
            return ""
        return " ".join([f"gc deleted files ({deleted:,})", *(f"Warning: {text}" for text in news)])

    def _count(self) -> None:
        with open_context(self._table_configs[0], trusts_state=True) as context:
            self.copies = count_copies(context.publication, context.state.published)
