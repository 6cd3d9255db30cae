"""A config lists some tables, and discovers others below its prefixes. `toml.py` reads a config from bridge.toml."""

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from msgspec import Struct

from bridge.config.options import Options, parse_options
from bridge.config.outputs import Output, gather
from bridge.config.parsers import format_name
from bridge.errors import BridgeError, UsageError
from bridge.storage.location import Location
from bridge.storage.registry import open_store
from bridge.threads import each

_MAX_DEPTH = 4
TEMPLATED = ("name", "output", "read_as")


class Discovery(Struct, frozen=True, kw_only=True):
    """A `[[discover]]` section finds the tables below a prefix, and gives each its options.

    In `name`, `output` and `read_as`, `{table}` stands for a table's path below the prefix. If the option also has
    `{database}`, that is the path's first folder, and `{table}` is the rest.
    """

    prefix: Location
    given: Mapping[str, Any]
    exclude: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"Discovery({self.prefix})"  # storage_options may hold secrets

    @property
    def format(self) -> str:
        return format_name(self.given.get("format", "")) or "symlink"

    def with_given(self, **given: Any) -> "Discovery":
        return Discovery(prefix=self.prefix, given={**self.given, **given}, exclude=self.exclude)

    def path_of(self, table: Location) -> str | None:
        """Return a table's path below the prefix, or None if it lies outside, too deep, or in a hidden folder."""
        path = self.prefix.key_of(table)
        if path is None or path.count("/") >= _MAX_DEPTH or not all(map(_may_hold_tables, path.split("/"))):
            return None
        return path

    def excludes(self, path: str) -> bool:
        """Tell whether a path is excluded. A glob that matches a folder excludes everything below it."""
        names = path.split("/")
        folders = ["/".join(names[: depth + 1]) for depth in range(len(names))]
        globs = [*self.exclude, *(glob.removeprefix("**/") for glob in self.exclude)]
        return any(fnmatchcase(folder, glob) for folder in folders for glob in globs)

    def given_for(self, path: str, own: Container[str]) -> dict[str, Any]:
        """Return the options for the table at this path, except for the keys of which it has its `own`."""
        given = {key: value for key, value in self.given.items() if key not in own}
        for key in given.keys() & set(TEMPLATED):
            template = given[key].path if key == "output" else given[key]
            filled = self._fill(template, path, is_name=key == "name")
            given[key] = given[key].with_path(filled) if key == "output" else filled
        return given

    def options_for(self, path: str) -> Options:
        table = self.prefix.child(path) if path else self.prefix
        return parse_options(table, self.given_for(path, ()), configured=True)

    def table_of_output(self, url: str) -> Location | None:
        """Return the table that this section would publish at an output, given the output's URL as engines see it."""
        template = str(self.given.get("output") or self.given.get("read_as") or self.prefix.child("{table}"))
        pattern = re.escape(template)
        for part in ("database", "table"):
            pattern = pattern.replace(re.escape(f"{{{part}}}"), f"(?P<{part}>.+?)", 1)
        match = re.fullmatch(pattern, url)
        if not match:
            return None
        parts = [match.groupdict().get(field) for field in ("database", "table")]
        return self.prefix.child("/".join(filter(None, parts)))

    def paths(self) -> list[str]:
        """Return the paths of the tables that exist now and are not excluded. An excluded folder is not even listed."""
        store = open_store(self.prefix, self.given.get("storage_options", {}))
        found = []
        level = [""]
        for _ in range(_MAX_DEPTH + 1):
            listed = dict(zip(level, each(store.folders, level, store.workers), strict=True))
            found += [folder for folder, inside in listed.items() if "_delta_log" in inside]
            level = [
                f"{folder}/{name}".lstrip("/")
                for folder, inside in listed.items()
                for name in inside
                if "_delta_log" not in inside and _may_hold_tables(name)
            ]
            level = [path for path in level if not self.excludes(path)]
        return found

    def _fill(self, template: str, path: str, *, is_name: bool) -> str:
        values = {"table": path or self.prefix.name()}
        if "{database}" in template:
            values["database"], _, values["table"] = path.partition("/")
            if not values["table"]:
                raise UsageError(
                    f"The table {self.prefix.child(path)} lies in no folder that could be its {{database}}.",
                    "Exclude it, or give it a name in [[tables]].",
                )
        if is_name:
            values = {field: re.sub(r"\W", "_", value, flags=re.ASCII) for field, value in values.items()}
        return re.sub(r"\{(database|table)\}", lambda field: values[field[1]], template)


def discoveries_of(
    table: Location, discoveries: Sequence[Discovery], *, even_if_excluded: bool = False
) -> list[tuple[Discovery, str]]:
    """Return the sections that publish a table, each with the table's path. In each format, the longest prefix wins."""
    matches = [
        (discovery, path)
        for discovery in discoveries
        if (path := discovery.path_of(table)) is not None and (even_if_excluded or not discovery.excludes(path))
    ]
    winners: dict[str, tuple[Discovery, str]] = {}
    for discovery, path in sorted(matches, key=lambda match: len(match[1])):
        winner, _ = winners.setdefault(discovery.format, (discovery, path))
        is_tie = winner is not discovery and winner.prefix == discovery.prefix and winner.given != discovery.given
        if is_tie and not even_if_excluded:
            raise UsageError(
                f"Two [[discover]] entries for {discovery.prefix} would publish {table} as {discovery.format}.",
                "Exclude the table from one of them, or give one another format.",
                code="collision",
            )
    return list(winners.values())


def parent_among(winners: Sequence[tuple[Discovery, str]], format: str) -> tuple[Discovery, str]:
    """Return the section that a listed table inherits from and stands in for: that of its format, or else the first."""
    return next((winner for winner in winners if winner[0].format == (format or "symlink")), winners[0])


def _may_hold_tables(name: str) -> bool:
    return not name.startswith(("_", ".")) and "=" not in name


class Lake(Struct, frozen=True, kw_only=True):
    """A lake holds the tables that one search of a config found."""

    tables: list[Options]
    """These are the table configs as they were written: the listed ones, and then the discovered ones."""
    unselected: Sequence[Options] = ()
    found: Mapping[Location, int]
    """This counts the tables under each prefix that could be listed."""
    failures: Sequence[tuple[Location, BridgeError]]
    """These prefixes could not be listed, and these tables could not be named."""

    def outputs(self) -> list[Output]:
        """Return the outputs that the tables make up. Raise if two tables collide."""
        return gather(self.tables, self.unselected)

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
    unselected: tuple[Options, ...] = ()
    """A selection leaves out these other table configs of its tables. They still have a say in the shared files."""

    def __iter__(self) -> Iterator[Options]:
        lake = self.search()
        if lake.failures:
            _, error = lake.failures[0]
            raise error
        return (options for output in lake.outputs() for options in output)

    def search(self) -> Lake:
        locations: set[Location] = set()
        found: dict[Location, int] = {}
        failures = []
        for discovery in self.discoveries:
            try:
                paths = discovery.paths()
            except BridgeError as error:
                failures.append((discovery.prefix, error))
                continue
            found[discovery.prefix] = max(len(paths), found.get(discovery.prefix, 0))
            locations.update(discovery.prefix.child(path) if path else discovery.prefix for path in paths)
        tables = list(self.tables)
        for table in sorted(locations, key=str):
            try:
                tables += self._discovered(table, even_if_excluded=False)
            except UsageError as error:
                failures.append((table, error))
        return Lake(tables=tables, unselected=self.unselected, found=found, failures=failures)

    def options_for(self, table: Location, *, even_if_excluded: bool = False) -> list[Options]:
        """Return the table configs that publish a location, if any. Make no request."""
        published = [*self._listed.get(table, ()), *self._discovered(table, even_if_excluded=False)]
        return published or (self._discovered(table, even_if_excluded=True) if even_if_excluded else [])

    def outputs_for(self, table: Location) -> list[Output]:
        """Return the outputs of the table at a location, if any. Make no request."""
        return gather(self.options_for(table), self.unselected)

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
        tables = dict.fromkeys(options.table for options in chosen)
        unselected = [options for table in tables for options in self.options_for(table) if options not in chosen]
        return Config(tables=tuple(chosen), is_selection=True, unselected=tuple(unselected))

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

    @cached_property
    def _listed(self) -> Mapping[Location, Sequence[Options]]:
        listed: dict[Location, list[Options]] = {}
        for options in self.tables:
            listed.setdefault(options.table, []).append(options)
        return listed

    def _discovered(self, table: Location, *, even_if_excluded: bool) -> list[Options]:
        """Return the table configs that the sections give a table, but for those that a listed one stands in for."""
        winners = discoveries_of(table, self.discoveries, even_if_excluded=even_if_excluded)
        replaced = [parent_among(winners, options.format) for options in self._listed.get(table, ()) if winners]
        return [discovery.options_for(path) for discovery, path in winners if (discovery, path) not in replaced]

    def _with_defaults(self, table: Location, typed: str) -> Options:
        try:
            return parse_options(table, self.defaults, configured=True)
        except UsageError as error:
            cause = f"The config has no table with the name or the location {typed!r}. {error.cause}"
            raise UsageError(cause, error.remedy) from None
