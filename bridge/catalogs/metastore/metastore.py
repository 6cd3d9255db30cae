"""The calls that Glue and the Hive metastore have in common. `tests/catalogs/suite.py` holds each to them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from msgspec import Struct

from bridge.config.parsers import Name
from bridge.errors import CatalogError

PartitionKey = tuple[str, ...]
"""A partition's values, as the catalog spells them."""


METADATA_LOCATION = "metadata_location"


class ConcurrentUpdate(CatalogError):
    """Someone changed the table after we read it."""


# The specs are dataclasses because a Struct cannot leave a field out of a comparison.
@dataclass(frozen=True, kw_only=True)
class ColumnSpec:
    name: str
    type: str
    comment: str = ""


@dataclass(frozen=True, kw_only=True)
class TableSpec:
    """A symlink table, an Iceberg table if its parameters say so, or a Presto view if it has `view_text`."""

    columns: tuple[ColumnSpec, ...]
    partition_columns: tuple[ColumnSpec, ...] = ()
    location: str = ""
    view_text: str = ""
    parameters: Mapping[str, str]
    data_locations: tuple[str, ...] = field(default=(), compare=False)
    """Where its data files lie. Only Glue has a place for them."""

    @property
    def kind(self) -> str:
        return "VIRTUAL_VIEW" if self.view_text else "EXTERNAL_TABLE"

    @property
    def format(self) -> str:
        return "iceberg" if self.parameters.get("table_type", "").upper() == "ICEBERG" else "symlink"


class ExistingTable(Struct, frozen=True, kw_only=True):
    spec: TableSpec
    is_symlink: bool
    raw: Any
    """The catalog's own record. A change starts from it, so that what others set is kept."""


@dataclass(frozen=True, kw_only=True)
class PartitionSpec:
    location: str
    parameters: Mapping[str, str] = field(default_factory=dict)
    data_locations: tuple[str, ...] = field(default=(), compare=False)


@dataclass(frozen=True, kw_only=True)
class ExistingPartition(PartitionSpec):
    follows_table: bool
    """It is a symlink partition with no column list of its own, so it shows new struct fields."""


class Metastore(Protocol):
    def get(self, name: Name) -> ExistingTable | None: ...

    def list_tables(self) -> dict[Name, TableSpec]:
        """Those of every database."""

    def create(self, name: Name, spec: TableSpec, replacing: ExistingTable | None = None) -> None:
        """Creates the database too, if need be. It takes its owner from the dropped table that it is `replacing`."""

    def update(self, name: Name, spec: TableSpec, existing: ExistingTable) -> None:
        """Its kind and its partition columns stay the same.

        Raises `ConcurrentUpdate` if the catalog can tell that `existing` is out of date. All can for an Iceberg table.
        """

    def drop(self, name: Name) -> None:
        """With its partitions. Never deletes a file, and one that is already gone is no error."""

    def drop_database(self, database: str) -> None:
        """For `selftest`, which has emptied it."""

    def partitions(self, name: Name) -> dict[PartitionKey, ExistingPartition]: ...

    def add_partitions(self, name: Name, specs: Mapping[PartitionKey, PartitionSpec]) -> None:
        """One that exists already is no error."""

    def update_partitions(self, name: Name, specs: Mapping[PartitionKey, PartitionSpec]) -> None:
        """One that is absent is added."""

    def drop_partitions(self, name: Name, partitions: Sequence[PartitionKey]) -> None:
        """One that is already gone is no error."""

    def close(self) -> None: ...
