"""These are the public Python functions. Their keywords are the table options in docs/reference.md."""

import inspect
import logging
import os
import threading
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import ContextDecorator
from datetime import timedelta
from functools import wraps
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack, cast, overload

from bridge.commands.result import Result, Verification
from bridge.commands.sync import Depth, sync
from bridge.config.keywords import Keywords
from bridge.config.options import Options, TableArgument, parse_options, switching_format
from bridge.config.parsers import duration
from bridge.errors import BridgeError, PostCommitError, UsageError

if TYPE_CHECKING:
    from bridge.commands.gc import Collection
    from bridge.commands.history import HistoryEntry
    from bridge.commands.result import Attempt
    from bridge.commands.status.status import Status
    from bridge.commands.unregister import Removal
    from bridge.config.lake import Config

logger = logging.getLogger("bridge")

F = TypeVar("F", bound=Callable[..., Any])


def regenerate(
    table: TableArgument,
    *,
    full: bool = False,
    files: bool = False,
    dry_run: bool = False,
    switch_format: bool = False,
    **options: Unpack[Keywords],
) -> Result:
    """Bring the table's manifests or Iceberg metadata, and its catalog if one is named, up to date.

    `files` makes the run a full run that opens every data file's footer, and not just a sample.
    `switch_format` moves the name to `format`, and retires the other format.
    Raise `Refused` if an engine would misread the table, and another `BridgeError` if the run fails.
    """
    parsed = parse_options(table, options)
    if switch_format:
        (parsed,) = switching_format([parsed])
    return sync_and_log(parsed, Depth.asked_for(full=full, files=files), dry_run=dry_run)


def verify(
    table: TableArgument,
    *,
    files: bool = False,
    trino: str | None = None,
    athena: str | None = None,
    redshift: str | None = None,
    snowflake: str | None = None,
    **options: Unpack[Keywords],
) -> Verification:
    """Compare the manifests, and the catalog if one is named, with the log. Write nothing.

    `files` also opens every data file's footer. `trino`, `athena`, `redshift` or `snowflake` is the address of an
    engine whose row counts, NULL counts and bounds are compared with the log's statistics.
    """
    from bridge.commands.verify.verification import verify_table

    engines = {"trino": trino, "athena": athena, "redshift": redshift, "snowflake": snowflake}
    verification, _ = verify_table(parse_options(table, options), files, engines)
    return verification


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


def gc(table: TableArgument, *, dry_run: bool = False, **options: Unpack[Keywords]) -> "Collection":
    """Delete our own copies and metadata that no query has needed for `retain`."""
    from bridge.commands.gc import Collection, collect_garbage

    parsed = parse_options(table, options)
    return Collection.of(parsed, collect_garbage(parsed, dry_run=dry_run), dry_run=dry_run)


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
        raise UsageError("A config has its own options.", "Pass these to load_config.")


def sync_and_log(options: Options, depth: Depth | None = None, *, dry_run: bool = False) -> Result:
    result, _ = sync(options, depth, dry_run=dry_run)
    for warning in result.warnings:
        logger.warning("%s: %s", result.table, warning)
    return result


class post_commit(ContextDecorator):
    """Publish whatever a writer's code committed. Use this around that code, as a context manager or a decorator.

    That happens even if the code then raises, and its exception is never replaced. A failed sync must not look
    like a failed write, or the caller would write twice: it is logged to the `bridge` logger, and only with
    `raise_errors` raised, as `PostCommitError`. Wrong options raise `UsageError` at once, before any write.
    """

    def __init__(self, table: TableArgument, *, raise_errors: bool = False, **options: Unpack[Keywords]) -> None:
        self._options = parse_options(table, options)
        self._raise_errors = raise_errors
        self.result: Result | None = None
        """This is what the last sync did, or None if it failed."""
        self.error: Exception | None = None

    def __call__(self, writer: F) -> F:
        """Wrap a writer. Calling a coroutine or generator function runs no code, so each kind has its own wrapper."""

        def call(*args: Any, **kwargs: Any) -> Any:
            with self:
                return writer(*args, **kwargs)

        async def await_(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await writer(*args, **kwargs)

        def iterate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            with self:
                return (yield from writer(*args, **kwargs))

        async def iterate_async(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
            with self:
                generator = writer(*args, **kwargs)
                resume = generator.asend(None)
                while True:  # This does what `yield from` would, which an async generator cannot use.
                    try:
                        item = await resume
                    except StopAsyncIteration:
                        return
                    try:
                        resume = generator.asend((yield item))
                    except GeneratorExit:
                        await generator.aclose()
                        raise
                    except BaseException as error:
                        resume = generator.athrow(error)

        wrapper: Callable[..., Any] = call
        if inspect.iscoroutinefunction(writer):
            wrapper = await_
        elif inspect.isgeneratorfunction(writer):
            wrapper = iterate
        elif inspect.isasyncgenfunction(writer):
            wrapper = iterate_async
        return cast(F, wraps(writer)(wrapper))

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, raised: BaseException | None, trace: TracebackType | None
    ) -> None:
        table = self._options.table
        try:
            self.result = sync_and_log(self._options)
            self.error = None
        except Exception as error:
            self.result = None
            self.error = error
            if self._raise_errors and raised is None:
                cause = f"The write to {table} stands, but its manifests were not updated: {error}"
                raise PostCommitError(cause, "Do not repeat the write. Run regenerate.") from error
            is_unexpected = not isinstance(error, BridgeError)
            logger.error("Manifests of %s were not updated: %s", table, error, exc_info=is_unexpected)


def watch(
    table: "TableArgument | Config",
    *,
    stop: threading.Event | None = None,
    interval: str | float | timedelta = 5,
    check_every: str | float | timedelta = "1h",
    discover_every: str | float | timedelta = 30,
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

    def report_attempt(attempt: "Attempt") -> None:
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
