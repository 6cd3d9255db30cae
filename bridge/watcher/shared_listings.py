"""Let the tables of one Glue database share a call when the watcher takes their status, since Glue charges for each."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress

from bridge.catalogs.catalog import CatalogTable
from bridge.catalogs.registry import open_catalog
from bridge.config.options import Options
from bridge.config.parsers import Name
from bridge.errors import BridgeError

_FRESH_FOR = 15.0
_FEWEST_TABLES = 3

Database = tuple[str, str]
"""This is a catalog's address, and a database in it."""


def database_of(options: Options) -> Database | None:
    return (options.catalog_address, options.name.database) if options.name and options.catalog == "glue" else None


class SharedListings:
    """Keeps each database's listing for a few seconds. It is safe to use from several threads."""

    def __init__(self, followed: Callable[[], Iterable[Options]]) -> None:
        self._followed = followed
        self._locks: dict[Database, threading.Lock] = {}
        self._listings: dict[Database, tuple[float, Mapping[Name, CatalogTable]]] = {}

    def entry_of(self, options: Options) -> CatalogTable | None:
        """Return a name's catalog table, or None if the caller must ask for it by itself."""
        database = database_of(options)
        if database is None or options.name is None:
            return None
        with self._locks.setdefault(database, threading.Lock()):
            if database not in self._listings or time.monotonic() > self._listings[database][0] + _FRESH_FOR:
                self._listings[database] = time.monotonic(), self._list(database, options)
            return self._listings[database][1].get(options.name)

    def _list(self, database: Database, example: Options) -> Mapping[Name, CatalogTable]:
        sizes = Counter(map(database_of, self._followed()))
        if sizes[database] >= _FEWEST_TABLES:
            with suppress(BridgeError), closing(open_catalog(example)) as catalog:
                return catalog.list_tables([database[1]])
        return {}
