"""`Options` declares each option of a table once. The option's flag, config key and keyword follow from that."""

import os
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Annotated, Any, Literal, Protocol

from msgspec import Struct
from msgspec.structs import replace

from bridge.config import parsers as values
from bridge.config.parsers import ENGINE_NAMES, Name
from bridge.errors import UsageError, did_you_mean
from bridge.storage.location import Location

_SYNCS = ("regenerate", "register", "verify", "status", "watch", "serve", "policy")
_SYNCS_AND_DDL = (*_SYNCS, "ddl")
_ALL = (*_SYNCS_AND_DDL, "unregister", "prune", "history", "gc")
_NAME_A_CATALOG = (*_SYNCS, "unregister", "prune", "gc")
_DEFAULT_RETENTION = 7 * 86400.0

Target = tuple[Location, str]
"""A target is an output and a format. It has one state, and one publisher at a time."""


class Option(Struct, frozen=True, kw_only=True):
    parse: Callable[[Any], Any]
    help: str
    metavar: str | None = None
    flag: Literal["value", "repeated", "on", "on or off"] = "value"
    commands: tuple[str, ...] = _SYNCS
    """These commands have the option as a flag."""
    remembered_by_output: bool = False
    remembered_by_name: bool = False
    """Each name under which the output is registered has a value of its own."""
    shapes_files: bool = False
    """A new value takes a full run, and all table configs of one output must agree on the value."""


# Each of these holds what a family of options has in common.
_file_option = partial(Option, commands=_SYNCS_AND_DDL, remembered_by_output=True, shapes_files=True)
_file_switch = partial(_file_option, parse=values.switch, flag="on or off")
_catalog_option = partial(Option, commands=_NAME_A_CATALOG)
_snowflake_option = partial(Option, parse=values.text, metavar="NAME", commands=_SYNCS_AND_DDL, remembered_by_name=True)
_settings_option = partial(Option, parse=values.mapping, metavar="KEY=VALUE", flag="repeated", commands=_ALL)


class Options(Struct, frozen=True, kw_only=True):
    """A table config holds checked options. Any not `given` has its default, until a remembered value replaces it.

    Addresses, credentials and paths are never remembered: whoever can write the state must not steer us.
    """

    table: Location
    given: frozenset[str] = frozenset()
    siblings: frozenset[tuple[str, str]] = frozenset()
    """These are the catalog address and name of each table config that the same command publishes from this output."""
    has_both_formats: bool = False
    """The config publishes this output in both formats. So a new name with no format is symlink, and none retires."""
    switches_format: bool = False
    """The run moves the name to `format`, and retires the other format."""
    is_served: bool = False
    """`serve` answers for the name, as Iceberg. With no `format` given, it may be a symlink table elsewhere."""
    unsynced_catalog: str = ""
    """A served name is in this catalog, but not as an Iceberg table. So the run leaves the catalog alone."""
    asked_name: str = ""
    """This is the name as it was typed, or as its folders spell it. A catalog takes only `name`."""
    configured: bool = False
    """The options come from a config, whose reader expects it to show all that is in force."""

    output: Annotated[
        Location,
        Option(
            parse=values.location,
            help="where to write _symlink_format_manifest/ and _delta_bridge/ (default: the table's folder)",
            metavar="URL",
            commands=_ALL,
        ),
    ]
    format: Annotated[
        str,
        Option(
            parse=values.format_name,
            help="symlink or iceberg (default: the one that the table has already, or else symlink)",
            commands=_ALL,
        ),
    ] = ""
    read_as: Annotated[
        str,
        _file_option(
            parse=values.engine_url,
            help="the table's URL as engines see it, if we reach it another way",
            metavar="URL",
            commands=_ALL,
        ),
    ] = ""
    engine: Annotated[
        tuple[str, ...],
        _file_option(
            parse=values.engines,
            help=f"check that this engine can read the table; may repeat. One of {', '.join(ENGINE_NAMES)}",
            flag="repeated",
        ),
    ] = ()
    skip_column: Annotated[
        tuple[str, ...],
        _file_option(
            parse=values.names, help="hide this column from engines; may repeat", metavar="COLUMN", flag="repeated"
        ),
    ] = ()
    rewrite: Annotated[bool, _file_switch(help="make corrected copies of the files that an engine would misread")] = (
        False
    )
    view: Annotated[bool, _file_switch(help="serve a table with column mapping through a view, and make no copies")] = (
        False
    )
    atomic: Annotated[
        bool,
        _file_switch(
            help="let queries see each new version in all partitions at once, through a view",
            shapes_files=False,
            remembered_by_name=True,
        ),
    ] = False
    retain: Annotated[
        float | None,
        Option(
            parse=values.retention,
            help="how long to keep our unused files and old Iceberg snapshots (default: 7d)",
            metavar="TIME",
            commands=(*_SYNCS, "gc"),
            remembered_by_output=True,
        ),
    ] = None
    max_snapshots: Annotated[
        int | None,
        Option(
            parse=values.snapshot_limit,
            help="how many Iceberg snapshots to keep, at most (default: 1000)",
            metavar="N",
            commands=(*_SYNCS, "gc"),
            remembered_by_output=True,
        ),
    ] = None
    statistics: Annotated[
        str | None,
        _file_option(
            parse=values.statistics_source,
            help="where Iceberg's bounds and NULL counts come from: log (the default), footers or none",
            metavar="SOURCE",
        ),
    ] = None
    version: Annotated[
        int | None,
        Option(
            parse=values.version, help="publish this past version; needs --output", metavar="N", commands=_SYNCS_AND_DDL
        ),
    ] = None
    timestamp: Annotated[
        datetime | None,
        Option(
            parse=values.timestamp,
            help="publish the table as it was then (UTC unless stated); needs --output",
            metavar="TIME",
            commands=_SYNCS_AND_DDL,
        ),
    ] = None
    name: Annotated[
        Name | None,
        Option(
            parse=values.table_name,
            help="the table's name in the catalog",
            metavar="DB.TABLE",
            commands=(*_NAME_A_CATALOG, "ddl"),
        ),
    ] = None
    catalog: Annotated[
        str, _catalog_option(parse=values.catalog, help="glue, thrift://HOST:PORT or snowflake://CONNECTION")
    ] = ""
    catalog_id: Annotated[
        str, _catalog_option(parse=values.account_id, help="the AWS account that owns the Glue catalog", metavar="ID")
    ] = ""
    adopt: Annotated[
        bool,
        Option(
            parse=values.switch,
            help="replace a catalog entry that was made by hand, belongs to another table, has the other format,"
            " or that an engine wrote to; or take over another table's output",
            flag="on",
        ),
    ] = False
    grace: Annotated[
        float,
        Option(
            parse=values.duration,
            help="with --atomic, how long a query may go on reading the version before (default: 60s)",
            metavar="TIME",
            remembered_by_name=True,
        ),
    ] = 60.0
    view_catalog: Annotated[
        str,
        Option(
            parse=values.text,
            help="what the engine calls the catalog that holds our views (default: hive)",
            metavar="NAME",
            remembered_by_name=True,
        ),
    ] = ""
    scheduler: Annotated[str, Option(parse=values.text, help="make copies on this Dask cluster", metavar="ADDRESS")] = (
        ""
    )
    iam_role: Annotated[
        str, Option(parse=values.text, help="Redshift's role for the external schema", metavar="ARN", commands=("ddl",))
    ] = ""
    storage_integration: Annotated[str, _snowflake_option(help="Snowflake's storage integration for the stages")] = ""
    external_volume: Annotated[str, _snowflake_option(help="Snowflake's external volume for an Iceberg table")] = ""
    volume_url: Annotated[
        str,
        _snowflake_option(
            parse=values.engine_url, help="that volume's STORAGE_BASE_URL (default: the bucket)", metavar="URL"
        ),
    ] = ""
    catalog_integration: Annotated[
        str, _snowflake_option(help="Snowflake's catalog integration for an Iceberg table")
    ] = ""
    templates: Annotated[
        str,
        Option(
            parse=values.path,
            help="a folder of SQL templates to use in the place of ours",
            metavar="DIR",
            commands=_SYNCS_AND_DDL,
        ),
    ] = ""
    storage_options: Annotated[
        Mapping[str, Any], _settings_option(help="a setting for S3, Azure or GCS, such as region=eu-west-1; may repeat")
    ] = {}
    output_storage_options: Annotated[
        Mapping[str, Any] | None,
        _settings_option(help="replaces --storage-options for the output; may repeat"),
    ] = None
    catalog_options: Annotated[
        Mapping[str, Any] | None,
        _settings_option(
            help="replaces --storage-options for Glue, Athena and Redshift; may repeat",
            commands=_NAME_A_CATALOG,
        ),
    ] = None

    def __repr__(self) -> str:
        return f"Options({self.table})"  # storage_options may hold secrets

    @property
    def pinned(self) -> bool:
        return self.version is not None or self.timestamp is not None

    @property
    def target(self) -> Target:
        return self.output, self.format or "symlink"

    @property
    def may_change_format(self) -> bool:
        """Tell whether the run may move its name out of the other format. It must have asked for this format."""
        return "format" in self.given and bool(self.format) and (self.switches_format or self.adopt)

    @property
    def output_settings(self) -> Mapping[str, Any]:
        return self.storage_options if self.output_storage_options is None else self.output_storage_options

    @property
    def retention(self) -> float:
        """Return how many seconds unused files are retained."""
        return _DEFAULT_RETENTION if self.retain is None else self.retain

    @property
    def catalog_kind(self) -> str:
        """Return `glue`, `thrift`, `snowflake`, or the empty string."""
        return self.catalog.partition("://")[0]

    @property
    def catalog_address(self) -> str:
        """Return the address that distinguishes this catalog from any other."""
        return f"{self.catalog}://{self.catalog_id}" if self.catalog == "glue" and self.catalog_id else self.catalog

    @property
    def name_key(self) -> tuple[str, str] | None:
        """Return the catalog's address and the name in it, if a catalog is named."""
        return (self.catalog_address, str(self.name)) if self.catalog else None

    def without_catalog(self) -> "Options":
        """Return the options of a run that must connect to no catalog, not even to Glue for a name that is there."""
        return replace(self, catalog="", given=self.given | {"catalog"})

    def with_default_catalog(self) -> "Options":
        """Return the options as `register` reads them: a name with no catalog is in Glue."""
        return replace(self, catalog=self.catalog or "glue") if self.name else self

    def checked_for_register(self) -> "Options":
        if not self.name:
            raise UsageError("The table needs a name in the catalog.", "Add --name DB.TABLE.")
        return self

    def select(self, keys: tuple[str, ...]) -> dict[str, Any]:
        """Return the values of these options, except those that are None."""
        return {key: getattr(self, key) for key in keys if getattr(self, key) is not None}


OPTIONS: dict[str, Option] = {
    key: kind.__metadata__[0] for key, kind in Options.__annotations__.items() if hasattr(kind, "__metadata__")
}
REMEMBERED_BY_OUTPUT = tuple(key for key, option in OPTIONS.items() if option.remembered_by_output)
REMEMBERED_BY_NAME = tuple(key for key, option in OPTIONS.items() if option.remembered_by_name)
SHAPING_FILES = tuple(key for key, option in OPTIONS.items() if option.shapes_files)
KEPT_IN_CATALOG = ("skip_column", "engine")
"""These decide a name's columns and their types. The catalog records them too, so that they outlast the state."""
RETENTION_OPTIONS = ("retain", "max_snapshots")
"""These say what stays. A new value needs no full run, but all table configs of one output must agree on it."""


class DeltaTableLike(Protocol):
    """This protocol stands for `deltalake.DeltaTable`, which we do not import."""

    @property
    def table_uri(self) -> str: ...


TableArgument = str | os.PathLike[str] | DeltaTableLike | Options
"""The Python functions take any of these for a table. `Options` come from iterating over a config."""


def parse_options(table: TableArgument | Location, given: Mapping[str, Any], *, configured: bool = False) -> Options:
    parsed = parse_values(given)
    if isinstance(table, Options):
        options = replace(table, given=table.given | parsed.keys(), **parsed)
    else:
        root = values.table_location(table)
        if "storage_options" not in parsed and (inherited := values.storage_options_of(table, root)):
            parsed["storage_options"] = inherited
        options = Options(table=root, given=frozenset(parsed), configured=configured, **{"output": root, **parsed})
    if "name" in parsed:
        options = replace(options, asked_name=given["name"].strip())
    if "_delta_log" in options.output.path.split("/"):
        raise UsageError(f"{options.output} is inside a _delta_log folder.", "Name the table's own folder.")
    if options.version is not None and options.timestamp is not None:
        raise UsageError("Both a version and a timestamp were given.", "Give one of them.")
    if options.pinned and options.output == options.table:
        raise UsageError(
            "A past version would replace what is published for the latest one.", "Give it a folder with --output."
        )
    if options.catalog and not options.name:
        raise UsageError("The table has a catalog, but no name in it.", "Add --name DB.TABLE.")
    return options


def switching_format(tables: Sequence[Options]) -> list[Options]:
    """Return the table configs of a run with `--switch-format`. One that gives no format stays as it is."""
    if tables and not any(options.format for options in tables):
        raise UsageError("--switch-format needs the format to switch to.", "Add --format iceberg or --format symlink.")
    return [replace(options, switches_format=bool(options.format)) for options in tables]


def parse_values(given: Mapping[str, Any]) -> dict[str, Any]:
    parsed = {}
    for key, value in given.items():
        if key not in OPTIONS:
            raise UsageError(f"Unknown option {key!r}.", did_you_mean(key, OPTIONS))
        if value is None:
            continue
        try:
            parsed[key] = OPTIONS[key].parse(value)
        except TypeError as error:
            raise UsageError(f"Option {key!r} must be {error}, not {type(value).__name__}.") from None
    return parsed
