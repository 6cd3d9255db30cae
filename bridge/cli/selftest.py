"""Run the `selftest` command, and print its verdicts."""

import sys
from argparse import Namespace
from collections import Counter
from contextlib import closing
from typing import Any

from msgspec.structs import asdict, replace

from bridge.cli.arguments import engine_addresses
from bridge.cli.output import print_json, say
from bridge.commands.clients.client import QueryClient
from bridge.commands.clients.registry import one_address, open_client
from bridge.commands.selftest.cases import CASES
from bridge.commands.selftest.run import SelfTest
from bridge.config.options import Options, parse_options
from bridge.errors import UsageError

_CLIENT_OF = {"athena": "athena", "presto": "trino", "redshift": "redshift", "snowflake": "snowflake", "trino": "trino"}


def selftest(given: dict[str, Any], arguments: Namespace) -> int:
    options = parse_options(arguments.tables[0], given | {"name": "selftest.table"}) if arguments.tables else None
    if options is None or len(arguments.tables) > 1 or len(options.engine) != 1:
        raise UsageError("selftest takes one location and one --engine.", "See: delta-bridge selftest --help")
    kind, address = _address(options, arguments)
    default_catalog = f"snowflake://{address.removeprefix('snowflake://')}" if kind == "snowflake" else "glue"
    catalog = options.catalog or default_catalog
    options = replace(options, catalog=catalog)

    def connect(options: Options) -> QueryClient:
        return open_client(kind, address, options, arguments.iceberg_catalog if options.format == "iceberg" else "")

    test = SelfTest(options, connect)
    schema = ", and an external schema of that name in Redshift" if kind == "redshift" else ""
    print(
        f"This creates {test.tables} small tables in {test.folder}, and the database {test.database} in"
        f" {catalog}{schema}. It removes them all at the end.",
        file=sys.stderr if arguments.json else sys.stdout,
        flush=True,
    )
    if arguments.dry_run:
        return 0

    results: Counter[str] = Counter()
    width = max(len(case.title) for case in CASES)
    with closing(test.run()) as verdicts:
        for verdict in verdicts:
            results[verdict.result] += 1
            if arguments.json:
                print_json(asdict(verdict) | {"outcome": "failed" if verdict.result == "wrong" else "unchanged"})
            else:
                say(f"{verdict.case:{width}}  {verdict.format:7}  {verdict.result:9}  {verdict.detail}".rstrip())
    if not arguments.json:
        say(", ".join(f"{results[result]} {result}" for result in ("right", "refused", "wrong")))
    return int(results["wrong"] > 0)


def _address(options: Options, arguments: Namespace) -> tuple[str, str]:
    if options.engine[0] not in _CLIENT_OF:
        raise UsageError(
            f"selftest cannot ask {options.engine[0]}.", f"Choose an engine from: {', '.join(_CLIENT_OF)}."
        )
    kind = _CLIENT_OF[options.engine[0]]
    usual = {"athena": "primary", "snowflake": options.catalog.partition("snowflake://")[2]}.get(kind)
    given = one_address(engine_addresses(arguments)) or (kind, usual)
    if given[0] != kind or not given[1]:
        raise UsageError(f"selftest needs the address of {options.engine[0].title()}.", f"Pass it as --{kind}.")
    return kind, given[1]
