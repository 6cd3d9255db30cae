"""Decide which names a server answers for, and with which options. The watcher then follows these as any others."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from bridge.config.lake import Config, Discovery, Lake
from bridge.config.options import RETENTION_OPTIONS, SHAPING_FILES, Options, parse_values
from bridge.config.outputs import find_collisions, gather
from bridge.config.parsers import Name, table_location
from bridge.errors import UsageError
from bridge.storage.location import Location

_DEFAULT_DATABASE = "default"


class _Warehouse(Discovery, frozen=True, kw_only=True):
    """A location on the command line names its tables by their folders. `output` and `read_as` are prefixes."""

    is_alone: bool
    """No other location was given. If this one is a table, `output` and `read_as` mean what they do in any command."""

    def options_for(self, path: str) -> Options:
        database = "{database}" if "/" in path else _DEFAULT_DATABASE
        given = {"name": f"{database}.{{table}}", **self.given}
        are_prefixes = bool(path) or not self.is_alone
        if are_prefixes and "output" in given and "{table}" not in given["output"].path:
            given["output"] = given["output"].child("{table}")
        if are_prefixes and given.get("read_as") and "{table}" not in given["read_as"]:
            given["read_as"] = given["read_as"].rstrip("/") + "/{table}"
        return replace(Discovery(prefix=self.prefix, given=given).options_for(path), configured=False)


def config_of_locations(locations: Sequence[str], flags: Mapping[str, Any]) -> Config:
    """Return the config that serves every table below these locations."""
    parsed = parse_values(flags)
    if parsed.get("format") == "symlink":
        raise UsageError("serve answers with Iceberg metadata only.", "Leave --format out.")
    given = dict(flags) | {key: parsed[key] for key in parsed.keys() & {"output"}}
    if parsed.get("catalog"):  # With no config, there is no other reason to name one.
        given["format"] = "iceberg"
    prefixes = dict.fromkeys(map(table_location, locations))
    warehouses = [_Warehouse(prefix=prefix, given=given, is_alone=len(prefixes) == 1) for prefix in prefixes]
    for warehouse in warehouses:
        warehouse.options_for("database/table")  # This raises now if the options are wrong.
    return Config(tables=(), discoveries=tuple(warehouses))


class ServedLake(Lake, frozen=True, kw_only=True):
    unservable: Mapping[Name, UsageError]
    """The config gives these names, but they collide."""
    is_complete: bool
    """Every prefix could be listed."""


@dataclass(frozen=True, kw_only=True, repr=False)
class ServedConfig(Config):
    """Holds the named entries of another config, as Iceberg. It finds no orphans, since it drops nothing."""

    source: Config

    @classmethod
    def of(cls, source: Config) -> "ServedConfig":
        tables, _ = _served(source.tables, source.unselected)
        has_names = any(
            isinstance(one, _Warehouse) or ("name" in one.given and parse_values(one.given).get("format") != "symlink")
            for one in source.discoveries
        )
        if not (has_names or any(map(_is_served, source.tables))):
            remedy = 'Give a table a name = "DB.TABLE", and do not give it format = "symlink".'
            raise UsageError("The config has no table to serve.", remedy)
        return cls(tables=tuple(tables), source=source, is_selection=True)

    def search(self, known: Container[Location] = ()) -> ServedLake:
        lake = self.source.search(known)
        tables, unservable = _served(lake.tables, lake.unselected)
        return ServedLake(
            tables=tables,
            found=lake.found,
            failures=lake.failures,
            unservable=unservable,
            is_complete=all(discovery.prefix in lake.found for discovery in self.source.discoveries),
        )

    def options_for(self, table: Location, *, even_if_excluded: bool = False) -> list[Options]:
        return _served(self.source.options_for(table), self.source.unselected)[0]


def _is_served(options: Options) -> bool:
    return options.name is not None and options.format != "symlink"


def _served(tables: Sequence[Options], unselected: Sequence[Options]) -> tuple[list[Options], dict[Name, UsageError]]:
    """Return the table configs to serve, and why each other name cannot be served."""
    unservable: dict[Name, UsageError] = {}
    by_output: dict[Location, list[Options]] = {}
    for options in (*tables, *unselected):
        by_output.setdefault(options.output, []).append(options)
    by_name: dict[Name, list[Options]] = {}
    for options in filter(_is_served, tables):
        assert options.name
        by_name.setdefault(options.name, []).append(options)

    served = []
    for name, namesakes in by_name.items():
        try:
            served += list(_entries_of_name(namesakes, by_output))
        except UsageError as error:
            unservable[name] = error
    for options, collision in find_collisions(served):
        assert options.name
        unservable[options.name] = collision
    return [options for options in served if options.name not in unservable], unservable


def _entries_of_name(
    namesakes: Sequence[Options], by_output: Mapping[Location, Sequence[Options]]
) -> Iterator[Options]:
    """Yield a name's table configs. It has several if it is in several catalogs."""
    first = min(namesakes, key=lambda options: options.format != "iceberg")
    for other in namesakes:
        if (other.table, other.version, other.timestamp) != (first.table, first.version, first.timestamp):
            raise _collision(f"{other.table} shares the name {first.name} with {first.table}.", "Give each its own.")
        if other.format == first.format and other.output == first.output:
            yield _as_iceberg(other, by_output[other.output])
        elif other.format == first.format and other.skip_column != first.skip_column:
            raise _collision(f"Two entries give the name {first.name}, and differ in skip_column.", "Rename one.")


def _as_iceberg(options: Options, sharing_output: Sequence[Options]) -> Options:
    """Return a table config as it is served, with the options on which the output's entries agree."""
    others = [other for other in sharing_output if other is not options and other.table == options.table]
    (merged,) = gather([options], others)[0]
    merged = replace(merged, format="iceberg", is_served=True, has_both_formats=False)
    in_iceberg = [other for other in others if other.format == "iceberg"]
    if options.format or not in_iceberg:
        return merged
    # The output's Iceberg files are there for another entry, which decides their shape.
    owner, *_ = gather(in_iceberg)[0]
    for key in ("skip_column", "read_as"):
        if getattr(merged, key) != getattr(owner, key):
            cause = f"{options.name} would be served from the Iceberg files of {options.output}, which differ in {key}."
            raise _collision(cause, 'Give it its own output, or format = "symlink" so that it is not served.')
    shared = {*SHAPING_FILES, *RETENTION_OPTIONS}
    given = merged.given - shared | owner.given & shared
    return replace(merged, given=given, has_both_formats=True, **{key: getattr(owner, key) for key in shared})


def _collision(cause: str, remedy: str) -> UsageError:
    return UsageError(cause, remedy, code="collision")
