"""Take an update's files through the resolver, and again with more care if the log's statistics prove doubtful."""

from collections.abc import Callable
from typing import TypeVar

from bridge.datafiles.resolver import FileResolver
from bridge.delta.update import NeedsEveryFooter
from bridge.errors import Notice
from bridge.formats.iceberg.entries import EntryEncoder
from bridge.formats.iceberg.field_ids import FieldIds
from bridge.formats.iceberg.statistics_check import StatisticsCheck

T = TypeVar("T")

FOOTERS_OPENED_IN_DOUBT = 1000
"""If the log's statistics are in doubt, a run on up to this many files opens them all. A larger one publishes none."""


class FileChecks:
    """Tells the encoder which columns may have metrics, and the field ids which other fields the files hold."""

    def __init__(
        self,
        resolver: FileResolver,
        statistics: StatisticsCheck,
        encoder: EntryEncoder,
        ids: FieldIds,
        *,
        doubted_before: set[int],
        is_full_run: bool,
    ) -> None:
        self._resolver, self._statistics, self._encoder, self._ids = resolver, statistics, encoder, ids
        self._doubted_before, self._is_full_run = doubted_before, is_full_run
        self._all_columns = encoder.columns
        self._warnings: list[Notice] = []

    @property
    def doubted(self) -> set[int]:
        """Return the ids of the columns whose logged statistics may be wrong in a file that we have not opened."""
        has_seen_all = self._is_full_run and self._resolver.inspects_every_file
        return self._statistics.doubted if has_seen_all else self._statistics.doubted | self._doubted_before

    def run(self, go_through: Callable[[], tuple[T, int]]) -> T:
        """Call `go_through`, which passes every file to the resolver and returns a result and the number of files."""
        self._leave_out_doubted_columns()
        result, files = go_through()
        self._check_sample()
        if self._resolver.inspects_every_file or not (self.doubted and self._all_columns):
            return result
        if files > FOOTERS_OPENED_IN_DOUBT:
            has_changed = self._leave_out_doubted_columns()
            return go_through()[0] if has_changed else result
        self._resolver.inspects_every_file = True
        self._leave_out_doubted_columns()
        result, _ = go_through()
        self._check_sample()
        if self._resolver.found_misread_files and not self._is_full_run:
            raise NeedsEveryFooter("a new data file is at fault")
        return result

    def warnings(self) -> list[Notice]:
        left_out = [repr(column.name) for column in self._all_columns if column not in self._encoder.columns]
        if not left_out:
            return self._warnings
        text = (
            "A footer shows that the log's statistics may be wrong, so engines cannot skip files by these columns:"
            f" {', '.join(left_out)}. --statistics footers takes them from every footer."
        )
        return [*self._warnings, Notice(code="bounds_dropped", text=text)]

    def _check_sample(self) -> None:
        self._warnings = self._resolver.finish()
        self._statistics.finish()
        self._ids.add_extra_fields(self._resolver.extra_fields)

    def _leave_out_doubted_columns(self) -> bool:
        """Publish a doubted column's metrics only if every footer is opened. Tell whether that changes anything."""
        before = len(self._encoder.columns)
        doubted = set() if self._resolver.inspects_every_file else self.doubted
        self._encoder.columns = [column for column in self._all_columns if column.id not in doubted]
        return len(self._encoder.columns) != before
