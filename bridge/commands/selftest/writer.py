"""This is just enough of a Delta writer for the tables of `selftest`, the only tables whose log we write."""

import io
import json
import uuid
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq
from pyroaring import BitMap64

from bridge.datafiles.copy.schema_adapter import arrow_type
from bridge.delta.deletion_vectors import inline_vector
from bridge.delta.log_segment import commit_key
from bridge.delta.schema import parse_schema
from bridge.engines.partitions import NULL
from bridge.storage.store import ABSENT, Store

Action = dict[str, Any]


def field(name: str, kind: Any, physical: str | None = None, number: int | None = None) -> Action:
    mapping = {"delta.columnMapping.physicalName": physical, "delta.columnMapping.id": number} if physical else {}
    return {"name": name, "type": kind, "nullable": True, "metadata": mapping}


class Writer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._id = str(uuid.uuid4())
        self._version = 0
        self._pending: list[Action] = []
        self._schema = ""
        self._partition_by: Sequence[str] = ()

    def define(self, fields: Sequence[Action], partition_by: Sequence[str] = (), *features: str) -> None:
        self._schema = json.dumps({"type": "struct", "fields": fields})
        self._partition_by = partition_by
        protocol: Action = {"minReaderVersion": 1, "minWriterVersion": 2}
        if features:
            protocol = {"minReaderVersion": 3, "minWriterVersion": 7}
            protocol |= {"readerFeatures": features, "writerFeatures": features}
        metadata = {
            "id": self._id,
            "format": {"provider": "parquet", "options": {}},
            "schemaString": self._schema,
            "partitionColumns": partition_by,
            "configuration": {"delta.columnMapping.mode": "name"} if "columnMapping" in features else {},
        }
        self._pending += [{"protocol": protocol}, {"metaData": metadata}]

    def add(
        self,
        rows: Sequence[Sequence[Any]],
        partition: Mapping[str, str | None] | None = None,
        *,
        with_ids: bool = False,
        **settings: Any,
    ) -> Action:
        """Write a data file and return its action. `rows` hold the data columns. `settings` go to Parquet's writer.

        `with_ids` gives the file field ids though the table has no column mapping.
        """
        fields = [one for one in parse_schema(self._schema, mapped=True) if one.name not in self._partition_by]
        schema = pa.schema(
            pa.field(one.physical, arrow_type(one.type), metadata={"PARQUET:field_id": str(one.id)} if one.id else None)
            for one in fields
        )
        if with_ids:
            ids = count(1)
            schema = pa.schema(_numbered(column, ids) for column in schema)
        content = io.BytesIO()
        columns = list(map(list, zip(*rows, strict=True)))
        pq.write_table(pa.table(columns, schema), content, store_schema=False, **settings)
        partition = partition or {}
        folders = (f"{key}={quote(value or NULL, safe=' ')}/" for key, value in partition.items())
        path = f"{''.join(folders)}part-{uuid.uuid4()}.parquet"
        self._store.write(path, content.getvalue(), ABSENT)
        file = {
            "path": quote(path, safe="/="),
            "partitionValues": partition,
            "size": content.tell(),
            "dataChange": True,
            "modificationTime": 0,
            "stats": json.dumps({"numRecords": len(rows)}),
        }
        self._pending.append({"add": file})
        return file

    def remove(self, file: Action) -> None:
        removal = {"path": file["path"], "partitionValues": file["partitionValues"], "dataChange": True}
        self._pending.append({"remove": removal})

    def delete_rows(self, file: Action, positions: Sequence[int]) -> None:
        self.remove(file)
        self._pending.append({"add": file | {"deletionVector": inline_vector(BitMap64(positions))}})

    def commit(self) -> None:
        lines = "".join(f"{json.dumps(action)}\n" for action in self._pending)
        self._store.write(commit_key(self._version), lines.encode(), ABSENT)
        self._pending = []
        self._version += 1


def _numbered(column: Any, ids: Iterator[int]) -> Any:
    """Return an Arrow field with the next id, and with the one after it on its elements if it is an array."""
    column = column.with_metadata({"PARQUET:field_id": str(next(ids))})
    if pa.types.is_list(column.type):
        return column.with_type(pa.list_(_numbered(column.type.value_field, ids)))
    return column
