"""Plan the steps that bring one table or view of a metastore in line with what we want."""

import logging
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial

from bridge.catalogs.catalog import HELPERS, SPARE, Baseline, Ownership, not_ours, outage_warning
from bridge.catalogs.metastore.metastore import (
    ColumnSpec,
    ConcurrentUpdate,
    ExistingPartition,
    ExistingTable,
    Metastore,
    PartitionKey,
    PartitionSpec,
    TableSpec,
)
from bridge.catalogs.metastore.rebuild import rebuild
from bridge.catalogs.metastore.specs import (
    BUILDING,
    OFFLINE,
    OUTPUT,
    TABLE_ID,
    VERSION,
    data_locations,
    merged,
    needs_rebuild,
    output_of,
    same_definition,
    same_place,
    table_spec,
    with_parameters,
    with_statistics,
    with_text_keys_of,
    without_adoption,
    without_statistics,
)
from bridge.config.parsers import Name
from bridge.engines.partitions import folder_values
from bridge.engines.relation import Relation
from bridge.errors import CatalogError, OtherFormat
from bridge.publication.plan import Phase, Step, catalog_step

logger = logging.getLogger(__name__)

_UPDATE_ATTEMPTS = 5
_PARTITIONS_NAMED = 5


class Reconciler:
    """This class decides whether we may change a table in a metastore, and plans and makes the changes."""

    def __init__(self, metastore: Metastore, ownership: Ownership, *, adopt: bool, may_change_format: bool) -> None:
        self._metastore = metastore
        self.adopt = adopt
        self._may_change_format = may_change_format
        self.ownership = ownership

    def find(self, name: Name) -> ExistingTable | None:
        """Return the catalog table of this name, if any. Raise unless we may make it a symlink table or a view."""
        existing = self._metastore.get(name)
        if existing:
            self.check_may_change(name, existing, "symlink")
        return existing

    def check_may_change(self, name: Name, existing: ExistingTable, format: str) -> None:
        """Raise unless the catalog table serves our output in this format, or the run may take it over."""
        owner = output_of(existing.spec)
        if not (owner or existing.is_symlink):
            obstacle = "It has data of its own" if format == "iceberg" else "It is no symlink table"
            raise not_ours(name, None, f"{obstacle}, so --adopt cannot take it. Choose another name.")
        if not self.ownership.owns(owner):
            if not self.adopt:
                raise not_ours(name, owner, "Pass --adopt to take it over, or choose another name.")
        elif existing.spec.format != format and not self._may_change_format:
            raise OtherFormat.of(name, existing.spec.format)

    def plan_table(
        self,
        name: Name,
        relation: Relation,
        baseline: Baseline | None,
        existing: ExistingTable | None,
        *,
        is_slot: bool = False,
    ) -> list[Step]:
        """Plan the steps that register a symlink table with its partitions.

        The version is recorded last, so a catalog table at a version has that version's partitions too. Until then a
        new table is offline: a query must fail, rather than see only some of its partitions.
        """
        wanted = table_spec(relation, self.ownership)
        if existing:
            wanted = with_text_keys_of(existing.spec, wanted)
        if existing and self.changes_format_in_place(wanted, existing):
            steps = self._plan_partitions_ahead(name, relation, len(wanted.partition_columns))
            return [*steps, self._leave_iceberg_step(name, wanted), *self.plan_spare(name)]
        if existing is None or needs_rebuild(wanted, existing.spec):
            # The manifests of a table that is in use are about to move, so that table must go offline first.
            phase = Phase.PREPARE if existing and existing.is_symlink and not is_slot else Phase.COMMIT
            offline = with_parameters(wanted, {VERSION: "", OFFLINE: BUILDING})
            steps = self.plan_definition(name, offline, existing, phase)
            if wanted.partition_columns:
                steps += self._plan_partitions(name, relation, relation.folders, {})
            finish = partial(self.update, name, None, partial(self._next_spec, name, wanted))
            return [*steps, catalog_step(f"record the version in {name}", finish, drift=False)]

        steps = []
        if wanted.partition_columns and baseline and self._is_at(baseline, wanted, existing):
            new, old = set(relation.folders), set(baseline.folders)
            gone = {folder_values(folder): ExistingPartition(location="", follows_table=True) for folder in old - new}
            steps = self._plan_partitions(name, relation, new - old, gone, baseline.touched)
        elif wanted.partition_columns:
            logger.debug("Listing the partitions of %s", name)
            listed = self._metastore.partitions(name)
            steps = self._plan_partitions(name, relation, relation.folders, listed)
        return steps + self.plan_definition(name, wanted, existing)

    def plan_definition(
        self, name: Name, wanted: TableSpec, existing: ExistingTable | None, rebuild_phase: Phase = Phase.COMMIT
    ) -> list[Step]:
        """Plan the steps that create, rebuild or update a table or a view, apart from its partitions."""
        if existing is None:
            return self._plan_creation(name, wanted)
        if self.changes_format_in_place(wanted, existing):
            return [*self.plan_old_partitions(name), self._leave_iceberg_step(name, wanted), *self.plan_spare(name)]
        if needs_rebuild(wanted, existing.spec):
            return self.plan_rebuild(name, self._next_spec(name, wanted, existing), existing, rebuild_phase)
        return self._plan_update(name, wanted, existing) + self.plan_spare(name)

    def _plan_update(self, name: Name, wanted: TableSpec, existing: ExistingTable) -> list[Step]:
        spec = merged(wanted, existing.spec)
        update = partial(self.update, name, existing, partial(self._next_spec, name, wanted))
        is_usable = (existing.is_symlink or spec.view_text) and existing.spec.parameters.get(OFFLINE) != BUILDING
        if not (is_usable and same_definition(spec, existing.spec)):
            return [catalog_step(f"update the definition of {name}", update)]
        spec = replace(spec, location=existing.spec.location)
        if without_statistics(spec) != without_statistics(existing.spec):
            return [catalog_step(f"record the version in {name}", update, drift=False)]
        return [] if spec == existing.spec else [_statistics_step(update)]

    def plan_leftovers(self, name: Name, keep: Collection[Name]) -> list[Step]:
        """Plan to drop the tables that stood behind our view and no longer do."""
        steps = []
        for table in map(name.suffixed, HELPERS):
            existing = None if table in keep else self._metastore.get(table)
            if existing and self.ownership.owns(existing.spec.parameters.get(OUTPUT)):
                steps.append(catalog_step(f"drop {table}", partial(self._metastore.drop, table)))
        return steps

    def changes_format_in_place(self, wanted: TableSpec, existing: ExistingTable) -> bool:
        """Tell whether the format changes, and one update can do that."""
        found = existing.spec
        is_alike = found.kind == wanted.kind and not (found.partition_columns or wanted.partition_columns)
        return found.format != wanted.format and (self._metastore.alters_freely or is_alike)

    def plan_rebuild(
        self, name: Name, spec: TableSpec, existing: ExistingTable, phase: Phase = Phase.COMMIT
    ) -> list[Step]:
        warning = outage_warning(name) if spec.format != existing.spec.format else None
        run = partial(rebuild, self._metastore, name, spec, existing)
        steps = [self._drop_spare_step(name, phase)] if self._find_spare(name) else []
        return [*steps, catalog_step(f"rebuild {name}", run, phase, warning=warning)]

    def plan_spare(self, name: Name) -> list[Step]:
        """Plan to drop the spare table, if an interrupted rebuild has left one."""
        return [self._drop_spare_step(name)] if self.ownership.was_interrupted and self._find_spare(name) else []

    def plan_old_partitions(self, name: Name) -> list[Step]:
        """Plan to drop the partitions that an Iceberg table still has from its time as a symlink table."""
        return self._plan_drop_from_iceberg(name, self._old_partitions(name))

    def update(self, name: Name, existing: ExistingTable | None, change: Callable[[ExistingTable], TableSpec]) -> None:
        """Apply `change` by compare-and-swap, and retry after a lost race. Passing `existing` saves the first read."""
        for _ in range(_UPDATE_ATTEMPTS):
            existing = existing or self._metastore.get(name)
            if existing is None:
                break
            try:
                self._metastore.update(name, change(existing), existing)
                return
            except ConcurrentUpdate:
                logger.debug("%s was changed by someone else. Reading it again", name)
                existing = None
        raise CatalogError(f"Someone else keeps changing {name}, or has dropped it.", "Run again.")

    def _next_spec(self, name: Name, wanted: TableSpec, existing: ExistingTable) -> TableSpec:
        self.check_may_change(name, existing, "symlink")
        spec = merged(wanted, existing.spec)
        return without_adoption(spec, existing.spec) if existing.spec.format == "iceberg" else spec

    def _plan_creation(self, name: Name, wanted: TableSpec) -> list[Step]:
        spare = self._find_spare(name)
        if spare is None:
            return [catalog_step(f"create {name}", partial(self._metastore.create, name, wanted))]
        create = partial(self._metastore.create, name, merged(wanted, spare.spec), spare)
        return [catalog_step(f"create {name}", create), self._drop_spare_step(name)]

    def _find_spare(self, name: Name) -> ExistingTable | None:
        spare = self._metastore.get(name.suffixed(SPARE))
        return spare if spare and self.ownership.owns(spare.spec.parameters.get(OUTPUT)) else None

    def _drop_spare_step(self, name: Name, phase: Phase = Phase.COMMIT) -> Step:
        spare = name.suffixed(SPARE)
        return catalog_step(f"drop {spare}", partial(self._metastore.drop, spare), phase, drift=False)

    def _leave_iceberg_step(self, name: Name, wanted: TableSpec) -> Step:
        update = partial(self.update, name, None, partial(self._next_spec, name, wanted))
        return catalog_step(f"change the format of {name} to symlink", update)

    def _old_partitions(self, name: Name) -> dict[PartitionKey, ExistingPartition]:
        return self._metastore.partitions(name) if self._metastore.alters_freely else {}

    def _plan_partitions_ahead(self, name: Name, relation: Relation, columns: int) -> list[Step]:
        """Plan to give an Iceberg table the partitions that it will need as a symlink table. Engines ignore them."""
        found = self._old_partitions(name)
        steps = self._plan_drop_from_iceberg(name, [key for key in found if len(key) != columns])
        if columns:
            fitting = {key: partition for key, partition in found.items() if len(key) == columns}
            prepare = partial(self._set_partition_columns, name, columns)
            steps.append(catalog_step(f"prepare {name} for partitions", prepare))
            steps += self._plan_partitions(name, relation, relation.folders, fitting)
        return steps

    def _plan_drop_from_iceberg(self, name: Name, partitions: Collection[PartitionKey]) -> list[Step]:
        def drop() -> None:
            for columns in set(map(len, partitions)):
                self._set_partition_columns(name, columns)
                self._metastore.drop_partitions(name, [key for key in partitions if len(key) == columns])
            self._set_partition_columns(name, 0)

        change = f"drop the old partitions of {name} ({len(partitions):,})"
        return [catalog_step(change, drop, drift=False)] if partitions else []

    def _set_partition_columns(self, name: Name, count: int) -> None:
        """Give an Iceberg table stand-in partition columns. Glue takes a partition only with one value for each."""
        columns = tuple(ColumnSpec(name=f"delta_bridge_{number}", type="string") for number in range(count))

        def change(existing: ExistingTable) -> TableSpec:
            if existing.spec.format != "iceberg":
                raise OtherFormat.of(name, existing.spec.format)
            return replace(existing.spec, partition_columns=columns)

        self.update(name, None, change)

    def _is_at(self, baseline: Baseline, wanted: TableSpec, existing: ExistingTable) -> bool:
        expected = {OUTPUT: self.ownership.output, TABLE_ID: self.ownership.table_id, VERSION: str(baseline.version)}
        return expected.items() <= existing.spec.parameters.items() and same_definition(wanted, existing.spec)

    def _plan_partitions(
        self,
        name: Name,
        relation: Relation,
        folders: Collection[str],
        existing: Mapping[PartitionKey, ExistingPartition],
        touched: Collection[str] = (),
    ) -> list[Step]:
        """Plan the partitions' changes. The `touched` folders should exist, but writing costs less than asking."""

        def spec_of(folder: str) -> PartitionSpec:
            key = folder_values(folder)
            theirs = existing[key].parameters if key in existing else {}
            parameters = with_statistics(theirs, [relation.volumes[folder]] if relation.volumes else None)
            return PartitionSpec(
                location=f"{relation.manifests_url}/{folder}",
                parameters=parameters,
                data_locations=data_locations(relation.data_url, self.ownership),
            )

        wanted = {folder_values(folder): spec_of(folder) for folder in sorted(folders)}
        missing, incorrect = {}, {}
        recounted = {folder_values(folder): spec_of(folder) for folder in sorted(touched)}
        for key, spec in wanted.items():
            if key not in existing:
                missing[key] = spec
            elif not (existing[key].follows_table and same_place(existing[key].location, spec.location)):
                incorrect[key] = spec
            elif existing[key].parameters != spec.parameters:
                recounted[key] = spec
        gone = sorted(existing.keys() - wanted.keys())

        steps = []
        if missing:
            add = partial(self._metastore.add_partitions, name, missing)
            steps.append(catalog_step(f"add {_describe(name, missing)}", add))
        if recounted:
            write = self._metastore.update_partitions if relation.volumes else self._metastore.add_partitions
            steps.append(_statistics_step(partial(write, name, recounted)))
        if incorrect:
            correct = partial(self._metastore.update_partitions, name, incorrect)
            steps.append(catalog_step(f"correct {_describe(name, incorrect)}", correct))
        if gone:
            drop = partial(self._metastore.drop_partitions, name, gone)
            steps.append(catalog_step(f"drop {_describe(name, gone)}", drop))
        return steps


def _statistics_step(call: Callable[[], None]) -> Step:
    return Step(phase=Phase.COMMIT, action="statistics", changes=(), run=lambda runner: call(), drift=False)


def _describe(name: Name, partitions: Collection[PartitionKey]) -> str:
    named = ["/".join(key) for key in list(partitions)[:_PARTITIONS_NAMED]]
    if len(partitions) > _PARTITIONS_NAMED:
        named.append("...")
    return f"partitions of {name} ({len(partitions):,}): {', '.join(named)}"
