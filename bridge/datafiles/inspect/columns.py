"""Find the table's columns in a Parquet footer, and the traits that their types there show."""

from collections.abc import Iterator, Mapping, Sequence

import msgspec

from bridge.datafiles.parquet.footer import Footer, Node
from bridge.datafiles.readers import ReadSchema
from bridge.delta.schema import Array, DataType, Field, FieldPath, Map, Struct, decimal_size, lowered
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


def find_columns(footer: Footer, schema: ReadSchema) -> Iterator[FoundColumn | tuple[str, Trait]]:
    """Yield each column that the file holds, and the name and the trait of each column with the wrong shape."""

    def members(fields: Sequence[Field], group: Node) -> Iterator[tuple[Field, list[Node]]]:
        matches = schema.match(fields, [(child.name, child.field_id) for child in group.children])
        for field, positions in zip(fields, matches, strict=True):
            if positions:
                yield field, [group.children[position] for position in positions]

    def has_other_names(fields: Sequence[Field], group: Node) -> bool:
        """Tell whether an engine that goes by the table's names would miss a field, or find a dropped one."""
        by_name = {child.name.lower(): [child] for child in group.children}
        found = {field.name: nodes for field, nodes in members(fields, group)}
        return any(by_name.get(field.name.lower()) != found.get(field.name) for field in fields)

    def visit(
        name: str, kind: DataType, node: Node, path: str, keys: tuple[str, ...] | None
    ) -> Iterator[FoundColumn | tuple[str, Trait]]:
        if isinstance(kind, str) and node.physical:
            yield FoundColumn(name=name, type=kind, node=node, parquet_path=path, statistics_path=keys)
        elif isinstance(kind, Struct) and not node.physical:
            found = list(members(kind.fields, node))
            if not found:
                yield name, Trait.NO_MEMBERS
            if schema.ids is not None and has_other_names(kind.fields, node):
                yield name, Trait.RENAMED_MEMBERS
            for field, nodes in found:
                if len(nodes) > 1:
                    yield name, Trait.TWIN_NAMES
                inner_keys = None if keys is None else (*keys, field.physical)
                yield from visit(name, field.type, nodes[0], f"{path}.{nodes[0].name}", inner_keys)
        elif isinstance(kind, Array) and (steps := _steps_to_element(node)) is not None:
            inner_path = ".".join([path, *(step.name for step in steps)])
            yield from visit(name, kind.element, steps[-1] if steps else node, inner_path, None)
        elif isinstance(kind, Map) and len(node.children) == 1 and len(node.children[0].children) == 2:
            pairs = node.children[0]
            for inner, child in zip((kind.key, kind.value), pairs.children, strict=True):
                yield from visit(name, inner, child, f"{path}.{pairs.name}.{child.name}", None)
        elif kind != "variant":
            yield name, Trait.OTHER_TYPE

    if schema.ids is not None and schema.fields:
        carried = dict(fields_in(footer.root))
        if all(number is None for number in carried.values()):
            if has_other_names(schema.fields, footer.root):
                yield (schema.renamed() or schema.fields)[0].name, Trait.NO_IDS
        elif schema.mapping != "id" and (path := _with_foreign_id(carried, schema.ids)):
            yield path[0], Trait.FOREIGN_IDS
    for field, nodes in members(schema.fields, footer.root):
        if len(nodes) > 1:
            yield field.name, Trait.TWIN_NAMES
        yield from visit(field.name, field.type, nodes[0], nodes[0].name, (field.physical,))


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
    """Find a field with a wrong id. If a file has any id, readers need all but those of array and map parts."""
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
