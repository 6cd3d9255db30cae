"""Give a data file's columns the names and the types of the table's columns, at every depth."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from bridge.datafiles.readers import ReadSchema
from bridge.delta.schema import Array, DataType, Field, FieldPath, Map, Struct, decimal_size, members_of
from bridge.errors import Malformed

Convert = Callable[[Any], Any]

_TYPES = {
    "boolean": pa.bool_(), "byte": pa.int8(), "short": pa.int16(), "integer": pa.int32(), "long": pa.int64(),
    "float": pa.float32(), "double": pa.float64(), "string": pa.string(), "binary": pa.binary(), "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"), "timestamp_ntz": pa.timestamp("us"),
    "variant": pa.struct({"metadata": pa.binary(), "value": pa.binary()}),
}  # fmt: skip


class SchemaAdapter:
    """Turns one file's batches into the table's shape. A column that the file lacks stays absent, and reads as NULL.

    The columns are matched once. After a primitive column is cast, `correct` is called with its Delta type, its
    position in the file and its values.
    """

    def __init__(
        self, read_schema: ReadSchema, file_schema: Any, correct: Callable[[str, int, Any], Any] | None = None
    ) -> None:
        self._read_schema = read_schema
        self._correct = correct
        self.renames = self.casts = False
        self.sources: list[int] = []
        """Lists the positions of the file's columns that are taken."""
        if read_schema.mapping == "id" and all(_id(column) is None for column in file_schema):
            raise Malformed("the table maps columns by id, and the file has no ids")
        self._columns = self._match_fields(read_schema.fields, list(file_schema), 0, top=True)
        try:
            self.schema = self.adapt(pa.RecordBatch.from_pylist([], file_schema)).schema
        except pa.ArrowException as error:
            raise Malformed(str(error)) from error
        if read_schema.ids is not None:
            self.schema = pa.schema(_with_ids(self.schema, read_schema.fields, (), read_schema.ids))

    def adapt(self, batch: Any) -> Any:
        arrays, names = self._columns(batch.columns, len(batch))
        return pa.record_batch(arrays, names=names)

    def _match_fields(
        self, fields: Sequence[Field], columns: list[Any], first_leaf: int, top: bool = False
    ) -> Callable[[Sequence[Any], int], tuple[list[Any], list[str]]]:
        """Return a function from the file's arrays and their length to the table's arrays and their names."""
        by_name: dict[str, int] = {}
        first_leaves = []
        for position, column in enumerate(columns):
            by_name.setdefault(column.name.lower(), position)
            first_leaves.append(first_leaf)
            first_leaf += _leaves(column.type)
        matches = self._read_schema.match(fields, [(column.name, _id(column)) for column in columns])

        def name_of(field: Field) -> str:
            return field.physical if top and self._read_schema.physical_names else field.name

        matched = []
        for field, positions in zip(fields, matches, strict=True):
            source = positions[0] if positions else None
            # An engine goes by name, so it may miss the column, or find one that was dropped.
            self.renames |= source != by_name.get(name_of(field).lower())
            if source is not None:
                self.sources.append(source)
                convert = self._match_type(field.type, columns[source].type, first_leaves[source], top)
                matched.append((name_of(field), source, convert))

        def members(arrays: Sequence[Any], rows: int) -> tuple[list[Any], list[str]]:
            if not matched:  # Parquet has no empty struct, and the rows must still be there.
                return [pa.nulls(rows, arrow_type(f.type)) for f in fields[:1]], [name_of(f) for f in fields[:1]]
            return [convert(arrays[source]) for _, source, convert in matched], [name for name, _, _ in matched]

        return members

    def _match_type(self, wanted: DataType, found: Any, leaf: int, top: bool = False) -> Convert:
        """Return the conversion for one column. `leaf` is the position of its first primitive column in the file."""
        if isinstance(wanted, str):
            return self._match_primitive(wanted, found, leaf, top)
        if pa.types.is_null(found):
            return lambda array: pa.nulls(len(array), arrow_type(wanted))
        if isinstance(wanted, Struct) and pa.types.is_struct(found):
            members = self._match_fields(wanted.fields, list(found), leaf)

            def struct(array: Any) -> Any:
                arrays, names = members(array.flatten(), len(array))
                return pa.StructArray.from_arrays(arrays, names=names, mask=array.is_null())

            return struct
        if isinstance(wanted, Array) and pa.types.is_list(found):
            element = self._match_type(wanted.element, found.value_type, leaf)
            return lambda array: pa.ListArray.from_arrays(array.offsets, element(array.values), mask=array.is_null())
        if isinstance(wanted, Map) and pa.types.is_map(found):
            key = self._match_type(wanted.key, found.key_type, leaf)
            value = self._match_type(wanted.value, found.item_type, leaf + _leaves(found.key_type))
            return lambda a: pa.MapArray.from_arrays(a.offsets, key(a.keys), value(a.items), mask=a.is_null())
        raise Malformed("a nested column has another shape than in the table")

    def _match_primitive(self, wanted: str, found: Any, leaf: int, top: bool) -> Convert:
        if wanted == "variant":
            return lambda array: array
        kind, correct = arrow_type(wanted), self._correct
        self.casts |= not _reads_as(found, kind, top and self._read_schema.narrower_integers)
        if correct:
            return lambda array: correct(wanted, leaf, _cast(array, kind))
        return lambda array: _cast(array, kind)


def arrow_type(data_type: DataType) -> Any:
    if isinstance(data_type, Struct):
        return pa.struct({field.name: arrow_type(field.type) for field in data_type.fields})
    if isinstance(data_type, Array):
        return pa.list_(arrow_type(data_type.element))
    if isinstance(data_type, Map):
        return pa.map_(arrow_type(data_type.key), arrow_type(data_type.value))
    if data_type.startswith("decimal("):
        return pa.decimal128(*decimal_size(data_type))
    return _TYPES.get(data_type, pa.null())


def _with_ids(
    columns: Iterable[Any], fields: Sequence[Field], path: FieldPath, ids: Mapping[FieldPath, int]
) -> list[Any]:
    """Give each of a copy's Arrow fields the id of the table's field that it is named after."""
    by_name = {field.name: field for field in fields}
    marked = []
    for column in columns:
        field = by_name[column.name]
        own_path = (*path, field.physical.lower())
        kind = column.type
        if isinstance(field.type, Struct):
            kind = pa.struct(_with_ids(kind, field.type.fields, own_path, ids))
        elif isinstance(field.type, Array):
            kind = pa.list_(*_with_ids([kind.value_field.with_name("element")], members_of(field.type), own_path, ids))
        elif isinstance(field.type, Map):
            kind = pa.map_(*_with_ids([kind.key_field, kind.item_field], members_of(field.type), own_path, ids))
        marked.append(column.with_type(kind).with_metadata({"PARQUET:field_id": str(ids[own_path])}))
    return marked


def _leaves(kind: Any) -> int:
    """Count the primitive columns in a type."""
    return sum(_leaves(kind.field(position).type) for position in range(kind.num_fields)) or 1


def _reads_as(found: Any, wanted: Any, narrower_integers: bool) -> bool:
    """Tell whether an engine that expects `wanted` reads `found` rightly. Only numbers and dates are widened."""
    if pa.types.is_integer(found) and pa.types.is_integer(wanted):
        return bool(found == wanted or (narrower_integers and found.bit_width < wanted.bit_width))
    if pa.types.is_decimal(found) and pa.types.is_decimal(wanted):
        return bool(found.precision == wanted.precision and found.scale == wanted.scale)
    widenable = pa.types.is_integer(found) or pa.types.is_floating(found) or pa.types.is_date(found)
    return not widenable or bool(found == wanted)


def _cast(array: Any, wanted: Any) -> Any:
    if array.type == wanted:
        return array
    if pa.types.is_integer(array.type) and pa.types.is_decimal(wanted):
        array = array.cast(pa.decimal128(19, 0))  # Arrow would ask for room for the largest integer of the type.
    # Delta has no nanoseconds, and its readers drop them too.
    in_nanoseconds = pa.types.is_timestamp(array.type) and array.type.unit == "ns"
    return array.cast(wanted, safe=not in_nanoseconds)


def _id(column: Any) -> int | None:
    found = (column.metadata or {}).get(b"PARQUET:field_id", b"")
    return int(found) if found.isdigit() else None
