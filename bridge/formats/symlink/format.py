"""Implement `Format` for symlink manifests. Parts are imported when needed, since a hook runs after every commit."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from bridge.delta.update import Changes, NeedsSnapshot, TableUpdate
from bridge.errors import BridgeError
from bridge.formats.format import FileCounts, Format, Garbage, Needs, Plan, missing_from_output
from bridge.formats.symlink.layout import COPIES, MANIFESTS, is_manifest, manifest_key
from bridge.formats.symlink.manifest import files_in
from bridge.formats.symlink.statistics import is_in_a_metastore, statistics_of
from bridge.publication.publication import Publication
from bridge.publication.state import PublishedVersion, Registration, State
from bridge.publication.state_file import StateLayout
from bridge.publication.text_map import TextMap
from bridge.storage.store import OWN_FOLDER, TMP_FOLDER, Conflict, NoSuchFile, Store

if TYPE_CHECKING:
    from bridge.catalogs.catalog import CatalogTable, TableDefinition


class SymlinkFormat(Format):
    """Keeps each folder's checksum in the state's `manifests`. `misplaced_files.py` and `statistics.py` add keys."""

    state_layout = StateLayout(
        key=f"{OWN_FOLDER}/state.json",
        lock_key=f"{OWN_FOLDER}/lock",
        tmp_folder=TMP_FOLDER,
        fields={"manifests": TextMap},
    )
    fixed_options: Mapping[str, Any] = {"max_snapshots": None, "statistics": None}
    points_at_versions = False
    copies_folder = COPIES
    folders: tuple[str, ...] = (MANIFESTS,)

    def needs_statistics(self, publication: Publication) -> bool:
        return is_in_a_metastore(publication)

    def plan(self, publication: Publication, update: TableUpdate, before: PublishedVersion | None) -> Plan:
        if isinstance(update, Changes):
            from bridge.formats.symlink.incremental import plan_incremental

            assert before
            try:
                return plan_incremental(publication, update, before)
            except (Conflict, NoSuchFile):
                raise NeedsSnapshot("a manifest changed while we read it") from None
        from bridge.formats.symlink.full import plan_full

        return plan_full(publication, update, before)

    def table_definition(
        self, publication: Publication, published: PublishedVersion, base: PublishedVersion | None
    ) -> "TableDefinition":
        from bridge.catalogs.catalog import SLOTS, Baseline, SymlinkDefinition
        from bridge.engines.caveats import caveats_of_glue
        from bridge.engines.columns import served_columns
        from bridge.engines.relation import Relation
        from bridge.formats.symlink.atomic import Slot

        options, manifests = publication.options, published.format_state["manifests"]
        assert options.name
        relation = Relation(
            name=options.name,
            columns=served_columns(published.configuration, options),
            comment=published.configuration.description,
            data_url=publication.url(options.table),
            manifests_url=publication.url(options.output.child(MANIFESTS)),
            folders=manifests.keys(),
            view=options.view,
            engines=options.engine,
            volumes=statistics_of(published),
        )
        baseline = Baseline.between(base.version, base.format_state["manifests"], manifests) if base else None
        slots = {letter: Slot(publication, letter, published, trust_index=base is not None) for letter in SLOTS}
        new_folders = manifests.keys() - baseline.folders if baseline else manifests.keys()
        warnings = tuple(caveats_of_glue(relation, new_folders, options)) if options.catalog == "glue" else ()
        return SymlinkDefinition(
            relation=relation, baseline=baseline, atomic=options.atomic, slots=slots, warnings=warnings
        )

    def is_behind(self, registration: Registration, before: PublishedVersion, after: PublishedVersion) -> bool:
        old, new = before.format_state["manifests"], after.format_state["manifests"]
        if registration.behind or (registration.follows_files and old != new):
            return True
        return old.keys() != new.keys() or _definition(before) != _definition(after)

    def count_files(self, published: PublishedVersion) -> FileCounts:
        counts = {folder: files_in(checksum) for folder, checksum in published.format_state["manifests"].items()}
        return FileCounts(total=sum(counts.values()), by_partition=counts)

    def has_idle_files(self, publication: Publication, published: PublishedVersion) -> bool:
        if not any(registration.uses_slots for registration in published.registrations):
            return False
        from bridge.formats.symlink.garbage import has_outdated_slot

        return has_outdated_slot(publication.output, published, publication.options.retention)

    def find_damage(
        self, publication: Publication, published: PublishedVersion | None, entry: "CatalogTable | None"
    ) -> BridgeError | None:
        folder = next(iter(published.format_state["manifests"]), None) if published else None
        if published is None or folder is None:
            return None
        keys = [manifest_key(folder)]
        if entry and entry.slot and entry.version == published.version:
            from bridge.formats.symlink.atomic import slot_root

            keys.append(manifest_key(folder, slot_root(entry.slot)))
        missing = next((key for key in keys if not publication.output.stat(key)), None)
        return missing_from_output(missing, publication, published) if missing else None

    def find_garbage(self, publication: Publication, state: State, needs: Needs) -> Garbage:
        from bridge.formats.symlink.garbage import find_garbage

        return find_garbage(publication.output, state, needs.retention)

    def has_files(self, output: Store) -> bool:
        return any(is_manifest(info.key) for info in output.walk(MANIFESTS))

    def own_files(self, output: Store) -> dict[str, int]:
        from bridge.formats.symlink.garbage import own_files

        return own_files(output)


def _definition(published: PublishedVersion) -> object:
    """Return all that a catalog holds of a version, apart from its partitions."""
    shaping = [published.options.get(key) for key in ("read_as", "skip_column", "view")]
    return published.configuration.fields, published.configuration.partition_fields, shaping
