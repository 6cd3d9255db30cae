"""What we ask of a catalog. A new one implements `Catalog`, and is listed in `registry.py`."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, Protocol

from msgspec import Struct

from bridge.config.options import Options
from bridge.config.parsers import Name
from bridge.engines.relation import IcebergRelation, Relation
from bridge.errors import CatalogError, Notice
from bridge.publication.plan import Runner, Step

SLOTS = ("a", "b")


class Baseline(Struct, frozen=True, kw_only=True):
    """A version's partitions. A catalog that records this version has just these, and need not be listed."""

    version: int
    folders: Collection[str]
    touched: Collection[str]
    """Those whose files have changed since. Someone may have dropped one, so the catalog is told of them again."""

    @classmethod
    def between(cls, version: int, checksums: Mapping[str, str], later: Mapping[str, str]) -> "Baseline":
        touched = [folder for folder, checksum in checksums.items() if later.get(folder, checksum) != checksum]
        return cls(version=version, folders=checksums.keys(), touched=touched)


class Slot(Protocol):
    """The files of one side of an atomic table, which a catalog puts a table on and switches its view to."""

    url: str

    def baseline(self) -> Baseline | None:
        """What its table in the catalog was last brought to."""

    def is_current(self) -> bool:
        """Whether it holds the version that is being published."""

    def is_recorded(self) -> bool:
        """Whether it does, and its index says so."""

    def differs_from_index(self) -> bool: ...

    def refresh(self, runner: Runner) -> None: ...

    def record(self, runner: Runner) -> None: ...

    def forget(self, runner: Runner) -> None:
        """Delete its index, so that it is read before its next use."""

    def retire(self, runner: Runner) -> None:
        """Leave it to `gc`."""


class SymlinkDefinition(Struct, frozen=True, kw_only=True):
    """A symlink table, a view of one, or a view that switches between two."""

    relation: Relation
    baseline: Baseline | None
    atomic: bool
    slots: Mapping[str, Slot]
    warnings: tuple[Notice, ...]


class IcebergDefinition(Struct, frozen=True, kw_only=True):
    relation: IcebergRelation
    number_of: Callable[[str], int | None]
    """Gives the number of the metadata file at a URL, or None if we did not write it. A later file has a higher one."""
    warnings: tuple[Notice, ...]


TableDefinition = SymlinkDefinition | IcebergDefinition
"""What a format offers to a catalog."""


class Ownership(Struct, frozen=True, kw_only=True):
    """What we record in the catalog: whose entry it is, and what it reflects."""

    output: str
    """The output's URL, as engines see it."""
    other_urls: Collection[str] = ()
    """The same output as we see it, and as engines saw it before."""
    table_id: str = ""
    version: int = 0
    table: str = ""
    """The table's location, as we see it."""
    committed_at: str = ""
    pinned: bool = False

    def owns(self, recorded_output: object) -> bool:
        ours = {normalize_url(url) for url in (self.output, *self.other_urls)}
        return isinstance(recorded_output, str) and normalize_url(recorded_output) in ours


class CatalogTable(Struct, frozen=True, kw_only=True):
    """What an entry that Delta Bridge made says about itself."""

    output: str
    version: int | None
    options: Mapping[str, Any]
    """Those options that can be read back from it."""
    uses_templates: bool = False
    format: str = "symlink"
    table: str = ""
    """Empty if an earlier release made it."""
    pinned: bool = False
    metadata_file: str = ""


class Catalog(Protocol):
    """Planning only reads. Every failure is a CatalogError."""

    engine: str
    """The engine whose limits on names and types are the catalog's own."""
    follows_files: bool
    """It must be told of every change to the files, and not just of partitions and columns."""
    renders_templates: bool

    def read_back(self, name: Name) -> CatalogTable | None:
        """None if there is no such entry, or Delta Bridge did not make it."""

    def list_tables(self) -> dict[Name, CatalogTable]:
        """All that Delta Bridge made, in every database, without the tables that only stand behind a view."""

    def mark_stale(self, name: Name, ownership: Ownership, cause: str) -> None:
        """Tell those who look at an entry of ours why it is held back. The next plan takes the mark away."""

    def plan(self, entry: TableDefinition, ownership: Ownership, options: Options) -> list[Step]:
        """Raises if it cannot hold an entry of this kind, or the name is someone else's."""

    def plan_removal(
        self, name: Name, ownership: Ownership, options: Options, plain: TableDefinition | None
    ) -> list[Step]:
        """`plain` is the entry without `atomic`, if known: an adopted table is handed back as that."""

    def drop_database(self, database: str) -> None:
        """For `selftest`, which has emptied it."""

    def close(self) -> None: ...


def not_ours(name: Name, owner: str | None, remedy: str) -> CatalogError:
    whose = f"serves {owner}" if owner else "was not made by Delta Bridge"
    return CatalogError(f"{name} exists and {whose}, so it was left alone.", remedy, code="name_taken")


def other_format(name: Name, format: str) -> CatalogError:
    return CatalogError(
        f"{name} serves this output in the format {format}, so it was left alone.",
        f"Pass --format {format}, choose another name, or pass --adopt to change its format.",
        code="name_taken",
    )


def normalize_url(url: str) -> str:
    return re.sub(r"^s3[an]://", "s3://", url)
