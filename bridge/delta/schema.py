"""Parse a table's columns from its `schemaString`, and walk over their types."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from bridge.errors import Refused

MAX_NESTING = 64


class Widening(msgspec.Struct, frozen=True, kw_only=True):
    """Older files may hold the type `old` where the schema says `new`. `inside` means within an array or a map."""

    old: str
    new: str
    inside: bool


class Field(msgspec.Struct, frozen=True, kw_only=True):
    """Describes a column. `physical` is its name in data files and the log, which differs under column mapping."""

    name: str
    type: "DataType"
    physical: str
    id: int | None
    comment: str
    widenings: tuple[Widening, ...]
    has_default_for_old_files: bool = False
    """Says whether Spark shows a stored default, and not NULL, for a file that lacks the column."""


class Struct(msgspec.Struct, frozen=True, kw_only=True):
    fields: tuple[Field, ...]


class Array(msgspec.Struct, frozen=True, kw_only=True):
    element: "DataType"
    ids: tuple[int | None] = (None,)
    """Gives the field id of the element, which the log has only if the table is also meant for Iceberg."""


class Map(msgspec.Struct, frozen=True, kw_only=True):
    key: "DataType"
    value: "DataType"
    ids: tuple[int | None, int | None] = (None, None)


DataType = str | Struct | Array | Map

FieldPath = tuple[str, ...]
"""Lists the physical names that lead to a field, with `element`, `key` or `value` inside an array or a map."""


def parse_schema(text: str, mapped: bool) -> tuple[Field, ...]:
    try:
        return _fields(json.loads(text), mapped, 1)
    except RecursionError:
        raise Refused(
            f"The schema is nested more than {MAX_NESTING} levels deep, which is our limit.",
            "Flatten that column.",
            code="past_limit",
        ) from None


def void_fields(text: str) -> tuple[str, ...]:
    """Return the names of the columns and struct fields that `parse_schema` leaves out."""
    found = []

    def note(raw: dict[str, Any]) -> dict[str, Any]:
        if raw.get("type") == "void" and "name" in raw:
            found.append(str(raw["name"]))
        return raw

    if "void" in text:
        json.loads(text, object_hook=note)
    return tuple(found)


def inner_types(data_type: DataType) -> tuple[DataType, ...]:
    """Return the types directly within a type."""
    if isinstance(data_type, Struct):
        return tuple(field.type for field in data_type.fields)
    if isinstance(data_type, Array):
        return (data_type.element,)
    if isinstance(data_type, Map):
        return data_type.key, data_type.value
    return ()


def members_of(data_type: DataType) -> tuple[Field, ...]:
    """Return a struct's fields, or the parts of an array or a map as if they were fields."""
    if isinstance(data_type, Struct):
        return data_type.fields
    if isinstance(data_type, str):
        return ()
    names = ("element",) if isinstance(data_type, Array) else ("key", "value")
    return tuple(
        Field(name=name, type=inner, physical=name, id=number, comment="", widenings=())
        for name, inner, number in zip(names, inner_types(data_type), data_type.ids, strict=True)
    )


def lowered(path: FieldPath) -> FieldPath:
    return tuple(map(str.lower, path))


def nested_fields(data_type: DataType) -> Iterator[Field]:
    """Yield every struct field at any depth within a type."""
    if isinstance(data_type, Struct):
        yield from data_type.fields
    for inner in inner_types(data_type):
        yield from nested_fields(inner)


def leaves(fields: Sequence[Field], parents: tuple[Field, ...] = ()) -> Iterator[tuple[Field, ...]]:
    """Yield the fields that lead to each primitive outside arrays and maps. Only those can have statistics."""
    for field in fields:
        if isinstance(field.type, Struct):
            yield from leaves(field.type.fields, (*parents, field))
        elif isinstance(field.type, str):
            yield (*parents, field)


def decimal_size(type_name: str) -> tuple[int, int]:
    """Return the precision and the scale of a type such as `decimal(10,2)`."""
    precision, scale = type_name.removeprefix("decimal(").removesuffix(")").split(",")
    return int(precision), int(scale)


def primitives(data_type: DataType) -> set[str]:
    """Return the primitive types at any depth within a type."""
    if isinstance(data_type, str):
        return {data_type}
    return {primitive for inner in inner_types(data_type) for primitive in primitives(inner)}


def _fields(struct: Mapping[str, Any], mapped: bool, depth: int) -> tuple[Field, ...]:
    # No file holds a void column, and Spark leaves it out too.
    return tuple(_field(field, mapped, depth) for field in struct["fields"] if field["type"] != "void")


def _field(raw: Mapping[str, Any], mapped: bool, depth: int) -> Field:
    notes = raw.get("metadata") or {}
    physical = str(notes.get("delta.columnMapping.physicalName", raw["name"]) if mapped else raw["name"])
    number = notes.get("delta.columnMapping.id") if mapped else None
    part_ids = (notes.get("delta.columnMapping.nested.ids") if mapped else None) or {}
    if not all(isinstance(one, int | None) for one in (number, *part_ids.values())):
        raise ValueError("a column's id is no number")
    field = Field(
        name=str(raw["name"]),
        type=_type(raw["type"], mapped, depth, physical, part_ids),
        physical=physical,
        id=number,
        comment=str(notes.get("comment") or ""),
        widenings=tuple(
            Widening(old=str(change["fromType"]), new=str(change["toType"]), inside=bool(change.get("fieldPath")))
            for change in notes.get("delta.typeChanges", ())
        ),
        has_default_for_old_files=str(notes.get("EXISTS_DEFAULT", "NULL")).upper() != "NULL",
    )
    (field.name + field.physical + field.comment).encode()  # This raises on half a surrogate pair.
    return field


def _type(raw: Any, mapped: bool, depth: int, path: str, part_ids: Mapping[str, int]) -> DataType:
    """Parse a type. `part_ids` gives the ids of the parts of arrays and maps, by dotted paths that start at `path`."""

    def part(key: str, name: str) -> DataType:
        return _type(raw[key], mapped, depth + 1, f"{path}.{name}", part_ids)

    if isinstance(raw, str):
        return _primitive(raw)
    if depth > MAX_NESTING:
        raise RecursionError
    match raw["type"]:
        case "struct":
            return Struct(fields=_fields(raw, mapped, depth + 1))
        case "array":
            return Array(element=part("elementType", "element"), ids=(part_ids.get(f"{path}.element"),))
        case "map":
            ids = part_ids.get(f"{path}.key"), part_ids.get(f"{path}.value")
            return Map(key=part("keyType", "key"), value=part("valueType", "value"), ids=ids)
        case "udt":
            return _type(raw["sqlType"], mapped, depth + 1, path, part_ids)
    return _primitive(str(raw["type"]))


def _primitive(name: str) -> str:
    if not name.startswith("interval "):
        name = name.replace(" ", "")
    name.encode()  # This raises on half a surrogate pair.
    if name.startswith("decimal("):
        precision, scale = decimal_size(name)
        if name != f"decimal({precision},{scale})" or not (0 <= scale <= precision <= 38 and precision):
            raise ValueError(f"the type {name} is not valid")
    return name
