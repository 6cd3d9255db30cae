"""Plan the steps that point an Iceberg table of a metastore at a metadata file."""

from dataclasses import replace
from functools import partial

from bridge.catalogs.catalog import IcebergDefinition, not_ours
from bridge.catalogs.metastore.metastore import METADATA_LOCATION, ExistingTable, TableSpec
from bridge.catalogs.metastore.reconciler import Reconciler
from bridge.catalogs.metastore.specs import ADOPTED, OUTPUT, iceberg_spec, merged, same_definition
from bridge.errors import Refused
from bridge.publication.plan import Step, catalog_step
from bridge.storage.store import Conflict


class Pointer:
    """An Iceberg table in a metastore is one pointer to a metadata file. This class plans how that pointer moves."""

    def __init__(self, reconciler: Reconciler, definition: IcebergDefinition) -> None:
        self._reconciler = reconciler
        self._name = definition.relation.name
        self._number_of = definition.number_of
        self._wanted = iceberg_spec(definition.relation, reconciler.ownership)

    def plan(self, existing: ExistingTable | None) -> list[Step]:
        name = self._name
        if existing is None:
            return self._reconciler.plan_definition(name, self._wanted, None)
        spec = self._next_spec(existing, existing)
        if existing.spec.format != "iceberg":
            return [self._reconciler.rebuild_step(name, spec, existing)]
        swap = partial(self._reconciler.update, name, existing, partial(self._next_spec, existing))
        if _pointer(existing.spec) != _pointer(spec) or not same_definition(spec, existing.spec):
            return [catalog_step(f"point {name} at {_pointer(spec).rpartition('/')[2]}", swap)]
        if replace(spec, location=existing.spec.location) != existing.spec:
            return [catalog_step(f"record the version in {name}", swap, drift=False)]
        return []

    def _next_spec(self, planned_on: ExistingTable, existing: ExistingTable) -> TableSpec:
        """Return what should replace the catalog table as it is now. Raise if we may not replace it."""
        self._reconciler.check_may_change(self._name, existing, "iceberg")
        found = existing.spec
        number = self._number_of(_pointer(found))
        if number is None and not self._reconciler.adopt:
            raise Refused(
                f"Someone wrote to the Iceberg table {self._name}: it points at {_pointer(found)}, which is not ours."
                " Delta has none of those changes.",
                "Make them in the Delta table if they are wanted. Then pass --adopt to discard them here.",
                code="foreign_commit",
            )
        if OUTPUT not in found.parameters and not self._reconciler.adopt:
            raise not_ours(self._name, None, "It is on our metadata, so --adopt can take it over.")
        has_moved = _pointer(found) != _pointer(planned_on.spec)
        if has_moved and (number or 0) > (self._number_of(_pointer(self._wanted)) or 0):
            raise Conflict(f"A later run has moved {self._name} on.")

        spec = merged(self._wanted, found)
        if found.format == "iceberg" and number is None and ADOPTED not in found.parameters:
            # An engine's commit dropped our parameters. We made the table, so it must not be recorded as adopted.
            return replace(spec, parameters={key: value for key, value in spec.parameters.items() if key != ADOPTED})
        return spec


def _pointer(spec: TableSpec) -> str:
    return spec.parameters.get(METADATA_LOCATION, "")
