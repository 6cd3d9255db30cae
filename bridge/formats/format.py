"""What `sync` asks of a format. A new format implements `Format`, and is listed in `registry.py`."""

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
    """What a run would do. A dry run prints it, `regenerate` applies it, and `verify` reports one that has drift."""

    publication: Publication
    update: TableUpdate
    steps: tuple[Step, ...] = ()
    published: PublishedVersion
    """The state once the steps have run."""
    wrong_partitions: Mapping[str, str] = {}
    """The partition folders that the steps put right, each with a sentence on what is wrong now."""
    warnings: tuple[Notice, ...] = ()
    reason: str | None = None
    """Why the run is a full one. None if it is incremental."""
    files_by_partition: Mapping[str, int] | None = None
    """From a full run of a format whose state does not have them."""

    @property
    def other_registrations(self) -> list[Registration]:
        """The names that the output serves, and that this run does not update."""
        options = self.publication.options
        own = (options.catalog_address, str(options.name)) if options.catalog else None
        return [other for other in self.published.registrations if (other.catalog, other.name) != own]


class Garbage(Struct, frozen=True, kw_only=True):
    """What `gc` finds. All are keys below the output."""

    files: dict[str, int]
    """Those that have been unused for long enough, with their sizes."""
    other_files: tuple[str, ...] = ()
    """The sides of a table that is no longer atomic."""
    waiting: dict[str, float]
    """Copies that the published version does not use, but that must stay for now, and since when."""


class FileCounts(Struct, frozen=True, kw_only=True):
    total: int
    by_partition: Mapping[str, int] | None = None
    """None if the format's state does not record them."""


class Format(Protocol):
    """A way to publish a table. Its methods only read: all that it writes, it writes in the steps of a plan."""

    state_layout: StateLayout
    fixed_options: Mapping[str, Any]
    """The options that mean nothing to it, at the values that say so."""
    copies_folder: str
    folders: tuple[str, ...]
    """Those that it writes below, which are left empty by a purge."""

    def needs_statistics(self, publication: Publication) -> bool:
        """Whether the files of an update must have their statistics."""

    def plan(self, publication: Publication, update: TableUpdate, before: PublishedVersion | None) -> Plan:
        """Bring the output from `before` to the update's version.

        Given `Changes`, the output is as `before` left it, unless another hand changed it. Given a `Snapshot`, it
        may hold anything. Raises `Refused` if an engine would misread the result, and `NeedsSnapshot` if changes
        are not enough.
        """

    def table_definition(
        self, publication: Publication, published: PublishedVersion, base: PublishedVersion | None
    ) -> "TableDefinition":
        """What a catalog should hold for a version. `base` is the one that an incremental run built on."""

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
        """For `gc`, from what the output really serves. The state only knows since when a copy has been unused."""

    def own_files(self, output: Store) -> list[str]:
        """For `unregister --purge`: all that it has written, but for its state. What readers start from comes first."""
