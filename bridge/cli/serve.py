"""Run the `serve` command, and tell the user how to connect to it."""

import math
import os
from argparse import Namespace
from collections.abc import Callable

from bridge.cli.following import log_line, obeying_signals
from bridge.cli.output import count, say
from bridge.commands.result import Attempt
from bridge.config.lake import Config
from bridge.errors import extra
from bridge.serve.config import ServedConfig
from bridge.serve.tokens import Tokens
from bridge.watcher.watcher import Schedule, Watcher

with extra("serve"):
    from bridge.serve.server import Address, answering, listen

_BACKGROUND_SYNCS = 8
"""Warm-up and checks work on so many tables at once, which leaves the processor to the loads."""


def serve(read: Callable[[], Config], arguments: Namespace) -> int:
    """Serve until a signal stops us. `read` reads the config, now and on each SIGHUP."""
    tokens = Tokens(arguments.token_file)

    def load() -> Config:
        tokens.reload()
        return ServedConfig.of(read())

    def report(attempt: Attempt) -> None:
        log_line(attempt, watcher, as_json=arguments.json)

    # A load syncs its table, so nothing is polled.
    schedule = Schedule(interval=math.inf, check_every=arguments.check_every, discover_every=arguments.discover_every)
    watcher = Watcher(load(), report, schedule, most_polls=_BACKGROUND_SYNCS)
    address = Address(
        host=arguments.host,
        port=arguments.port,
        has_token=arguments.token_file is not None,
        tls_cert=arguments.tls_cert and os.path.expanduser(arguments.tls_cert),
        tls_key=arguments.tls_key and os.path.expanduser(arguments.tls_key),
    )
    listener, url = listen(address)
    with listener, obeying_signals(watcher, load):
        watcher.watched.refresh()
        names = {str(options.name) for table in watcher.watched.tables.values() for options in table.table_configs}
        note = f"Serving {count(len(names), 'table')} at {url}"
        if arguments.json:
            log_line(Attempt(table="serve", note=note), watcher, as_json=True, url=url)
        else:
            say(f"{note}\n{_how_to_connect(url, min(names, default='DB.TABLE'), address.has_token)}")
        with answering(listener, address, tokens, watcher, report):
            watcher.run()
    return 0


def _how_to_connect(url: str, name: str, has_token: bool) -> str:
    trino = ["connector.name=iceberg", "iceberg.catalog.type=rest", f"iceberg.rest-catalog.uri={url}"]
    trino += ["iceberg.security=READ_ONLY"]
    trino += ["iceberg.rest-catalog.security=OAUTH2", "iceberg.rest-catalog.oauth2.token=YOUR_TOKEN"] * has_token
    for_duckdb = "TOKEN 'YOUR_TOKEN'" if has_token else "AUTHORIZATION_TYPE 'none'"
    for_pyiceberg = ', token="YOUR_TOKEN"' if has_token else ""
    clients = {
        "Trino, in etc/catalog/lake.properties": trino,
        "DuckDB": [f"ATTACH 'lake' AS lake (TYPE iceberg, ENDPOINT '{url}', {for_duckdb});"],
        "PyIceberg": [
            "from pyiceberg.catalog import load_catalog",
            f'catalog = load_catalog("lake", type="rest", uri="{url}"{for_pyiceberg})',
            f"rows = catalog.load_table({name!r}).scan().to_arrow_batch_reader().read_all()",
        ],
    }
    parts = ["\n    ".join([f"\n{title}:", *lines]) for title, lines in clients.items()]
    return "\n".join([*parts, "\nEach engine reads the files with its own credentials. Press Ctrl-C to stop.\n"])
