"""Implement `Format` for Iceberg. Parts are imported when needed, so a run with nothing new loads no pyarrow."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from bridge.delta.update import Changes, NeedsSnapshot, TableUpdate
from bridge.errors import BridgeError, Notice
from bridge.formats.format import FileCounts, Format, Garbage, Needs, Plan, missing_from_output
from bridge.formats.iceberg.layout import (
    COPIES,
    ICEBERG_FOLDER,
    METADATA,
    VERSION_HINT,
    number_of_metadata_file,
    number_of_metadata_url,
)
from bridge.publication.publication import Publication
from bridge.publication.state import PublishedVersion, Registration, State
from bridge.publication.state_file import StateLayout
from bridge.storage.store import Store

if TYPE_CHECKING:
    from bridge.catalogs.catalog import CatalogTable, TableDefinition

_DENY_DELETES = Notice(
    code="deny_deletes",
    text="Deny engines the right to delete in the table's folder. On DROP TABLE, some engines delete an"
    " Iceberg table's data files, which here are the Delta table's own. docs/protecting-files.md has the policy.",
)


class IcebergFormat(Format):
    """Keeps only the latest metadata file's name and the number of data files in the state."""

    state_layout = StateLayout(
        key=f"{ICEBERG_FOLDER}.json",
        lock_key=f"{ICEBERG_FOLDER}.lock",
        tmp_folder=f"{ICEBERG_FOLDER}.tmp",
        fields={"metadata_file": str, "files": int},
    )
    fixed_options: Mapping[str, Any] = {"view": False, "atomic": False}
    points_at_versions = True
    copies_folder = COPIES
    folders: tuple[str, ...] = (ICEBERG_FOLDER,)

    def needs_statistics(self, publication: Publication) -> bool:
        return True

    def plan(self, publication: Publication, update: TableUpdate, before: PublishedVersion | None) -> Plan:
        if not isinstance(update, Changes):
            from bridge.formats.iceberg.full import plan_full

            return plan_full(publication, update, before)
        assert before
        if update.position != before.position:
            from bridge.formats.iceberg.incremental import plan_incremental

            return plan_incremental(publication, update, before)
        # An engine's DROP TABLE deletes the metadata, and a catalog must not be pointed at nothing.
        if not publication.output.stat(f"{METADATA}/{before.format_state['metadata_file']}"):
            raise NeedsSnapshot("the metadata was deleted by someone else")
        return Plan(publication=publication, update=update, published=before)

    def table_definition(
        self, publication: Publication, published: PublishedVersion, base: PublishedVersion | None
    ) -> "TableDefinition":
        from bridge.catalogs.catalog import IcebergDefinition
        from bridge.engines.columns import served_columns
        from bridge.engines.relation import IcebergRelation
        from bridge.formats.iceberg.metadata import version_of_foreign

        options = publication.options
        assert options.name
        relation = IcebergRelation(
            name=options.name,
            columns=served_columns(published.configuration, options),
            comment=published.configuration.description,
            data_url=publication.url(options.table),
            location=publication.url(options.output.child(ICEBERG_FOLDER)),
            metadata_file=published.format_state["metadata_file"],
            metadata_url=self.metadata_location(publication, published),
            engines=options.engine,
        )
        is_new = all(registration.name != str(options.name) for registration in published.registrations)
        return IcebergDefinition(
            relation=relation,
            number_of=number_of_metadata_url,
            version_of_foreign=partial(version_of_foreign, publication.output),
            warnings=(_DENY_DELETES,) if is_new else (),
        )

    def metadata_location(self, publication: Publication, published: PublishedVersion) -> str:
        return publication.url(
            publication.options.output.child(f"{METADATA}/{published.format_state['metadata_file']}")
        )

    def is_behind(self, registration: Registration, before: PublishedVersion, after: PublishedVersion) -> bool:
        return bool(registration.metadata_file != after.format_state["metadata_file"])

    def count_files(self, published: PublishedVersion) -> FileCounts:
        return FileCounts(total=published.format_state["files"])

    def plan_expiry(self, publication: Publication, before: PublishedVersion) -> Plan | None:
        from bridge.formats.iceberg.garbage import plan_expiry

        return plan_expiry(publication, before)

    def find_damage(
        self, publication: Publication, published: PublishedVersion | None, entry: "CatalogTable | None"
    ) -> BridgeError | None:
        store = publication.output
        if entry and number_of_metadata_file(entry.metadata_file) is None:
            from bridge.catalogs.catalog import foreign_commit
            from bridge.formats.iceberg.metadata import version_of_foreign

            if version_of_foreign(store, entry.metadata_file) is None:
                assert publication.options.name
                return foreign_commit(publication.options.name, entry.metadata_file)
            return None
        name = entry.metadata_file if entry else published and published.format_state["metadata_file"]
        key = f"{METADATA}/{name}"
        return missing_from_output(key, publication, published) if name and not store.stat(key) else None

    def find_garbage(self, publication: Publication, state: State, needs: Needs) -> Garbage:
        from bridge.formats.iceberg.garbage import find_garbage

        return find_garbage(publication.output, state.published, needs)

    def has_files(self, output: Store) -> bool:
        return output.stat(VERSION_HINT) is not None

    def own_files(self, output: Store) -> dict[str, int]:
        from bridge.formats.iceberg.garbage import own_files

        return own_files(output)
