"""`post_commit` syncs a table when the code that writes it ends."""

import inspect
import logging
import os
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import ContextDecorator
from functools import wraps
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack, cast

from msgspec.structs import replace

from bridge.api import no_options_beside_a_config, sync_and_log
from bridge.commands.result import Result
from bridge.config.keywords import Keywords
from bridge.config.options import Options, TableArgument, parse_options
from bridge.errors import BridgeError, PostCommitError

if TYPE_CHECKING:
    from bridge.config.lake import Config

logger = logging.getLogger("bridge")

F = TypeVar("F", bound=Callable[..., Any])


class post_commit(ContextDecorator):
    """Publish whatever a writer's code committed. Use this around that code, as a context manager or a decorator.

    That happens even if the code then raises, and its exception is never replaced. A failed sync must not look
    like a failed write, or the caller would write twice: it is logged to the `bridge` logger, and only with
    `raise_errors` raised, as `PostCommitError`. Wrong options raise `UsageError` at once, before any write.

    With a `config`, `table` is a location or a name there, and is synced under each of its entries.
    """

    def __init__(
        self,
        table: TableArgument,
        *,
        config: "Config | str | os.PathLike[str] | None" = None,
        raise_errors: bool = False,
        **options: Unpack[Keywords],
    ) -> None:
        self._table_configs = [parse_options(table, options)] if config is None else _entries_of(table, config, options)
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
        results, errors = [], []
        for options in self._table_configs:
            try:
                results.append(sync_and_log(options))
            except Exception as error:
                errors.append((options.table, error))
        self.result, self.error = (None, errors[0][1]) if errors else (results[0], None)
        for table, failure in errors:
            if self._raise_errors and raised is None:
                cause = f"The write to {table} stands, but it was not published: {failure}"
                raise PostCommitError(cause, "Do not repeat the write. Run regenerate.") from failure
            unexpected = None if isinstance(failure, BridgeError) else failure
            logger.error("The published files of %s were not updated: %s", table, failure, exc_info=unexpected)


def _entries_of(table: TableArgument, config: "Config | str | os.PathLike[str]", options: Keywords) -> list[Options]:
    """Return a table's entries in a config. A `DeltaTable` lends its storage options to those that have none."""
    from bridge.config.lake import Config
    from bridge.config.toml import read_config

    if isinstance(config, Config):
        no_options_beside_a_config(options)
    else:
        config = read_config(config, options, may_be_empty=True)
    own = parse_options(table, {})
    entries = config.select([table if isinstance(table, str) else own.table])
    return [replace(entry, storage_options=entry.storage_options or own.storage_options) for entry in entries]
