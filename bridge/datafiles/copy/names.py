"""Name copies. Their names are a stored format: the same input must give the same name in every release.

A name is `<partition>/<source path>-<deletion vector>-<table and columns>.parquet`, and each part is a hash. The text
that is hashed is written out here, so that it does not change with our own types or with pyarrow's.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from bridge.delta.actions import DataFile
from bridge.delta.schema import Array, DataType, Field, Map, Struct
from bridge.storage.store import Store

COPY_NAME = r"[0-9a-f]{16}/[0-9a-f]{24}-[0-9a-f]{12}-[0-9a-f]{12}\.parquet"

_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}


class Origin(msgspec.Struct, frozen=True, kw_only=True):
    """Identifies the data file that a copy stands for, by the hashes of its path and of its deletion vector."""

    path: str
    deletion_vector: str

    @classmethod
    def of_file(cls, file: DataFile | None) -> "Origin":
        return cls.of(file.path, file.deletion_vector_id) if file else cls.of("", "")

    @classmethod
    def of(cls, path: str, deletion_vector_id: str) -> "Origin":
        return cls(path=_digest(path, 24), deletion_vector=_digest(deletion_vector_id, 12))

    @classmethod
    def of_copy(cls, key: str) -> "Origin":
        path, vector, _ = key.rpartition("/")[2].split("-")
        return cls(path=path, deletion_vector=vector)


def copy_key(table_id: str, folder: str, file: DataFile | None, columns: str, copies: str) -> str:
    """Return a copy's key. `columns` is empty if the copy keeps the columns of its source."""
    origin = Origin.of_file(file)
    name = f"{origin.path}-{origin.deletion_vector}-{_digest(table_id + columns, 12)}.parquet"
    return f"{copies}/{_digest(folder, 16)}/{name}"


def list_copies(output: Store, copies: str) -> dict[str, int]:
    """Return the size of each copy that exists. A file with any other name is not ours."""
    ours = re.compile(f"{copies}/{COPY_NAME}")
    return {info.key: info.size for info in output.walk(copies) if ours.fullmatch(info.key)}


def describe_adapted_columns(schema: Any, source_positions: Sequence[int], *, rebased: bool) -> str:
    """Describe a copy's columns and where each comes from, since two that swap names leave the schema as it was."""
    columns = _pairs((column.name, _quoted(_arrow_type(column.type))) for column in schema)
    return columns + "".join(f"{position}," for position in source_positions) + ("rebased" if rebased else "")


def describe_field_ids(columns: Iterable[Any]) -> str:
    """Describe the ids that a copy's Arrow fields carry, at every depth."""
    return "".join(
        f"#{int((column.metadata or {}).get(b'PARQUET:field_id', 0))}"
        + describe_field_ids(map(column.type.field, range(column.type.num_fields)))
        for column in columns
    )


def describe_table_columns(fields: Sequence[Field]) -> str:
    """Describe the columns of a file with no rows."""
    return _pairs((field.name, _delta_type(field.type)) for field in fields)


def _digest(text: str, length: int) -> str:
    from hashlib import sha256  # This loads OpenSSL, which a table without copies never needs.

    return sha256(text.encode()).hexdigest()[:length]


def _pairs(columns: Iterable[tuple[str, str]]) -> str:
    return "[" + ", ".join(f"({_quoted(name)}, {kind})" for name, kind in columns) + "]"


def _sequence(items: Sequence[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


def _quoted(text: str) -> str:
    quote = '"' if "'" in text and '"' not in text else "'"
    return quote + "".join(f"\\{quote}" if letter == quote else _escaped(letter) for letter in text) + quote


def _escaped(letter: str) -> str:
    if letter in _ESCAPES:
        return _ESCAPES[letter]
    if letter.isprintable():
        return letter
    code = ord(letter)
    if code <= 0xFF:
        return f"\\x{code:02x}"
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


def _delta_type(kind: DataType) -> str:
    if isinstance(kind, Struct):
        return f"Struct(fields={_sequence([_delta_field(field) for field in kind.fields])})"
    if isinstance(kind, Array):
        return f"Array(element={_delta_type(kind.element)})"
    if isinstance(kind, Map):
        return f"Map(key={_delta_type(kind.key)}, value={_delta_type(kind.value)})"
    return _quoted(kind)


def _delta_field(field: Field) -> str:
    widenings = [f"Widening(old={_quoted(w.old)}, new={_quoted(w.new)}, inside={w.inside})" for w in field.widenings]
    return (
        f"Field(name={_quoted(field.name)}, type={_delta_type(field.type)}, physical={_quoted(field.physical)},"
        f" id={field.id}, comment={_quoted(field.comment)}, widenings={_sequence(widenings)})"
    )


def _arrow_field(field: Any) -> str:
    return f"{field.name}: {_arrow_type(field.type)}{'' if field.nullable else ' not null'}"


def _arrow_type(kind: Any) -> str:
    """Name any type that a copy can hold. A shredded variant keeps the types that Parquet gave it."""
    import pyarrow as pa

    if pa.types.is_struct(kind):
        return f"struct<{', '.join(map(_arrow_field, kind))}>"
    if pa.types.is_map(kind):
        return f"map<{_arrow_type(kind.key_type)}, {_arrow_type(kind.item_type)}>"
    if pa.types.is_list(kind):
        return f"list<{_arrow_field(kind.value_field)}>"
    if pa.types.is_integer(kind):
        return f"{'int' if pa.types.is_signed_integer(kind) else 'uint'}{kind.bit_width}"
    if pa.types.is_decimal(kind):
        return f"decimal{kind.bit_width}({kind.precision}, {kind.scale})"
    if pa.types.is_timestamp(kind):
        return f"timestamp[{kind.unit}, tz={kind.tz}]" if kind.tz else f"timestamp[{kind.unit}]"
    if pa.types.is_time(kind):
        return f"time{kind.bit_width}[{kind.unit}]"
    if pa.types.is_fixed_size_binary(kind):
        return f"fixed_size_binary[{kind.byte_width}]"
    if isinstance(kind, pa.BaseExtensionType):
        return f"extension<{kind.extension_name}>"
    names = {
        pa.null(): "null", pa.bool_(): "bool", pa.float16(): "halffloat", pa.float32(): "float",
        pa.float64(): "double", pa.string(): "string", pa.binary(): "binary", pa.date32(): "date32[day]",
    }  # fmt: skip
    return names.get(kind, "other")
