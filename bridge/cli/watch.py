"""Run the `watch` command, with its metrics, its queue and its live table."""

import math
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from bridge.cli.following import log_line, obeying_signals
from bridge.commands.result import Attempt
from bridge.commands.status.status import worst
from bridge.config.lake import Config
from bridge.errors import UsageError
from bridge.watcher.watcher import Schedule, Watcher

_DEFAULT_INTERVAL = 5.0


def watch(load: Callable[[], Config], arguments: Namespace) -> int:
    """Run the watcher until a signal stops it. `load` reads the config, now and on each SIGHUP."""
    interval = arguments.interval
    if interval is None:
        interval = math.inf if arguments.queue else _DEFAULT_INTERVAL
    schedule = Schedule(interval=interval, check_every=arguments.check_every, discover_every=arguments.discover_every)
    if arguments.prune and (arguments.tables or not arguments.config):
        raise UsageError("--prune needs a whole config.", "Pass --config, and name no table.")

    def report(attempt: Attempt) -> None:
        log_line(attempt, watcher, as_json=arguments.json)

    watcher = Watcher(load(), report, schedule, prune=arguments.prune)

    with ExitStack() as stack:
        stack.enter_context(obeying_signals(watcher, load))
        if arguments.metrics_port is not None:
            from bridge.watcher.metrics import serve_metrics

            stack.callback(serve_metrics(watcher, arguments.metrics_host, arguments.metrics_port).shutdown)
        if arguments.queue:
            from bridge.watcher.sqs import QueueReader

            QueueReader(arguments.queue, watcher, report).start()
        if sys.stdout.isatty() and not arguments.json:
            stack.enter_context(_live_table(watcher))
        watcher.run()
    return 0


@contextmanager
def _live_table(watcher: Watcher) -> Iterator[None]:
    """Show a live table of the followed tables, with the log lines scrolling past above it."""
    from rich.live import Live
    from rich.table import Table
    from rich.text import Text

    def render() -> Any:
        grid = Table("table", "published", "latest", "checked", "state", box=None)
        for table in sorted(watcher.watched.tables.values(), key=lambda table: not (table.last and table.last.error)):
            checked = f"{time.time() - table.last_success:.0f} s ago" if table.last_success else None
            state = worst(table.healths).state if table.healths else "starting"
            cells = (table.options.table, table.published, table.latest, checked, state)
            grid.add_row(*(Text("-" if cell is None else str(cell)) for cell in cells))
        return grid

    with Live(get_renderable=render, refresh_per_second=2):
        yield
