"""Define what the commands ask of a format. A new format implements `Format`, and is listed in `registry.py`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Struct

from bridge.delta.replay import LogReplay
from bridge.delta.update import Changes, TableUpdate
from bridge.errors import BridgeError, Notice
from bridge.publication.notes import Notes
from bridge.publication.plan import Step
from bridge.publication.publication import Publication
from bridge.publication.state import PublishedVersion, Registration, State
from bridge.publication.state_file import StateLayout
from bridge.storage.store import Store

if TYPE_CHECKING:
    from bridge.catalogs.catalog import CatalogTable, TableDefinition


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
    notes: Notes = Notes()
    """These are what the state will note once the steps have run."""
    found_files: bool = False
    """Says whether a full run found files of its format in the output."""
    afterwards: tuple[Step, ...] = ()
    """These steps run once the lease is let go, since they need the other format's lease."""

    @classmethod
    def to_keep(cls, publication: Publication, published: PublishedVersion) -> "Plan":
        """Return a plan that stays at the published version, and does not read the log."""
        nothing = Changes(
            position=published.position,
            configuration=published.configuration,
            base_configuration=published.configuration,
            base_time=0.0,
            replay=LogReplay(),
            with_statistics=lambda: nothing,
        )
        return cls(publication=publication, update=nothing, published=published)

    @property
    def other_registrations(self) -> list[Registration]:
        """Return the names that the output serves and that this run does not update."""
        return [other for other in self.published.registrations if other.key != self.publication.options.name_key]


class Needs(Struct, frozen=True, kw_only=True):
    """Says what queries may still read, apart from the published version and the snapshots that it lists."""

    retention: float
    """They may read all that was served within this many seconds."""
    metadata_files: frozenset[str] = frozenset()
    """Catalog tables point at these metadata files."""


class Garbage(Struct, frozen=True, kw_only=True):
    """Lists what `gc` has found, by keys below the output."""

    files: dict[str, int]
    """Gives the size of each file that has been unused for long enough."""
    other_files: tuple[str, ...] = ()
    """Lists the files in the slots of a table that is no longer atomic."""
    waiting: dict[str, float]
    """Says since when each copy has been unused, for the unused copies that must stay for now."""


class FileCounts(Struct, frozen=True, kw_only=True):
    total: int
    by_partition: Mapping[str, int] | None = None
    """This is None if the format's state does not record it."""


class Format(Protocol):
    """Publishes a table in one way. Its methods only read: all writing happens in the steps of a plan."""

    state_layout: StateLayout
    fixed_options: Mapping[str, Any]
    """Switches off the options that mean nothing to this format."""
    points_at_versions: bool
    """Says whether a catalog table stays on the version that it was given. If not, it reads what is there now."""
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

    def has_idle_files(self, publication: Publication, published: PublishedVersion) -> bool:
        """Tell whether a name has files that show a past version, and that only its catalog's cleanup can renew."""
        return False

    def find_damage(
        self, publication: Publication, published: PublishedVersion | None, entry: "CatalogTable | None"
    ) -> BridgeError | None:
        """Spend a request or two to see whether the files that queries start from are there, and are ours."""

    def find_garbage(self, publication: Publication, state: State, needs: Needs) -> Garbage:
        """Find our unused files from what the output really serves. The state only says how long each was unused."""

    def has_files(self, output: Store) -> bool:
        """Tell whether the output holds a table in this format, even with no state."""

    def own_files(self, output: Store) -> dict[str, int]:
        """Return the size of every file of the format but its state. The files that readers start from come first."""


def how_to_repair(publication: Publication, published: PublishedVersion | None) -> str:
    """Say how to mend our own files. A shorter command might mend the other format, or move a pinned output on."""
    command = "regenerate --full"
    if publication.options.format != "symlink":
        command += f" --format {publication.options.format}"
    if published and published.pinned:
        command += f" --version {published.version}"
    if publication.options.output != publication.options.table:
        command += f" --output {publication.options.output}"
    return f"Run `{command}`, with the name and its catalog."


def missing_from_output(key: str, publication: Publication, published: PublishedVersion | None) -> BridgeError:
    cause = f"{publication.output.root.child(key)} is missing, so queries fail or lack rows."
    return BridgeError(cause, how_to_repair(publication, published), code="output_damaged")
