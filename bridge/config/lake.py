"""A config lists some tables, and discovers others below its prefixes. `toml.py` reads a config from bridge.toml."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from msgspec import Struct

from bridge.config.discovery import Discovery
from bridge.config.options import Options, parse_options
from bridge.config.outputs import combine
from bridge.errors import BridgeError, UsageError
from bridge.storage.location import Location


class Lake(Struct, frozen=True, kw_only=True):
    """A lake holds the tables that one search of a config found."""

    tables: list[Options]
    """The listed tables come first, then the discovered ones. They may collide: see `outputs.py`."""
    found: Mapping[Location, int]
    """This counts the tables under each prefix that could be listed."""
    failures: Sequence[tuple[Location, BridgeError]]
    """These prefixes could not be listed, and these tables could not be named."""

    @property
    def empty_prefixes(self) -> list[tuple[Location, BridgeError]]:
        remedy = "Check the location in [[discover]]."
        return [
            (prefix, BridgeError(f"No Delta table was found under {prefix}.", remedy, code="no_table"))
            for prefix, tables in self.found.items()
            if not tables
        ]


@dataclass(frozen=True, kw_only=True, repr=False)
class Config:
    """A config yields its table configs when iterated. The Python functions take one in the place of a table."""

    tables: tuple[Options, ...]
    discoveries: tuple[Discovery, ...] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)
    is_selection: bool = False
    """The config holds just some tables that were asked for, so nothing is an orphan for being absent."""

    def __iter__(self) -> Iterator[Options]:
        lake = self.search()
        if lake.failures:
            _, error = lake.failures[0]
            raise error
        return iter(combine(lake.tables))

    def search(self) -> Lake:
        listed = {options.table for options in self.tables}
        tables: dict[Location, Options] = {}
        found = {}
        failures = []
        for discovery in self.discoveries:
            try:
                paths = discovery.paths()
            except BridgeError as error:
                failures.append((discovery.prefix, error))
                continue
            found[discovery.prefix] = len(paths)
            for path in paths:
                table = discovery.prefix.child(path) if path else discovery.prefix
                try:
                    if table not in listed and table not in tables:
                        tables[table] = discovery.options_for(path)
                except UsageError as error:
                    failures.append((table, error))
        discovered = [tables[table] for table in sorted(tables, key=str)]
        return Lake(tables=[*self.tables, *discovered], found=found, failures=failures)

    def options_for(self, table: Location, *, even_if_excluded: bool = False) -> list[Options]:
        """Return the table configs that publish a location, if any. Make no request."""
        listed = [options for options in self.tables if options.table == table]
        if listed:
            return listed
        for discovery in self.discoveries:
            path = discovery.path_of(table)
            if path is not None and (even_if_excluded or not discovery.excludes(path)):
                return [discovery.options_for(path)]
        return []

    def select(self, wanted: Sequence[str], *, even_if_excluded: bool = False) -> "Config":
        """Return a config of just these tables, each given by location or name. An unknown table gets the defaults."""
        by_name: dict[str, list[Options]] = {}
        if any("/" not in typed and typed.count(".") == 1 for typed in wanted):
            for options in self.search().tables:
                by_name.setdefault(str(options.name), []).append(options)
        chosen = []
        for typed in wanted:
            table = parse_options(typed, {}).table
            table_configs = by_name.get(typed.lower()) or self.options_for(table, even_if_excluded=even_if_excluded)
            chosen += table_configs or [self._with_defaults(table, typed)]
        return Config(tables=tuple(chosen), is_selection=True)

    def with_default_catalog(self) -> "Config":
        """Return the config as `register` reads it: a name with no catalog is in Glue."""
        tables = tuple(options.with_default_catalog() for options in self.tables)
        discoveries = tuple(
            one.with_given(catalog=one.given.get("catalog") or "glue") if "name" in one.given else one
            for one in self.discoveries
        )
        return replace(self, tables=tables, discoveries=discoveries)

    def with_storage_defaults(self, settings: Mapping[str, Any]) -> "Config":
        """Return the config with default storage options for its searches. Its own options win."""
        discoveries = [
            one.with_given(storage_options={**settings, **one.given.get("storage_options", {})})
            for one in self.discoveries
        ]
        return replace(self, discoveries=tuple(discoveries))

    def _with_defaults(self, table: Location, typed: str) -> Options:
        try:
            return parse_options(table, self.defaults, configured=True)
        except UsageError as error:
            cause = f"The config has no table with the name or the location {typed!r}. {error.cause}"
            raise UsageError(cause, error.remedy) from None
