"""Compare a running engine's counts and bounds in each partition with the log's statistics."""

import re
import struct
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date
from decimal import Decimal
from typing import Any

from msgspec import Struct

from bridge.commands.clients.client import QueryClient, shortened
from bridge.datafiles.parquet.reader import open_data_file
from bridge.delta.actions import DataFile
from bridge.delta.epoch import parse_microseconds
from bridge.delta.paths import resolve_path
from bridge.delta.schema import DataType, Field, leaves
from bridge.delta.statistics import FileStatistics
from bridge.delta.update import Snapshot
from bridge.engines.columns import Column, served_columns
from bridge.engines.partitions import NULL, PartitionFolders
from bridge.publication.publication import Publication
from bridge.threads import each

_COLUMNS_A_QUERY = 100
_UNCUT_BYTES = 30
"""Writers cut text to 32 characters or more, and then change the end of a maximum."""
_TRUSTED_CHARACTERS = 7
_RELATIVE_ERRORS = {"float": Decimal("1e-6"), "double": Decimal("1e-14"), "decimal": Decimal("1e-14")}


class Expectation:
    """An expectation holds what the log's statistics allow an engine to answer for one column of one partition.

    Statistics may be missing for some files, are cut short for text and timestamps, and still count the rows that a
    deletion vector has removed. So each figure is a range, and only an answer outside it is a fault.
    """

    def __init__(self, delta_type: str, physical_path: Sequence[str]) -> None:
        self._type = delta_type.partition("(")[0]
        self._path = physical_path
        self._fewest_nulls = self._most_nulls = 0
        self._bounds: list[tuple[Any, Any]] = []
        """This list holds each file's minimum and maximum."""
        self._attained: list[tuple[Any, Any]] = []
        """These bounds are of the files that have lost no row, so the engine must reach them."""
        self._all_bounds_known = True

    def add_file(self, statistics: FileStatistics, rows: int, deleted_rows: int) -> None:
        live = rows - deleted_rows
        nulls = statistics.nulls(self._path)
        if nulls is None:
            self._most_nulls += live
        else:
            self._fewest_nulls += max(nulls - deleted_rows, 0)
            self._most_nulls += min(nulls, live)
        if nulls == rows or not live:
            return
        bounds = self._parse(statistics.minimum(self._path)), self._parse(statistics.maximum(self._path))
        if None in bounds:
            self._all_bounds_known = False
            return
        self._bounds.append(bounds)
        if not deleted_rows:
            self._attained.append(bounds)

    def faults(self, nulls: int, minimum: Any, maximum: Any) -> Iterator[str]:
        """Yield each way in which the engine's figures contradict the log. Each completes "The engine has ..."."""
        if not self._fewest_nulls <= nulls <= self._most_nulls:
            exact = self._fewest_nulls == self._most_nulls
            logged = f"{self._most_nulls:,}" if exact else f"{self._fewest_nulls:,} to {self._most_nulls:,}"
            yield f"{nulls:,} NULLs where the log says {logged}"
            return
        if not self._bounds or (minimum is None and not self._attained):
            return
        low, high = self._parse(minimum), self._parse(maximum)
        if low is None or high is None:
            yield f"values from {shortened(minimum)} to {shortened(maximum)}, which the log's bounds rule out"
            return
        too_high = any(self._exceeds(low, bound) for bound, _ in self._attained)
        too_low = self._all_bounds_known and all(self._exceeds(bound, low) for bound, _ in self._bounds)
        if too_high or too_low:
            yield f"the minimum {shortened(minimum)}, which the log's bounds rule out"
        too_low = any(self._exceeds(bound, high) for _, bound in self._attained)
        too_high = self._all_bounds_known and all(self._exceeds(high, bound) for _, bound in self._bounds)
        if too_high or too_low:
            yield f"the maximum {shortened(maximum)}, which the log's bounds rule out"

    def _exceeds(self, one: Any, other: Any) -> bool:
        """Tell whether one value exceeds another by more than writers and engines round."""
        if self._type == "string":
            if max(len(one.encode(errors="replace")), len(other.encode(errors="replace"))) >= _UNCUT_BYTES:
                return bool(one[:_TRUSTED_CHARACTERS] > other[:_TRUSTED_CHARACTERS])
            return bool(one > other)
        if self._type.startswith("timestamp"):
            return bool(one - other > 1000)
        return bool(one - other > _RELATIVE_ERRORS.get(self._type, 0) * max(abs(one), abs(other)))

    def _parse(self, value: Any) -> Any:
        """Return a bound from the log or the engine as text, or as a number for other types. Return None if invalid."""
        if value is None or self._type == "string":
            return value if isinstance(value, str) else None
        try:
            if self._type == "date":
                return date.fromisoformat(value).toordinal()
            if self._type.startswith("timestamp"):
                return parse_microseconds(str(value).removesuffix(" UTC"))
            number = Decimal(int(value) if isinstance(value, bool) else str(value))
        except (ArithmeticError, TypeError, ValueError):
            return None
        return number if number.is_finite() else None


class _Leaf(Struct, frozen=True, kw_only=True):
    """A leaf is a primitive column, or a primitive field of a struct. The log keeps statistics for each leaf."""

    names: tuple[str, ...]
    physical_names: tuple[str, ...]
    type: str

    def aggregates(self, engine: QueryClient) -> list[str]:
        value = bounded = engine.column(self.names, self.type)
        if self.type == "binary":
            return [f"count({value})", "NULL", "NULL"]
        if self.type == "boolean":  # Redshift has no min() of a boolean.
            bounded = f"CASE WHEN {value} THEN 1 WHEN NOT {value} THEN 0 END"
        elif self.type in ("float", "double"):  # Writers differ on whether NaN and the infinities are bounds.
            bounded = f"CASE WHEN abs({value}) <= CAST('{sys.float_info.max}' AS double precision) THEN {value} END"
        return [f"count({value})", f"min({bounded})", f"max({bounded})"]


def compare_with_engine(publication: Publication, snapshot: Snapshot, engine: QueryClient) -> list[str]:
    options = publication.options
    configuration = snapshot.configuration
    assert options.name
    partition_columns = served_columns(configuration, options).partition
    leaves = _leaves(configuration.without(options.skip_column).data_fields)
    rows, expectations = _read_log(publication, snapshot, partition_columns, leaves)

    problems = []
    for start in range(0, max(len(leaves), 1), _COLUMNS_A_QUERY):
        asked = leaves[start : start + _COLUMNS_A_QUERY]
        answers = _ask(engine, engine.table(options.name), partition_columns, asked)
        for partition in sorted(rows.keys() | answers.keys()):
            place = shortened(partition, 300) or "the table"
            counted, *figures = answers.get(partition, [0])
            count = int(counted)
            if count != rows[partition] and start == 0:  # Each later query would repeat it.
                problems.append(f"The engine has {count:,} rows in {place}, and the log says {rows[partition]:,}.")
            if count != rows[partition] or count == 0:
                continue
            for position, leaf in enumerate(asked):
                values, minimum, maximum = figures[3 * position : 3 * position + 3]
                for fault in expectations[partition][leaf].faults(count - int(values), minimum, maximum):
                    problems.append(f"In {'.'.join(leaf.names)!r} of {place}, the engine has {fault}.")
    return problems


def _leaves(fields: Sequence[Field]) -> list[_Leaf]:
    found = []
    for path in leaves(fields):
        # Older files' statistics have only the digits of the type that they were written in.
        was_float = any(widening.old == "float" for widening in path[-1].widenings)
        kind = "float" if was_float else str(path[-1].type)
        names = tuple(field.name for field in path)
        found.append(_Leaf(names=names, physical_names=tuple(field.physical for field in path), type=kind))
    return found


def _read_log(
    publication: Publication, snapshot: Snapshot, partition_columns: Sequence[Column], leaves: Sequence[_Leaf]
) -> tuple[Counter[str], dict[str, dict[_Leaf, Expectation]]]:
    """Return each partition's count of rows, and what each of its columns may hold."""
    options = publication.options
    folders = PartitionFolders(snapshot.configuration, options.skip_column)
    fields = snapshot.configuration.without(options.skip_column).partition_fields
    files = list(snapshot.with_statistics().files())

    def rows_in(file: DataFile) -> int:
        logged = FileStatistics(file.statistics).rows
        if logged is not None:
            return logged
        with open_data_file(resolve_path(file.path, options.table), options.storage_options) as reader:
            return reader.rows

    rows: Counter[str] = Counter()
    expectations: dict[str, dict[_Leaf, Expectation]] = {}
    for file, count in zip(files, each(rows_in, files, publication.table.workers), strict=True):
        partition = _partition_name(partition_columns, _partition_values(file, fields, folders))
        rows[partition] += count - file.deleted_rows
        if partition not in expectations:
            expectations[partition] = {leaf: Expectation(leaf.type, leaf.physical_names) for leaf in leaves}
        statistics = FileStatistics(file.statistics)
        for expectation in expectations[partition].values():
            expectation.add_file(statistics, count, file.deleted_rows)
    return rows, expectations


def _partition_values(file: DataFile, fields: Sequence[Field], folders: PartitionFolders) -> list[str | None]:
    """Return a file's partition values in the form in which `_partition_key` makes the engine give them."""
    values = []
    for field in fields:
        value = file.partition_values.get(field.physical.lower())
        if value:
            value = value.encode().hex() if field.type == "binary" else folders.checked(field, value)
        values.append(value)
    return values


def _ask(
    engine: QueryClient, table: str, partition_columns: Sequence[Column], leaves: Sequence[_Leaf]
) -> dict[str, list[Any]]:
    """Return for each partition the engine's count of rows, and then each leaf's count, minimum and maximum."""
    keys = [_partition_key(engine, column) for column in partition_columns]
    selected = [*keys, "count(*)", *(aggregate for leaf in leaves for aggregate in leaf.aggregates(engine))]
    grouping = f" GROUP BY {', '.join(keys)}" if keys else ""
    rows = engine.query(f"SELECT {', '.join(selected)} FROM {table} AS t{grouping}")
    return {_partition_name(partition_columns, row[: len(keys)]): row[len(keys) :] for row in rows}


def _partition_key(engine: QueryClient, column: Column) -> str:
    """Return the expression to group by. Fractions of a second are dropped: engines keep fewer digits than the log."""
    name = engine.column([column.name], str(column.type))
    if column.type == "binary":
        return engine.hex(name)
    return f"date_trunc('second', {name})" if column.type in ("timestamp", "timestamp_ntz") else name


def _partition_name(columns: Sequence[Column], values: Sequence[Any]) -> str:
    pairs = zip(columns, values, strict=True)
    return "/".join(f"{column.name}={_canonical(column.type, value)}" for column, value in pairs)


def _canonical(data_type: DataType, value: Any) -> str:
    """Return one canonical text for a partition value, whether it comes from the log or from the engine."""
    if value is None:
        return NULL
    if data_type == "string":
        return str(value)
    if data_type in ("date", "timestamp", "timestamp_ntz"):
        day, _, time = re.sub(r"(\.\d+)?( UTC|\+00(:00)?)?$", "", str(value), count=1).partition(" ")
        year, month, day_of_month = map(int, day.rsplit("-", 2))
        day = f"{year:04}-{month:02}-{day_of_month:02}"
        clock = [*(time.split(":") if time else ()), "0", "0", "0"][:3]
        return day if data_type == "date" else f"{day} {':'.join(number.zfill(2) for number in clock)}"
    if data_type in ("boolean", "binary"):
        return str(value).lower()
    if data_type in ("float", "double"):
        return str(struct.unpack("f", struct.pack("f", float(value)))[0] if data_type == "float" else float(value))
    text = f"{Decimal(str(value)):f}"
    return text.rstrip("0").rstrip(".") if "." in text else text
