"""This module implements `Catalog` on Glue or a Hive metastore."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

from msgspec import structs

from bridge.catalogs.catalog import (
    HELPERS,
    SLOTS,
    CatalogTable,
    IcebergDefinition,
    Ownership,
    TableDefinition,
    not_ours,
)
from bridge.catalogs.metastore.metastore import METADATA_LOCATION, ExistingTable, Metastore, TableSpec
from bridge.catalogs.metastore.pointer import Pointer
from bridge.catalogs.metastore.reconciler import Reconciler
from bridge.catalogs.metastore.specs import (
    ADOPTED,
    BUILDING,
    OFFLINE,
    OUTPUT,
    PINNED,
    PREFIX,
    SLOT,
    STALE,
    STALE_CODE,
    TABLE,
    VERSION,
    catalog_of_view,
    kept_options_of,
    output_of,
    view_spec,
    with_parameters,
    without_statistics,
)
from bridge.catalogs.metastore.switch import Switch
from bridge.config.options import Options
from bridge.config.parsers import Name
from bridge.engines.profiles import ENGINES
from bridge.engines.relation import PHYSICAL
from bridge.errors import CatalogError, Notice, Refused
from bridge.publication.plan import Phase, Step, catalog_step
from bridge.threads import each

_LONGEST_CAUSE = 1000  # A Hive metastore takes 4,000 characters.


class MetastoreCatalog:
    engine = "trino"
    follows_files = False
    renders_templates = False

    def __init__(self, metastore: Metastore) -> None:
        self._metastore = metastore

    def read_back(self, name: Name) -> CatalogTable | None:
        existing = self._metastore.get(name)
        return _recorded(name, existing.spec) if existing else None

    def list_tables(
        self, databases: Collection[str] | None = None, failures: dict[str, CatalogError] | None = None
    ) -> dict[Name, CatalogTable]:
        def ours_in(database: str) -> dict[Name, CatalogTable]:
            try:
                specs = self._metastore.list_tables(database)
            except CatalogError as error:
                if failures is None:
                    raise
                failures[database] = error
                return {}
            return {name: table for name, spec in specs.items() if (table := _recorded(name, spec))}

        listed = each(ours_in, self._metastore.databases() if databases is None else databases, self._metastore.workers)
        tables = {name: table for of_database in listed for name, table in of_database.items()}
        for name, table in list(tables.items()):
            if table.unseen_table in tables:
                tables[name] = structs.replace(table, unseen_table=None)
            for behind in map(name.suffixed, HELPERS):
                if behind in tables and tables[behind].output == table.output:
                    del tables[behind]
        return tables

    def mark_stale(self, name: Name, ownership: Ownership, note: Notice) -> None:
        existing = self._metastore.get(name)
        if existing and ownership.owns(output_of(existing.spec)):
            with_cause = with_parameters(existing.spec, {STALE: note.text[:_LONGEST_CAUSE], STALE_CODE: note.code})
            if with_cause != existing.spec:
                self._metastore.update(name, with_cause, existing)

    def plan(self, definition: TableDefinition, ownership: Ownership, options: Options) -> list[Step]:
        reconciler = Reconciler(
            self._metastore, ownership, adopt=options.adopt, may_change_format=options.may_change_format
        )
        if isinstance(definition, IcebergDefinition):
            return Pointer(reconciler, definition).plan(self._metastore.get(definition.relation.name))
        relation = definition.relation
        has_view = definition.atomic or relation.view
        if has_view and not all(ENGINES[name].reads_presto_views for name in relation.engines):
            raise Refused(
                "Redshift Spectrum cannot read the view that --view and --atomic put in the catalog.",
                "Use --rewrite, or create Redshift's own view with `ddl --engine redshift --view`.",
                code="unsupported_view",
            )
        if definition.atomic:
            return Switch(reconciler, definition, options).plan()

        existing = reconciler.find(relation.name)
        if relation.view:
            behind = reconciler.find(relation.table)
            steps = reconciler.plan_table(relation.table, relation, definition.baseline, behind)
            view = view_spec(relation, ownership, relation.table, options.view_catalog)
            steps += reconciler.plan_definition(relation.name, view, existing)
        else:
            steps = reconciler.plan_table(relation.name, relation, definition.baseline, existing)
        if existing and not existing.is_symlink:
            is_the_same_view = relation.view and SLOT not in existing.spec.parameters
            if definition.baseline is None or not is_the_same_view:
                steps += reconciler.plan_leftovers(relation.name, keep=[relation.table])
        return steps

    def plan_cleanup(
        self, definition: TableDefinition, ownership: Ownership, options: Options, cutoff: float
    ) -> list[Step]:
        reconciler = Reconciler(self._metastore, ownership, adopt=False, may_change_format=False)
        if isinstance(definition, IcebergDefinition):
            # A query that began before the change of format may still have needed these.
            name = definition.relation.name
            return reconciler.plan_old_partitions(name) + reconciler.plan_leftovers(name, keep=[])
        return Switch(reconciler, definition, options).plan_cleanup(cutoff) if definition.atomic else []

    def plan_removal(
        self, name: Name, ownership: Ownership, options: Options, plain: TableDefinition | None
    ) -> list[Step]:
        reconciler = Reconciler(self._metastore, ownership, adopt=False, may_change_format=False)
        existing = self._metastore.get(name)
        if existing is None:
            return reconciler.plan_leftovers(name, keep=[])
        owner = output_of(existing.spec)
        if not ownership.owns(owner):
            raise not_ours(name, owner, "Drop it by hand if you mean to.")
        if existing.spec.format != options.format:
            return []
        if ADOPTED in existing.spec.parameters:
            return self._plan_release(name, existing, ownership, options, plain)
        drop = catalog_step(f"drop {name}", partial(self._metastore.drop, name))
        return [drop, *reconciler.plan_leftovers(name, keep=[])]

    def drop_database(self, database: str) -> None:
        self._metastore.drop_database(database)

    def close(self) -> None:
        self._metastore.close()

    def _plan_release(
        self, name: Name, existing: ExistingTable, ownership: Ownership, options: Options, plain: TableDefinition | None
    ) -> list[Step]:
        """Plan to hand back an adopted table that still works: on the plain manifests, with any table behind it."""
        steps = []
        if SLOT in existing.spec.parameters:
            if plain is None:
                raise CatalogError(
                    f"{name} was adopted and then made atomic, and we cannot tell how to hand it back.",
                    "Run `register --no-atomic`, then `unregister`.",
                )
            steps = self.plan(plain, ownership, options)

        def release() -> None:
            for table in (name.suffixed(PHYSICAL), name):
                found = self._metastore.get(table)
                if found and ownership.owns(found.spec.parameters.get(OUTPUT)):
                    theirs = {key: value for key, value in found.spec.parameters.items() if not key.startswith(PREFIX)}
                    self._metastore.update(table, without_statistics(replace(found.spec, parameters=theirs)), found)

        change = f"release {name}, which was adopted and so is not ours to drop"
        return [*steps, catalog_step(change, release, Phase.RETIRE)]


def _recorded(name: Name, spec: TableSpec) -> CatalogTable | None:
    """Return what our parameters say about a catalog table, or None if Delta Bridge did not make it."""
    output = output_of(spec)
    if not output:
        return None
    parameters = spec.parameters
    version = parameters.get(VERSION, "")
    view_catalog = catalog_of_view(spec.view_text)
    slot = parameters[SLOT] if parameters.get(SLOT) in SLOTS else ""
    return CatalogTable(
        output=output,
        format=spec.format,
        version=int(version) if version.isdecimal() else None,
        options={"view_catalog": view_catalog} if view_catalog else {},
        table=parameters.get(TABLE, ""),
        pinned=PINNED in parameters,
        metadata_file=parameters.get(METADATA_LOCATION, "").rpartition("/")[2],
        kept_options=kept_options_of(spec),
        slot=slot,
        unseen_table=name.suffixed(slot or PHYSICAL) if spec.view_text else None,
        is_offline=parameters.get(OFFLINE) == BUILDING,
        stale=Notice(code=parameters.get(STALE_CODE, "refused"), text=parameters[STALE])
        if STALE in parameters
        else None,
    )
