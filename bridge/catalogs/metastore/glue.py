"""This module implements `Metastore` on the AWS Glue Data Catalog."""

import logging
import random
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from bridge.catalogs.catalog import normalize_url
from bridge.catalogs.metastore.metastore import (
    ColumnSpec,
    ConcurrentUpdate,
    ExistingPartition,
    ExistingTable,
    PartitionKey,
    PartitionSpec,
    TableSpec,
)
from bridge.config.parsers import Name
from bridge.engines.relation import INPUT_FORMAT, OUTPUT_FORMAT, SERDE
from bridge.errors import CatalogError
from bridge.storage.aws import aws_client, aws_errors
from bridge.threads import each, waiting_for

logger = logging.getLogger(__name__)

_WRITE_BATCH = 100
_DELETE_BATCH = 25
_PAGE = 1000
_WORKERS = 4
_ATTEMPTS = 8
_NOT_RETRIED_BY_BOTO3 = {"ConcurrentModificationException", "InternalServiceException", "OperationTimeoutException"}
_TRANSIENT = _NOT_RETRIED_BY_BOTO3 | {"InternalFailure", "ThrottlingException"}
_INDEX = "A partition index takes no NULL in a number or a date, and no control character. Delete the index."


class Glue:
    """boto3 retries throttled calls. This class retries the single items that fail inside a 200 reply."""

    alters_freely = True
    workers = _WORKERS

    def __init__(self, catalog_id: str, settings: Mapping[str, str]) -> None:
        self._scope = {"CatalogId": catalog_id} if catalog_id else {}
        with aws_errors(CatalogError, "reach Glue"):
            self._client = aws_client("glue", settings)

    def get(self, name: Name) -> ExistingTable | None:
        reply = self._call("get_table", "EntityNotFoundException", DatabaseName=name.database, Name=name.table)
        if reply is None:
            return None
        table = reply["Table"]
        is_symlink = table.get("StorageDescriptor", {}).get("InputFormat") == INPUT_FORMAT
        return ExistingTable(spec=_spec(table), is_symlink=is_symlink, raw=table)

    def databases(self) -> list[str]:
        """Leave out each linked or federated database, which holds no tables of its own."""
        found = self._pages("get_databases", "DatabaseList")
        return [one["Name"] for one in found if not one.keys() & {"TargetDatabase", "FederatedDatabase"}]

    def list_tables(self, database: str) -> dict[Name, TableSpec]:
        tables = self._pages("get_tables", "TableList", DatabaseName=database)
        return {Name(database=database, table=table["Name"]): _spec(table) for table in tables}

    def create(self, name: Name, spec: TableSpec, replacing: ExistingTable | None = None) -> None:
        # Look first, so that a policy without glue:CreateDatabase is enough when the database exists.
        if not self._call("get_database", "EntityNotFoundException", Name=name.database):
            self._call("create_database", "AlreadyExistsException", DatabaseInput={"Name": name.database})
        table = self._input(name, spec, replacing.raw if replacing else {})
        self._call("create_table", DatabaseName=name.database, TableInput=table)

    def update(self, name: Name, spec: TableSpec, existing: ExistingTable) -> None:
        lock = {"VersionId": existing.raw["VersionId"]} if "VersionId" in existing.raw else {}
        table = self._input(name, spec, existing.raw)
        # Without SkipArchive, each commit would use up one of the account's table versions.
        arguments = {"DatabaseName": name.database, "TableInput": table, "SkipArchive": True, **lock}
        if self._call("update_table", "ConcurrentModificationException", **arguments) is None:
            raise ConcurrentUpdate(f"{name} was changed by someone else.", "Run again.")

    def drop(self, name: Name) -> None:
        self._call("delete_table", "EntityNotFoundException", DatabaseName=name.database, Name=name.table)

    def drop_database(self, database: str) -> None:
        self._call("delete_database", "EntityNotFoundException", Name=database)

    def partitions(self, name: Name) -> dict[PartitionKey, ExistingPartition]:
        with aws_errors(CatalogError, f"list the partitions of {name} in Glue"), waiting_for("Glue"):
            pages = self._client.get_paginator("get_partitions").paginate(
                DatabaseName=name.database, TableName=name.table, PaginationConfig={"PageSize": _PAGE}, **self._scope
            )
            return {
                tuple(partition["Values"]): _partition(partition) for page in pages for partition in page["Partitions"]
            }

    def add_partitions(self, name: Name, specs: Mapping[PartitionKey, PartitionSpec]) -> None:
        items = {values: _partition_input(values, spec) for values, spec in specs.items()}
        self._in_batches(
            name, "batch_create_partition", "PartitionInputList", items, _WRITE_BATCH, "AlreadyExistsException"
        )

    def update_partitions(self, name: Name, specs: Mapping[PartitionKey, PartitionSpec]) -> None:
        items = {
            values: {"PartitionValueList": list(values), "PartitionInput": _partition_input(values, spec)}
            for values, spec in specs.items()
        }
        absent = self._in_batches(
            name, "batch_update_partition", "Entries", items, _WRITE_BATCH, "EntityNotFoundException"
        )
        self.add_partitions(name, {values: specs[values] for values in absent})

    def drop_partitions(self, name: Name, partitions: Sequence[PartitionKey]) -> None:
        items = {values: {"Values": list(values)} for values in partitions}
        self._in_batches(
            name, "batch_delete_partition", "PartitionsToDelete", items, _DELETE_BATCH, "EntityNotFoundException"
        )

    def close(self) -> None:
        """Leave the client open, since it is shared."""

    def _call(self, operation: str, tolerated: str = "", /, **arguments: Any) -> Any:
        """Call Glue, with retries. Return None if it answers with the `tolerated` error."""
        with aws_errors(CatalogError, "use Glue"), waiting_for("Glue"):
            for attempt in range(1, _ATTEMPTS + 1):
                try:
                    return getattr(self._client, operation)(**arguments, **self._scope)
                except self._client.exceptions.ClientError as error:
                    code = error.response["Error"]["Code"]
                    if code == tolerated:
                        break
                    if code not in _NOT_RETRIED_BY_BOTO3 or attempt == _ATTEMPTS:
                        raise
                logger.debug("Glue answered %s with %s. Retrying", operation, code)
                time.sleep(random.uniform(0, 0.1 * 2**attempt))
        return None

    def _pages(self, operation: str, field: str, **arguments: Any) -> list[Any]:
        """Return the items of every page, or no items if the listed database has just been deleted."""
        items: list[Any] = []
        while reply := self._call(operation, "EntityNotFoundException", **arguments):
            items += reply[field]
            if not reply.get("NextToken"):
                break
            arguments["NextToken"] = reply["NextToken"]
        return items

    def _in_batches(
        self, name: Name, operation: str, field: str, items: Mapping[PartitionKey, Any], size: int, tolerated: str
    ) -> list[PartitionKey]:
        """Send the items in batches, with retries. Return the partitions that had the `tolerated` error."""
        tolerated_keys: list[PartitionKey] = []

        def send(pending: list[PartitionKey]) -> None:
            for attempt in range(_ATTEMPTS):
                arguments = {"DatabaseName": name.database, "TableName": name.table, field: [items[v] for v in pending]}
                errors = {
                    tuple(error.get("PartitionValues") or error["PartitionValueList"]): error["ErrorDetail"]
                    for error in self._call(operation, **arguments).get("Errors", ())
                }
                tolerated_keys.extend(values for values, detail in errors.items() if detail["ErrorCode"] == tolerated)
                errors = {values: detail for values, detail in errors.items() if detail["ErrorCode"] != tolerated}
                if not errors:
                    return
                values, detail = min(errors.items(), key=lambda error: error[1]["ErrorCode"] in _TRANSIENT)
                if detail["ErrorCode"] not in _TRANSIENT:
                    break
                pending = list(errors)
                logger.debug(
                    "Glue failed on %d partitions of %s (%s). Retrying", len(errors), name, detail["ErrorCode"]
                )
                time.sleep(random.uniform(0, 0.1 * 2**attempt))
            cause = f"{detail['ErrorCode']} {detail.get('ErrorMessage', '')}"
            raise CatalogError(
                f"Glue rejected the partition {'/'.join(values)} of {name}: {cause}",
                _INDEX if "index" in cause.lower() else "Once that is put right, the next run catches up.",
            )

        keys = list(items)
        each(send, [keys[start : start + size] for start in range(0, len(keys), size)], _WORKERS)
        return tolerated_keys

    def _input(self, name: Name, spec: TableSpec, raw: Mapping[str, Any]) -> dict[str, Any]:
        """Return Glue's TableInput for a spec, keeping whatever else Glue's own record `raw` holds."""
        accepted = self._client.meta.service_model.shape_for("TableInput").members
        storage = raw.get("StorageDescriptor", {})
        table = {key: value for key, value in raw.items() if key in accepted} | {
            "Name": name.table,
            "TableType": spec.kind,
            "Parameters": dict(spec.parameters),
            "PartitionKeys": _columns(spec.partition_columns, raw.get("PartitionKeys", ())),
        }
        if spec.view_text:
            table |= {"ViewOriginalText": spec.view_text, "ViewExpandedText": "/* Presto View */"}
            storage = {"SerdeInfo": {}, "NumberOfBuckets": -1}
        else:
            table = {key: value for key, value in table.items() if not key.startswith("View")}
            if spec.format == "iceberg":
                storage = {"Location": spec.location, "NumberOfBuckets": -1}
            else:
                storage = _storage(spec.location, storage)
            storage |= _data_locations(spec.data_locations, raw.get("StorageDescriptor", {}))
        previous = raw.get("StorageDescriptor", {}).get("Columns", ())
        return table | {"StorageDescriptor": storage | {"Columns": _columns(spec.columns, previous)}}


def _spec(table: Mapping[str, Any]) -> TableSpec:
    storage = table.get("StorageDescriptor", {})
    return TableSpec(
        columns=_specs(storage.get("Columns", ())),
        partition_columns=_specs(table.get("PartitionKeys", ())),
        location=storage.get("Location", ""),
        view_text=table.get("ViewOriginalText", ""),
        parameters=table.get("Parameters", {}),
    )


def _storage(location: str, previous: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "NumberOfBuckets": -1,
        **previous,
        "Columns": [],
        "Location": location,
        "InputFormat": INPUT_FORMAT,
        "OutputFormat": OUTPUT_FORMAT,
        # Hive's own DDL always sets serialization.format, and Spectrum is known to fail on some absent parameters.
        "SerdeInfo": {
            "Parameters": {"serialization.format": "1"},
            **previous.get("SerdeInfo", {}),
            "SerializationLibrary": SERDE,
        },
    }


def _data_locations(urls: Sequence[str], previous: Mapping[str, Any]) -> dict[str, Any]:
    """Return the data locations. Lake Formation lets an engine read only these, and the table's, which has no data."""
    ours = [normalize_url(url) for url in urls if normalize_url(url).startswith("s3://")]
    locations = list(dict.fromkeys([*previous.get("AdditionalLocations", ()), *ours]))
    return {"AdditionalLocations": locations} if locations else {}


def _partition_input(values: PartitionKey, spec: PartitionSpec) -> dict[str, Any]:
    return {
        "Values": list(values),
        "StorageDescriptor": _storage(spec.location, {}) | _data_locations(spec.data_locations, {}),
        "Parameters": dict(spec.parameters),
    }


def _partition(partition: Mapping[str, Any]) -> ExistingPartition:
    storage = partition.get("StorageDescriptor", {})
    return ExistingPartition(
        location=storage.get("Location", ""),
        parameters=partition.get("Parameters") or {},
        follows_table=storage.get("InputFormat") == INPUT_FORMAT and not storage.get("Columns"),
    )


def _columns(specs: Iterable[ColumnSpec], previous: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    kept = {column["Name"]: column for column in previous}
    columns = []
    for spec in specs:
        column = {**kept.get(spec.name, {}), "Name": spec.name, "Type": spec.type}
        if spec.comment:
            column["Comment"] = spec.comment
        columns.append(column)
    return columns


def _specs(columns: Iterable[Mapping[str, Any]]) -> tuple[ColumnSpec, ...]:
    return tuple(
        ColumnSpec(name=column["Name"], type=column.get("Type", ""), comment=column.get("Comment", ""))
        for column in columns
    )
