"""Plan the steps that bring one table or view of a metastore in line with what we want."""

import logging
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial

from bridge.catalogs.catalog import SLOTS, Baseline, Ownership, not_ours, other_format
from bridge.catalogs.metastore.metastore import (
    ConcurrentUpdate,
    ExistingPartition,
    ExistingTable,
    Metastore,
    PartitionKey,
    PartitionSpec,
    TableSpec,
)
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
    without_statistics,
)
from bridge.config.parsers import Name
from bridge.engines.partitions import folder_values
from bridge.engines.relation import PHYSICAL, Relation
from bridge.errors import CatalogError
from bridge.publication.plan import Phase, Step, catalog_step

logger = logging.getLogger(__name__)

_UPDATE_ATTEMPTS = 5
_PARTITIONS_NAMED = 5


class Reconciler:
    """This class decides whether we may change a table in a metastore, and plans and makes the changes."""

    def __init__(self, metastore: Metastore, ownership: Ownership, *, adopt: bool) -> None:
        self._metastore = metastore
        self.adopt = adopt
        self.ownership = ownership

    def find(self, name: Name) -> ExistingTable | None:
        """Return the catalog table of this name, if any. Raise unless we may make it a symlink table or a view."""
        existing = self._metastore.get(name)
        if existing:
            self.check_may_change(name, existing, "symlink")
        return existing

    def check_may_change(self, name: Name, existing: ExistingTable, format: str) -> None:
        """Raise unless the catalog table serves our output in this format, or `--adopt` may take it over."""
        owner = output_of(existing.spec) if format == "iceberg" else existing.spec.parameters.get(OUTPUT)
        if not (owner or existing.is_symlink):
            obstacle = "It has data of its own" if format == "iceberg" else "It is no symlink table"
            raise not_ours(name, None, f"{obstacle}, so --adopt cannot take it. Choose another name.")
        if self.adopt:
            return
        if not self.ownership.owns(owner):
            raise not_ours(name, owner, "Pass --adopt to take it over, or choose another name.")
        if existing.spec.format != format:
            raise other_format(name, existing.spec.format)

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
        if existing is None or needs_rebuild(wanted, existing.spec):
            # The manifests of a table that is in use are about to move, so that table must go offline first.
            phase = Phase.PREPARE if existing and not existing.spec.view_text and not is_slot else Phase.COMMIT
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
            return [catalog_step(f"create {name}", partial(self._metastore.create, name, wanted))]
        spec = merged(wanted, existing.spec)
        if needs_rebuild(wanted, existing.spec):
            return [self.rebuild_step(name, spec, existing, rebuild_phase)]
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
        for table in map(name.suffixed, (PHYSICAL, *SLOTS)):
            existing = None if table in keep else self._metastore.get(table)
            if existing and self.ownership.owns(existing.spec.parameters.get(OUTPUT)):
                steps.append(catalog_step(f"drop {table}", partial(self._metastore.drop, table)))
        return steps

    def rebuild_step(self, name: Name, spec: TableSpec, existing: ExistingTable, phase: Phase = Phase.COMMIT) -> Step:
        def rebuild() -> None:
            self._metastore.drop(name)
            self._metastore.create(name, spec, replacing=existing)

        return catalog_step(f"rebuild {name}", rebuild, phase)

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
        return merged(wanted, existing.spec)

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
