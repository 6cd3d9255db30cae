"""`watch` and `serve` both run a watcher until a signal stops it, and print a line for each of its reports."""

import json
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from typing import Any

from bridge.cli.output import say, standard_output, summary
from bridge.commands.result import Attempt
from bridge.config.lake import Config
from bridge.watcher.watcher import Watcher


def log_line(attempt: Attempt, watcher: Watcher, *, as_json: bool, **more_fields: Any) -> None:
    if as_json:
        say(json.dumps({"time": _now(), **attempt.fields(), **more_fields}))
    else:
        warnings = [f"Warning: {warning}" for warning in attempt.result.warnings] if attempt.result else []
        say(" ".join([_now(), f"{attempt.subject}: {_describe(attempt)}", *warnings]))
    if isinstance(standard_output.failure, BrokenPipeError):  # Whoever was listening has left.
        watcher.stopping = True


@contextmanager
def obeying_signals(watcher: Watcher, load: Callable[[], Config]) -> Iterator[None]:
    """SIGTERM and Ctrl-C stop the watcher, and SIGHUP has it call `load` for a new config."""

    def stop(number: int, frame: object) -> None:
        watcher.stopping = True
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A second Ctrl-C does not wait. The next run repairs the output.

    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGINT):
            stack.callback(signal.signal, number, signal.signal(number, stop))
        stack.callback(signal.signal, signal.SIGHUP, signal.signal(signal.SIGHUP, lambda *_: watcher.reload(load)))
        yield


def _describe(attempt: Attempt) -> str:
    if attempt.note:
        return attempt.note
    return summary(attempt.result) if attempt.result else f"{attempt.outcome}: {attempt.fields()['reason']}"


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
