"""Decide which tables the watcher follows."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec.structs import replace

from bridge.commands.orphans import Orphan, take_inventory
from bridge.commands.result import Attempt
from bridge.commands.unregister import prune_orphan
from bridge.config.lake import Config, Lake
from bridge.config.options import Options, Target
from bridge.config.outputs import combine, find_collisions, group_by_target
from bridge.errors import BridgeError, Failure, as_bridge_error
from bridge.storage.location import Location
from bridge.watcher.followed_table import FollowedTable


class WatchedTables:
    """This class tracks the config's tables as they come and go, and the orphans that they leave.

    Its attributes are replaced and never changed, so any thread may read them.
    """

    def __init__(
        self,
        config: Config,
        follow: Callable[[Sequence[Options]], FollowedTable],
        report: Callable[[Attempt], None],
        *,
        check_every: float,
        prune: bool,
    ) -> None:
        self.config = config
        self.tables: Mapping[Target, FollowedTable] = {}
        self.orphans: Sequence[Orphan] = ()
        self.found: Mapping[Location, int] = {}
        """This counts the tables under each prefix."""
        self._new_table = follow
        self._report = report
        self._check_every = check_every
        self._prune = prune
        self._mutex = threading.Lock()
        self._reported: set[tuple[str, str]] = set()
        self._last_inventory: tuple[object, float] = None, -math.inf
        self._orphan_failures: list[Failure] = []
        self._follow(config.tables)

    def table_for(self, table_configs: Sequence[Options]) -> FollowedTable:
        """Return an output's followed table, from any thread. Add it if an event names it before a search finds it."""
        with self._mutex:
            target = table_configs[0].target
            if target not in self.tables:
                self.tables = {**self.tables, target: self._new_table(table_configs)}
            return self.tables[target]

    def reload(self, load: Callable[[], Config]) -> None:
        """Load a new config. If it is bad, or its tables collide, report that and change nothing."""
        try:
            config = load()
            combine(config.search().tables)
        except Exception as error:
            failure = as_bridge_error(error)
            cause = f"The config was not reloaded, and the old one stays in force. {failure.cause}"
            self._report(Attempt.failure("config", type(failure)(cause, failure.remedy, code=failure.code)))
            return
        self.config = config
        self._report(Attempt(table="config", note="reloaded"))

    def refresh(self) -> None:
        """Search for tables and orphans. Report each failure once, for as long as it lasts."""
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
        lake = self.config.search()
        self.found = lake.found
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
        """Update the orphans when tables come, go, fail or recover, and now and then. Listing a catalog is costly."""
        conditions = {target: table.last and bool(table.last.error) for target, table in self.tables.items()}
        signature = (self.config, lake.tables, conditions)
        now = time.monotonic()
        last_signature, last_time = self._last_inventory
        if signature == last_signature and now < last_time + self._check_every and not self.orphans:
            return
        inventory = take_inventory(self.config, lake)
        self._orphan_failures = list(inventory.failures)
        orphans = []
        for orphan in inventory.orphans:
            if not (self._prune and self._drop(orphan)):
                orphans.append(orphan)
        unknown = [
            old
            for old in self.orphans
            if old.options.catalog_address not in inventory.catalog_tables and inventory.failures
        ]
        self.orphans = [*orphans, *unknown]
        self._last_inventory = (None if inventory.failures else signature, now)

    def _drop(self, orphan: Orphan) -> bool:
        try:
            changes = prune_orphan(orphan).changes
        except BridgeError as error:
            self._orphan_failures.append((orphan.options.table, error))
            return False
        note = "; ".join(changes) or f"{orphan.options.name} is gone"
        self._report(Attempt(table=str(orphan.options.table), note=note))
        return True

    def _follow(self, tables: Iterable[Options]) -> None:
        with self._mutex:
            followed = {}
            for target, group in group_by_target(combine(list(tables))).items():
                old = self.tables.get(target)
                followed[target] = old if old and list(old.table_configs) == group else self._new_table(group)
            before = self.tables
            self.tables = followed
        for table in set(before.values()) - set(followed.values()):
            table.abandon()
