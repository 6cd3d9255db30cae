"""Decide when the watcher looks for orphans, and in which databases. Each database costs a call to its catalog."""

import math
import time

from bridge.commands.orphans import Inventory, take_inventory
from bridge.config.lake import Config, Lake
from bridge.config.options import Options

_SEARCHES_BETWEEN_LOOKS = 5
"""While an orphan or a failure remains, its database is listed again at every fifth search for tables."""


class Inventories:
    """Lists every database at the start, for a new config, and every `check_every`. In between it lists only a few."""

    def __init__(self, check_every: float) -> None:
        self._check_every = check_every
        self._last: Inventory | None = None
        self._config: Config | None = None
        self._tables: object = None
        self._all_listed_at = -math.inf
        self._searches = 0

    def take_if_due(self, config: Config, lake: Lake, conditions: object) -> Inventory | None:
        """Call this after each search. `conditions` must change when a table fails or recovers."""
        last, now = self._last, time.monotonic()
        self._searches += 1
        if last is None or config is not self._config or now >= self._all_listed_at + self._check_every:
            inventory = take_inventory(config, lake)
            self._config, self._all_listed_at = config, now
        elif (lake.tables, conditions) != self._tables:
            databases = last.databases() | {options.name.database for options in lake.tables if options.name}
            inventory = take_inventory(config, lake, earlier=last, databases=databases)
        elif (last.orphans or last.failures) and self._searches >= _SEARCHES_BETWEEN_LOOKS:
            names = [orphan.options.name for orphan in last.orphans]
            names += [options.name for options in lake.tables if _is_unlisted(options, last)]
            inventory = take_inventory(config, lake, earlier=last, databases={name.database for name in names if name})
        else:
            return None
        self._last, self._tables, self._searches = inventory, (lake.tables, conditions), 0
        return inventory


def _is_unlisted(options: Options, inventory: Inventory) -> bool:
    return options.name is not None and (options.catalog_address, options.name.database) in inventory.unlisted
