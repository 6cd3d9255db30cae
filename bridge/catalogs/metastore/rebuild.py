"""Drop a catalog table and create it again, so that a failure loses neither the table nor what others set on it."""

from contextlib import suppress
from dataclasses import replace

from bridge.catalogs.catalog import SPARE
from bridge.catalogs.metastore.metastore import METADATA_LOCATION, ExistingTable, Metastore, PartitionSpec, TableSpec
from bridge.catalogs.metastore.specs import BUILDING, OFFLINE, with_parameters
from bridge.config.parsers import Name
from bridge.errors import CatalogError


def rebuild(metastore: Metastore, name: Name, spec: TableSpec, existing: ExistingTable) -> None:
    """Replace `existing` with a new table. If that fails, put the old one back.

    The spare table shows that we may create tables before anything is dropped. If the run is killed, the next one
    finds others' parameters and comments there.
    """
    spare = name.suffixed(SPARE)
    found = metastore.partitions(name) if existing.spec.partition_columns else {}
    partitions = {
        key: PartitionSpec(location=old.location, parameters=old.parameters, data_locations=spec.data_locations)
        for key, old in found.items()
    }

    def restore() -> None:
        if not partitions:
            metastore.create(name, existing.spec, replacing=existing)
            return
        metastore.create(name, with_parameters(existing.spec, {OFFLINE: BUILDING}), replacing=existing)
        metastore.add_partitions(name, partitions)
        if restored := metastore.get(name):
            metastore.update(name, existing.spec, restored)

    metastore.create(spare, _as_spare(spec), replacing=existing)
    try:
        metastore.drop(name)
        metastore.create(name, spec, replacing=existing)
    except CatalogError:
        with suppress(CatalogError):  # The first error says more.
            if metastore.get(name) is None:
                restore()
            metastore.drop(spare)
        raise
    metastore.drop(spare)


def _as_spare(spec: TableSpec) -> TableSpec:
    """Return the spec as one that no engine reads. Dropping a second Iceberg table could delete the first's files."""
    parameters = {key: value for key, value in spec.parameters.items() if key not in ("table_type", METADATA_LOCATION)}
    return replace(spec, parameters={**parameters, OFFLINE: BUILDING})
