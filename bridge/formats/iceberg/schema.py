"""Turn Delta's columns into an Iceberg schema, and decide whether one schema may follow another."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from bridge.delta.schema import Array, DataType, Field, FieldPath, Struct, members_of
from bridge.engines.relation import is_promotion

IcebergFields = Sequence[Mapping[str, Any]]
"""These are a struct's fields, as the metadata's JSON has them."""

_TYPES = {
    "byte": "int", "short": "int", "integer": "int", "timestamp": "timestamptz", "timestamp_ntz": "timestamp",
}  # fmt: skip


def iceberg_fields(
    fields: Sequence[Field], ids: Mapping[FieldPath, int], *, zoneless: bool, parent: FieldPath = ()
) -> list[dict[str, Any]]:
    """Convert the fields. All are optional, since an engine fails on a file that lacks a required field."""

    def type_of(kind: DataType, path: FieldPath) -> Any:
        if isinstance(kind, str):
            return "timestamp" if zoneless and kind == "timestamp" else _TYPES.get(kind, kind)
        members = iceberg_fields(members_of(kind), ids, zoneless=zoneless, parent=path)
        if isinstance(kind, Struct):
            return {"type": "struct", "fields": members}
        nested: dict[str, Any] = {"type": "list" if isinstance(kind, Array) else "map"}
        for member in members:
            nested |= {f"{member['name']}-id": member["id"], member["name"]: member["type"]}
        return nested | {f"{members[-1]['name']}-required": False}

    converted = []
    for field in fields:
        path = (*parent, field.physical.lower())
        converted.append({"id": ids[path], "name": field.name, "required": False, "type": type_of(field.type, path)})
        if field.comment:
            converted[-1]["doc"] = field.comment
    return converted


def types_by_id(fields: IcebergFields) -> dict[int, str]:
    """Return each field's type by its id. A nested type is just `struct`, `list` or `map`."""
    return {number: kind for _, number, kind in _flattened(fields, ())}


def misleads(old: IcebergFields, new: IcebergFields) -> bool:
    """Tell whether a snapshot of the old schema could give wrong rows once the new schema is current.

    Iceberg's library chooses an old snapshot's files by the current schema's names and types.
    """
    old_types = types_by_id(old)
    old_ids = {name: number for name, number, _ in _flattened(old, ())}
    return any(
        old_ids.get(name, number) != number or not is_promotion(old_types.get(number, kind), kind)
        for name, number, kind in _flattened(new, ())
    )


def _flattened(fields: IcebergFields, parent: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], int, str]]:
    for field in fields:
        name, kind = (*parent, field["name"].lower()), field["type"]
        yield name, field["id"], kind if isinstance(kind, str) else kind["type"]
        if not isinstance(kind, str):
            parts = [part for part in ("element", "key", "value") if part in kind]
            members = [{"name": part, "id": kind[f"{part}-id"], "type": kind[part]} for part in parts]
            yield from _flattened(kind.get("fields", members), name)
