"""This module defines what we ask of a catalog. A new catalog implements `Catalog`, and is listed in `registry.py`."""

import re
import zlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Protocol

from msgspec import Struct

from bridge.config.options import KEPT_IN_CATALOG, Options, parse_values
from bridge.config.parsers import Name
from bridge.delta.schema import Field
from bridge.engines.relation import PHYSICAL, IcebergRelation, Relation
from bridge.errors import CatalogError, Notice, Refused, UsageError
from bridge.publication.plan import Runner, Step

SLOTS = ("a", "b")
SPARE = "rebuild"
"""While a name is dropped and made again, a spare table with this suffix keeps what others have set on it."""
HELPERS = (PHYSICAL, *SLOTS, SPARE, *(f"{behind}__{SPARE}" for behind in (PHYSICAL, *SLOTS)))
"""The tables that we make beside a name have these suffixes. A table behind a view has a spare of its own."""


class Baseline(Struct, frozen=True, kw_only=True):
    """A baseline lists one version's partitions. A catalog table at that version need not be listed: it has these."""

    version: int
    folders: Collection[str]
    touched: Collection[str]
    """The files of these folders have changed since. They are registered again, in case someone dropped a partition."""

    @classmethod
    def between(cls, version: int, checksums: Mapping[str, str], later: Mapping[str, str]) -> "Baseline":
        """Return the baseline of a version, given each manifest's checksum at that version and at a later one."""
        touched = [folder for folder, checksum in checksums.items() if later.get(folder, checksum) != checksum]
        return cls(version=version, folders=checksums.keys(), touched=touched)


class Slot(Protocol):
    """A slot is one of the two copies of an atomic table's manifests. The view switches between a table on each."""

    url: str

    def baseline(self) -> Baseline | None:
        """Return the baseline that the slot's catalog table was last updated to, if it is known."""

    def is_current(self) -> bool:
        """Tell whether the slot holds the version that is being published."""

    def is_recorded(self) -> bool:
        """Tell whether the slot holds that version, and its index records that."""

    def differs_from_index(self) -> bool: ...

    def refresh(self, runner: Runner) -> None: ...

    def record(self, runner: Runner) -> None: ...

    def forget(self, runner: Runner) -> None:
        """Delete the slot's index, so that its manifests are read before its next use."""

    def retire(self, runner: Runner) -> None:
        """Leave the slot's files for `gc` to delete."""


class SymlinkDefinition(Struct, frozen=True, kw_only=True):
    """This definition describes a symlink table, a view of such a table, or a view that switches between two."""

    relation: Relation
    baseline: Baseline | None
    atomic: bool
    slots: Mapping[str, Slot]
    warnings: tuple[Notice, ...]


class IcebergDefinition(Struct, frozen=True, kw_only=True):
    relation: IcebergRelation
    number_of: Callable[[str], int | None]
    """This returns the number of the metadata file at a URL, or None for a foreign file. Numbers rise with time."""
    version_of_foreign: Callable[[str], int | None]
    """This returns the Delta version whose rows an engine's metadata file serves, or None if it changed any."""
    warnings: tuple[Notice, ...]


TableDefinition = SymlinkDefinition | IcebergDefinition
"""A definition is what a format offers to a catalog."""


class Ownership(Struct, frozen=True, kw_only=True):
    """We record these facts in a catalog table: which output it serves, and which version it reflects."""

    output: str
    """This is the output's URL as engines see it."""
    other_urls: Collection[str] = ()
    """These URLs name the same output: as we see it, and as engines saw it before."""
    table_id: str = ""
    version: int = 0
    table: str = ""
    """This is the Delta table's location as we see it."""
    committed_at: str = ""
    pinned: bool = False
    fields: tuple[Field, ...] = ()
    """These are the columns that are served at that version."""
    kept_options: Mapping[str, Sequence[str]] = {}
    """These are the values of `KEPT_IN_CATALOG` that are not empty."""
    was_interrupted: bool = False
    """An earlier run on this name did not finish, so it may have left something behind."""

    def owns(self, recorded_output: object) -> bool:
        ours = {normalize_url(url) for url in (self.output, *self.other_urls)}
        return isinstance(recorded_output, str) and normalize_url(recorded_output) in ours


class CatalogTable(Struct, frozen=True, kw_only=True):
    """These facts are read back from a catalog table that Delta Bridge made."""

    output: str
    version: int | None
    options: Mapping[str, Any]
    """These are the options that the catalog table reveals."""
    uses_templates: bool = False
    format: str = "symlink"
    table: str = ""
    """This is the Delta table's location, or empty if an earlier release made the catalog table."""
    pinned: bool = False
    metadata_file: str = ""
    kept_options: Mapping[str, tuple[str, ...]] = {}
    slot: str = ""
    """The view of an atomic table reads this slot."""
    unseen_table: Name | None = None
    """The catalog table is a view of this table, which may have been dropped: the same request did not show it."""
    is_offline: bool = False
    """A run began to build the catalog table and did not finish, so queries fail."""
    stale: Notice | None = None
    """This is the note that `mark_stale` left, with the error's code."""


class Catalog(Protocol):
    """A catalog holds the names that engines query. Its planning methods only read. Every failure is a CatalogError."""

    engine: str
    """The catalog has this engine's limits on names and types."""
    follows_files: bool
    """The catalog must be updated at every change to the files, and not just to partitions and columns."""
    renders_templates: bool

    def read_back(self, name: Name) -> CatalogTable | None:
        """Return the catalog table of this name, or None if there is none or Delta Bridge did not make it."""

    def list_tables(
        self, databases: Collection[str] | None = None, failures: dict[str, CatalogError] | None = None
    ) -> dict[Name, CatalogTable]:
        """Return the catalog tables that Delta Bridge made in these databases or in any, except those behind a view.

        Given `failures`, record there each database that cannot be listed, and go on with the others.
        """

    def mark_stale(self, name: Name, ownership: Ownership, note: Notice) -> None:
        """Record in our catalog table why it is held back, for people to read. The next plan removes the note."""

    def plan(self, definition: TableDefinition, ownership: Ownership, options: Options) -> list[Step]:
        """Plan the steps that register a definition. Raise if its kind is unsupported, or the name is taken."""

    def plan_cleanup(
        self, definition: TableDefinition, ownership: Ownership, options: Options, cutoff: float
    ) -> list[Step]:
        """Plan to clear what a name left behind and no query has read since `cutoff`. It may hold erased values."""

    def plan_removal(
        self, name: Name, ownership: Ownership, options: Options, plain: TableDefinition | None
    ) -> list[Step]:
        """Plan to drop a name. An adopted table is handed back as `plain`, its non-atomic definition, if known."""

    def drop_database(self, database: str) -> None:
        """Drop a database that `selftest` has emptied."""

    def close(self) -> None: ...


def not_ours(name: Name, owner: str | None, remedy: str) -> CatalogError:
    whose = f"serves {owner}" if owner else "was not made by Delta Bridge"
    return CatalogError(f"{name} exists and {whose}, so it was left alone.", remedy, code="name_taken")


def foreign_commit(name: Name, metadata: str) -> Refused:
    return Refused(
        f"Someone wrote to the Iceberg table {name}: it points at {metadata}, which is not ours."
        " Delta has none of those changes.",
        "Make them in the Delta table if they are wanted. Then pass --adopt to discard them here.",
        code="foreign_commit",
    )


def outage_warning(name: Name) -> Notice:
    text = (
        f"This catalog cannot change the format of {name} in place, so the entry is dropped and created again."
        " Queries fail in between, and its grants must be given again."
    )
    return Notice(code="entry_rebuilt", text=text)


def parse_kept_options(recorded: object) -> dict[str, tuple[str, ...]]:
    """Return the options that a catalog table records. Anyone may have edited them, so ignore what does not parse."""
    if isinstance(recorded, dict):
        with suppress(UsageError):
            return parse_values({key: recorded.get(key) for key in KEPT_IN_CATALOG})
    return {}


def normalize_url(url: str) -> str:
    return re.sub(r"^s3[an]://", "s3://", url)


def digests(comments: Mapping[str, str]) -> list[str]:
    """Return a digest of each comment. A comment's key is its column's name in lower case, or empty for the table."""
    return sorted(f"{zlib.crc32(f'{name}:{text}'.encode()):08x}" for name, text in comments.items() if text)


def merged_comments(
    wanted: Mapping[str, str], found: Iterable[Mapping[str, str]], copied: Iterable[str]
) -> dict[str, str]:
    """Return the `wanted` comments, except that a comment which a person set stays.

    `found` has the comments of each place where the catalog table keeps some. `copied` has the digests of those that we
    copied from the Delta table, which go on following that table.
    """
    ours = set(copied)
    merged = dict(wanted)
    for place in found:
        for name, text in place.items():
            if text and name in wanted and text != wanted[name] and not ours.issuperset(digests({name: text})):
                merged[name] = text
    return merged
