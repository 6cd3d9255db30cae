"""Find the table's columns in a Parquet footer, and the traits that their types there show."""

from collections.abc import Iterator, Mapping, Sequence

import msgspec

from bridge.datafiles.parquet.footer import Footer, Node
from bridge.datafiles.readers import ReadSchema
from bridge.delta.schema import Array, DataType, Field, FieldPath, Map, Struct, decimal_size, lowered, members_of
from bridge.engines.file_traits import Trait

_INTEGER_BITS = {"byte": 8, "short": 16, "integer": 32, "long": 64}
_SHORT_DECIMAL_DIGITS = 18


class FoundColumn(msgspec.Struct, frozen=True, kw_only=True):
    """Describes where a file holds a primitive column of the table, or a primitive member of a nested column."""

    name: str
    """Names the top-level column in the table."""
    type: str
    node: Node
    parquet_path: str
    statistics_path: tuple[str, ...] | None
    """Gives the keys in the log's statistics. It is None inside an array or a map, which have no statistics."""


Found = FoundColumn | tuple[str, Trait]
"""This is a column that the file holds, or the name of a top-level column with a trait of its shape."""


class _Place(msgspec.Struct, frozen=True, kw_only=True):
    """Says where a field lies, in the table and in the file."""

    column: str
    physical_path: FieldPath
    parquet_path: str
    has_statistics: bool

    def inside(self, member: Field, nodes: Sequence[Node], *, is_part: bool) -> "_Place":
        return _Place(
            column=self.column,
            physical_path=(*self.physical_path, member.physical),
            parquet_path=".".join([self.parquet_path, *(node.name for node in nodes)]),
            has_statistics=self.has_statistics and not is_part,
        )


class ColumnFinder:
    """Walks the table's columns and a footer's schema side by side."""

    def __init__(self, footer: Footer, schema: ReadSchema) -> None:
        self._root = footer.root
        self._schema = schema
        self._carried = dict(fields_in(footer.root)) if schema.ids is not None else {}
        self._has_ids = any(number is not None for number in self._carried.values())

    def find(self) -> Iterator[Found]:
        schema = self._schema
        if schema.ids is not None and schema.fields:
            if not self._has_ids:
                yield schema.fields[0].name, Trait.WITHOUT_IDS
                if self._has_other_names(schema.fields, self._root):
                    yield (schema.renamed() or schema.fields)[0].name, Trait.NO_IDS
            elif schema.mapping != "id" and (path := _with_foreign_id(self._carried, schema.ids)):
                yield path[0], Trait.FOREIGN_IDS
        for field, nodes in self._members(schema.fields, self._root):
            if len(nodes) > 1:
                yield field.name, Trait.TWIN_NAMES
            place = _Place(
                column=field.name, physical_path=(field.physical,), parquet_path=nodes[0].name, has_statistics=True
            )
            yield from self._visit(field.type, nodes[0], place)

    def _visit(self, kind: DataType, node: Node, place: _Place) -> Iterator[Found]:
        if isinstance(kind, str) and node.physical:
            keys = place.physical_path if place.has_statistics else None
            yield FoundColumn(
                name=place.column, type=kind, node=node, parquet_path=place.parquet_path, statistics_path=keys
            )
        elif isinstance(kind, Struct) and not node.physical:
            yield from self._visit_struct(kind, node, place)
        elif isinstance(kind, Array) and (steps := _steps_to_element(node)) is not None:
            if len(steps) < 2:
                yield place.column, Trait.LEGACY_LIST
            elif steps[-1].name != "element":
                yield place.column, Trait.OTHER_ELEMENT_NAME
            if not self._has_ids and (not steps or steps[0].name != "list"):
                yield place.column, Trait.OTHER_LIST_NAME
            yield from self._visit_part(members_of(kind)[0], steps[-1] if steps else node, steps, place)
        elif isinstance(kind, Map) and len(node.children) == 1 and len(node.children[0].children) == 2:
            pairs = node.children[0]
            for part, child in zip(members_of(kind), pairs.children, strict=True):
                yield from self._visit_part(part, child, [pairs, child], place)
        elif kind != "variant":
            yield place.column, Trait.OTHER_TYPE

    def _visit_struct(self, kind: Struct, node: Node, place: _Place) -> Iterator[Found]:
        found = list(self._members(kind.fields, node))
        if not found:
            yield place.column, Trait.NO_MEMBERS
        if self._schema.ids is not None and self._has_other_names(kind.fields, node):
            yield place.column, Trait.RENAMED_MEMBERS
        for field, nodes in found:
            if len(nodes) > 1:
                yield place.column, Trait.TWIN_NAMES
            yield from self._visit(field.type, nodes[0], place.inside(field, nodes[:1], is_part=False))

    def _visit_part(self, part: Field, node: Node, steps: Sequence[Node], parent: _Place) -> Iterator[Found]:
        place = parent.inside(part, steps, is_part=True)
        if self._has_ids and self._schema.ids and node.field_id != self._schema.ids[lowered(place.physical_path)]:
            yield place.column, Trait.PARTS_WITHOUT_IDS
        yield from self._visit(part.type, node, place)

    def _members(self, fields: Sequence[Field], group: Node) -> Iterator[tuple[Field, list[Node]]]:
        matches = self._schema.match(fields, [(child.name, child.field_id) for child in group.children])
        for field, positions in zip(fields, matches, strict=True):
            if positions:
                yield field, [group.children[position] for position in positions]

    def _has_other_names(self, fields: Sequence[Field], group: Node) -> bool:
        """Tell whether an engine that goes by the table's names would miss a field, or find a dropped one."""
        by_name = {child.name.lower(): [child] for child in group.children}
        found = {field.name: nodes for field, nodes in self._members(fields, group)}
        return any(by_name.get(field.name.lower()) != found.get(field.name) for field in fields)


def fields_in(group: Node, path: FieldPath = ()) -> Iterator[tuple[FieldPath, int | None]]:
    """Yield every field that a file holds, at any depth, with the id that it carries."""
    members = [(child.name, child) for child in group.children]
    if path and len(members) == 1 and group.children[0].repeated:
        pairs = group.children[0]
        if pairs.name in ("key_value", "map") and len(pairs.children) == 2:
            members = list(zip(("key", "value"), pairs.children, strict=True))
        elif steps := _steps_to_element(group):
            members = [("element", steps[-1])]
    for name, child in members:
        yield (*path, name), child.field_id
        yield from fields_in(child, (*path, name))


def _with_foreign_id(carried: Mapping[FieldPath, int | None], ids: Mapping[FieldPath, int]) -> FieldPath | None:
    """Find a field with a wrong or a missing id. A part of an array or a map with no id is a trait of its own."""
    in_use = set(ids.values())
    for path, number in carried.items():
        wanted = ids.get(lowered(path))
        if number is None and len(path) > 1 and path[-1] in ("element", "key", "value"):
            continue
        if number != wanted and (wanted is not None or number in in_use):
            return path
    return None


def _steps_to_element(node: Node) -> list[Node] | None:
    """Return the nodes down to a list's element, by Parquet's rules for old and new lists. None means no list."""
    if len(node.children) != 1 or not node.children[0].repeated:
        return [] if node.repeated else None
    middle = node.children[0]
    is_element = len(middle.children) != 1 or middle.name in ("array", f"{node.name}_tuple")
    return [middle] if is_element or middle.children[0].repeated else [middle, middle.children[0]]


def trait_of_type(column: FoundColumn) -> Trait | None:
    """Return how the file's type departs from the table's type, if it does."""
    wanted, node = column.type, column.node
    if wanted.startswith("decimal("):
        return _trait_of_decimal(wanted, node)
    if wanted in _INTEGER_BITS:
        return _trait_of_integer(wanted, node)
    if wanted in ("timestamp", "timestamp_ntz"):
        if node.annotation == "timestamp ns":
            return Trait.NANOSECONDS
        fits = node.physical == "INT96" or node.annotation.startswith("timestamp")
    elif wanted in ("string", "binary"):
        if node.physical == "FIXED_LEN_BYTE_ARRAY" and node.annotation != "decimal":
            return Trait.FIXED_LENGTH_BINARY
        fits = node.physical == "BYTE_ARRAY" and node.annotation != "decimal"
    elif wanted == "double" and node.physical == "FLOAT":
        return Trait.FLOAT_AS_DOUBLE
    elif wanted == "date":
        fits = node.physical == "INT32" and node.annotation != "decimal"
    else:
        fits = node.physical == wanted.upper()
    return None if fits else Trait.OTHER_TYPE


def is_convertible(column: FoundColumn) -> bool:
    """Tell whether a file's other type is one that Delta's type widening leaves behind."""
    wanted, node = column.type, column.node
    is_integer = node.physical in ("INT32", "INT64") and node.annotation in ("", "int8", "int16", "int32", "int64")
    if wanted.startswith("decimal("):
        return is_integer
    if wanted == "double":
        return is_integer and node.physical == "INT32"
    return wanted == "timestamp_ntz" and node.annotation == "date"


def _trait_of_integer(wanted: str, node: Node) -> Trait | None:
    if node.physical not in ("INT32", "INT64") or node.annotation == "decimal":
        return Trait.OTHER_TYPE
    if node.physical == "INT64":
        return None if wanted == "long" else Trait.WIDER_INTEGER
    bits = int(node.annotation.rpartition("int")[2]) if "int" in node.annotation else 32
    return Trait.NARROWER_INTEGER if bits < _INTEGER_BITS[wanted] else None


def _trait_of_decimal(wanted: str, node: Node) -> Trait | None:
    if node.annotation != "decimal":
        return Trait.OTHER_TYPE
    precision, scale = decimal_size(wanted)
    if node.scale != scale:
        return Trait.DECIMAL_SCALE
    is_short = precision <= _SHORT_DECIMAL_DIGITS
    if is_short == (node.precision <= _SHORT_DECIMAL_DIGITS):
        return None
    return Trait.DECIMAL_WIDTH if is_short or node.physical.startswith("INT") else Trait.SHORT_DECIMAL_BYTES
