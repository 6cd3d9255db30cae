"""These are the public Python functions. Their keywords are the table options in docs/reference.md."""

import logging
import os
import sys
import threading
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, TypedDict, TypeGuard, TypeVar, Unpack, cast, overload

from bridge.commands.result import Attempt, Result, Verification, try_each
from bridge.commands.sync import Depth, sync
from bridge.config.keywords import Keywords
from bridge.config.options import Options, TableArgument, parse_options, switching_format
from bridge.config.parsers import duration
from bridge.errors import BridgeError, UsageError

if TYPE_CHECKING:
    from bridge.commands.gc import Collection
    from bridge.commands.history import HistoryEntry
    from bridge.commands.status.status import Status
    from bridge.commands.unregister import Removal
    from bridge.config.lake import Config

logger = logging.getLogger("bridge")

T = TypeVar("T")


class _SyncKeywords(TypedDict, total=False):
    full: bool
    files: bool
    dry_run: bool
    switch_format: bool


class _TableSyncKeywords(_SyncKeywords, Keywords, total=False):
    pass


class _VerifyKeywords(TypedDict, total=False):
    files: bool
    trino: str | None
    athena: str | None
    redshift: str | None
    snowflake: str | None


class _TableVerifyKeywords(_VerifyKeywords, Keywords, total=False):
    pass


@overload
def regenerate(table: "Config", **keywords: Unpack[_SyncKeywords]) -> list[Result]: ...
@overload
def regenerate(table: TableArgument, **keywords: Unpack[_TableSyncKeywords]) -> Result: ...
def regenerate(
    table: "TableArgument | Config",
    *,
    full: bool = False,
    files: bool = False,
    dry_run: bool = False,
    switch_format: bool = False,
    **options: Unpack[Keywords],
) -> Result | list[Result]:
    """Bring the table's manifests or Iceberg metadata, and its catalog if one is named, up to date.

    `files` makes the run a full run that opens every data file's footer, and not just a sample.
    `switch_format` moves the name to `format`, and retires the other format.
    Raise `Refused` if an engine would misread the table, and another `BridgeError` if the run fails.
    Given a config, sync all of its tables, and only then raise the first error.
    """
    work = partial(sync_and_log, depth=Depth.asked_for(full=full, files=files), dry_run=dry_run)
    return _run(work, table, options, switching_format if switch_format else list)


@overload
def register(table: "Config", **keywords: Unpack[_SyncKeywords]) -> list[Result]: ...
@overload
def register(table: TableArgument, **keywords: Unpack[_TableSyncKeywords]) -> Result: ...
def register(
    table: "TableArgument | Config",
    *,
    full: bool = False,
    files: bool = False,
    dry_run: bool = False,
    switch_format: bool = False,
    **options: Unpack[Keywords],
) -> Result | list[Result]:
    """Do what `regenerate` does, for a table that has a `name`. The catalog is Glue unless another is named."""

    def prepare(tables: Sequence[Options]) -> list[Options]:
        in_catalogs = [one.with_default_catalog() for one in tables]
        return switching_format(in_catalogs) if switch_format else in_catalogs

    def work(parsed: Options) -> Result:
        return sync_and_log(parsed.checked_for_register(), Depth.asked_for(full=full, files=files), dry_run=dry_run)

    return _run(work, table, options, prepare)


@overload
def verify(table: "Config", **keywords: Unpack[_VerifyKeywords]) -> list[Verification]: ...
@overload
def verify(table: TableArgument, **keywords: Unpack[_TableVerifyKeywords]) -> Verification: ...
def verify(
    table: "TableArgument | Config",
    *,
    files: bool = False,
    trino: str | None = None,
    athena: str | None = None,
    redshift: str | None = None,
    snowflake: str | None = None,
    **options: Unpack[Keywords],
) -> Verification | list[Verification]:
    """Compare the manifests, and the catalog if one is named, with the log. Write nothing.

    `files` also opens every data file's footer. `trino`, `athena`, `redshift` or `snowflake` is the address of an
    engine whose row counts, NULL counts and bounds are compared with the log's statistics.
    """
    from bridge.commands.verify.verification import verify_table

    engines = {"trino": trino, "athena": athena, "redshift": redshift, "snowflake": snowflake}
    return _run(lambda parsed: verify_table(parsed, files, engines)[0], table, options)


def _run(
    work: Callable[[Options], T],
    table: "TableArgument | Config",
    options: Keywords,
    prepare: Callable[[Sequence[Options]], list[Options]] = list,
) -> T | list[T]:
    """Do the work on one table, or on each table of a config. One table's failure does not stop the others."""
    if not _is_config(table):
        (parsed,) = prepare([parse_options(cast(TableArgument, table), options)])
        return work(parsed)
    from bridge.config.outputs import gather_the_rest

    no_options_beside_a_config(options)
    lake = table.search()
    lake.log_strays()
    errors: list[BridgeError] = []

    def note(attempt: Attempt) -> None:
        assert attempt.error
        logger.error("%s: %s", attempt.table, attempt.fields()["reason"])
        errors.append(attempt.error)

    def work_on_one(parsed: Options) -> T:
        result = work(parsed)
        return cast(T, result.without_changes()) if isinstance(result, Result) and not result.dry_run else result

    outputs, collisions = gather_the_rest(prepare(lake.tables), lake.unselected)
    for collision in collisions:
        note(Attempt.failure(*collision))
    results = try_each(work_on_one, (parsed for output in outputs for parsed in output), note)
    lake.raise_if_unlisted()
    if errors:
        raise errors[0]
    return results


def _is_config(table: object) -> "TypeGuard[Config]":
    """Tell a config from a table without importing its class, which a hook on one table does not need."""
    lake = sys.modules.get("bridge.config.lake")
    return lake is not None and isinstance(table, lake.Config)


def ddl(table: TableArgument, **options: Unpack[Keywords]) -> str:
    """Return the SQL that defines the table, given its `name` and one `engine`."""
    from bridge.commands.ddl import ddl_of

    sql, warnings = ddl_of(parse_options(table, options))
    for warning in warnings:
        logger.warning("%s: %s", table, warning.text)
    return sql


def load_config(path: str | os.PathLike[str], **options: Unpack[Keywords]) -> "Config":
    """Read a bridge.toml. `options` win over the file's. Iterate over the result for its tables."""
    from bridge.config.toml import read_config

    return read_config(path, options)


@overload
def status(table: "Config", *, full: bool = ...) -> "list[Status]": ...
@overload
def status(table: TableArgument, *, full: bool = ..., **options: Unpack[Keywords]) -> "Status": ...
def status(
    table: "TableArgument | Config", *, full: bool | None = None, **options: Unpack[Keywords]
) -> "Status | list[Status]":
    """Return how a table stands, or how each table and each orphan of a config stands, worst first. Write nothing.

    `full` costs a full run's reads, and finds drift and what engines would fail on. It is the default for one table.
    """
    from bridge.commands.orphans import take_inventory
    from bridge.commands.status.health import status_of
    from bridge.commands.status.overview import overview
    from bridge.config.lake import Config

    if not isinstance(table, Config):
        return status_of(parse_options(table, options), full=full is not False, raises=full is not False)
    no_options_beside_a_config(options)
    lake = table.search()
    return overview(lake, take_inventory(table, lake, logger.warning), full=bool(full))


def history(table: TableArgument, *, limit: int | None = None, **options: Unpack[Keywords]) -> "list[HistoryEntry]":
    """Return the table's commits, newest first. Each says whether it is the published commit."""
    from bridge.commands.history import history_of

    return history_of(parse_options(table, options), limit)


@overload
def gc(table: "Config", *, dry_run: bool = ...) -> "list[Collection]": ...
@overload
def gc(table: TableArgument, *, dry_run: bool = ..., **options: Unpack[Keywords]) -> "Collection": ...
def gc(
    table: "TableArgument | Config", *, dry_run: bool = False, **options: Unpack[Keywords]
) -> "Collection | list[Collection]":
    """Delete our own copies and metadata that no query has needed for `retain`."""
    from bridge.commands.gc import Collection, collect_garbage

    def work(parsed: Options) -> Collection:
        return Collection.of(parsed, collect_garbage(parsed, dry_run=dry_run), dry_run=dry_run)

    return _run(work, table, options)


def unregister(
    table: TableArgument, *, purge: bool = False, dry_run: bool = False, **options: Unpack[Keywords]
) -> "Removal":
    """Drop what we made in the catalog, which is Glue unless another is named. `purge` deletes our files too."""
    from bridge.commands.unregister import unregister as remove

    return remove(parse_options(table, options).with_default_catalog(), purge=purge, dry_run=dry_run)


def prune(config: "Config | str | os.PathLike[str]", *, dry_run: bool = False) -> "list[Removal]":
    """Drop the config's orphans from their catalogs. If a listing or a drop fails, go on, and then raise that error."""
    from bridge.commands.unregister import prune_orphans
    from bridge.config.lake import Config

    if not isinstance(config, Config):
        config = load_config(config)
    removals, failures = prune_orphans(config, dry_run=dry_run)
    if failures:
        _, error = failures[0]
        raise error
    return removals


def no_options_beside_a_config(options: Keywords) -> None:
    if options:
        raise UsageError("Table options cannot be given beside a Config.", "Pass them to load_config instead.")


def sync_and_log(options: Options, depth: Depth | None = None, *, dry_run: bool = False) -> Result:
    result, _ = sync(options, depth, dry_run=dry_run)
    for warning in result.warnings:
        logger.warning("%s: %s", result.table, warning)
    return result


def watch(
    table: "TableArgument | Config",
    *,
    stop: threading.Event | None = None,
    interval: str | float | timedelta = 5,
    check_every: str | float | timedelta = "1h",
    discover_every: str | float | timedelta = 45,
    prune: bool = False,
    report: Callable[[dict[str, Any]], object] | None = None,
    **options: Unpack[Keywords],
) -> None:
    """Follow a table, or all of a config's tables, until `stop` is set. Then finish the syncs that are running.

    `report` is called, from any thread, with each line that `watch --json` would print. By default they are logged.
    """
    from bridge.config.lake import Config
    from bridge.watcher.watcher import Schedule, Watcher

    if isinstance(table, Config):
        no_options_beside_a_config(options)
        config = table
    else:
        config = Config(tables=(parse_options(table, options),), is_selection=True)

    def report_attempt(attempt: Attempt) -> None:
        fields = attempt.fields()
        if report:
            report(fields)
        elif attempt.error:
            logger.error("%s: %s", attempt.subject, fields["reason"])
        else:
            logger.info("%s: %s, version %s", attempt.subject, attempt.outcome, fields["version"])

    schedule = Schedule(
        interval=duration(interval), check_every=duration(check_every), discover_every=duration(discover_every)
    )
    Watcher(config, report_attempt, schedule, prune=prune, stop=stop).run()
