"""Publish after a writer's own code has run."""

import os
from collections.abc import Callable
from contextlib import ContextDecorator
from functools import wraps
from types import TracebackType
from typing import Any, Self, TypeVar, Unpack, cast

from bridge.errors import BridgeError, PostCommitError
from bridge.options import Keywords, parse_options
from bridge.result import Result
from bridge.sync import sync

F = TypeVar("F", bound=Callable[..., Any])


class post_commit(ContextDecorator):
    """Around a writer's code, as a context manager or a decorator: publish whatever it committed.

    That happens even if the code then raises, and its exception is never replaced. A failed sync must not look
    like a failed write, or the caller would write twice: it is logged to the `bridge` logger, and only with
    `raise_errors` raised, as `PostCommitError`. Wrong options raise `UsageError` at once, before any write.
    """

    def __init__(
        self, table: str | os.PathLike[str], *, raise_errors: bool = False, **options: Unpack[Keywords]
    ) -> None:
        self._options = parse_options(table, options)
        self._raise_errors = raise_errors
        self.result: Result | None = None
        """What the last sync did, or None if it failed."""
        self.error: Exception | None = None

    def __call__(self, writer: F) -> F:
        from inspect import iscoroutinefunction

        if not iscoroutinefunction(writer):
            return super().__call__(writer)

        @wraps(writer)
        async def awaited(*args: Any, **kwargs: Any) -> Any:  # Or we would publish before the writer has run.
            with self:
                return await writer(*args, **kwargs)

        return cast(F, awaited)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, raised: BaseException | None, trace: TracebackType | None
    ) -> None:
        import logging

        log, table = logging.getLogger("bridge"), self._options.table
        try:
            self.result, self.error = sync(self._options)[0], None
        except Exception as error:
            self.result, self.error = None, error
            if self._raise_errors and raised is None:
                cause = f"The write to {table} stands, but its manifests were not updated: {error}"
                raise PostCommitError(cause, "Do not repeat the write. Run regenerate.") from error
            log.error("Manifests of %s were not updated: %s", table, error, exc_info=not isinstance(error, BridgeError))
        else:
            for warning in self.result.warnings:
                log.warning("%s: %s", table, warning)
