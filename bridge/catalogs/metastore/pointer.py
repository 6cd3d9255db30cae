"""Plan the steps that point an Iceberg table of a metastore at a metadata file."""

from dataclasses import replace
from functools import partial

from bridge.catalogs.catalog import IcebergDefinition, foreign_commit, not_ours
from bridge.catalogs.metastore.metastore import METADATA_LOCATION, ExistingTable, TableSpec
from bridge.catalogs.metastore.reconciler import Reconciler
from bridge.catalogs.metastore.specs import OUTPUT, iceberg_spec, merged, same_definition, without_adoption
from bridge.publication.plan import Step, catalog_step
from bridge.storage.store import Conflict


class Pointer:
    """An Iceberg table in a metastore is one pointer to a metadata file. This class plans how that pointer moves."""

    def __init__(self, reconciler: Reconciler, definition: IcebergDefinition) -> None:
        self._reconciler = reconciler
        self._name = definition.relation.name
        self._definition = definition
        self._wanted = iceberg_spec(definition.relation, reconciler.ownership)

    def plan(self, existing: ExistingTable | None) -> list[Step]:
        name = self._name
        if existing is None:
            return self._reconciler.plan_definition(name, self._wanted, None)
        spec = self._next_spec(existing, existing)
        if existing.spec.format != "iceberg" and not self._reconciler.changes_format_in_place(spec, existing):
            return self._reconciler.plan_rebuild(name, spec, existing)
        return self._plan_swap(spec, existing) + self._reconciler.plan_spare(name)

    def _plan_swap(self, spec: TableSpec, existing: ExistingTable) -> list[Step]:
        name, found = self._name, existing.spec
        swap = partial(self._reconciler.update, name, existing, partial(self._next_spec, existing))
        if found.format != "iceberg":
            return [catalog_step(f"change the format of {name} to iceberg", swap)]
        if _pointer(found) != _pointer(spec) or not same_definition(spec, found):
            change = f"point {name} at {_pointer(spec).rpartition('/')[2]}"
            # Trino's commit drops the location from a table in Glue. Queries go by the metadata file alone.
            has_our_columns = same_definition(spec, replace(found, location=spec.location))
            return [catalog_step(change, swap, drift=not (has_our_columns and self._has_our_rows(found)))]
        if replace(spec, location=found.location) != found:
            return [catalog_step(f"record the version in {name}", swap, drift=False)]
        return []

    def _has_our_rows(self, found: TableSpec) -> bool:
        """Tell whether an engine has committed to the table, and left it with the rows of the version that we want."""
        is_foreign = self._definition.number_of(_pointer(found)) is None
        return is_foreign and self._definition.version_of_foreign(_pointer(found)) == self._reconciler.ownership.version

    def _next_spec(self, planned_on: ExistingTable, existing: ExistingTable) -> TableSpec:
        """Return what should replace the catalog table as it is now. Raise if we may not replace it."""
        self._reconciler.check_may_change(self._name, existing, "iceberg")
        found = existing.spec
        spec = merged(self._wanted, found)
        if found.format != "iceberg":
            return spec
        number = self._definition.number_of(_pointer(found))
        if number is None:
            if not self._reconciler.adopt and self._definition.version_of_foreign(_pointer(found)) is None:
                raise foreign_commit(self._name, _pointer(found))
            return without_adoption(spec, found)
        if OUTPUT not in found.parameters and not self._reconciler.adopt:
            raise not_ours(self._name, None, "It is on our metadata, so --adopt can take it over.")
        has_moved = _pointer(found) != _pointer(planned_on.spec)
        if has_moved and number > (self._definition.number_of(_pointer(self._wanted)) or 0):
            raise Conflict(f"A later run has moved {self._name} on.")
        return spec


def _pointer(spec: TableSpec) -> str:
    return spec.parameters.get(METADATA_LOCATION, "")
