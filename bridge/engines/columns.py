"""Work out the columns that an engine is given, and check that it can represent them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

import msgspec

from bridge.config.options import Options
from bridge.config.parsers import Name
from bridge.delta.schema import Array, DataType, Field, Struct, inner_types, members_of, nested_fields, primitives
from bridge.delta.table_configuration import TableConfiguration
from bridge.engines.profiles import METASTORE, Dialect, Engine
from bridge.errors import Refused, UsageError

_MAX_TYPE_LENGTH = 131_072


class Column(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    stored: str
    """The external table gives the column this name. With `view`, that is the physical name."""
    type: DataType
    comment: str


class Columns(msgspec.Struct, frozen=True, kw_only=True):
    data: tuple[Column, ...]
    partition: tuple[Column, ...]

    @property
    def all(self) -> tuple[Column, ...]:
        return self.data + self.partition


def served_columns(configuration: TableConfiguration, options: Options) -> Columns:
    def served(fields: Iterable[Field], *, physical: bool) -> tuple[Column, ...]:
        return tuple(
            Column(
                name=field.name,
                stored=field.physical if physical else field.name,
                type=field.type,
                comment=field.comment,
            )
            for field in fields
        )

    configuration = configuration.without(options.skip_column)
    return Columns(
        data=served(configuration.data_fields, physical=options.view),
        partition=served(configuration.partition_fields, physical=False),
    )


def check_columns(columns: Columns, engine: Engine) -> None:
    for column in columns.all:
        if fault := _fault(column, columns, engine):
            raise _unsupported(column, engine, fault)
    if not columns.data:
        raise Refused(
            f"{engine.title} needs at least one column that is not a partition column.",
            "Skip fewer columns.",
            code="unsupported_column",
        )
    if engine.max_columns and len(columns.all) > engine.max_columns:
        raise Refused(
            f"{engine.title} allows {engine.max_columns:,} columns, and the table has {len(columns.all):,}.",
            "Leave some out with --skip-column.",
            code="unsupported_column",
        )
    for name, uses in Counter(column.stored.lower() for column in columns.all).items():
        if uses > 1:
            raise Refused(
                f"Two columns would be called {name!r}.", "Use --rewrite instead of --view.", code="unsupported_column"
            )


def check_iceberg_columns(columns: Columns, engine: Engine) -> None:
    owners: dict[str, Column] = {}
    for column in columns.all:
        fault = _fault_in_any_format(column, engine)
        names = list(_dotted_names(column.name.lower(), column.type))
        for name in names:
            if name in owners:
                fault = f"the name {name!r} would stand for two fields, one of them in {owners[name].name!r}"
            owners[name] = column
        if engine.max_members and len(names) - 1 > engine.max_members:
            fault = f"it has {len(names) - 1:,} nested fields, and {engine.max_members:,} are allowed"
        for member in nested_fields(column.type):
            if not engine.member_name(member.name):
                fault = f"the name {member.name!r} has characters that it cannot take"
        if column in columns.partition and column.type in engine.misread_partition_types:
            fault = f"it misreads partition values of the type {column.type}"
        if fault:
            raise _unsupported(column, engine, fault)
    if not columns.all:
        raise Refused("The table would have no column.", "Skip fewer columns.", code="unsupported_column")


def check_name(name: Name, engine: Engine) -> None:
    room = engine.name_bytes - len("__data_stage")
    if not all(re.fullmatch(engine.table_name, part) and len(part.encode()) <= room for part in name.parts):
        raise UsageError(
            f"{engine.title} cannot take the name {str(name)!r}.", f"Use up to {room} letters, digits and _."
        )


def type_name(data_type: DataType, dialect: Dialect) -> str:
    if isinstance(data_type, str):
        base, bracket, size = data_type.partition("(")
        return dialect.types[base] + bracket + size
    if isinstance(data_type, Struct):
        members = (
            dialect.member.format(dialect.identifier(f.name), type_name(f.type, dialect)) for f in data_type.fields
        )
        return dialect.struct.format(",".join(members))
    shape = dialect.array if isinstance(data_type, Array) else dialect.map
    return shape.format(*(type_name(part, dialect) for part in inner_types(data_type)))


def _dotted_names(name: str, data_type: DataType) -> Iterator[str]:
    """Yield the names by which Iceberg knows a column and all that is nested in it."""
    yield name
    for member in members_of(data_type):
        yield from _dotted_names(f"{name}.{member.name.lower()}", member.type)


def _unsupported(column: Column, engine: Engine, fault: str) -> Refused:
    return Refused(
        f"{engine.title} cannot represent the column {column.name!r}: {fault}.",
        "Leave it out with --skip-column, or change it in the table.",
        code="unsupported_column",
    )


def _fault_in_any_format(column: Column, engine: Engine) -> str | None:
    own_names = {name.lower() if engine.hides_in_any_case else name for name in (column.name, column.stored)}
    if engine.hidden_columns & own_names:
        return "the engine has a hidden column of that name"
    for name in sorted(primitives(column.type)):
        if name == "decimal" or not (re.fullmatch(r"decimal\(\d+,\d+\)", name) or name in engine.dialect.types):
            return f"it has the type {name}"
    return "it holds a struct with no fields" if "struct<>" in type_name(column.type, METASTORE) else None


def _fault(column: Column, columns: Columns, engine: Engine) -> str | None:
    """Return why an engine cannot read a column of a symlink table, or None if it can."""
    if fault := _fault_in_any_format(column, engine):
        return fault
    if column in columns.partition and column.type == "binary":
        return "it is a binary partition column"
    if "binary" in primitives(column.type) and columns.partition and not engine.reads_binary_when_partitioned:
        return "it is binary, and the table is partitioned"
    names: list[tuple[str, object]]
    names = [(name, re.fullmatch(engine.column_name, name)) for name in (column.name, column.stored)]
    names += [(member.name, engine.member_name(member.name)) for member in nested_fields(column.type)]
    for name, is_readable in names:
        if not is_readable:
            return f"the name {name!r} has characters that it cannot take"
        if len(name.encode()) > engine.name_bytes:
            return f"a name in it is longer than {engine.name_bytes} bytes"
    if len(type_name(column.type, METASTORE)) > _MAX_TYPE_LENGTH:
        return f"its type is longer than {_MAX_TYPE_LENGTH:,} characters"
    return None
