"""Sum up a run on many tables: how each ended, and each warning once, however many tables it is about."""

import re
from collections import Counter
from collections.abc import Sequence

from bridge.cli.output import count, say, warn
from bridge.config.options import Options

_WORST_FIRST = ("failed", "refused", "with drift")
_TABLES_NAMED = 3


class Tally:
    def __init__(self) -> None:
        self._outcomes: Counter[str] = Counter()
        self._warnings: dict[str, tuple[str, list[str]]] = {}
        """This holds each warning's first text and its tables, by the text that is left without the table's names."""

    def note(self, outcome: str) -> None:
        self._outcomes[outcome] += 1

    def note_warnings(self, options: Options, warnings: Sequence[str]) -> None:
        own_words = [options.output, options.table, *((options.name, *options.name.parts) if options.name else ())]
        longest_first = sorted(map(str, own_words), key=len, reverse=True)
        own = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, longest_first))})(?!\w)")
        for text in warnings:
            _, tables = self._warnings.setdefault(own.sub("", text), (text, []))
            tables.append(str(options.table))

    def print_warnings(self) -> None:
        for text, tables in self._warnings.values():
            first, *others = dict.fromkeys(tables)
            shown = ", ".join([*others[:_TABLES_NAMED], *(["..."] if len(others) > _TABLES_NAMED else [])])
            repeated = f" The same goes for {count(len(others), 'more table')}: {shown}" if others else ""
            warn(f"{first}: {text}{repeated}")

    def print_summary(self) -> None:
        troubles = [outcome for outcome in _WORST_FIRST if outcome in self._outcomes]
        outcomes = [*troubles, *sorted(self._outcomes.keys() - set(troubles))]
        parts = ", ".join(f"{self._outcomes[outcome]:,} {outcome}" for outcome in outcomes)
        say(f"{count(self._outcomes.total(), 'table')}: {parts}")
