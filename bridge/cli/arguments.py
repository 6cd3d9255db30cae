"""Define the command line's grammar. We use argparse, which loads quickly, since a hook starts us at each commit."""

import argparse
import sys
from collections.abc import Mapping
from typing import Any, NoReturn

from msgspec import Struct

from bridge import __version__
from bridge.config.options import OPTIONS
from bridge.config.parsers import duration
from bridge.errors import UsageError, did_you_mean

_EVENTS = "s3://lake/events"
_ENGINE_FLAGS = ("trino", "athena", "redshift", "snowflake")
_SELFTEST_OPTIONS = (
    "engine", "format", "read_as", "catalog", "catalog_id", "iam_role", "storage_integration", "external_volume",
    "volume_url", "catalog_integration", "templates", "storage_options", "catalog_options",
)  # fmt: skip

# These flags are not table options. Each has the keywords that `add_argument` takes.
_FLAGS: dict[str, dict[str, Any]] = {
    "help": {"help": "show this help", "action": "help"},
    "verbose": {"help": "log each decision, wait, retry and fallback", "action": "store_true"},
    "config": {"help": "read tables and options from this bridge.toml", "metavar": "FILE"},
    "json": {"help": "print one JSON object a line", "action": "store_true"},
    "full": {"help": "read the whole log, and check every file that we published", "action": "store_true"},
    "switch-format": {"help": "move the name to --format, and retire the old format's files", "action": "store_true"},
    "check": {"help": "exit with 1 unless every table is current", "action": "store_true"},
    "purge": {"help": "also delete our manifests, metadata, copies and state", "action": "store_true"},
    "prune": {"help": "drop a catalog entry when its table is gone, excluded or renamed", "action": "store_true"},
    "dry-run": {"help": "say what would change, and change nothing", "action": "store_true"},
    "files": {"help": "open every data file, and not just a sample of them", "action": "store_true"},
    "trino": {"help": "ask a Trino or a Presto: http://USER@HOST:PORT/CATALOG", "metavar": "URL"},
    "athena": {"help": "ask Athena, in this workgroup", "metavar": "WORKGROUP"},
    "redshift": {
        "help": "ask Redshift, through its Data API; add /DATABASE unless it is dev",
        "metavar": "WORKGROUP_OR_CLUSTER",
    },
    "snowflake": {"help": "ask Snowflake, by this connection of connections.toml", "metavar": "CONNECTION"},
    "iceberg-catalog": {
        "help": "Trino's or Presto's catalog for Iceberg (default: iceberg)",
        "metavar": "NAME",
        "default": "iceberg",
    },
    "limit": {"help": "show only the newest N commits", "type": int, "metavar": "N"},
    "interval": {
        "help": "how often to look for new commits (default: 5s, and never with --queue)",
        "type": duration,
        "metavar": "TIME",
    },
    "check-every": {
        "help": "how often to check each table in full (default: 1h)",
        "type": duration,
        "metavar": "TIME",
        "default": "1h",
    },
    "discover-every": {
        "help": "how often to search for new tables (default: 45s)",
        "type": duration,
        "metavar": "TIME",
        "default": "45",
    },
    "queue": {"help": "the SQS queue that gets the bucket's S3 events", "metavar": "URL"},
    "metrics-port": {"help": "serve /metrics and /healthz on this port", "type": int, "metavar": "N"},
    "metrics-host": {
        "help": "the address for --metrics-port (default: 127.0.0.1)",
        "metavar": "HOST",
        "default": "127.0.0.1",
    },
    "for": {
        "help": "whose policy to print: Delta Bridge's, a query engine's, or the bucket's",
        "choices": ["bridge", "engine", "bucket"],
        "type": str.lower,
        "dest": "audience",
        "default": "bridge",
    },
    "kms-key": {"help": "a KMS key that encrypts the bucket; may repeat", "action": "append", "metavar": "ARN"},
    "writer": {
        "help": "with --for bucket, a role that may still write, such as Delta Bridge's own; may repeat",
        "action": "append",
        "metavar": "ARN",
    },
    "host": {
        "help": "the address to listen on (default: 127.0.0.1); any but loopback needs --token-file",
        "default": "127.0.0.1",
    },
    "port": {"help": "the port to listen on (default: 8181)", "type": int, "metavar": "N", "default": 8181},
    "token-file": {"help": "answer only clients that send the token in this file", "metavar": "FILE"},
    "tls-cert": {"help": "serve HTTPS, with the certificate in this PEM file", "metavar": "FILE"},
    "tls-key": {"help": "the PEM file with that certificate's key", "metavar": "FILE"},
}
_HELP_GROUPS = {
    "most used": (
        "config", "name", "catalog", "format", "output", "engine", "for", "switch-format", "dry-run", "check", "purge",
        "interval", "host", "port", "limit",
    ),
    "how closely to look": ("full", "files"),
    "which engine to ask": (*_ENGINE_FLAGS, "iceberg-catalog"),
    "security": ("token-file", "tls-cert", "tls-key", "kms-key", "writer"),
    "following a lake": ("queue", "prune", "metrics-port", "metrics-host", "check-every", "discover-every"),
    "what is published": ("skip-column", "rewrite", "statistics", "version", "timestamp", "adopt"),
    "how long old files stay": ("retain", "max-snapshots"),
    "for engines that cannot read Iceberg": ("view", "atomic", "grace", "view-catalog"),
    "for Snowflake and Redshift": (
        "storage-integration", "external-volume", "volume-url", "catalog-integration", "iam-role", "templates",
    ),
    "reaching the store and the catalog": (
        "storage-options", "output-storage-options", "catalog-options", "catalog-id", "read-as", "scheduler",
    ),
    "what is printed": ("json", "verbose", "help"),
}  # fmt: skip
"""`--help` shows a command's flags in these groups, in this order."""
_HELP_IN_SERVE = {
    "format": "iceberg, which is all that it serves",
    "output": "write each table's metadata below this prefix (default: in the table's folder)",
    "name": "a pattern for the names (default: {database}.{table})",
}
_OPTION_ACTIONS: Mapping[str, Mapping[str, Any]] = {
    "value": {},
    "repeated": {"action": "append"},
    "on": {"action": "store_const", "const": True},
    "on or off": {"action": argparse.BooleanOptionalAction},
}


class _Command(Struct, frozen=True, kw_only=True):
    job: str
    example: str
    flags: tuple[str, ...]
    """These are the command's own flags. Each table option says in `Options` which commands have it."""
    operand: tuple[str, str] = (
        "TABLE...",
        "a table's path or URL, or its name or a glob such as 'sales.*' in the config",
    )
    """This says what follows the command, and gives its help."""


_COMMANDS = {
    "serve": _Command(
        job="Run an Iceberg REST catalog that syncs a table whenever an engine loads it.",
        example="s3://lake/warehouse --output s3://lake/bridge",
        flags=("json", "host", "port", "token-file", "tls-cert", "tls-key", "check-every", "discover-every"),
        operand=("LOCATION...", "a table's path or URL, or the one above your tables"),
    ),
    "regenerate": _Command(
        job="Publish a table's latest version, and update its catalog entry if it has one.",
        example=_EVENTS,
        flags=("json", "full", "files", "dry-run", "switch-format"),
    ),
    "register": _Command(
        job="Publish a table, and create or update its entry in Glue or another catalog.",
        example=f"{_EVENTS} --name lake.events",
        flags=("json", "full", "files", "dry-run", "switch-format"),
    ),
    "unregister": _Command(
        job="Drop a table's catalog entry. With --purge, delete our files too.",
        example=f"{_EVENTS} --name lake.events",
        flags=("json", "dry-run", "purge"),
    ),
    "prune": _Command(
        job="Drop our catalog entries whose table is gone, excluded or renamed.",
        example="--config bridge.toml --dry-run",
        flags=("json", "dry-run"),
    ),
    "ddl": _Command(
        job="Print the SQL that defines the table in an engine.",
        example=f"{_EVENTS} --engine athena --name lake.events",
        flags=(),
    ),
    "verify": _Command(
        job="Compare what is published with the Delta log, and write nothing.",
        example=f"{_EVENTS} --files",
        flags=("json", "files", *_ENGINE_FLAGS),
    ),
    "selftest": _Command(
        job="Write small tables in a scratch folder, ask an engine for their rows, and clean up.",
        example="s3://lake/scratch --engine athena --athena primary",
        flags=("json", "dry-run", *_ENGINE_FLAGS, "iceberg-catalog"),
        operand=("LOCATION", "a scratch folder that we may write in, and the engine can read"),
    ),
    "status": _Command(
        job="Show whether each table is current, and if not, why.",
        example="--config bridge.toml --check",
        flags=("json", "full", "check"),
    ),
    "history": _Command(
        job="List the commits, newest first, with the published one marked.",
        example=f"{_EVENTS} --limit 10",
        flags=("json", "limit"),
    ),
    "watch": _Command(
        job="Publish each new commit, until stopped.",
        example=f"{_EVENTS} --interval 2",
        flags=("json", "interval", "check-every", "discover-every", "prune", "queue", "metrics-port", "metrics-host"),
    ),
    "policy": _Command(
        job="Print the least AWS policy for the tables, as JSON.",
        example="--config bridge.toml --for bridge",
        flags=("for", "queue", "kms-key", "writer"),
    ),
    "gc": _Command(
        job="Delete our own copies and metadata that no query has needed for a while.",
        example=f"{_EVENTS} --retain 2d",
        flags=("json", "dry-run"),
    ),
}


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        """Fix the width. argparse makes a formatter for each flag, and would import `shutil` to find the width."""
        super().__init__(prog, width=100)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}.", f"See: {self.prog} --help")


def parse_arguments(words: list[str]) -> argparse.Namespace:
    if not words:
        full_parser().print_help(sys.stderr)
        raise SystemExit(UsageError.exit_status)
    if words[0] in ("-v", "--verbose") and len(words) > 1:
        words = [words[1], words[0], *words[2:]]
    command = words[0]
    if command.startswith("-") or command == "completion":
        return full_parser().parse_args(words)
    if command not in _COMMANDS:
        raise UsageError(f"Unknown command {command!r}.", did_you_mean(command, _COMMANDS))

    # Flags may come between tables, which argparse allows only in a parser with no subcommands.
    parser = _Parser(**_parser_settings(command), prog=f"delta-bridge {command}")
    flags = _add_arguments(parser, command)
    arguments, unknown = parser.parse_known_intermixed_args(words[1:])
    if unknown:
        flag = unknown[0].partition("=")[0]
        raise UsageError(f"{command} has no option {flag}.", did_you_mean(flag, flags))
    return arguments


def engine_addresses(arguments: argparse.Namespace) -> dict[str, str | None]:
    return {flag: getattr(arguments, flag) for flag in _ENGINE_FLAGS}


def full_parser() -> _Parser:
    """Return a parser with every command, for help and completion."""
    parser = _Parser(
        prog="delta-bridge",
        description="Keep Delta Lake tables queryable from Trino, Presto, Athena, Redshift Spectrum and Snowflake.",
        epilog="exit status: 0 done, 1 failed or drift found, 2 wrong usage, 3 refused",
    )
    parser.add_argument("--version", action="version", version=f"delta-bridge {__version__}")
    commands = parser.add_subparsers(required=True, dest="command", metavar="COMMAND")
    for name, command in _COMMANDS.items():
        _add_arguments(commands.add_parser(name, help=command.job, **_parser_settings(name)), name)
    job = "Print a completion script for your shell."
    example = 'example:\n  eval "$(delta-bridge completion bash)"'
    completion = commands.add_parser(
        "completion", help=job, description=job, epilog=example, formatter_class=_Formatter
    )
    completion.add_argument("shell", choices=["bash", "zsh", "tcsh"])
    return parser


def _parser_settings(command: str) -> dict[str, Any]:
    return {
        "usage": f"%(prog)s [options] {_COMMANDS[command].operand[0]}",
        "description": _COMMANDS[command].job,
        "epilog": f"example:\n  delta-bridge {command} {_COMMANDS[command].example}",
        "formatter_class": _Formatter,
        "add_help": False,
        "allow_abbrev": False,  # An abbreviation would break when a later release adds a flag.
    }


def _add_arguments(parser: argparse.ArgumentParser, command: str) -> list[str]:
    """Add a command's arguments to a parser, and return its flags."""
    parser.set_defaults(command=command)
    operand, its_help = _COMMANDS[command].operand
    parser.add_argument("tables", nargs="*", metavar=operand.rstrip("."), help=its_help)
    own = ["help", "verbose", *_COMMANDS[command].flags, *([] if command == "selftest" else ["config"])]
    settings = {name: _FLAGS[name] for name in own}
    for key, option in OPTIONS.items():
        if command in option.commands or (command == "selftest" and key in _SELFTEST_OPTIONS):
            metavar = {"metavar": option.metavar} if option.metavar else {}
            its_help = _HELP_IN_SERVE.get(key, option.help) if command == "serve" else option.help
            settings[key.replace("_", "-")] = {"help": its_help, **metavar, **_OPTION_ACTIONS[option.flag]}
    flags = [f"--{name}" for name in settings]
    for title, names in _HELP_GROUPS.items():
        group = parser.add_argument_group(title)  # argparse shows no empty group.
        for name in filter(settings.__contains__, names):
            short = [f"-{name[0]}"] if name in ("help", "verbose") else []
            group.add_argument(*short, f"--{name}", **settings.pop(name))
    assert not settings, f"{list(settings)} are in no group"
    return flags
