"""The command line's grammar. argparse, because a hook starts us after every commit and typer takes 70 ms to load."""

import argparse
import sys
from typing import Any, NoReturn

from bridge import __version__
from bridge.errors import UsageError, did_you_mean
from bridge.options import ENGINE_NAMES, parse_duration

_SWITCH: dict[str, Any] = {"action": "store_true"}
_REMEMBERED: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
_SECONDS: dict[str, Any] = {"type": parse_duration, "metavar": "SECONDS"}

_FLAGS: dict[str, tuple[str, dict[str, Any]]] = {
    "config": ("read tables and options from this bridge.toml", {"metavar": "FILE"}),
    "json": ("print one JSON object a line", _SWITCH),
    "full": ("read the whole log and check every manifest", _SWITCH),
    "dry-run": ("say what would change, and change nothing", _SWITCH),
    "files": ("also check that every data file exists", _SWITCH),
    "trino": ("also compare row counts with a Trino or Presto: http://USER@HOST:PORT/CATALOG", {"metavar": "URL"}),
    "limit": ("show only the newest N commits", {"type": int, "metavar": "N"}),
    "retain": (
        "keep a copy this long after its last use (default: 7d)",
        {**_SECONDS, "metavar": "TIME", "default": "7d"},
    ),
    "interval": ("time between looks at each table (default: 5; with --queue, no polling)", _SECONDS),
    "check-every": ("time between full checks of each table (default: 1h)", {**_SECONDS, "default": "1h"}),
    "discover-every": ("time between searches for new tables (default: 30)", {**_SECONDS, "default": "30"}),
    "queue": ("read S3 events from this SQS queue", {"metavar": "URL"}),
    "metrics-port": ("serve /metrics and /healthz on this port", {"type": int, "metavar": "N"}),
    "metrics-host": (
        "the address for --metrics-port (default: 127.0.0.1)",
        {"default": "127.0.0.1", "metavar": "HOST"},
    ),
    "output": ("where our two folders go (default: the table's folder)", {"metavar": "URL"}),
    "read-as": ("the table's URL as the engines see it", {"metavar": "URL"}),
    "engine": (f"add this engine's restrictions: {', '.join(ENGINE_NAMES)}; may repeat", {"action": "append"}),
    "skip-column": ("leave out a column; may repeat", {"action": "append", "metavar": "COLUMN"}),
    "rewrite": ("allow corrected copies of files that an engine would misread", _REMEMBERED),
    "view": ("serve mapped columns through a view, with no copies", _REMEMBERED),
    "atomic": ("switch all partitions at once, through a view", _REMEMBERED),
    "version": ("publish this past version; needs --output", {"metavar": "N"}),
    "timestamp": ("publish the table as it was then (UTC unless stated); needs --output", {"metavar": "TIME"}),
    "scheduler": ("make copies on this Dask cluster", {"metavar": "ADDRESS"}),
    "name": ("the table's name in the catalog", {"metavar": "DB.TABLE"}),
    "catalog": ("glue, thrift://HOST:PORT or snowflake://CONNECTION", {}),
    "catalog-id": ("the AWS account that owns the Glue catalog", {"metavar": "ID"}),
    "adopt": ("take over a symlink table that we did not make", {"action": "store_const", "const": True}),
    "grace": ("with --atomic, how long queries may still use the old side (default: 60s)", {"metavar": "TIME"}),
    "view-catalog": ("the engine's name for the catalog, for views (default: hive)", {"metavar": "NAME"}),
    "iam-role": ("Redshift's role for the external schema", {"metavar": "ARN"}),
    "storage-integration": ("Snowflake's storage integration for the stages", {"metavar": "NAME"}),
    "templates": ("a folder of templates that override ours", {"metavar": "DIR"}),
    "storage-options": ("a setting for the store; may repeat", {"action": "append", "metavar": "KEY=VALUE"}),
}

_PLACE = "output read-as storage-options"
_SHAPE = f"{_PLACE} engine skip-column rewrite view atomic version timestamp"
_TABLE = f"{_SHAPE} name catalog catalog-id adopt grace view-catalog scheduler storage-integration templates"
_EVENTS = "s3://lake/events"

# Each command's job, example, own flags and table options.
_COMMANDS = {
    "regenerate": (
        "Bring the manifests, and the catalog if one is named, up to date.",
        _EVENTS,
        "json full dry-run",
        _TABLE,
    ),
    "register": (
        "The same, with --catalog defaulting to glue.",
        f"{_EVENTS} --name lake.events",
        "json full dry-run",
        _TABLE,
    ),
    "unregister": (
        "Drop what register made in the catalog. Deletes no file.",
        f"{_EVENTS} --name lake.events",
        "json dry-run",
        f"{_PLACE} name catalog catalog-id",
    ),
    "ddl": (
        "Print the SQL that defines the table in an engine.",
        f"{_EVENTS} --engine athena --name lake.events",
        "",
        f"{_SHAPE} name iam-role storage-integration templates",
    ),
    "verify": (
        "Compare manifests and catalog with the log. Writes nothing.",
        f"{_EVENTS} --files",
        "json files trino",
        _TABLE,
    ),
    "status": ("Show versions, lag, size, and what an engine would trip over.", _EVENTS, "json", _TABLE),
    "history": (
        "List the commits, newest first, with the published one marked.",
        f"{_EVENTS} --limit 10",
        "json limit",
        _PLACE,
    ),
    "watch": (
        "Follow commits until stopped.",
        f"{_EVENTS} --interval 2",
        "json interval check-every discover-every queue metrics-port metrics-host",
        _TABLE,
    ),
    "gc": (
        "Delete our own copies that no manifest has named for a while.",
        f"{_EVENTS} --retain 2d",
        "json dry-run retain",
        _PLACE,
    ),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}.", f"See: {self.prog} --help")


def parse_arguments(words: list[str]) -> argparse.Namespace:
    command = words[0] if words else ""
    if command in _COMMANDS:  # Building all nine parsers would be a tenth of a one-commit run.
        parser = _Parser(**_texts(command), prog=f"delta-bridge {command}")
        _add_flags(parser, command)
        arguments, unknown = parser.parse_known_intermixed_args(words[1:])
        if unknown:
            flag = unknown[0].partition("=")[0]
            raise UsageError(
                f"{command} has no option {flag}.", did_you_mean(flag, [f"--{f}" for f in _flags_of(command)])
            )
        return arguments
    if command and not command.startswith("-") and command != "completion":
        raise UsageError(f"Unknown command {command!r}.", did_you_mean(command, _COMMANDS))
    parser = whole_parser()
    if not words:
        parser.print_help(sys.stderr)
        raise SystemExit(UsageError.exit_status)
    return parser.parse_args(words)


def whole_parser() -> _Parser:
    parser = _Parser(
        prog="delta-bridge",
        description="Keep Delta Lake tables queryable from Presto, Trino, Athena, Redshift Spectrum and Snowflake.",
        epilog="exit status: 0 done, 1 failed or drift found, 2 wrong usage, 3 refused",
    )
    parser.add_argument("--version", action="version", version=f"delta-bridge {__version__}")
    commands = parser.add_subparsers(required=True, dest="command", metavar="COMMAND")
    for command, (job, *_) in _COMMANDS.items():
        _add_flags(commands.add_parser(command, help=job, **_texts(command)), command)
    job, example = "Print a completion script for your shell.", 'example:\n  eval "$(delta-bridge completion bash)"'
    completion = commands.add_parser(
        "completion", help=job, description=job, epilog=example, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    completion.add_argument("shell", choices=["bash", "zsh", "tcsh"])
    return parser


def _texts(command: str) -> dict[str, Any]:
    job, example, _, _ = _COMMANDS[command]
    return {
        "usage": "%(prog)s [options] TABLE...",
        "description": job,
        "epilog": f"example:\n  delta-bridge {command} {example}",
        "formatter_class": argparse.RawDescriptionHelpFormatter,
        "allow_abbrev": False,  # An abbreviation would break when a later release adds a flag.
    }


def _flags_of(command: str) -> list[str]:
    return ["config", *" ".join(_COMMANDS[command][2:]).split()]


def _add_flags(parser: argparse.ArgumentParser, command: str) -> None:
    parser.set_defaults(command=command)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help="a table's path or URL")
    table_options = parser.add_argument_group("table options")
    for flag in _flags_of(command):
        text, settings = _FLAGS[flag]
        group = table_options if flag in _COMMANDS[command][3].split() else parser
        group.add_argument(f"--{flag}", help=text, **settings)
