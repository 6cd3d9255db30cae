"""Print the rows of `status`."""

from collections import Counter
from collections.abc import Sequence

from bridge.cli.output import count, indented, print_json, say
from bridge.commands.status.status import WORST_FIRST, Status


def at_a_glance(rows: Sequence[Status], as_json: bool) -> None:
    if as_json:
        in_depth(rows, as_json)
        return
    lines = [("name", "format", "state", "lag", "copies", "cause")]
    for row in rows:
        lag = _lag(row) if row.lag_commits else "-"
        lines.append((row.name or row.table, row.format or "-", row.state, lag, _copies(row) or "-", row.cause or ""))
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        say("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())
    _total(rows)


def in_depth(rows: Sequence[Status], as_json: bool) -> None:
    for row in rows:
        if as_json:
            failure = {"outcome": row.state, "reason": row.cause} if row.state in ("refused", "failed") else {}
            print_json(vars(row) | failure)
            continue
        published = "nothing" if row.published is None else str(row.published)
        facts = {
            "name": row.name,
            "format": row.format,
            "state": row.state if row.state in ("current", "refused") else f"{row.state}: {row.cause}",
            "version": row.version,
            "published": f"{published} (pinned)" if row.pinned else published,
            "catalog": row.catalog_version,
            "lag": None if row.lag_commits is None else _lag(row),
            "files": row.files,
            "partitions": row.partitions,
            "copies": _copies(row),
        }
        say(row.table)
        indented(f"{name:<11}{value}" for name, value in facts.items() if value is not None)
        indented(f"{'warning':<11}{warning}" for warning in row.warnings)
    if len(rows) > 1 and not as_json:
        _total(rows)


def _total(rows: Sequence[Status]) -> None:
    states = Counter(row.state for row in rows)
    say(f"{count(len(rows), 'table')}: {', '.join(f'{states[s]:,} {s}' for s in WORST_FIRST if states[s])}")


def _lag(row: Status) -> str:
    return f"{count(row.lag_commits or 0, 'commit')}, {row.lag_seconds:,.0f} s"


def _copies(row: Status) -> str | None:
    if not row.copies:
        return None
    unused = f", one unused for {row.unused_copy_seconds:,.0f} s" if row.unused_copy_seconds else ""
    return f"{row.copies:,} ({row.copy_bytes:,} bytes){unused}"
