"""A config lists some tables, and discovers others below its prefixes. `toml.py` reads a config from bridge.toml."""

import logging
import os
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from msgspec import Struct, structs

from bridge.config.options import Options, parse_options
from bridge.config.outputs import Output, gather
from bridge.config.parsers import format_name
from bridge.errors import BridgeError, UsageError, did_you_mean
from bridge.storage.location import Location
from bridge.storage.registry import open_store
from bridge.threads import each

logger = logging.getLogger(__name__)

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

    def location_of(self, path: str) -> Location:
        return self.prefix.child(path) if path else self.prefix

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
        options = parse_options(self.location_of(path), self.given_for(path, ()), configured=True)
        if "name" not in self.given:
            return options
        return structs.replace(options, asked_name=self._fill(self.given["name"], path, is_name=False))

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

    def paths(self, known: Container[Location] = ()) -> list[str]:
        """Return the paths of the tables that exist now and are not excluded.

        An excluded folder is not listed. Nor is that of a `known` table, which counts as one while its folder exists.
        """
        store = open_store(self.prefix, self.given.get("storage_options", {}))
        found: list[str] = []
        level = [""]
        for _ in range(_MAX_DEPTH + 1):
            tables = {folder for folder in level if self.location_of(folder) in known}
            found += tables
            level = [folder for folder in level if folder not in tables]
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
                    f"{self.prefix.child(path)} lies in no folder that could be its {{database}}.",
                    "If it is a table, exclude it, or give it a name in [[tables]].",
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

    def raise_if_unlisted(self) -> None:
        """Raise if a prefix could not be listed, so that any number of tables may be missing."""
        for _, error in self.failures:
            if not isinstance(error, UsageError):
                raise error

    def log_strays(self) -> None:
        """Report each table to which the config gives no name. That must not stop the work on the others."""
        for table, error in self.failures:
            if isinstance(error, UsageError):
                logger.error("%s was left out. %s %s", table, error.cause, error.remedy)

    @property
    def empty_prefixes(self) -> list[tuple[Location, BridgeError]]:
        remedy = "Check that location."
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
    name_globs: tuple[str, ...] = ()
    """If there are any, a discovered table belongs to the config only if its name matches one."""

    def __iter__(self) -> Iterator[Options]:
        lake = self.search()
        lake.raise_if_unlisted()
        lake.log_strays()
        return (options for output in lake.outputs() for options in output)

    def search(self, known: Container[Location] = ()) -> Lake:
        """Find the tables. Whoever follows some already passes them as `known`, which spares a listing for each."""
        locations: set[Location] = set()
        found: dict[Location, int] = {}
        failures = []
        for discovery in self.discoveries:
            try:
                paths = discovery.paths(known)
            except BridgeError as error:
                failures.append((discovery.prefix, error))
                continue
            found[discovery.prefix] = max(len(paths), found.get(discovery.prefix, 0))
            locations.update(map(discovery.location_of, paths))
        tables, unselected = list(self.tables), list(self.unselected)
        for table in sorted(locations, key=str):
            try:
                for options in self._discovered(table, even_if_excluded=False):
                    (tables if self._selects(options) else unselected).append(options)
            except UsageError as error:
                if not self.name_globs:  # A table with no name matches none.
                    failures.append((table, error))
        return Lake(tables=tables, unselected=unselected, found=found, failures=failures)

    def options_for(self, table: Location, *, even_if_excluded: bool = False) -> list[Options]:
        """Return the table configs that publish a location, if any. Make no request."""
        listed = [options for options in self._listed.get(table, ()) if options not in self.unselected]
        published = [*listed, *filter(self._selects, self._discovered(table, even_if_excluded=False))]
        return published or (self._discovered(table, even_if_excluded=True) if even_if_excluded else [])

    def outputs_for(self, table: Location) -> list[Output]:
        """Return the outputs of the table at a location, if any. Make no request."""
        return gather(self.options_for(table), self.unselected)

    def select(
        self, wanted: str | Sequence[str | Location], *, even_if_excluded: bool = False, may_come_later: bool = False
    ) -> "Config":
        """Return a config of just these tables, each given by its location, its name, or a glob on its name.

        A location that the config does not know gets the defaults. A glob also takes in tables that are found later.
        It must match a table now, unless the caller goes on searching, and passes `may_come_later`.
        """
        wanted = [wanted] if isinstance(wanted, str) else wanted
        named: list[Options] = []
        if any(map(_may_be_name, wanted)):
            lake = self.search()
            named = [options for options in lake.tables if options.name]
        chosen, globs = [], []
        for typed in wanted:
            table, pattern = parse_options(typed, {}).table, str(typed).strip().lower()
            matches = [options for options in named if _may_be_name(typed) and str(options.name) == pattern]
            if _is_glob(typed) and not matches:
                matches = [options for options in named if fnmatchcase(str(options.name), pattern)]
                if not matches and may_come_later and self.discoveries:
                    logger.warning("Warning: No table matches %r yet. If one appears, we will follow it.", typed)
                    globs.append(pattern)
                    continue
                globs += [pattern] if matches else []
            matches = matches or self._at(table, even_if_excluded=even_if_excluded)
            if not matches and _may_be_name(typed) and not os.path.exists(table.path):
                lake.raise_if_unlisted()
                if named or _is_glob(typed):
                    names = [str(options.name) for options in named]
                    remedy = did_you_mean(pattern, names, fallback="`status` lists the names.")
                    raise UsageError(f"The config has no table with the name {typed!r}.", remedy)
            is_for_glob = pattern in globs
            matches = matches or [self._with_defaults(table, str(typed))]
            chosen += [one for one in matches if one not in chosen and (one in self.tables or not is_for_glob)]
        if globs:
            others = tuple(options for options in (*self.tables, *self.unselected) if options not in chosen)
            return replace(self, tables=tuple(chosen), is_selection=True, unselected=others, name_globs=tuple(globs))
        tables = dict.fromkeys(options.table for options in chosen)
        unselected = [options for table in tables for options in self.options_for(table) if options not in chosen]
        return Config(tables=tuple(chosen), is_selection=True, unselected=(*self.unselected, *unselected))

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
        for options in (*self.tables, *self.unselected):
            listed.setdefault(options.table, []).append(options)
        return listed

    def _selects(self, options: Options) -> bool:
        has_match = options.name is not None and any(fnmatchcase(str(options.name), glob) for glob in self.name_globs)
        return has_match or not self.name_globs

    def _discovered(self, table: Location, *, even_if_excluded: bool) -> list[Options]:
        """Return the table configs that the sections give a table, but for those that a listed one stands in for."""
        winners = discoveries_of(table, self.discoveries, even_if_excluded=even_if_excluded)
        replaced = [parent_among(winners, options.format) for options in self._listed.get(table, ()) if winners]
        return [discovery.options_for(path) for discovery, path in winners if (discovery, path) not in replaced]

    def _at(self, table: Location, *, even_if_excluded: bool) -> list[Options]:
        """Return the table configs of a location that was typed, and that may be no table at all."""
        try:
            return self.options_for(table, even_if_excluded=even_if_excluded)
        except UsageError as error:
            if error.code == "collision":
                raise
            remedy = f"{error.remedy} If it is a folder of tables, give a glob on their names, such as 'sales.*'."
            raise UsageError(error.cause, remedy, code=error.code) from None

    def _with_defaults(self, table: Location, typed: str) -> Options:
        try:
            return parse_options(table, self.defaults, configured=True)
        except UsageError as error:
            if discoveries_of(table, self.discoveries, even_if_excluded=True):
                raise UsageError(f"The config excludes {typed}.", "Take it out of `exclude`.") from None
            remedy = (
                "Give a table's location, its name, or a glob such as 'sales.*'. If you mean a table outside the"
                f" config, [defaults] is not enough for it. {error.remedy or error.cause}"
            )
            raise UsageError(f"The config has no table at {typed}.", remedy.strip()) from None


def _is_glob(typed: str | Location) -> bool:
    return isinstance(typed, str) and "/" not in typed and bool(set(typed) & set("*?["))


def _may_be_name(typed: str | Location) -> bool:
    return _is_glob(typed) or (isinstance(typed, str) and "/" not in typed and typed.count(".") == 1)
