"""Answer a catalog's questions from the watcher's tables: which names exist, and what a table's metadata is now.

A request only ever picks among the tables that the config or a search has found. No path is built from it.
"""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from msgspec import Struct

from bridge.commands.result import Attempt
from bridge.config.options import Options
from bridge.config.parsers import Name
from bridge.delta.log import DeltaLog
from bridge.errors import BridgeError, LogError, StorageError, UsageError
from bridge.serve.config import ServedConfig, ServedLake
from bridge.serve.metadata_cache import MetadataCache
from bridge.serve.shared_runs import SharedRuns, Unavailable
from bridge.watcher.followed_table import FollowedTable
from bridge.watcher.watcher import WatchedTables

MOST_SYNCS = 256
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.25, 10.0
_PAUSE_PER_SECOND_OF_SEARCH = 4.0

_Entry = tuple[FollowedTable, Options]


class Loaded(Struct, frozen=True, kw_only=True):
    metadata_location: str
    metadata: bytes


class ServedCatalog:
    """Use its `async` methods and its listings only on the event loop's thread."""

    def __init__(self, watched: WatchedTables, report: Callable[[Attempt], None]) -> None:
        self._watched, self._report = watched, report
        self._threads = ThreadPoolExecutor(MOST_SYNCS, thread_name_prefix="load")
        self._runs: SharedRuns[Any] = SharedRuns(self._threads)
        self._metadata = MetadataCache()
        self._indexed: object = None
        self._entries: Mapping[Name, _Entry] = {}
        self._next_search = 0.0

    def close(self) -> None:
        """Wait for the syncs that are still running."""
        self._threads.shutdown()

    @property
    def waiting(self) -> int:
        return self._runs.waiting

    def databases(self) -> list[str]:
        return sorted({name.database for name in self.names()})

    def names(self) -> list[Name]:
        """Return every name, even if its table is refused. Leave out only those that are known to be gone."""
        present = [name for name, (table, _) in self._index().items() if not _is_gone(table)]
        return [*present, *self._unservable()]

    async def has_database(self, database: str) -> bool:
        if database not in self.databases():
            await self._search_again(lambda: database in self.databases())
        return database in self.databases()

    async def has_table(self, name: Name) -> bool:
        """Tell whether a name's Delta table exists now. This makes no sync."""
        entry = await self._find(name)
        if entry is None:
            return name in self._unservable()
        log = partial(DeltaLog.open, entry[1].table, entry[1].storage_options)
        exists = await self._runs.run(("exists", name), lambda: log().exists(), f"Looking for {name}")
        return bool(exists or await self._moved(name, entry))

    async def load(self, name: Name) -> Loaded:
        """Sync a table, and return its metadata. Raise if the table is unknown or the sync fails."""
        entry = await self._find(name)
        try:
            return await self._load(name, entry)
        except LogError as error:
            if entry and error.code == "no_table" and (moved := await self._moved(name, entry)):
                return await self._load(name, moved)
            raise

    async def _load(self, name: Name, entry: _Entry | None) -> Loaded:
        if entry is None:
            if collision := self._unservable().get(name):
                self._report(Attempt.failure(str(name), collision))
                raise UsageError(collision.cause, collision.remedy, code=collision.code)
            remedy = "Check the name, and that the server's locations or config cover the table."
            raise LogError("No such table is served.", remedy, code="no_table")
        loaded: Loaded = await self._runs.run(name, partial(self._sync, *entry), f"The sync of {name}")
        return loaded

    def _sync(self, table: FollowedTable, options: Options) -> Loaded:
        for repairs in (False, True):
            attempt, is_news = table.sync_now(options, repairs=repairs)
            if is_news or attempt.error:  # Trino hides why a load failed, so each failure is logged.
                self._report(attempt)
            if attempt.error:
                raise type(attempt.error)(attempt.error.cause, attempt.error.remedy, code=attempt.error.code)
            if loaded := self._read(options, attempt):
                return loaded
        cause = f"The metadata in {options.output} is missing or damaged, though it was just written."
        raise StorageError(cause, "Stop whatever deletes or changes files there.", code="output_damaged")

    def _read(self, options: Options, attempt: Attempt) -> Loaded | None:
        assert attempt.result
        assert attempt.result.metadata_location
        url = attempt.result.metadata_location
        metadata = self._metadata.read(options, url)
        return Loaded(metadata_location=url, metadata=metadata) if metadata else None

    async def _find(self, name: Name) -> _Entry | None:
        if name not in self._index():
            await self._search_again(lambda: name in self._index() or name in self._unservable())
        return self._index().get(name)

    async def _moved(self, name: Name, gone: _Entry) -> _Entry | None:
        """Search for a name whose table is gone. Return its entry if another folder has that name now."""
        await self._search_again(lambda: True)  # The table is known to be gone, even if the search fails.
        entry = self._index().get(name)
        return entry if entry and entry[1].table != gone[1].table else None

    async def _search_again(self, is_found: Callable[[], bool]) -> None:
        """Search for a table that may be new. If the search fails, raise: a client may forget what it hears is gone."""
        config = self._watched.config
        if not (isinstance(config, ServedConfig) and config.source.discoveries):
            return
        await self._runs.run("search", self._search, "The search for tables")
        lake = self._watched.lake
        if not (is_found() or (isinstance(lake, ServedLake) and lake.is_complete)):
            cause = next((error.cause for _, error in lake.failures), "") if lake else ""
            raise Unavailable(f"The search for tables failed. {cause}", "See the server's log.", code="search_failed")

    def _search(self) -> None:
        """Keep searches apart, so that a client which asks for unknown names cannot keep the server listing."""
        time.sleep(max(self._next_search - time.monotonic(), 0))
        started = time.monotonic()
        self._watched.refresh()
        pause = _PAUSE_PER_SECOND_OF_SEARCH * (time.monotonic() - started)
        self._next_search = time.monotonic() + min(max(pause, _SHORTEST_PAUSE), _LONGEST_PAUSE)

    def _index(self) -> Mapping[Name, _Entry]:
        tables = self._watched.tables
        if tables is not self._indexed:
            entries: dict[Name, _Entry] = {}
            for table in tables.values():
                for options in table.table_configs:
                    assert options.name
                    entries.setdefault(options.name, (table, options))
            unservable = self._unservable()
            self._indexed, self._entries = tables, {name: entries[name] for name in entries if name not in unservable}
        return self._entries

    def _unservable(self) -> Mapping[Name, BridgeError]:
        lake = self._watched.lake
        return lake.unservable if isinstance(lake, ServedLake) else {}


def _is_gone(table: FollowedTable) -> bool:
    last = table.last
    return last is not None and last.error is not None and last.error.code == "no_table"
