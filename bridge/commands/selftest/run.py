"""Run the cases in a scratch folder and a scratch database, and then delete both."""

import os
import re
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from datetime import date, datetime
from decimal import Decimal
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from bridge.catalogs.registry import open_catalog
from bridge.commands.clients.client import QueryClient, Row, shortened
from bridge.commands.selftest.cases import CASES, Case, Value
from bridge.commands.selftest.writer import Writer
from bridge.commands.sync import sync
from bridge.commands.unregister import unregister
from bridge.config.options import Options
from bridge.config.parsers import FORMAT_NAMES, Name
from bridge.errors import CatalogError, Refused
from bridge.storage.registry import open_store


class Verdict(Struct, frozen=True, kw_only=True):
    case: str
    format: str
    result: Literal["right", "refused", "wrong", "not asked"]
    detail: str = ""


class SelfTest:
    def __init__(self, options: Options, connect: Callable[[Options], QueryClient]) -> None:
        """Choose a scratch folder below `options.table`, and a database. Create nothing yet."""
        self.database = f"delta_bridge_selftest_{os.urandom(4).hex()}"
        self.folder = options.table.child(self.database)
        self.formats = [options.format] if options.format else list(FORMAT_NAMES)
        self.tables = sum(format in case.formats for case in CASES for format in self.formats)
        self._options = options
        self._connect = connect
        self._is_in_use = False

    def run(self) -> Generator[Verdict, None, None]:
        """Yield a verdict for each case and format. Clean up once the iterator is closed or exhausted."""
        with ExitStack() as stack:
            clients = {
                format: stack.enter_context(closing(self._connect(replace(self._options, format=format))))
                for format in self.formats
            }
            first = clients[self.formats[0]]
            first.query("SELECT 1")  # An engine that cannot be reached is an error, and not fifty wrong answers.
            catalog = stack.enter_context(closing(open_catalog(self._options)))
            stack.callback(self._delete_files)
            stack.callback(catalog.drop_database, self.database)
            stack.callback(self._forget_database, first)
            for number, case in enumerate(CASES):
                for format in self.formats:
                    if format not in case.formats:
                        continue
                    options = self._options_for(f"case_{number}_{format}", format, case)
                    stack.callback(unregister, options)
                    yield self._try(case, options, clients[format])

    def _options_for(self, name: str, format: str, case: Case) -> Options:
        options = self._options
        table = self.folder.child(name)
        return replace(
            options,
            table=table,
            output=table,
            name=Name(database=self.database, table=name),
            format=format,
            rewrite=case.rewrite,
            read_as=options.read_as and f"{options.read_as}/{self.database}/{name}",
        )

    def _try(self, case: Case, options: Options, client: QueryClient) -> Verdict:
        verdict = Verdict(case=case.title, format=options.format, result="right")
        try:
            warnings = _publish(case, options)
        except Refused as refusal:
            return replace(verdict, result="refused", detail=refusal.cause)
        except CatalogError as error:
            if not self._is_in_use:  # No table has been registered yet, so the fault need not be this table's.
                raise
            return replace(verdict, result="wrong", detail=error.cause)
        if not self._is_in_use:
            self._is_in_use = True
            client.use_database(self.database)
        assert options.name
        try:
            fault = _ask(client, options.name, case)
        except CatalogError as error:
            if "engine_limit" in warnings:  # The query failed, as we had warned that it might.
                return replace(verdict, result="refused", detail=f"{warnings['engine_limit']} {error.cause}")
            fault = error.cause
        if fault is None:
            return replace(verdict, result="not asked", detail="This engine has no expression for it.")
        if fault and "cuts_long_text" in warnings:
            return replace(verdict, result="refused", detail=f"{warnings['cuts_long_text']} {fault}")
        return replace(verdict, result="wrong", detail=fault) if fault else verdict

    def _forget_database(self, client: QueryClient) -> None:
        if self._is_in_use:
            client.forget_database(self.database)

    def _delete_files(self) -> None:
        """Delete the scratch folder. Its name is new and random, so every file in it is ours."""
        store = open_store(self._options.table, self._options.storage_options)
        store.delete([file.key for file in store.walk(self.database)])
        store.remove_empty_folders(self.database)


def _publish(case: Case, options: Options) -> dict[str, str]:
    """Write the table, with a sync after each commit. Return the first warning of each code."""
    writer = Writer(open_store(options.table, options.storage_options))
    warnings: dict[str, str] = {}
    for _ in case.write(writer):
        writer.commit()
        result = sync(options)[0]
        for code, text in zip(result.warning_codes, result.warnings, strict=True):
            warnings.setdefault(code, text)
    return warnings


def _ask(client: QueryClient, name: Name, case: Case) -> str | None:
    """Return what is wrong with the engine's rows: the empty string if nothing, or None if they cannot be queried."""
    table = client.table(name)
    values = [_expression(value, client) for value in case.selected]
    join = ""
    last = case.selected[-1]
    if last.is_only_element and (joined := client.joined_element(last.names[0], is_map=isinstance(last.key, str))):
        values[-1], join = joined
    if None in values:
        return None
    sql = f"SELECT {', '.join(map(str, values))} FROM {table} AS t{join}"
    fault = _difference(case.selected, case.rows, client.query(sql))
    if case.filter and not fault:
        fault = _difference(case.selected, case.rows[:1], client.query(f"{sql} WHERE {values[-1]} {case.filter}"))
        return fault and f"{fault} That is under the filter {case.filter}."
    return fault


def _expression(value: Value, client: QueryClient) -> str | None:
    if value.key is not None:
        return client.element(value.names[0], value.key, value.type)
    column = client.column(value.names, value.type)
    return client.hex(column) if value.type == "binary" else column


def _difference(selected: Sequence[Value], expected: Sequence[Sequence[Any]], rows: Sequence[Row]) -> str:
    """Describe how the engine's rows differ from the expected rows, or return the empty string."""
    found = Counter(tuple(_parse(value.type, text) for value, text in zip(selected, row, strict=True)) for row in rows)
    wanted = Counter(map(tuple, expected))
    if found == wanted:
        return ""
    missing = [list(map(shortened, row)) for row in (wanted - found).elements()]
    extra = [list(map(shortened, row)) for row in (found - wanted).elements()]
    return f"It lacks the rows {missing}, and has {extra}."


def _parse(kind: str, text: str | None) -> Any:
    """Return the value that a text stands for, or the text itself if it is no value of the type."""
    parsers: dict[str, Callable[[str], Any]] = {
        "string": str,
        "binary": bytes.fromhex,
        "boolean": {"true": True, "false": False}.__getitem__,
        "float": float,
        "double": float,
        "date": date.fromisoformat,
        "timestamp": lambda text: datetime.fromisoformat(re.sub(r"( UTC|\+00(:00)?)$", "", text)),
    }
    try:
        return None if text is None else parsers.get(kind.removesuffix("_ntz"), Decimal)(text)
    except (ArithmeticError, KeyError, ValueError):
        return text
