"""Tell whether an Iceberg table in Snowflake can follow a change of types. Its record keeps the types it has had."""

import zlib
from collections.abc import Mapping, Sequence

from bridge.delta.schema import Field, members_of
from bridge.engines.relation import is_promotion

_INTEGERS = ("byte", "short", "integer")


def recorded_types(fields: Sequence[Field], *, zoneless: bool, parent: str = "") -> dict[str, str]:
    """Return the type of every field, by a digest of its path in the data files. A path keeps its field id for good."""
    types = {}
    for field in fields:
        path = f"{parent}/{field.physical.lower()}"
        kind = field.type if isinstance(field.type, str) else type(field.type).__name__.lower()
        if kind in _INTEGERS:
            kind = "int"
        elif kind == "timestamp" and zoneless:
            kind = "timestamp_ntz"
        types[f"{zlib.crc32(path.encode()):08x}"] = kind
        types |= recorded_types(members_of(field.type), zoneless=zoneless, parent=path)
    return types


def is_valid_evolution(old: Mapping[str, str], new: Mapping[str, str]) -> bool:
    """Tell whether Iceberg's specification allows every change from the old types to the new ones."""
    return all(is_promotion(old[field], new[field]) for field in old.keys() & new.keys())
