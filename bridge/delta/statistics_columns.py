"""Read many files' statistics at once, as Arrow columns. Whatever cannot be read counts as absent."""

import json
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from bridge.delta.file_batch import ArrowArray
from bridge.delta.schema import FieldPath
from bridge.delta.statistics import FileStatistics


class StatisticsColumns:
    """Parses the statistics of the columns in `types`, which gives the Arrow type of each column's bounds.

    That type is int64, float64 or string, or None if only the counts are wanted. A bound that is another kind of JSON
    value counts as absent.
    """

    def __init__(self, texts: ArrowArray, types: Mapping[FieldPath, Any]) -> None:
        self._types = types
        self._shape = {
            ("numRecords",): pa.int64(),
            **{("nullCount", *path): pa.int64() for path in types},
            **{(bound, *path): kind for bound in ("minValues", "maxValues") for path, kind in types.items() if kind},
        }
        try:
            self._parsed = self._parse(texts)
        except pa.ArrowException:  # One odd value fails all rows, so Python puts each in the form that Arrow expects.
            self._parsed = self._parse(pa.array(map(self._normalize, texts.to_pylist()), pa.string()))

    def rows(self) -> ArrowArray:
        """Return each file's number of rows, including deleted rows."""
        return _counts(self._find(("numRecords",)))

    def nulls(self, column: FieldPath) -> ArrowArray:
        return _counts(self._find(("nullCount", *column)))

    def minimums(self, column: FieldPath) -> ArrowArray:
        return self._find(("minValues", *column))

    def maximums(self, column: FieldPath) -> ArrowArray:
        return self._find(("maxValues", *column))

    def _find(self, path: FieldPath) -> ArrowArray:
        return pc.struct_field(self._parsed, list(path))

    def _parse(self, texts: ArrowArray) -> ArrowArray:
        lines = pc.binary_join_element_wise('{"s":', texts.fill_null("{}"), "}\n", "")
        buffer = lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]
        schema = pa.schema({"s": _struct(nested_by_path(self._shape))})
        table = pyarrow.json.read_json(
            pa.BufferReader(buffer),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(buffer) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
        )
        table.validate(full=True)
        if len(table) != len(texts):
            raise pa.ArrowInvalid("a text holds several values")
        return table.column(0).combine_chunks()

    def _normalize(self, text: str | None) -> str:
        statistics = FileStatistics(text)
        values: dict[FieldPath, Any] = {("numRecords",): statistics.rows}
        for path, kind in self._types.items():
            values["nullCount", *path] = statistics.nulls(path)
            values["minValues", *path] = _as_type(statistics.minimum(path), kind)
            values["maxValues", *path] = _as_type(statistics.maximum(path), kind)
        return json.dumps(nested_by_path({path: value for path, value in values.items() if value is not None}))


def _as_type(value: Any, kind: Any) -> Any:
    try:
        if kind == pa.string():
            return value.encode().decode() if isinstance(value, str) else None  # This rejects half a surrogate pair.
        if kind == pa.int64():
            return value if type(value) is int and -(2**63) <= value < 2**63 else None
        if kind == pa.float64() and type(value) in (int, str, Decimal):
            return float(value) if abs(float(value)) < 1e300 else None
    except (OverflowError, ValueError):
        pass
    return None


def _counts(numbers: ArrowArray) -> ArrowArray:
    return pc.if_else(pc.less(numbers, 0), None, numbers)


def nested_by_path(values: Mapping[FieldPath, Any]) -> dict[str, Any]:
    """Return the values in nested objects, as the log holds the statistics of a struct's fields."""
    tree: dict[str, Any] = {}
    for path, value in values.items():
        branch = tree
        for name in path[:-1]:
            branch = branch.setdefault(name, {})
        branch[path[-1]] = value
    return tree


def _struct(tree: Mapping[str, Any]) -> Any:
    return pa.struct({name: _struct(kind) if isinstance(kind, dict) else kind for name, kind in tree.items()})
