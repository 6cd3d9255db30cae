"""Find orphans: the catalog tables that we made for a config's tables, and that the config no longer updates."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing

from msgspec import Struct
from msgspec.structs import replace

from bridge.catalogs.catalog import CatalogTable, normalize_url
from bridge.catalogs.registry import open_catalog
from bridge.config.lake import Config, Lake
from bridge.config.options import Options
from bridge.config.parsers import Name
from bridge.delta.log import DeltaLog
from bridge.errors import BridgeError, CatalogError, Failure, UsageError
from bridge.storage.location import Location, split_url
from bridge.storage.registry import open_store
from bridge.threads import each

_WORKERS = 16


class Orphan(Struct, frozen=True, kw_only=True):
    options: Options
    """`unregister` needs these options to drop it. Their addresses come from the config, and never from the catalog."""
    output: str
    """This is the output's URL as the catalog table records it."""
    cause: str


class Inventory(Struct, frozen=True, kw_only=True):
    catalog_tables: Mapping[str, Mapping[Name, CatalogTable]]
    """These are our tables in each catalog that could be listed, by the catalog's address."""
    orphans: list[Orphan]
    failures: list[Failure]
    """These catalogs, databases and tables could not be listed. Nothing counts as an orphan on their account."""
    unlisted: Mapping[tuple[str, str], BridgeError] = {}
    """These databases could not be listed, by their catalog's address and their name. The config may use none."""

    def has_looked_for(self, orphan: Orphan) -> bool:
        """Tell whether an orphan that was found earlier would have been found again."""
        address, name = orphan.options.catalog_address, orphan.options.name
        assert name
        is_listed = address in self.catalog_tables and (address, name.database) not in self.unlisted
        return is_listed or not (self.failures or self.unlisted)

    def databases(self) -> set[str]:
        """Return the databases that hold any of our tables."""
        return {name.database for listed in self.catalog_tables.values() for name in listed}


def take_inventory(
    config: Config,
    lake: Lake,
    warn: Callable[[str], object] = lambda text: None,
    *,
    earlier: Inventory | None = None,
    databases: Collection[str] = (),
) -> Inventory:
    """List every catalog that the config names, find the orphans, and `warn` of each place that could not be listed.

    Given an `earlier` inventory, list only these `databases`, and take the others from it.
    """
    examples = [*config.tables, *(discovery.options_for("database/table") for discovery in config.discoveries)]
    catalogs = {options.catalog_address: options for options in examples if options.catalog and not config.is_selection}
    catalog_tables: dict[str, dict[Name, CatalogTable]] = {}
    unlisted = {key: error for key, error in earlier.unlisted.items() if key[1] not in databases} if earlier else {}
    failures: list[Failure] = []
    for address, example in catalogs.items():
        known = earlier.catalog_tables.get(address) if earlier else None
        denied: dict[str, CatalogError] = {}
        try:
            with closing(open_catalog(example)) as catalog:
                listed = catalog.list_tables(None if known is None else databases, denied)
        except BridgeError as error:
            failures.append((address, error))
            continue
        catalog_tables[address] = (
            {name: known[name] for name in known if name.database not in databases} if known else {}
        )
        catalog_tables[address] |= listed
        unlisted |= {(address, database): error for database, error in denied.items()}
    in_use = {(options.catalog_address, options.name.database) for options in lake.tables if options.name}
    others: list[Failure] = []
    for (address, database), denial in sorted(unlisted.items()):
        (failures if (address, database) in in_use else others).append(
            (f"the database {database} of {address}", denial)
        )
    finder = _OrphanFinder(config, lake, catalog_tables)

    def examine(candidate: tuple[Options, Name, CatalogTable, Location]) -> Orphan | None:
        try:
            return finder.orphan(*candidate)
        except BridgeError as error:
            failures.append((str(candidate[-1]), error))
            return None

    candidates = [
        (catalogs[address], name, recorded, table)
        for address, listed in catalog_tables.items()
        for name, recorded in listed.items()
        if (table := finder.table_of(recorded))
    ]
    orphans = sorted(filter(None, each(examine, candidates, _WORKERS)), key=lambda orphan: str(orphan.options.name))
    for place, failure in (
        *failures,
        *others,
    ):  # A policy that was enough for an earlier release may forbid listing a catalog.
        warn(f"Orphans were not looked for in {place}. {failure.cause}")
    return Inventory(catalog_tables=catalog_tables, orphans=orphans, failures=failures, unlisted=unlisted)


class _OrphanFinder:
    def __init__(self, config: Config, lake: Lake, catalog_tables: Mapping[str, Mapping[Name, CatalogTable]]) -> None:
        self._config = config
        self._catalog_tables = catalog_tables
        self._listed = {options.table for options in config.tables}
        self._found = {options.table for options in lake.tables} - self._listed
        self._listed_by_output = {
            normalize_url(url): options.table for options in config.tables for url in _output_urls(options)
        }

    def table_of(self, recorded: CatalogTable) -> Location | None:
        """Return the location of the Delta table behind a catalog table, if the config covers it."""
        output = normalize_url(recorded.output)
        discoveries = self._config.discoveries
        guesses = [split_url(recorded.table), self._listed_by_output.get(output)]
        if not recorded.table:
            guesses += [discovery.table_of_output(recorded.output) for discovery in discoveries]
        for table in filter(None, guesses):
            if table in self._listed or any(discovery.path_of(table) is not None for discovery in discoveries):
                return table
        return None

    def orphan(self, catalog: Options, name: Name, recorded: CatalogTable, table: Location) -> Orphan | None:
        """Return the catalog table as an orphan, or None if it is not one. `catalog` is any table config naming it."""
        try:
            covering = self._config.options_for(table, even_if_excluded=True)
            wanted = self._config.options_for(table)
        except UsageError:  # The config cannot give this table a name, which is reported elsewhere.
            return None
        named = [options for options in wanted if options.catalog]
        is_wanted = any((one.catalog_address, one.name) == (catalog.catalog_address, name) for one in named)
        if not wanted:
            cause = f"{table} is excluded"
        elif table not in self._found and self._is_gone(wanted[0]):
            cause = f"{table} is gone"
        elif recorded.pinned or is_wanted:
            return None
        elif successor := self._successor(named, recorded):
            cause = f"{table} is now published as {successor.name}"
        else:
            return None  # No new name is registered yet, so this catalog table is all that queries have.
        output = normalize_url(recorded.output)
        own = next((one for one in covering if output in map(normalize_url, _output_urls(one))), covering[0])
        options = replace(
            own,
            name=name,
            catalog=catalog.catalog,
            catalog_id=catalog.catalog_id,
            format=recorded.format,
            given=own.given - {"atomic", "view"},
        )
        return Orphan(options=options, output=recorded.output, cause=cause)

    def _successor(self, named: Sequence[Options], old: CatalogTable) -> Options | None:
        """Return a table config whose name has taken the place of an old one, if every name that may do so is ready."""

        def entry_of(options: Options) -> CatalogTable | None:
            entry = self._catalog_tables.get(options.catalog_address, {}).get(options.name) if options.name else None
            is_ready = entry and not entry.is_offline and options.format in ("", entry.format)
            return entry if entry and is_ready and self._serves(entry, options) else None

        def format_of(options: Options) -> str:
            entry = entry_of(options)
            return entry.format if entry else options.format or old.format

        heirs = [options for options in named if format_of(options) == old.format] or named
        return heirs[0] if heirs and all(map(entry_of, heirs)) else None

    def _serves(self, entry: CatalogTable, options: Options) -> bool:
        is_of_output = normalize_url(entry.output) in map(normalize_url, _output_urls(options))
        return is_of_output or (entry.table == str(options.table) and not entry.pinned)

    def _is_gone(self, options: Options) -> bool:
        if DeltaLog.open(options.table, options.storage_options).exists():
            return False
        if options.table.scheme != "file":
            return True
        # An unmounted disk has no files either.
        prefixes = [one.prefix for one in self._config.discoveries if one.path_of(options.table)]
        above = prefixes[0] if prefixes else options.table.parent()
        if not open_store(above, {}).stat(""):
            raise BridgeError(f"{above} does not exist, so we cannot tell what is gone from it.", code="storage_failed")
        return True


def _output_urls(options: Options) -> Iterator[str]:
    yield str(options.output)
    key = options.table.key_of(options.output)
    if options.read_as and key is not None:
        yield f"{options.read_as}/{key}".rstrip("/")
