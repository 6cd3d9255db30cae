"""Define what an output remembers. The state is a cache: if it is lost or damaged, the next run is a full one."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct, field

from bridge.delta.log_segment import LogPosition
from bridge.delta.table_configuration import TableConfiguration
from bridge.publication.notes import NameKey, Notes
from bridge.storage.store import ABSENT

CHECKS = 1
"""Numbers our checks on tables. Raise it when a release adds one, and each output then gets one full run."""


class Registration(Struct, frozen=True, kw_only=True):
    """Records a name of the output in a catalog. We never connect to a catalog because it is named here."""

    name: str
    catalog: str
    """Gives the catalog's address. It is empty if an earlier release wrote the state."""
    version: int
    """Gives the last version that was sent to the catalog."""
    behind: bool = False
    """Says whether later versions have changed what the catalog should hold."""
    options: Mapping[str, Any]
    """Holds the options that are remembered for each name."""
    read_as: str
    """Keeps the `read_as` at registration, which is needed to recognise the catalog table as ours."""
    uses_slots: bool = field(name="uses_sides")
    follows_files: bool
    """Says whether any change of files leaves the name behind, and not only a change of partitions or columns."""
    uses_templates: bool = False
    columns: Mapping[str, str] | None = None
    """Gives the type of each primitive that the catalog table reads from data files, or None if not recorded."""
    partition_columns: tuple[str, ...] = ()
    """Gives each partition column as its name and its type."""
    metadata_file: str = ""
    """Names the metadata file that the catalog table points at, in a format that has such a file."""
    behind_since: float = 0.0
    """Says when the name fell behind, if it is. It is 0 if an earlier release left it behind."""
    leftovers_since: float = 0.0
    """Says when the name changed its format, as long as the catalog may hold partitions or tables of the old one."""
    unknown_keys: Mapping[str, Any] = {}

    @property
    def key(self) -> NameKey:
        return self.catalog, self.name

    def __str__(self) -> str:
        return f"{self.name} in {self.catalog}" if self.catalog else self.name


class PublishedVersion(Struct, frozen=True, kw_only=True):
    """Records a version whose files were all written."""

    table: str
    output: str
    """Gives the output's location. It is empty if an earlier release wrote the state."""
    position: LogPosition
    pinned: bool
    """Says whether the version was asked for by its number or its time."""
    configuration: TableConfiguration
    options: Mapping[str, Any]
    """Holds the options that are remembered for the output."""
    registrations: tuple[Registration, ...]
    retired: Mapping[str, float]
    """Says since when each of our unused files has been unused. In a plan, 0 means the time when it is applied."""
    has_misread_files: bool
    """Says whether a footer has shown that a file needs a copy. From then on every footer must be opened."""
    format_state: Mapping[str, Any]
    """Holds whatever the format needs to build on this version, as JSON values."""
    checks: int = 0
    """Says which revision of `CHECKS` the files have passed."""
    missing_file: str = ""
    """Names a data file of this version that was found missing, by its path in the table or else by its URL."""

    @property
    def version(self) -> int:
        return self.position.version


class State(Struct, frozen=True, kw_only=True):
    """Holds the content of the state's file: what is published, and who has the lease."""

    published: PublishedVersion | None = None
    dirty: bool = False
    """A run began to write and did not finish, so the output may hold anything."""
    notes: Notes = Notes()
    holder: str = ""
    """Names the run that has the lease, until `expires`."""
    expires: float = 0.0
    serial: str = ""
    """Changes with every write."""
    tag: str = ABSENT
    document: Mapping[str, Any] = {}
    """Keeps the JSON that was read, so that keys which this release does not know are written back."""

    @property
    def damaged(self) -> bool:
        return self.tag != ABSENT and not self.serial


def retire(retired: Mapping[str, float], unused: set[str]) -> dict[str, float]:
    """Return the `retired` of a plan that leaves these files unused. A file that was unused before keeps its time."""
    return {key: retired.get(key, 0.0) for key in sorted(unused)}
