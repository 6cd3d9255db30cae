"""Run a command on a full config: on its prefixes and its orphans, as well as its tables."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from bridge.cli import output
from bridge.cli.commands import for_each_table
from bridge.cli.output import count, indented, print_json, say
from bridge.commands.result import Attempt
from bridge.config.lake import Config
from bridge.errors import BridgeError, Failure, as_bridge_error

if TYPE_CHECKING:
    from bridge.commands.status.status import Status


def run_on_lake(config: Config, arguments: Namespace) -> int:
    if arguments.command == "status":
        return _status(config, arguments)
    if arguments.command == "prune":
        return _prune(config, arguments)

    lake = config.search()
    failures: list[Failure] = [*lake.failures]
    if arguments.command == "verify" or not lake.tables:
        failures += lake.empty_prefixes
    else:  # A prefix may be empty for now, which should not fail the job that publishes the others.
        output.warn(*(error.cause for _, error in lake.empty_prefixes))
    status = for_each_table(lake.tables, arguments, lake.unselected, failures)
    if arguments.command == "verify":
        from bridge.commands.orphans import take_inventory

        for orphan in take_inventory(config, lake, output.warn).orphans:
            output.orphan(orphan, arguments.json)
            status = max(status, 1)
    return status


def _status(config: Config, arguments: Namespace) -> int:
    from bridge.commands.orphans import take_inventory
    from bridge.commands.status.health import status_of
    from bridge.commands.status.overview import overview

    lake = config.search()
    inventory = take_inventory(config, lake, output.warn)
    if len(lake.tables) == 1 and not (inventory.orphans or lake.failures or lake.empty_prefixes):
        try:
            rows = [status_of(lake.outputs()[0].table_configs[0], full=True)]
        except Exception as error:
            return _fail([(lake.tables[0].table, as_bridge_error(error))], arguments, one_of_several=False)
        _print_in_depth(rows, arguments.json)
        if _could_not_check(rows[0]):
            output.complain(BridgeError(rows[0].cause or ""))
    else:
        rows = overview(lake, inventory, full=arguments.full)
        print_rows = _print_in_depth if arguments.full else _print_at_a_glance
        print_rows(rows, arguments.json)
    return int(any(_could_not_check(row) or (arguments.check and row.state != "current") for row in rows))


def _could_not_check(row: "Status") -> bool:
    """Tell whether `status` itself has failed on a table, and does not just report that a sync did."""
    is_on_record = row.code == "sync_unfinished" or "last_sync_failed" in row.warning_codes
    return row.state == "failed" and not is_on_record


def _prune(config: Config, arguments: Namespace) -> int:
    from bridge.commands.unregister import Removal, prune_orphans

    def report(removal: Removal) -> None:
        output.removal(removal, arguments.json)
        output.warn(*(f"{removal.table}: {text}" for text in removal.warnings))

    removals, failures = prune_orphans(config, dry_run=arguments.dry_run, report=report, warn=output.warn)
    if not (removals or failures or arguments.json):
        say("There is no orphan.")
    return _fail(failures, arguments)


def _fail(failures: Iterable[Failure], arguments: Namespace, *, one_of_several: bool = True) -> int:
    as_json = getattr(arguments, "json", False)
    return max((output.failure(Attempt.failure(*failure), as_json, one_of_several) for failure in failures), default=0)


def _print_at_a_glance(rows: "Sequence[Status]", as_json: bool) -> None:
    if as_json:
        _print_in_depth(rows, as_json)
        return
    lines = [("name", "format", "state", "lag", "copies", "cause")]
    for row in rows:
        lag = _lag(row) if row.lag_commits else "-"
        cause = " ".join(filter(None, [row.cause, _retired(row)]))
        lines.append((row.name or row.table, row.format or "-", row.state, lag, _copies(row) or "-", cause))
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        say("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())
    _total(rows)


def _print_in_depth(rows: "Sequence[Status]", as_json: bool) -> None:
    for row in rows:
        if as_json:
            failure = {"refused": "refused", "failed": "failed", "broken": "failed"}.get(row.state)
            print_json(vars(row) | ({"outcome": failure, "reason": row.cause} if failure else {}))
            continue
        published = str(row.published)
        if row.published is None:
            published = "unknown" if row.version is None else "nothing"
        is_in_a_warning = row.state == "refused" and "refused" in row.warning_codes
        facts = {
            "name": row.name,
            "format": row.format,
            "state": f"{row.state}: {row.cause}" if row.cause and not is_in_a_warning else row.state,
            "code": row.code,
            "failed at": row.failed_at and f"{datetime.fromtimestamp(row.failed_at, UTC):%Y-%m-%d %H:%M:%S} UTC",
            "version": row.version,
            "published": f"{published} (pinned)" if row.pinned else published,
            "catalog": row.catalog_version,
            "lag": None if row.lag_commits is None else _lag(row),
            "files": row.files,
            "partitions": row.partitions,
            "copies": _copies(row),
            "retired": _retired(row),
        }
        say(row.table)
        indented(f"{name:<11}{value}" for name, value in facts.items() if value is not None)
        warnings = zip(row.warnings, row.warning_codes, strict=True)
        is_told = row.failed_at is not None  # The lines above give that error already.
        indented(f"{'warning':<11}{text}" for text, code in warnings if not (is_told and code == "last_sync_failed"))
    if len(rows) > 1 and not as_json:
        _total(rows)


def _total(rows: "Sequence[Status]") -> None:
    states = Counter(row.state for row in rows)  # The rows come worst first, and so do these counts.
    say(f"{count(len(rows), 'table')}: {', '.join(f'{number:,} {state}' for state, number in states.items())}")


def _lag(row: "Status") -> str:
    return f"{count(row.lag_commits or 0, 'commit')}, {row.lag_seconds:,.0f} s"


def _copies(row: "Status") -> str | None:
    if not row.copies:
        return None
    unused = f", one unused for {row.unused_copy_seconds:,.0f} s" if row.unused_copy_seconds else ""
    return f"{row.copies:,} ({row.copy_bytes:,} bytes){unused}"


def _retired(row: "Status") -> str | None:
    if not row.retired_format:
        return None
    return f"The retired {row.retired_format} files ({row.retired_bytes:,} bytes) stay until `gc` deletes them."
