"""Build the next metadata file: decide what it takes over from the last one, and which snapshots would mislead."""

import json
import uuid
from collections.abc import Sequence

from bridge.errors import Notice
from bridge.formats.iceberg.history import many_snapshots, snapshot_limit, with_snapshots
from bridge.formats.iceberg.layout import ICEBERG_FOLDER
from bridge.formats.iceberg.metadata import (
    DOUBTED_COLUMNS,
    ENGINES,
    IS_CAPPED,
    NAME_MAPPING,
    SPEC_ID,
    STATISTICS,
    Json,
    Metadata,
)
from bridge.formats.iceberg.schema import IcebergFields, misleads, types_by_id
from bridge.formats.iceberg.table import IcebergTable

_NO_PARTITION_ID = 999
_PROPERTIES = {
    # With any other value, Trino's DROP TABLE and expire_snapshots delete the Delta table's files.
    "gc.enabled": "false",
    # Bounds may be wide, so no engine may answer min() or max() from them.
    "write.metadata.metrics.default": "counts",
    "write.format.default": "parquet",
}


def table_uuid(delta_table_id: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"delta-bridge:{delta_table_id}"))


class Revision:
    """Describes the next metadata file. The current schema and the current snapshot come last in their lists."""

    def __init__(self, table: IcebergTable, previous: Metadata | None) -> None:
        """Start from `previous`, which must belong to the same Delta table."""
        self._table = table
        self.previous = previous
        self._old: Json = previous.document if previous else {}
        self.location = table.publication.url(table.publication.options.output.child(ICEBERG_FOLDER))
        self._schemas = list(self._old.get("schemas", ()))
        if not self._schemas or self._schemas[-1]["fields"] != table.fields:
            number = self._schemas[-1]["schema-id"] + 1 if self._schemas else 0
            self._schemas.append({"type": "struct", "schema-id": number, "fields": table.fields})
        self.schema = self._schemas[-1]
        self._last_partition_id: int = self._old.get("last-partition-id", _NO_PARTITION_ID)
        self._specs = [] if table.ids.renumbered else list(self._old.get("partition-specs", ()))
        self.spec = self._choose_spec()

        self.snapshot_limit = snapshot_limit(table.publication.options, self._old)
        self._hidden_ids = table.ids.hidden(table.types)
        self.snapshots: list[Json] = list(self._old.get("snapshots", ()))
        """Lists the earlier snapshots that can stay."""
        self.why_snapshots_go: str | None = None
        self._drop_misleading_snapshots()
        self.can_keep_manifests = bool(previous and self.snapshots) and self._has_same_entries()

    def drop_snapshots(self, why: str, count: int | None = None) -> None:
        """Drop the oldest `count` snapshots, or all. Never leave a gap: a time in it would get an older snapshot."""
        if self.snapshots[:count]:
            self.why_snapshots_go = why
            del self.snapshots[:count]

    def is_redefined(self) -> bool:
        """Tell whether queries would see another table than through the previous file, apart from its rows."""
        now = (self.schema["schema-id"], self.spec["spec-id"], self.location)
        before = tuple(map(self._old.get, ("current-schema-id", "default-spec-id", "location")))
        return now != before or self.why_snapshots_go is not None

    def warnings(self) -> list[Notice]:
        if self.why_snapshots_go:
            return [
                Notice(
                    code="snapshots_dropped", text=f"Earlier snapshots expire with this sync: {self.why_snapshots_go}."
                )
            ]
        return many_snapshots(len(self.snapshots), self.snapshot_limit)

    def has_new_properties(self) -> bool:
        return self._properties() != self._old.get("properties")

    def document(self, snapshots: Sequence[Json], log: Sequence[Json], sequence: int, updated_at: int) -> Json:
        """Return the metadata as JSON values. The last of the snapshots is the current one."""
        names = {field["id"]: field["name"] for field in self.schema["fields"]}
        specs = [
            {**spec, "fields": [{**field, "name": names.get(field["source-id"])} for field in spec["fields"]]}
            for spec in self._specs
        ]
        document = {
            "format-version": 2,
            "table-uuid": table_uuid(self._table.update.configuration.id),
            "location": self.location,
            "last-sequence-number": sequence,
            "last-column-id": max(self._old.get("last-column-id", 0), *self._table.ids.by_path.values()),
            "current-schema-id": self.schema["schema-id"],
            "schemas": self._schemas,
            "default-spec-id": self.spec["spec-id"],
            "partition-specs": specs,
            "last-partition-id": self._last_partition_id,
            "default-sort-order-id": 0,
            "sort-orders": [{"order-id": 0, "fields": []}],
            "properties": self._properties(),
        }
        return with_snapshots(document, snapshots, log, updated_at)

    def _properties(self) -> dict[str, str]:
        ids = self._table.ids
        name_mapping = ids.name_mapping(ids.hidden(self._table.types))
        properties = {
            **_PROPERTIES,
            NAME_MAPPING: json.dumps(name_mapping, separators=(",", ":")),
            ENGINES: ",".join(self._table.publication.options.engine),
            STATISTICS: self._table.statistics_source,
        }
        optional = {
            DOUBTED_COLUMNS: " ".join(map(str, sorted(self._table.checks.doubted & self._table.types.keys()))),
            IS_CAPPED: "true" if self.snapshot_limit else "",
            "comment": self._table.update.configuration.description,
        }
        return properties | {key: value for key, value in optional.items() if value}

    def _choose_spec(self) -> Json:
        columns = self._table.partitions.columns
        known = {field["source-id"]: field["field-id"] for spec in self._specs for field in spec["fields"]}
        fields = []
        for column in columns:
            if column.source_id not in known:
                known[column.source_id] = self._last_partition_id = self._last_partition_id + 1
            source = {"source-id": column.source_id, "field-id": known[column.source_id]}
            fields.append({"name": column.field.name, "transform": "identity", **source})
        for spec in self._specs:
            if _sources(spec) == [column.source_id for column in columns]:
                return {**spec, "fields": fields}
        self._specs.append(
            {"spec-id": max((spec["spec-id"] for spec in self._specs), default=-1) + 1, "fields": fields}
        )
        return self._specs[-1]  # type: ignore[no-any-return]

    def _drop_misleading_snapshots(self) -> None:
        if not self._old:
            return
        table = self._table
        new_engines = set(table.publication.options.engine) - set(self._old["properties"][ENGINES].split(","))
        if self._old["location"] != self.location:
            self.drop_snapshots("the table has moved")
        elif table.ids.renumbered:
            self.drop_snapshots("column mapping has given the columns other ids")
        elif new_engines and not table.readers.apply_deletion_vectors:
            self.drop_snapshots("they were not checked for the engines that are named now")

        columns = {field["id"] for field in self.schema["fields"]}
        bad_specs = {str(spec["spec-id"]) for spec in self._specs if not columns.issuperset(_sources(spec))}
        bad_schemas = {old["schema-id"]: self._fault_of_schema(old["fields"]) for old in self._schemas[:-1]}
        if not (bad_specs or any(bad_schemas.values())):
            return
        for position, snapshot in reversed(list(enumerate(self.snapshots))):
            if snapshot["summary"][SPEC_ID] in bad_specs:
                self.drop_snapshots("a column that they are partitioned by is gone", position + 1)
                break
            if fault := bad_schemas.get(snapshot["schema-id"]):
                self.drop_snapshots(fault, position + 1)
                break

    def _fault_of_schema(self, old: IcebergFields) -> str | None:
        """Say why snapshots with this earlier schema cannot stay, if there is a reason."""
        table = self._table
        if misleads(old, table.fields) or self._hidden_ids & types_by_id(old).keys():
            return "a column has taken another type, or another's name"
        names = table.publication.options.skip_column
        skipped = [field for field in table.update.configuration.fields if field.name.lower() in names]
        numbers = {table.ids.by_path[(field.physical.lower(),)] for field in skipped}
        if any(field["id"] in numbers or field["name"].lower() in names for field in old):
            return "they show a column that is now skipped"
        return None

    def _has_same_entries(self) -> bool:
        """Tell whether a file that was listed before still has the same partition and the same kinds of bounds."""
        old_types = types_by_id(self._old["schemas"][-1]["fields"])
        same_types = all(self._table.types.get(number, kind) == kind for number, kind in old_types.items())
        return same_types and self._old["default-spec-id"] == self.spec["spec-id"]


def _sources(spec: Json) -> list[int]:
    return [field["source-id"] for field in spec["fields"]]
