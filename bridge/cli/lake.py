"""Run a command on a full config: on its prefixes and its orphans, as well as its tables."""

from argparse import Namespace
from collections.abc import Iterable
from functools import partial

from bridge.cli import output
from bridge.cli.commands import for_each_table
from bridge.cli.output import say
from bridge.commands.result import Attempt
from bridge.config.lake import Config
from bridge.errors import Failure, as_bridge_error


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
    status = for_each_table(lake.tables, arguments)
    if arguments.command == "verify":
        from bridge.commands.orphans import take_inventory

        for orphan in take_inventory(config, lake, output.warn).orphans:
            output.orphan(orphan, arguments.json)
            status = max(status, 1)
    return max(status, _fail(failures, arguments))


def _status(config: Config, arguments: Namespace) -> int:
    from bridge.cli import status_output
    from bridge.commands.orphans import take_inventory
    from bridge.commands.status.full import full_status
    from bridge.commands.status.overview import overview

    lake = config.search()
    inventory = take_inventory(config, lake, output.warn)
    if len(lake.tables) == 1 and not (inventory.orphans or lake.failures or lake.empty_prefixes):
        try:
            rows = [full_status(lake.tables[0])]
        except Exception as error:
            return _fail([(lake.tables[0].table, as_bridge_error(error))], arguments, one_of_several=False)
        status_output.in_depth(rows, arguments.json)
    else:
        rows = overview(lake, inventory, full=arguments.full)
        print_rows = status_output.in_depth if arguments.full else status_output.at_a_glance
        print_rows(rows, arguments.json)
    could_not_check = any(row.state == "failed" and row.code != "sync_unfinished" for row in rows)
    return int(could_not_check or (arguments.check and any(row.state != "current" for row in rows)))


def _prune(config: Config, arguments: Namespace) -> int:
    from bridge.commands.unregister import prune_orphans

    report = partial(output.removal, as_json=arguments.json)
    removals, failures = prune_orphans(config, dry_run=arguments.dry_run, report=report, warn=output.warn)
    if not (removals or failures or arguments.json):
        say("There is no orphan.")
    return _fail(failures, arguments)


def _fail(failures: Iterable[Failure], arguments: Namespace, *, one_of_several: bool = True) -> int:
    as_json = getattr(arguments, "json", False)
    return max((output.failure(Attempt.failure(*failure), as_json, one_of_several) for failure in failures), default=0)
