"""Use Parquet's own types, whatever Arrow types the writer noted in the footer.

DataFusion, for example, notes string views, which Arrow cannot filter.
"""

from typing import Any

import pyarrow as pa


def plain_schema(schema: Any) -> Any:
    return pa.schema(map(_field, schema))


def plain_batch(batch: Any) -> Any:
    schema = plain_schema(batch.schema)
    return batch if schema == batch.schema else batch.cast(schema)


def _field(field: Any) -> Any:
    return field.with_type(plain_type(field.type))


def plain_type(kind: Any) -> Any:
    if pa.types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if pa.types.is_struct(kind):
        return pa.struct(map(_field, kind))
    if pa.types.is_map(kind):
        return pa.map_(_field(kind.key_field), _field(kind.item_field))
    if pa.types.is_nested(kind):
        return pa.list_(_field(kind.value_field))
    if kind in (pa.string_view(), pa.large_string()):
        return pa.string()
    return pa.binary() if kind in (pa.binary_view(), pa.large_binary()) else kind
