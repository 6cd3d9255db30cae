"""Define what the commands ask of a format. A new format implements `Format`, and is listed in `registry.py`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Struct

from bridge.delta.update import TableUpdate
from bridge.errors import Notice
from bridge.publication.plan import Step
from bridge.publication.publication import Publication
from bridge.publication.state import PublishedVersion, Registration, State
from bridge.publication.state_file import StateLayout
from bridge.storage.store import Store

if TYPE_CHECKING:
    from bridge.catalogs.catalog import TableDefinition


class Plan(Struct, frozen=True, kw_only=True):
    """Says what a run would do. A dry run prints it, `regenerate` applies it, and `verify` reports its drift."""

    publication: Publication
    update: TableUpdate
    steps: tuple[Step, ...] = ()
    published: PublishedVersion
    """This is what the state will say once the steps have run."""
    wrong_partitions: Mapping[str, str] = {}
    """Names the partition folders that the steps put right, each with a sentence on what is wrong now."""
    warnings: tuple[Notice, ...] = ()
    reason: str | None = None
    """Says why the run is a full one. It is None for an incremental run."""
    files_by_partition: Mapping[str, int] | None = None
    """Counts each partition's files, after a full run in a format whose state does not record that."""

    @property
    def other_registrations(self) -> list[Registration]:
        """Return the names that the output serves and that this run does not update."""
        options = self.publication.options
        own = (options.catalog_address, str(options.name)) if options.catalog else None
        return [other for other in self.published.registrations if (other.catalog, other.name) != own]


class Garbage(Struct, frozen=True, kw_only=True):
    """Lists what `gc` has found, by keys below the output."""

    files: dict[str, int]
    """Gives the size of each file that has been unused for long enough."""
    other_files: tuple[str, ...] = ()
    """Lists the files in the slots of a table that is no longer atomic."""
    waiting: dict[str, float]
    """Says since when each copy has been unused, for the unused copies that must stay for now."""
    has_expired_snapshots: bool = False


class FileCounts(Struct, frozen=True, kw_only=True):
    total: int
    by_partition: Mapping[str, int] | None = None
    """This is None if the format's state does not record it."""


class Format(Protocol):
    """Publishes a table in one way. Its methods only read: all writing happens in the steps of a plan."""

    state_layout: StateLayout
    fixed_options: Mapping[str, Any]
    """Switches off the options that mean nothing to this format."""
    copies_folder: str
    folders: tuple[str, ...]
    """Lists the folders that the format writes in, which a purge leaves empty."""

    def needs_statistics(self, publication: Publication) -> bool:
        """Tell whether the log must be read with each file's statistics."""

    def plan(self, publication: Publication, update: TableUpdate, before: PublishedVersion | None) -> Plan:
        """Plan to bring the output from `before` to the update's version.

        Given `Changes`, the output is as `before` left it, unless someone else changed it. Given a `Snapshot`, it may
        hold anything. Raises `Refused` if an engine would misread the result, and `NeedsSnapshot` if the changes are
        not enough.
        """

    def table_definition(
        self, publication: Publication, published: PublishedVersion, base: PublishedVersion | None
    ) -> "TableDefinition":
        """Return what a catalog should hold for a version. `base` is the version that an incremental run built on."""

    def is_behind(self, registration: Registration, before: PublishedVersion, after: PublishedVersion) -> bool:
        """Tell whether a name is out of date once a run that does not update it has published `after`."""

    def count_files(self, published: PublishedVersion) -> FileCounts: ...

    def metadata_location(self, publication: Publication, published: PublishedVersion) -> str | None:
        """Return the URL of the one file that stands for a version, if the format has such a file."""
        return None

    def plan_expiry(self, publication: Publication, before: PublishedVersion) -> Plan | None:
        """Plan to stop serving the past versions that are no longer retained. Returns None if there are none."""
        return None

    def find_garbage(self, publication: Publication, state: State) -> Garbage:
        """Find our unused files from what the output really serves. The state only says how long each was unused."""

    def own_files(self, output: Store) -> list[str]:
        """List every file that the format wrote, except its state. The files that readers start from come first."""
