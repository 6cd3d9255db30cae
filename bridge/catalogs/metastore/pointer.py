"""An Iceberg table in a metastore: one pointer to a metadata file, which moves by compare-and-swap."""

import logging
from dataclasses import replace
from functools import partial

from bridge.catalogs.catalog import IcebergDefinition, Ownership, not_ours, other_format
from bridge.catalogs.metastore.metastore import METADATA_LOCATION, ConcurrentUpdate, ExistingTable, Metastore, TableSpec
from bridge.catalogs.metastore.specs import ADOPTED, OUTPUT, iceberg_spec, merged, same_definition
from bridge.errors import CatalogError, Refused
from bridge.publication.plan import Step, catalog_step
from bridge.storage.store import OWN_FOLDER, Conflict

logger = logging.getLogger(__name__)

_ATTEMPTS = 5


def output_of(spec: TableSpec) -> str | None:
    """The output that an entry serves. An engine that writes to an Iceberg table may drop our parameters."""
    output, found, _ = spec.parameters.get(METADATA_LOCATION, "").rpartition(f"/{OWN_FOLDER}/")
    return spec.parameters.get(OUTPUT) or (output if found else None)


class Pointer:
    def __init__(
        self, metastore: Metastore, definition: IcebergDefinition, ownership: Ownership, *, adopt: bool
    ) -> None:
        self._metastore = metastore
        self._name = definition.relation.name
        self._number_of = definition.number_of
        self._ownership = ownership
        self._adopt = adopt
        self._wanted = iceberg_spec(definition.relation, ownership)

    def plan(self, existing: ExistingTable | None) -> list[Step]:
        name = self._name
        if existing is None:
            return [catalog_step(f"create {name}", partial(self._metastore.create, name, self._wanted))]
        self._check(existing)
        spec = self._merged(existing)
        if existing.spec.format != "iceberg":
            return [catalog_step(f"rebuild {name}", partial(self._rebuild, spec, existing))]
        swap = partial(self._swap, existing)
        if _pointer(existing.spec) != _pointer(spec) or not same_definition(spec, existing.spec):
            return [catalog_step(f"point {name} at {_pointer(spec).rpartition('/')[2]}", swap)]
        if replace(spec, location=existing.spec.location) != existing.spec:
            return [catalog_step(f"record the version in {name}", swap, drift=False)]
        return []

    def _check(self, existing: ExistingTable) -> None:
        """Raises unless we may change the entry."""
        spec, owner = existing.spec, output_of(existing.spec)
        if not (owner or existing.is_symlink):
            raise not_ours(self._name, None, "It has data of its own, so --adopt cannot take it. Choose another name.")
        if self._adopt:
            return
        if not self._ownership.owns(owner):
            raise not_ours(self._name, owner, "Pass --adopt to take it over, or choose another name.")
        if spec.format != "iceberg":
            raise other_format(self._name, spec.format)
        if self._number(spec) is None:
            raise Refused(
                f"Someone wrote to the Iceberg table {self._name}: it points at {_pointer(spec)}, which is not ours."
                " Delta has none of those changes.",
                "Make them in the Delta table if they are wanted. Then pass --adopt to discard them here.",
                code="foreign_commit",
            )
        if OUTPUT not in spec.parameters:
            raise not_ours(self._name, None, "It is on our metadata, so --adopt can take it over.")

    def _merged(self, existing: ExistingTable) -> TableSpec:
        spec = merged(self._wanted, existing.spec)
        was_written_to = existing.spec.format == "iceberg" and self._number(existing.spec) is None
        if was_written_to and ADOPTED not in existing.spec.parameters:  # It only lost our parameters.
            return replace(spec, parameters={key: value for key, value in spec.parameters.items() if key != ADOPTED})
        return spec

    def _number(self, spec: TableSpec) -> int | None:
        return self._number_of(_pointer(spec))

    def _rebuild(self, spec: TableSpec, existing: ExistingTable) -> None:
        self._metastore.drop(self._name)
        self._metastore.create(self._name, spec, replacing=existing)

    def _swap(self, planned_on: ExistingTable) -> None:
        existing: ExistingTable | None = planned_on
        for _ in range(_ATTEMPTS):
            if existing is None:
                break
            self._check(existing)
            has_moved = _pointer(existing.spec) != _pointer(planned_on.spec)
            if has_moved and (self._number(existing.spec) or 0) > (self._number(self._wanted) or 0):
                raise Conflict(f"A later run has moved {self._name} on.")
            try:
                self._metastore.update(self._name, self._merged(existing), existing)
                return
            except ConcurrentUpdate:
                logger.debug("%s was changed by someone else. Reading it again", self._name)
                existing = self._metastore.get(self._name)
        raise CatalogError(f"Someone else keeps changing {self._name}, or has dropped it.", "Run again.")


def _pointer(spec: TableSpec) -> str:
    return spec.parameters.get(METADATA_LOCATION, "")
