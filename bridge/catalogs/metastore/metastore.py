"""Glue and the Hive metastore have these calls in common. `tests/catalogs/suite.py` checks both against them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from msgspec import Struct

from bridge.config.parsers import Name
from bridge.errors import CatalogError

PartitionKey = tuple[str, ...]
"""A key holds a partition's values, as the catalog writes them."""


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
    """A spec describes a symlink table, an Iceberg table if its parameters say so, or a view if it has `view_text`."""

    columns: tuple[ColumnSpec, ...]
    partition_columns: tuple[ColumnSpec, ...] = ()
    location: str = ""
    view_text: str = ""
    parameters: Mapping[str, str]
    data_locations: tuple[str, ...] = field(default=(), compare=False)
    """The data files lie under these URLs. Only Glue has a place to record them."""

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
    """This is the catalog's own record. A change starts from it, so that what others set is kept."""


@dataclass(frozen=True, kw_only=True)
class PartitionSpec:
    location: str
    parameters: Mapping[str, str] = field(default_factory=dict)
    data_locations: tuple[str, ...] = field(default=(), compare=False)


@dataclass(frozen=True, kw_only=True)
class ExistingPartition(PartitionSpec):
    follows_table: bool
    """The partition is a symlink partition with no column list of its own, so it shows new struct fields."""


class Metastore(Protocol):
    alters_freely: bool
    """An update may change a table's kind and its partition columns. The table's partitions then stay as they are."""
    workers: int
    """So many threads may call it at once."""

    def get(self, name: Name) -> ExistingTable | None: ...

    def databases(self) -> list[str]: ...

    def list_tables(self, database: str) -> dict[Name, TableSpec]:
        """Return a database's tables, or none if there is no such database."""

    def create(self, name: Name, spec: TableSpec, replacing: ExistingTable | None = None) -> None:
        """Create a table, and its database if need be. Take the owner from the dropped table that it is `replacing`."""

    def update(self, name: Name, spec: TableSpec, existing: ExistingTable) -> None:
        """Update a table, whose kind and partition columns must stay the same unless the metastore `alters_freely`.

        Raise `ConcurrentUpdate` if the metastore detects that `existing` is out of date. For Iceberg, all detect that.
        """

    def drop(self, name: Name) -> None:
        """Drop a table with its partitions, if it exists. Never delete a file."""

    def drop_database(self, database: str) -> None:
        """Drop a database that `selftest` has emptied."""

    def partitions(self, name: Name) -> dict[PartitionKey, ExistingPartition]: ...

    def add_partitions(self, name: Name, specs: Mapping[PartitionKey, PartitionSpec]) -> None:
        """Add the partitions that do not exist yet."""

    def update_partitions(self, name: Name, specs: Mapping[PartitionKey, PartitionSpec]) -> None:
        """Update the partitions, and add any that are absent."""

    def drop_partitions(self, name: Name, partitions: Sequence[PartitionKey]) -> None:
        """Drop those of the partitions that exist."""

    def close(self) -> None: ...
