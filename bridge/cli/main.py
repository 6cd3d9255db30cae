"""From a command line to an exit status."""

import gc
import io
import json
import logging
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn, cast

from bridge.cli import commands
from bridge.cli.arguments import full_parser, parse_arguments
from bridge.cli.output import complain, say, standard_output, warn
from bridge.config.options import OPTIONS, Options, parse_options
from bridge.errors import BridgeError, UsageError

if TYPE_CHECKING:
    from bridge.config.lake import Config


def run() -> NoReturn:
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own pool holds on to what we free.
    gc.set_threshold(100_000)  # A run makes many objects and few cycles, so the collector should look seldom.
    cast(io.TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8", line_buffering=True)
    status = main(sys.argv[1:])
    sys.stderr.flush()
    os._exit(status)  # All is closed by now. Python would go on to free every object, one by one.


def main(words: list[str]) -> int:
    try:
        return standard_output.exit_status(_dispatch(parse_arguments(words)))
    except BridgeError as error:
        complain(error)
        return error.exit_status
    except KeyboardInterrupt:
        return 130


def _dispatch(arguments: Namespace) -> int:
    if arguments.command == "completion":
        import shtab

        say(shtab.complete(full_parser(), arguments.shell))
        return 0
    with _logging_to_stderr(arguments.verbose):
        if arguments.command == "watch":
            from bridge.cli.watch import watch

            return watch(partial(_config, arguments), arguments)
        if arguments.command == "serve":
            from bridge.cli.serve import serve

            return serve(partial(_config if arguments.config else _config_of_locations, arguments), arguments)
        if arguments.command == "policy":
            return _print_policy(arguments)
        if arguments.command == "selftest":
            from bridge.cli.selftest import selftest

            return selftest(_given_options(arguments), arguments)
        if arguments.config or arguments.command in ("status", "prune"):
            from bridge.cli.lake import run_on_lake

            return run_on_lake(_config(arguments), arguments)
        return commands.for_each_table(_named_tables(arguments), arguments)


def _print_policy(arguments: Namespace) -> int:
    from bridge.commands.policy import Extras, policy_for

    extras = Extras(queue=arguments.queue, kms_keys=arguments.kms_key or (), writers=arguments.writer or ())
    policy, warnings = policy_for(_config(arguments), arguments.audience, extras)
    say(json.dumps(policy, indent=2))
    warn(*warnings)
    return 0


@contextmanager
def _logging_to_stderr(verbose: bool) -> Iterator[None]:
    """Only our own logger: the debug output of AWS's libraries holds secrets."""
    logger, handler = logging.getLogger("bridge"), logging.StreamHandler(sys.stderr)
    level = logger.level
    if verbose:
        logger.setLevel(logging.DEBUG)
        handler.setFormatter(logging.Formatter("%(asctime)s %(name)s: %(message)s"))
    else:
        handler.setLevel(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def _config(arguments: Namespace) -> "Config":
    from bridge.config.lake import Config
    from bridge.config.toml import read_config

    if arguments.command == "prune" and (arguments.tables or not arguments.config):
        raise UsageError("prune needs a whole config.", "Pass --config, and name no table.")
    if not arguments.config:
        return Config(tables=tuple(_named_tables(arguments)), is_selection=True)
    config = read_config(arguments.config, _given_options(arguments), may_be_empty=bool(arguments.tables))
    if not arguments.tables:
        return config
    return config.select(
        arguments.tables,
        even_if_excluded=arguments.command in ("unregister", "gc"),
        may_come_later=arguments.command in ("watch", "serve"),
    )


def _config_of_locations(arguments: Namespace) -> "Config":
    from bridge.serve.config import config_of_locations

    if not arguments.tables:
        raise UsageError("No location was named.", "Give the path or URL above your tables, or --config bridge.toml.")
    return config_of_locations(arguments.tables, _given_options(arguments))


def _named_tables(arguments: Namespace) -> list[Options]:
    if not arguments.tables:
        raise UsageError("No table was named.", "Give a path or URL, or --config bridge.toml.")
    return [parse_options(table, _given_options(arguments)) for table in arguments.tables]


def _given_options(arguments: Namespace) -> dict[str, Any]:
    given = {key: value for key, value in vars(arguments).items() if key in OPTIONS and value is not None}
    for key in given.keys() & {"storage_options", "output_storage_options", "catalog_options"}:
        if not all("=" in pair for pair in given[key]):
            raise UsageError(f"--{key.replace('_', '-')} takes KEY=VALUE.")
        given[key] = dict(pair.split("=", 1) for pair in given[key])
    return given
