"""Iceberg as a `Format`. Each part is imported when it is needed, so a run with nothing new loads no pyarrow."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from bridge.delta.update import Changes, NeedsSnapshot, TableUpdate
from bridge.errors import Notice
from bridge.formats.format import Garbage, Plan
from bridge.formats.iceberg.layout import COPIES, METADATA, VERSION_HINT
from bridge.publication.publication import Publication
from bridge.publication.state import PublishedVersion, State
from bridge.storage.store import ICEBERG_FOLDER, Store

if TYPE_CHECKING:
    from bridge.catalogs.catalog import TableDefinition

_DENY_DELETES = Notice(
    code="deny_deletes",
    text="Deny engines the right to delete in the table's folder: some delete an Iceberg table's data files on"
    " DROP TABLE, and these are Delta's. docs/iceberg.md has the policy.",
)


class IcebergFormat:
    """All but the name of the latest metadata file and the number of data files is in the metadata itself."""

    state_key = f"{ICEBERG_FOLDER}.json"
    state_fields: Mapping[str, type] = {"metadata_file": str, "files": int}
    fixed_options: Mapping[str, Any] = {"view": False, "atomic": False}
    copies_folder = COPIES
    folders: tuple[str, ...] = (ICEBERG_FOLDER,)

    def needs_statistics(self, publication: Publication) -> bool:
        return True

    @classmethod
    def is_in(cls, output: Store) -> bool:
        return any(output.stat(key) for key in (cls.state_key, VERSION_HINT))

    def plan(self, publication: Publication, update: TableUpdate, before: PublishedVersion | None) -> Plan:
        if not isinstance(update, Changes):
            from bridge.formats.iceberg.full import plan_full

            return plan_full(publication, update, before)
        assert before
        if update.position != before.position:
            from bridge.formats.iceberg.incremental import plan_incremental

            return plan_incremental(publication, update, before)
        # An engine's DROP TABLE deletes it, and a catalog must not be pointed at nothing.
        if not publication.output.stat(f"{METADATA}/{before.format_state['metadata_file']}"):
            raise NeedsSnapshot("the metadata was deleted by someone else")
        return Plan(publication=publication, update=update, published=before)

    def table_definition(
        self, publication: Publication, published: PublishedVersion, base: PublishedVersion | None
    ) -> "TableDefinition":
        from bridge.catalogs.catalog import IcebergDefinition
        from bridge.engines.columns import served_columns
        from bridge.engines.relation import IcebergRelation

        options = publication.options
        assert options.name
        relation = IcebergRelation(
            name=options.name,
            columns=served_columns(published.configuration, options),
            comment=published.configuration.description,
            data_url=publication.url(options.table),
            location=publication.url(options.output.child(ICEBERG_FOLDER)),
            metadata_file=published.format_state["metadata_file"],
            engines=options.engine,
        )
        is_new = all(registration.name != str(options.name) for registration in published.registrations)
        return IcebergDefinition(relation=relation, warnings=(_DENY_DELETES,) if is_new else ())

    def metadata_location(self, publication: Publication, published: PublishedVersion) -> str:
        return publication.url(
            publication.options.output.child(f"{METADATA}/{published.format_state['metadata_file']}")
        )

    def count_files(self, published: PublishedVersion) -> int:
        return int(published.format_state["files"])

    def files_by_partition(self, published: PublishedVersion) -> None:
        return None

    def plan_expiry(self, publication: Publication, before: PublishedVersion) -> Plan | None:
        from bridge.formats.iceberg.garbage import plan_expiry

        return plan_expiry(publication, before)

    def find_garbage(self, publication: Publication, state: State) -> Garbage:
        from bridge.formats.iceberg.garbage import find_garbage

        return find_garbage(publication, state.published)

    def own_files(self, output: Store) -> list[str]:
        from bridge.formats.iceberg.garbage import own_files

        return own_files(output)
