"""Decide when the watcher runs `gc` on a table."""

import math
import time
from collections.abc import Sequence

from msgspec.structs import replace

from bridge.commands.gc import collect_garbage
from bridge.commands.status.status import Copies, count_copies
from bridge.commands.sync import sync
from bridge.config.options import Options
from bridge.formats.registry import open_publication
from bridge.publication.state import PublishedVersion

_LONGEST_PAUSE = 3600.0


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
