"""What an output remembers. It is a cache: when it is lost or damaged, the next run is a full one."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct, field

from bridge.delta.log_segment import LogPosition
from bridge.delta.table_configuration import TableConfiguration
from bridge.storage.store import ABSENT


class Registration(Struct, frozen=True, kw_only=True):
    """A name under which the output stands in a catalog. We never connect to a catalog because it is named here."""

    name: str
    catalog: str
    """Its address. Empty in the state of a release that did not record it."""
    version: int
    """The last version that the catalog was told of."""
    behind: bool = False
    """Later versions have changed what the catalog should hold."""
    options: Mapping[str, Any]
    """Those that are remembered by name."""
    read_as: str
    """With it follows the URL by which the catalog's entry names its owner."""
    uses_slots: bool = field(name="uses_sides")
    follows_files: bool
    """Any change to the files leaves it behind, and not just one to the partitions or the columns."""
    uses_templates: bool = False
    columns: Mapping[str, str] | None = None
    """The type of each primitive column or member that the entry reads from data files. None if not recorded."""
    partition_columns: tuple[str, ...] = ()
    """Each as its name and its type."""
    metadata_file: str = ""
    """The name of the one that an Iceberg table points at."""
    unknown_keys: Mapping[str, Any] = {}

    def __str__(self) -> str:
        return f"{self.name} in {self.catalog}" if self.catalog else self.name


class PublishedVersion(Struct, frozen=True, kw_only=True):
    """A version whose files were all written."""

    table: str
    output: str
    """Empty in the state of a release that did not record it."""
    position: LogPosition
    pinned: bool
    """It was asked for by its number or its time."""
    configuration: TableConfiguration
    options: Mapping[str, Any]
    """Those that are remembered by the output."""
    registrations: tuple[Registration, ...]
    retired: Mapping[str, float]
    """Our files that are no longer served, and since when. In a plan, 0 stands for the time when it is applied."""
    has_misread_files: bool
    """Some data files are served as copies for what their footers showed, so every footer must be opened."""
    format_state: Mapping[str, Any]
    """Whatever the format needs to build on this version, as JSON values."""

    @property
    def version(self) -> int:
        return self.position.version


class State(Struct, frozen=True, kw_only=True):
    published: PublishedVersion | None = None
    dirty: bool = False
    """A run began to write and did not finish, so the output may hold anything."""
    holder: str = ""
    """Who has the lease, until `expires`."""
    expires: float = 0.0
    serial: str = ""
    """New with every write."""
    tag: str = ABSENT
    document: Mapping[str, Any] = {}
    """The JSON that was read. Keys that this release does not know are written back."""

    @property
    def damaged(self) -> bool:
        return self.tag != ABSENT and not self.serial


def retire(retired: Mapping[str, float], unused: set[str]) -> dict[str, float]:
    """The `retired` of a plan that leaves these files unused. Those that were unused before keep their time."""
    return {key: retired.get(key, 0.0) for key in sorted(unused)}
