"""This module implements `Metastore` on the Hive metastore, over plain Thrift."""

import copy
import logging
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, TypeVar
from urllib.parse import urlsplit

from bridge.catalogs.metastore.metastore import (
    METADATA_LOCATION,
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
from bridge.errors import CatalogError, extra
from bridge.threads import READ_TIMEOUT, waiting_for

with extra("hive"):
    from pymetastore.hive_metastore import ThriftHiveMetastore, ttypes
    from thrift.protocol.TBinaryProtocol import TBinaryProtocol
    from thrift.Thrift import TApplicationException, TException
    from thrift.transport import TSocket, TTransport

logger = logging.getLogger(__name__)

T = TypeVar("T")

_BATCH = 300  # Hive's own clients ask for this many partitions at a time.
# Iceberg's own library records this input format, output format and SerDe. Engines go by the table's parameters.
_ICEBERG_CLASSES = (
    "org.apache.hadoop.mapred.FileInputFormat",
    "org.apache.hadoop.mapred.FileOutputFormat",
    "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe",
)
_TIMEOUT_MS = 2 * READ_TIMEOUT * 1000
_USER = "delta-bridge"


class HiveMetastore:
    alters_freely = False
    workers = 1

    def __init__(self, url: str) -> None:
        self._url = url
        address = urlsplit(url)
        socket = TSocket.TSocket(address.hostname, address.port or 9083)
        socket.setTimeout(_TIMEOUT_MS)
        self._transport = TTransport.TBufferedTransport(socket)
        self._client = ThriftHiveMetastore.Client(TBinaryProtocol(self._transport))
        with self._errors():
            self._transport.open()

    def get(self, name: Name) -> ExistingTable | None:
        with self._errors(), suppress(ttypes.NoSuchObjectException):
            table = self._client.get_table(name.database, name.table)
            # Dropping a partition of a managed table deletes its files.
            is_symlink = table.sd.inputFormat == INPUT_FORMAT and table.tableType == "EXTERNAL_TABLE"
            return ExistingTable(spec=_spec(table), is_symlink=is_symlink, raw=table)
        return None

    def databases(self) -> list[str]:
        with self._errors():
            return list(self._client.get_all_databases())

    def list_tables(self, database: str) -> dict[Name, TableSpec]:
        with self._errors():
            return {
                Name(database=database, table=table.tableName): _spec(table)
                for names in _batches(self._client.get_all_tables(database))
                for table in self._client.get_table_objects_by_name(database, names)
                if table.sd
            }

    def create(self, name: Name, spec: TableSpec, replacing: ExistingTable | None = None) -> None:
        with self._errors():
            try:
                self._client.get_database(name.database)
            except ttypes.NoSuchObjectException:
                with suppress(ttypes.AlreadyExistsException):
                    self._client.create_database(ttypes.Database(name.database, parameters={}))
            owner = replacing.raw.owner if replacing else _USER
            table = ttypes.Table(name.table, name.database, owner=owner, sd=_storage(None))
            self._client.create_table(_changed(table, spec))

    def update(self, name: Name, spec: TableSpec, existing: ExistingTable) -> None:
        if spec.format != "iceberg":
            self._alter(name, spec, existing, {})
            return
        # Iceberg's writers take this lock. Hive from 2.3.10 and 4.0 on also checks the expected value itself.
        expected = existing.spec.parameters.get(METADATA_LOCATION, "")
        with self._errors(), table_lock(self._client, name):
            current = self.get(name)
            if current is None or current.spec.parameters.get(METADATA_LOCATION, "") != expected:
                raise ConcurrentUpdate(f"{name} was changed by someone else.", "Run again.")
            check = {"expected_parameter_key": METADATA_LOCATION, "expected_parameter_value": expected}
            self._alter(name, spec, current, check)

    def drop(self, name: Name) -> None:
        with self._errors(), suppress(ttypes.NoSuchObjectException):
            self._client.drop_table(name.database, name.table, deleteData=False)

    def drop_database(self, database: str) -> None:
        with self._errors(), suppress(ttypes.NoSuchObjectException):
            self._client.drop_database(database, deleteData=False, cascade=False)

    def partitions(self, name: Name) -> dict[PartitionKey, ExistingPartition]:
        with self._errors():
            return {
                tuple(found.values): ExistingPartition(
                    location=found.sd.location,
                    parameters=found.parameters or {},
                    follows_table=found.sd.inputFormat == INPUT_FORMAT and not found.sd.cols,
                )
                for names in _batches(self._client.get_partition_names(name.database, name.table, -1))
                for found in self._client.get_partitions_by_names(name.database, name.table, names)
            }

    def add_partitions(self, name: Name, specs: Mapping[PartitionKey, PartitionSpec]) -> None:
        with self._errors():
            for batch in _batches(_partitions(name, specs)):
                self._client.add_partitions_req(
                    ttypes.AddPartitionsRequest(name.database, name.table, batch, True, needResult=False)
                )

    def update_partitions(self, name: Name, specs: Mapping[PartitionKey, PartitionSpec]) -> None:
        self.add_partitions(name, specs)
        context = ttypes.EnvironmentContext({"DO_NOT_UPDATE_STATS": "true"})  # Hive would measure the manifest.
        with self._errors():
            for batch in _batches(_partitions(name, specs)):
                self._client.alter_partitions_with_environment_context(name.database, name.table, batch, context)

    def drop_partitions(self, name: Name, partitions: Sequence[PartitionKey]) -> None:
        for values in partitions:
            with self._errors(), suppress(ttypes.NoSuchObjectException):
                self._client.drop_partition(name.database, name.table, list(values), deleteData=False)

    def close(self) -> None:
        self._transport.close()

    def _alter(self, name: Name, spec: TableSpec, existing: ExistingTable, settings: Mapping[str, str]) -> None:
        def alter(spec: TableSpec) -> None:
            context = ttypes.EnvironmentContext({"DO_NOT_UPDATE_STATS": "true", **settings})
            self._client.alter_table_with_environment_context(
                name.database, name.table, _changed(copy.deepcopy(existing.raw), spec), context
            )

        with self._errors():
            try:
                alter(spec)
            except ttypes.InvalidOperationException as error:
                if "incompatible" not in error.message:
                    raise
                # Hive compares types by position, and takes a new struct field for an unsafe change. It does let
                # columns be dropped and added, so for a moment the table ends before the first column that differs.
                unchanged = []
                for old, new in zip(existing.spec.columns, spec.columns, strict=False):
                    if old.type != new.type:
                        break
                    unchanged.append(old)
                alter(replace(existing.spec, columns=tuple(unchanged)))
                alter(spec)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        # Catch inside the wait: Thrift's exceptions are immutable, and cannot pass through another `contextmanager`.
        with waiting_for(f"the metastore at {self._url}"):
            try:
                yield
            except (TException, OSError) as error:
                cause = getattr(error, "message", None) or error
                raise CatalogError(
                    f"The metastore at {self._url} failed: {cause}",
                    "Check its address and its log. We speak plain Thrift only.",
                ) from error


def _spec(table: Any) -> TableSpec:
    return TableSpec(
        columns=_specs(table.sd.cols),
        partition_columns=_specs(table.partitionKeys),
        location=table.sd.location or "",
        view_text=table.viewOriginalText or "",
        parameters=table.parameters or {},
    )


def _storage(location: str | None) -> Any:
    serde = ttypes.SerDeInfo(serializationLib=SERDE if location else None, parameters={})
    formats = (INPUT_FORMAT, OUTPUT_FORMAT) if location else (None, None)
    return ttypes.StorageDescriptor([], location, *formats, False, -1, serde, [], [], {})


def _changed(table: Any, spec: TableSpec) -> Any:
    table.tableType = spec.kind
    table.parameters = dict(spec.parameters)
    table.partitionKeys = _fields(spec.partition_columns)
    table.sd.cols = _fields(spec.columns)
    if spec.view_text:
        table.viewOriginalText = spec.view_text
        table.viewExpandedText = "/* Presto View */"
    else:
        table.sd.location = spec.location
        classes = _ICEBERG_CLASSES if spec.format == "iceberg" else (INPUT_FORMAT, OUTPUT_FORMAT, SERDE)
        table.sd.inputFormat, table.sd.outputFormat, table.sd.serdeInfo.serializationLib = classes
    return table


def _partitions(name: Name, specs: Mapping[PartitionKey, PartitionSpec]) -> list[Any]:
    return [
        ttypes.Partition(list(values), name.database, name.table, 0, 0, _storage(spec.location), dict(spec.parameters))
        for values, spec in specs.items()
    ]


def _fields(specs: Iterable[ColumnSpec]) -> list[Any]:
    return [ttypes.FieldSchema(spec.name, spec.type, spec.comment or None) for spec in specs]


def _specs(fields: Iterable[Any] | None) -> tuple[ColumnSpec, ...]:
    return tuple(ColumnSpec(name=field.name, type=field.type, comment=field.comment or "") for field in fields or ())


def _batches(items: Sequence[T]) -> list[Sequence[T]]:
    return [items[start : start + _BATCH] for start in range(0, len(items), _BATCH)]


@contextmanager
def table_lock(client: Any, name: Name) -> Iterator[None]:
    """Hold the lock that Iceberg's writers take on a table. A metastore with no transaction tables gives no lock."""
    component = ttypes.LockComponent(
        ttypes.LockType.EXCLUSIVE,
        ttypes.LockLevel.TABLE,
        name.database,
        name.table,
        operationType=ttypes.DataOperationType.NO_TXN,
    )
    try:
        lock = client.lock(ttypes.LockRequest([component], user=_USER, hostname=os.uname().nodename))
    except TApplicationException as error:
        logger.debug("The metastore gives no lock on %s: %s", name, error)
        yield
        return
    try:
        if lock.state != ttypes.LockState.ACQUIRED:
            _wait(client, name, lock.lockid)
        yield
    finally:
        client.unlock(ttypes.UnlockRequest(lock.lockid))


def _wait(client: Any, name: Name, number: int) -> None:
    # We hold the output's lease, so an earlier lock under our user name was left by a run that died.
    for other in client.show_locks(ttypes.ShowLocksRequest(name.database, name.table)).locks or ():
        is_left_over = other.user == _USER and (other.dbname, other.tablename) == name.parts and other.lockid < number
        if is_left_over:
            client.unlock(ttypes.UnlockRequest(other.lockid))
    deadline = time.monotonic() + 2 * READ_TIMEOUT
    while client.check_lock(ttypes.CheckLockRequest(number)).state != ttypes.LockState.ACQUIRED:
        if time.monotonic() > deadline:
            raise CatalogError(f"Someone holds a lock on {name} in the metastore.", "SHOW LOCKS in Hive says who.")
        time.sleep(0.2)
