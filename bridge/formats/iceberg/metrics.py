"""Work out the NULL counts and the bounds that entries publish, which Iceberg calls metrics, from Delta's statistics.

Real writers log wrong statistics, so whatever contradicts itself or the schema is left out.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from bridge.delta.file_batch import ArrowArray
from bridge.delta.schema import Array, Field, FieldPath, Map, leaves, lowered, nested_fields
from bridge.delta.statistics_columns import StatisticsColumns
from bridge.formats.iceberg.bounds import type_in_log, were_in_order, widened_bounds

_COLUMNS_WITH_METRICS = 100  # This is Iceberg's own default.
_NAMES_OF_PARTS = ("element", "item", "key", "keys", "value", "values")
"""Before 1.6.2, delta-rs logs the NULL count of an array's or a map's part for a column that has the part's name."""


class MetricsColumn(Struct, frozen=True, kw_only=True):
    """Describes a primitive column that lies in no array and no map."""

    id: int
    fields: tuple[Field, ...]
    """Lists the structs that lead to the column, and then the column itself."""
    type: str
    """Names the column's Iceberg type."""
    trusts_null_counts: bool

    @property
    def path(self) -> FieldPath:
        return tuple(field.physical for field in self.fields)

    @property
    def name(self) -> str:
        return ".".join(field.name for field in self.fields)


class Metrics(Struct, frozen=True, kw_only=True):
    """Holds Arrow columns by field id, with one row for each file. A null stands for a metric that is left out."""

    nulls: dict[int, ArrowArray]
    lower: dict[int, ArrowArray]
    upper: dict[int, ArrowArray]


def metrics_columns(
    served: Sequence[Field], all_fields: Sequence[Field], ids: Mapping[FieldPath, int], types: Mapping[int, str]
) -> list[MetricsColumn]:
    """Return those of the served data columns that get metrics. `all_fields` includes the skipped columns."""
    every_field = [member for field in all_fields for member in (field, *nested_fields(field.type))]
    has_parts = any(isinstance(field.type, Array | Map) for field in every_field)
    columns = []
    for fields in islice(leaves(served), _COLUMNS_WITH_METRICS):
        path = lowered(tuple(field.physical for field in fields))
        may_be_mistaken = has_parts and len(path) == 1 and path[0] in _NAMES_OF_PARTS
        columns.append(
            MetricsColumn(
                id=ids[path], fields=tuple(fields), type=types[ids[path]], trusts_null_counts=not may_be_mistaken
            )
        )
    return columns


def parse_statistics(texts: ArrowArray, columns: Collection[MetricsColumn]) -> StatisticsColumns:
    return StatisticsColumns(texts, {column.path: type_in_log(column.type) for column in columns})


def metrics_of(
    statistics: StatisticsColumns, columns: Collection[MetricsColumn], rows: ArrowArray, has_vector: ArrowArray
) -> Metrics:
    metrics = Metrics(nulls={}, lower={}, upper={})
    for column in columns:
        counts = statistics.nulls(column.path) if column.trusts_null_counts else pa.nulls(len(rows), pa.int64())
        # Under a deletion vector, a count may be of all rows or of the live ones. Zero holds either way.
        is_doubtful = pc.or_(pc.and_(has_vector, pc.greater(counts, 0)), pc.greater(counts, rows))
        counts = pc.if_else(is_doubtful, None, counts)
        if type_in_log(column.type):
            minimums = statistics.minimums(column.path)
            low = widened_bounds(column.type, minimums, is_upper=False)
            high = widened_bounds(column.type, statistics.maximums(column.path), is_upper=True)
            are_sound = were_in_order(column.type, low, high)  # It is null if one is. Some engines need both.
            all_null = pc.equal(counts, rows)
            if all_null.true_count:  # A column with no value has no minimum, so one of the two is wrong.
                counts = pc.if_else(pc.and_(all_null, minimums.is_valid()), None, counts)
                are_sound = pc.and_(are_sound, pc.invert(all_null.fill_null(False)))
            if are_sound.true_count < len(are_sound):
                low, high = pc.if_else(are_sound, low, None), pc.if_else(are_sound, high, None)
            metrics.lower[column.id], metrics.upper[column.id] = low, high
        metrics.nulls[column.id] = counts
    return metrics
