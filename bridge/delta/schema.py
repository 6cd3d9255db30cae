"""A table's columns, as its `schemaString` states them."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from bridge.errors import Refused

MAX_NESTING = 64


class Widening(NamedTuple):
    """Older files may hold `old` where the schema says `new`. `inside` means within an array or a map."""

    old: str
    new: str
    inside: bool


class Field(NamedTuple):
    """`physical` is the name in data files and the log: the logical `name`, unless columns are mapped."""

    name: str
    type: "DataType"
    physical: str
    id: int | None
    comment: str
    widenings: tuple[Widening, ...]


class Struct(NamedTuple):
    fields: tuple[Field, ...]


class Array(NamedTuple):
    element: "DataType"


class Map(NamedTuple):
    key: "DataType"
    value: "DataType"


DataType = str | Struct | Array | Map


def parse_schema(text: str, mapped: bool) -> tuple[Field, ...]:
    try:
        return _fields(json.loads(text), mapped, 1)
    except RecursionError:
        raise Refused(
            f"The schema is nested more than {MAX_NESTING} levels deep, which is our limit.", "Flatten that column."
        ) from None


def nested_fields(data_type: DataType) -> Iterator[Field]:
    """Every struct field at any depth within a type."""
    if isinstance(data_type, Struct):
        for field in data_type.fields:
            yield field
            yield from nested_fields(field.type)
    elif not isinstance(data_type, str):
        for part in data_type:
            yield from nested_fields(part)


def primitives(data_type: DataType) -> set[str]:
    """The primitive types at any depth within a type."""
    if isinstance(data_type, str):
        return {data_type}
    parts = [field.type for field in data_type.fields] if isinstance(data_type, Struct) else list(data_type)
    return {primitive for part in parts for primitive in primitives(part)}


def _fields(struct: Mapping[str, Any], mapped: bool, depth: int) -> tuple[Field, ...]:
    # No file holds a void column, and Spark leaves it out too.
    return tuple(_field(field, mapped, depth) for field in struct["fields"] if field["type"] != "void")


def _field(raw: Mapping[str, Any], mapped: bool, depth: int) -> Field:
    notes = raw.get("metadata") or {}
    return Field(
        name=str(raw["name"]),
        type=_type(raw["type"], mapped, depth),
        physical=str(notes.get("delta.columnMapping.physicalName", raw["name"]) if mapped else raw["name"]),
        id=notes.get("delta.columnMapping.id") if mapped else None,
        comment=str(notes.get("comment") or ""),
        widenings=tuple(
            Widening(change["fromType"], change["toType"], bool(change.get("fieldPath")))
            for change in notes.get("delta.typeChanges", ())
        ),
    )


def _type(raw: Any, mapped: bool, depth: int) -> DataType:
    if isinstance(raw, str):
        return raw.replace(" ", "")
    if depth > MAX_NESTING:
        raise RecursionError
    match raw["type"]:
        case "struct":
            return Struct(_fields(raw, mapped, depth + 1))
        case "array":
            return Array(_type(raw["elementType"], mapped, depth + 1))
        case "map":
            return Map(_type(raw["keyType"], mapped, depth + 1), _type(raw["valueType"], mapped, depth + 1))
        case "udt":
            return _type(raw["sqlType"], mapped, depth + 1)
    return str(raw["type"])
