"""What Spark and DuckDB have in common: both open an Iceberg table by its folder, and are asked the same questions."""

import datetime as dt
import operator
from collections import Counter
from decimal import Decimal
from typing import NamedTuple

import pyarrow as pa

from harness.values import from_arrow

_COMPARISONS = {"=": operator.eq, "<>": operator.ne, "<": operator.lt, ">": operator.gt}


class QueryFailed(Exception):
    pass


class Filter(NamedTuple):
    path: tuple[str, ...]
    """Names a column, and then any fields of structs within it."""
    comparison: str
    value: object
    """With None, `=` stands for `IS NULL`."""

    def column_in(self, data):
        column = data[self.path[0]].combine_chunks()
        for name in self.path[1:]:
            column = column.flatten()[column.type.get_field_index(name)]
        return column

    def count_in(self, data):
        """Count the rows of an Arrow table that pass. Both readers take NaN for the greatest number."""
        values = self.column_in(data).to_pylist()
        if self.value is None:
            return values.count(None)
        compare, sought = _COMPARISONS[self.comparison], _rank(self.value)
        return sum(value is not None and compare(_rank(value), sought) for value in values)


def _rank(value):
    return (0, value) if value == value else (1, 0)


class Reader:
    """A subclass runs the SQL, and says how its dialect names a table and spells a text or a binary value."""

    name: str
    quote: str
    zoneless_timestamp: str

    def identifier(self, name):
        return self.quote + name.replace(self.quote, self.quote * 2) + self.quote

    def fault(self, table, data, filters=()):
        """Return what is wrong with a full scan or under a filter, or None. `data` holds the right rows."""
        try:
            return self._fault_in_scan(table, data) or self._fault_under_filters(table, data, list(filters))
        except QueryFailed as error:
            return f"It fails: {error}"
        except (ArithmeticError, ValueError) as error:  # Python cannot hold the value, such as the year 54032912.
            return str(error)

    def _fault_in_scan(self, table, data):
        columns = ", ".join(map(self.identifier, data.column_names))
        found, wanted = self.rows(f"SELECT {columns} FROM {table}", data.schema), from_arrow(data)
        if found == wanted:
            return None
        return f"It lacks the rows {list(wanted - found)[:5]}, and has {list(found - wanted)[:5]}."

    def _fault_under_filters(self, table, data, filters):
        if not filters:
            return None
        conditions = [self._condition(each, data) for each in filters]
        selects = [f"SELECT {number} FROM {table} WHERE {condition}" for number, condition in enumerate(conditions)]
        counts = Counter(number for (number,) in self.run(" UNION ALL ".join(selects)))
        for number, each in enumerate(filters):
            if counts[number] != each.count_in(data):
                return f"It has {counts[number]} rows where {conditions[number]}, and not {each.count_in(data)}."
        return None

    def _condition(self, sought, data):
        column = ".".join(map(self.identifier, sought.path))
        if sought.value is None:
            return f"{column} IS NULL"
        return f"{column} {sought.comparison} {self._literal(sought.value, sought.column_in(data).type)}"

    def _literal(self, value, kind):
        """Give the value the column's own type. A reader might not push down a filter that casts the column."""
        match value:
            case str():
                return self.text(value)
            case bytes():
                return self.binary(value)
            case float():
                text = repr(value).replace("inf", "Infinity").replace("nan", "NaN")
                return f"CAST('{text}' AS {'FLOAT' if kind == pa.float32() else 'DOUBLE'})"
            case Decimal():
                return f"CAST('{value:f}' AS DECIMAL({kind.precision}, {kind.scale}))"
            case dt.datetime():
                name = "TIMESTAMP" if kind.tz else self.zoneless_timestamp
                return f"{name} '{value.replace(tzinfo=None).isoformat(' ')}'"
            case dt.date():
                return f"DATE '{value}'"
        return str(value)


def filters_on(data, path, comparisons=("=",)):
    """Return a filter for each comparison with each value that a column has."""
    values = Filter(path, "=", None).column_in(data).unique().to_pylist()
    filters = [Filter(path, each, value) for value in values if value is not None for each in comparisons]
    return filters + [Filter(path, "=", None)] * (None in values)
