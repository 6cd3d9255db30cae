"""Describe how engines will read the data files, and what a copy must hold for them."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import TYPE_CHECKING

from msgspec import Struct

from bridge.delta.actions import DataFile
from bridge.delta.schema import Field, FieldPath, nested_fields
from bridge.engines.partitions import PartitionFolders
from bridge.engines.path_rules import PathRule
from bridge.errors import Refused

if TYPE_CHECKING:
    from bridge.datafiles.parquet.footer import Footer
    from bridge.engines.profiles import Engine

_WIDER_INTEGERS = set(combinations(("byte", "short", "integer", "long"), 2))
_WIDENINGS = _WIDER_INTEGERS | {
    *((integer, "double") for integer in ("byte", "short", "integer")),
    *((number, "decimal") for number in ("byte", "short", "integer", "long", "decimal")),
    ("float", "double"),
    ("date", "timestamp_ntz"),
}


class ReadSchema(Struct, frozen=True, kw_only=True):
    """Describes the columns that engines will look for in a data file."""

    fields: tuple[Field, ...]
    mapping: str
    physical_names: bool
    """Says whether top-level columns go by their physical names, because a view renames them."""
    narrower_integers: bool
    """Says whether a top-level integer may be narrower in the file than in the table."""
    ids: Mapping[FieldPath, int] | None = None
    """Gives the ids that engines go by, from a file or a name mapping. It is None if they go by name."""

    def members(self) -> list[Field]:
        return [member for field in self.fields for member in nested_fields(field.type)]

    def match(self, fields: Sequence[Field], columns: Sequence[tuple[str, int | None]]) -> list[list[int]]:
        """Return for each field the positions of the file's columns that hold it. `columns` has names and ids.

        Several columns hold a field if their names differ only in case. The one with the exact name comes first.
        """
        by_key: dict[object, list[int]] = {}
        for position, (name, number) in enumerate(columns):
            by_key.setdefault(number if self.mapping == "id" else name.lower(), []).append(position)
        if self.mapping == "id":
            return [by_key.get(field.id, []) for field in fields]
        return [
            sorted(by_key.get(field.physical.lower(), []), key=lambda position: columns[position][0] != field.physical)
            for field in fields
        ]

    def renamed(self) -> list[Field]:
        """Return the fields that no file holds under the name that engines will look for."""
        by_logical_name = self.members() if self.physical_names else [*self.fields, *self.members()]
        return [field for field in by_logical_name if field.physical != field.name]

    def check_widenings(self) -> None:
        """Refuse a change of type that the protocol does not list, as the protocol requires."""
        for field in (*self.fields, *self.members()):
            for widening in field.widenings:
                old, new = (kind.partition("(")[0] for kind in (widening.old, widening.new))
                if (old, new) not in _WIDENINGS and old not in ("void", "char", "varchar"):
                    raise Refused(
                        f"The column {field.name!r} went from {widening.old} to {widening.new},"
                        " which is not a type widening that we know.",
                        "Leave it out with --skip-column, or upgrade Delta Bridge.",
                        code="unknown_protocol",
                    )

    def may_differ(self) -> bool:
        """Tell whether every footer must be read to know that engines would find these columns in the file."""
        if self.mapping == "id" or self.renamed():
            return True
        if any(member.widenings for member in self.members()):
            return True
        harmless = _WIDER_INTEGERS if self.narrower_integers else set()
        widenings = [widening for field in self.fields for widening in field.widenings]
        return any(widening.inside or (widening.old, widening.new) not in harmless for widening in widenings)


class CopyTask(Struct, frozen=True, kw_only=True):
    """Describes a copy to make at `key`, below the output folder."""

    key: str
    source: DataFile | None
    """With no source, the copy is a file with no rows."""
    schema: ReadSchema | None
    """With no schema, the copy keeps the source's columns as they are."""
    rebase: bool = False
    """Says whether to take dates and timestamps out of Spark's legacy calendar."""


class Readers(Struct, frozen=True, kw_only=True):
    """Describes the engines that read a publication, and how its format leads them to a file's rows."""

    engines: "Sequence[Engine]"
    schema: ReadSchema
    needs_every_footer: bool
    """Says whether the schema alone shows that some files may be misread."""
    path_rule: PathRule
    """Rejects the paths that the format itself cannot hold."""
    folders: PartitionFolders
    copies_folder: str
    apply_deletion_vectors: bool = False
    note_footer: "Callable[[DataFile, Footer], None] | None" = None
    """Is told of each footer that is opened, on any thread."""
