"""Hold the metrics that we publish against the footers that a run opens, and correct them from those footers."""

import json
import threading
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

import pyarrow as pa
from msgspec import Struct, structs

from bridge.datafiles.parquet.footer import Footer, Node
from bridge.datafiles.parquet.statistics import ColumnStatistics, column_statistics
from bridge.datafiles.readers import ReadSchema
from bridge.delta.actions import DataFile
from bridge.delta.epoch import EPOCH
from bridge.delta.schema import Field, FieldPath, decimal_size
from bridge.delta.statistics_columns import nested_by_path
from bridge.formats.iceberg.bounds import type_in_log
from bridge.formats.iceberg.metrics import MetricsColumn, metrics_of, parse_statistics

FileMetrics = Mapping[int, Sequence[Any]]
"""Gives one file's NULL count, lower bound and upper bound by field id. Any of the three may be None."""

_FILES_AT_A_TIME = 1024
_COMPARED_BYTES = 32
"""Texts are compared this far, since a footer may cut its bounds short too."""
_LEAVES_OUT_LONG_BOUNDS = "parquet-cpp"
"""pyarrow signs with this name. It omits bounds of over 4 KiB, and its users log those of the other row groups."""


class _OpenedFile(Struct, frozen=True, kw_only=True):
    file: DataFile
    rows: int
    columns: dict[int, ColumnStatistics]


class StatisticsCheck:
    """Collects footers from any thread. Call `finish` before asking for results."""

    def __init__(self, schema: ReadSchema, columns: Sequence[MetricsColumn], *, prefers_footers: bool) -> None:
        self._schema, self.columns, self._prefers_footers = schema, columns, prefers_footers
        self._mutex = threading.Lock()
        self._waiting: list[_OpenedFile] = []
        self._corrections: dict[str, str] = {}
        self.doubted: set[int] = set()
        """Holds the ids of the columns whose logged statistics may be wrong in a file that was not opened."""

    def note(self, file: DataFile, footer: Footer) -> None:
        opened = _OpenedFile(file=file, rows=footer.rows, columns=self._read(footer))
        with self._mutex:
            if footer.writer.startswith(_LEAVES_OUT_LONG_BOUNDS) and '"maxValues"' in (file.statistics or ""):
                self._doubt_type("string")
            self._waiting.append(opened)
            if len(self._waiting) == _FILES_AT_A_TIME:
                self.finish()

    def finish(self) -> None:
        waiting, self._waiting = self._waiting, []
        for opened, metrics in zip(waiting, self._logged_metrics(waiting), strict=True):
            unproven, contradicted = self._faults(opened.columns, metrics, opened.file.deletion_vector is not None)
            self.doubted.update(column.id for column in unproven)
            for column in contradicted:  # A writer's fault goes with the type, as a rule.
                self._doubt_type(column.type)
            if unproven or contradicted or self._prefers_footers:
                self._corrections[opened.file.path] = self._as_logged(opened)

    def corrected(self, file: DataFile) -> DataFile:
        """Return the file with the statistics of its footer, if those should replace the log's."""
        statistics = self._corrections.get(file.path)
        return structs.replace(file, statistics=statistics) if statistics else file

    def columns_at_fault(self, footer: Footer, published: FileMetrics, *, has_vector: bool) -> list[MetricsColumn]:
        """Return the columns whose published metrics the file's footer does not bear out."""
        unproven, contradicted = self._faults(self._read(footer), published, has_vector)
        return [*unproven, *contradicted]

    def _doubt_type(self, kind: str) -> None:
        self.doubted.update(column.id for column in self.columns if _family(column.type) == _family(kind))

    def _read(self, footer: Footer) -> dict[int, ColumnStatistics]:
        found = {}
        for column in self.columns:
            if node := self._find(column.fields, footer.root):
                found[column.id] = column_statistics(footer, node, str(column.fields[-1].type))
        return found

    def _find(self, fields: Sequence[Field], node: Node) -> Node | None:
        for field in fields:
            (positions,) = self._schema.match([field], [(child.name, child.field_id) for child in node.children])
            if not positions or node.children[positions[0]].repeated:
                return None
            node = node.children[positions[0]]
        return node if node.physical else None

    def _logged_metrics(self, files: Sequence[_OpenedFile]) -> list[FileMetrics]:
        """Return what the log's statistics would make us publish for each file."""
        by_file: list[dict[int, Sequence[Any]]] = [{} for _ in files]
        if not files:
            return []
        statistics = parse_statistics(pa.array([one.file.statistics for one in files], pa.string()), self.columns)
        has_vector = pa.array([one.file.deletion_vector is not None for one in files])
        metrics = metrics_of(statistics, self.columns, pa.array([one.rows for one in files]), has_vector)
        absent = pa.nulls(len(files))
        for number in metrics.nulls:
            arrays = [kind.get(number, absent).to_pylist() for kind in (metrics.nulls, metrics.lower, metrics.upper)]
            for file_metrics, *values in zip(by_file, *arrays, strict=True):
                file_metrics[number] = values
        return list(by_file)

    def _faults(
        self, footer: Mapping[int, ColumnStatistics], metrics: FileMetrics, has_vector: bool
    ) -> tuple[list[MetricsColumn], list[MetricsColumn]]:
        """Return the columns whose bounds may cover only some row groups, and those that the footer contradicts."""
        unproven, contradicted = [], []
        for column in self.columns:
            if column.id not in footer or column.id not in metrics:
                continue
            found, (nulls, lower, upper) = footer[column.id], metrics[column.id]
            has_bounds = lower is not None and found.minimum is not None
            miscounts = None not in (nulls, found.nulls) and nulls != found.nulls
            if has_bounds and found.is_partial:
                unproven.append(column)
            elif has_vector:
                continue  # Its statistics may rightly be those of the live rows alone.
            elif miscounts or (has_bounds and not _covers(column.type, lower, upper, found)):
                contradicted.append(column)
        return unproven, contradicted

    def _as_logged(self, opened: _OpenedFile) -> str:
        """Return a footer's statistics as the JSON that a sound writer would have logged."""
        logged: dict[FieldPath, Any] = {("numRecords",): opened.rows}
        for column in self.columns:
            found = opened.columns.get(column.id, ColumnStatistics())
            logged["nullCount", *column.path] = found.nulls
            if found.minimum is not None and not found.is_partial and type_in_log(column.type):
                logged["minValues", *column.path] = _as_json(column.type, found.minimum)
                logged["maxValues", *column.path] = _as_json(column.type, found.maximum)
        return json.dumps(nested_by_path(logged), separators=(",", ":"))


def _family(kind: str) -> str:
    return kind.partition("(")[0].removesuffix("tz")


def _covers(kind: str, lower: Any, upper: Any, found: ColumnStatistics) -> bool:
    minimum, maximum = found.minimum, found.maximum
    if kind == "string":
        lower, upper, minimum, maximum = (text[:_COMPARED_BYTES] for text in (lower, upper, minimum, maximum))
    elif kind.startswith("decimal("):
        minimum, maximum = (number.scaleb(decimal_size(kind)[1]) for number in (minimum, maximum))
    return bool(lower <= minimum and maximum <= upper)


def _as_json(kind: str, bound: Any) -> Any:
    try:
        if kind == "string":
            return bound[: 8 * _COMPARED_BYTES].decode(errors="replace")
        if kind == "date":
            return (EPOCH + timedelta(days=bound)).date().isoformat()
        if kind.startswith("timestamp"):
            return (EPOCH + timedelta(microseconds=bound)).replace(tzinfo=None).isoformat()
    except OverflowError:
        return None
    return float(bound) if kind.startswith("decimal(") else bound
