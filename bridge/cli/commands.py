"""Run a command on each table. Each command's function prints its result, and returns the rest to report."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from typing import NamedTuple

from bridge.cli import output
from bridge.cli.arguments import engine_addresses
from bridge.cli.tally import Tally
from bridge.commands.result import Attempt, try_each
from bridge.commands.sync import Depth, sync
from bridge.config.options import Options, switching_format
from bridge.config.outputs import gather_the_rest
from bridge.errors import Failure


class _Ending(NamedTuple):
    outcome: str
    """The summary counts the table under this word."""
    warnings: Sequence[str] = ()
    exit_status: int = 0


def for_each_table(
    tables: list[Options], arguments: Namespace, unselected: Sequence[Options] = (), failures: Sequence[Failure] = ()
) -> int:
    """Run the command on every table, even after a failure, and return the highest exit status.

    `failures` are those of the search that found the tables.
    """
    if arguments.command in ("register", "unregister"):
        tables = [options.with_default_catalog() for options in tables]
    if getattr(arguments, "switch_format", False):
        tables = switching_format(tables)
    outputs, collisions = gather_the_rest(tables, unselected)
    if collisions and not (outputs or failures):  # There is no other table to go on with, so say it once.
        raise collisions[0][1]
    failures = [*failures, *collisions]
    if arguments.command == "ddl":  # Each table config's SQL is for its own engine.
        tables = [options for options in tables if options.table not in dict(collisions)]
    else:
        tables = [options for output in outputs for options in output]
    as_json, are_several = getattr(arguments, "json", False), len(tables) > 1 or bool(failures)
    statuses, tally = [0], Tally()

    def report(attempt: Attempt) -> None:
        statuses.append(output.failure(attempt, as_json, are_several))
        tally.note(attempt.outcome)

    def run(options: Options) -> None:
        ending = _COMMANDS[arguments.command](options, arguments)
        statuses.append(ending.exit_status)
        tally.note(ending.outcome)
        if are_several:
            tally.note_warnings(options, ending.warnings)
        else:
            output.warn(*ending.warnings)

    try:
        try_each(run, tables, report)
    finally:
        tally.print_warnings()
    for place, error in failures:
        report(Attempt.failure(place, error))
    if are_several and tables and not (as_json or arguments.command in ("ddl", "history")):
        tally.print_summary()
    return max(statuses)


def _outcome(outcome: str, arguments: Namespace) -> str:
    if outcome != "updated":
        return outcome
    done = {"unregister": "unregistered", "gc": "cleaned up"}.get(arguments.command, outcome)
    return f"would be {done}" if arguments.dry_run else done


def _regenerate(options: Options, arguments: Namespace) -> _Ending:
    with output.progress_bars() as progress:
        depth = Depth.asked_for(full=arguments.full, files=arguments.files, probe=True)
        result, _ = sync(options, depth, dry_run=arguments.dry_run, progress=progress)
    output.result(result, options, arguments.json)
    return _Ending(_outcome(result.outcome, arguments), result.warnings)


def _register(options: Options, arguments: Namespace) -> _Ending:
    return _regenerate(options.checked_for_register(), arguments)


def _unregister(options: Options, arguments: Namespace) -> _Ending:
    from bridge.commands.unregister import unregister

    removal = unregister(options, purge=arguments.purge, dry_run=arguments.dry_run)
    output.removal(removal, arguments.json)
    warnings = [*removal.warnings]
    if options.configured and removal.outcome == "updated":
        warnings.append("A sync of the config will publish it again, unless it is excluded or taken out.")
    return _Ending(_outcome(removal.outcome, arguments), warnings)


def _ddl(options: Options, arguments: Namespace) -> _Ending:
    from bridge.commands.ddl import ddl_of

    sql, warnings = ddl_of(options)
    output.say(sql, end="")
    return _Ending("printed", [warning.text for warning in warnings])


def _verify(options: Options, arguments: Namespace) -> _Ending:
    from bridge.commands.verify.verification import verify_table

    verification, advice = verify_table(options, arguments.files, engine_addresses(arguments))
    output.verification(verification, advice, arguments.json)
    return _Ending("exact") if verification.ok else _Ending("with drift", exit_status=1)


def _history(options: Options, arguments: Namespace) -> _Ending:
    from bridge.commands.history import history_of

    output.history(options, history_of(options, arguments.limit), arguments.json)
    return _Ending("printed")


def _gc(options: Options, arguments: Namespace) -> _Ending:
    from bridge.commands.gc import Collection, collect_garbage

    findings = collect_garbage(options, dry_run=arguments.dry_run)
    collection = Collection.of(options, findings, dry_run=arguments.dry_run)
    output.garbage(collection, findings.garbage, arguments.json)
    return _Ending(_outcome(collection.outcome, arguments), collection.warnings)


_COMMANDS: dict[str, Callable[[Options, Namespace], _Ending]] = {
    "regenerate": _regenerate,
    "register": _register,
    "unregister": _unregister,
    "ddl": _ddl,
    "verify": _verify,
    "history": _history,
    "gc": _gc,
}
