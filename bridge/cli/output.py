"""Print results as text for people, or as JSON lines for programs. Errors and warnings go to standard error."""

import json
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from bridge.commands.result import BLANK, Attempt, Result, Verification
from bridge.config.options import Options
from bridge.errors import BridgeError, Refused
from bridge.publication.plan import Progress, no_progress

if TYPE_CHECKING:
    from bridge.commands.gc import Collection
    from bridge.commands.history import HistoryEntry
    from bridge.commands.orphans import Orphan
    from bridge.commands.unregister import Removal
    from bridge.formats.format import Garbage

_MOST_PROBLEMS = 50


class StandardOutput:
    """This class prints from any thread. If a write fails, the command goes on, and its exit status reports that."""

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self.failure: OSError | None = None

    def say(self, text: str, end: str = "\n") -> None:
        with self._mutex:
            try:
                print(text, end=end, flush=True)
            except OSError as error:
                self.failure = error
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def exit_status(self, status: int) -> int:
        """Return the command's own exit status, unless its output was lost."""
        failure, self.failure = self.failure, None
        if failure is None:
            return status
        if isinstance(failure, BrokenPipeError):  # The reader has left, as `| head` does.
            return 141
        print(f"Error: Standard output could not be written: {failure.strerror}.", file=sys.stderr)
        return max(status, 1)


standard_output = StandardOutput()
say = standard_output.say


def complain(error: BridgeError, table: str = "") -> None:
    heading = "Refused" if isinstance(error, Refused) else "Error"
    print(f"{heading}: {table}: {error}" if table else f"{heading}: {error}", file=sys.stderr)


def failure(attempt: Attempt, as_json: bool, one_of_several: bool) -> int:
    """Print a failed attempt, and return its exit status."""
    assert attempt.error
    if as_json:
        print_json(attempt.fields())
    complain(attempt.error, attempt.table if one_of_several else "")
    return attempt.error.exit_status


def summary(result: Result) -> str:
    if result.outcome == "unchanged":
        return f"version {result.version} is already published"
    copies = f", {count(result.copies, 'file')} ({result.copy_bytes:,} bytes) copied" if result.copies else ""
    mode = f"full run: {result.reason}" if result.reason else result.mode
    done = f"{count(result.written, 'manifest')} written, {result.deleted:,} deleted{copies} ({mode})"
    return f"{'would publish' if result.dry_run else 'published'} version {result.version}: {done}"


def result(result: Result, options: Options, as_json: bool) -> None:
    if as_json:
        print_json(Attempt.of(result).fields())
    else:
        say(f"{result.table}: {summary(result)}")
        indented(
            result.changes if result.dry_run else filter(None, [_entry(result, options), result.metadata_location])
        )
        if result.entry == "created" and options.asked_name not in ("", result.name):
            indented([f"The name {options.asked_name} was changed to {result.name}, which every catalog takes."])


def _entry(result: Result, options: Options) -> str | None:
    if not result.entry:
        return None
    done = (
        f"switched {result.name} to {result.format}" if result.entry == "switched" else f"{result.entry} {result.name}"
    )
    return f"{done} in {options.catalog_address or 'glue'}"


def removal(done: "Removal", as_json: bool) -> None:
    if as_json:
        print_json(vars(done))
        return
    would_be = "would be " if done.dry_run else ""
    parts = [f"{would_be}unregistered" if done.changes else "no entry to drop"]
    if done.deleted:
        parts.append(f"{count(done.deleted, 'file')} {would_be}deleted")
    say(f"{done.name or done.table}: {', '.join(parts)}")
    indented(done.changes)


def verification(found: Verification, advice: list[str], as_json: bool) -> None:
    if as_json:
        drift = {} if found.ok else {"outcome": "failed", "reason": found.problems[0], "code": "drift"}
        attributes = {"ok": found.ok, "format": found.format, "metadata_location": found.metadata_location}
        print_json(found._asdict() | attributes | drift)
        return
    say(f"{found.table}: {'exact' if found.ok else 'drift'} at version {found.version}")
    lines = list(found.problems[:_MOST_PROBLEMS])
    if len(found.problems) > _MOST_PROBLEMS:
        lines.append(f"... and {len(found.problems) - _MOST_PROBLEMS:,} more; --json lists them all.")
    indented([*lines, *advice])


def orphan(found: "Orphan", as_json: bool) -> None:
    options = found.options
    problem = f"{options.name} is an orphan: {found.cause}."
    if as_json:
        fields = {"table": str(options.table), "name": str(options.name), "format": options.format, "ok": False}
        fields |= {"outcome": "failed", "reason": problem, "partitions": [], "problems": [problem]}
        print_json(fields | {"code": "orphan"})
    else:
        say(f"{problem} `prune` drops it.")


def history(options: Options, commits: "list[HistoryEntry]", as_json: bool) -> None:
    if as_json:
        listed = [{**vars(commit), "time": commit.time.isoformat()} for commit in commits]
        latest = commits[0].version if commits else None
        print_json({"table": str(options.table), "version": latest, "commits": listed})
        return
    say(f"{options.table}\n  {'version':>7}  {'time (UTC)':19}  {'added':>7}  {'removed':>7}  operation")
    for commit in commits:
        figures = f"{commit.version:>7}  {commit.time:%Y-%m-%d %H:%M:%S}  {commit.added:>7}  {commit.removed:>7}"
        say(f"  {figures}  {commit.operation}{'  <- published' if commit.published else ''}")


def garbage(done: "Collection", found: "Garbage", as_json: bool) -> None:
    if as_json:
        print_json(vars(done))
        return
    deleted = f"{'would delete' if done.dry_run else 'deleted'} {count(done.deleted, 'file')} ({done.bytes:,} bytes)"
    if found.other_files:
        deleted += f", and {count(len(found.other_files), 'file')} of retired sides"
    say(f"{done.table}: {deleted}; {done.waiting:,} unused but still retained")
    if done.dry_run:
        indented([*found.files, *found.other_files])


@contextmanager
def progress_bars() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield no_progress
        return
    import rich.console
    import rich.progress

    with rich.progress.Progress(console=rich.console.Console(stderr=True), transient=True) as bars:
        reading = bars.add_task("Reading the log", total=None)

        def start(task: str, steps: int) -> Callable[[], None]:
            bars.update(reading, visible=False)
            return partial(bars.advance, bars.add_task(task, total=steps))

        yield start


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def warn(*warnings: str) -> None:
    for warning in warnings:
        print(f"Warning: {warning}", file=sys.stderr)


def indented(lines: Iterable[str]) -> None:
    for line in lines:
        say(f"  {line}")


def print_json(fields: dict[str, Any]) -> None:
    say(json.dumps(BLANK | fields))
