"""Query a name as an engine would, with no help from Delta Bridge."""

import json
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from pyiceberg.table import StaticTable

from harness.iceberg import read_avro
from harness.memory_metastore import as_row


@dataclass(frozen=True)
class Answer:
    """An answer holds what a query of all columns returned. If the query failed, `rows` is None."""

    columns: frozenset
    rows: Counter | None = None
    files: frozenset = field(default=frozenset(), compare=False)
    """The query read the files at these paths."""
    error: str = field(default="", compare=False)

    def __str__(self):
        if self.rows is None:
            return f"an error ({self.error})"
        return f"the ids {sorted(int(dict(row)['id']) for row in self.rows.elements())}"


class Engine:
    def __init__(self, metastore):
        self._metastore = metastore
        self._avro = {}
        self._scans = {}

    def query(self, name, files):
        """Return the name's answer. `files` is from `list_files`, and tells which earlier reads still hold."""
        spec = self._metastore.spec(name)
        keys = () if spec.format == "iceberg" else spec.partition_columns  # Engines ignore them on an Iceberg table.
        columns = frozenset(column.name for column in (*spec.columns, *keys))
        try:
            if spec.format == "iceberg":
                return self._query_iceberg(_path(spec.parameters["metadata_location"]), files)
            return self._query_manifests(name, columns)
        except (OSError, LookupError) as error:
            return Answer(columns, error=repr(error))

    def _query_manifests(self, name, columns):
        self._check_online(name)
        read = set()

        def local(url):
            path = Path(_path(url))
            read.update(map(str, path.rglob("manifest") if path.is_dir() else [path]))
            return path

        rows = self._metastore.rows(name, local)
        return Answer(columns, rows, frozenset(read))

    def _check_online(self, name):
        spec = self._metastore.spec(name)
        if spec is None or "presto_offline" in spec.parameters:
            raise LookupError(f"{name} is absent or offline")
        if spec.view_text:
            self._check_online(self._metastore.view(name)["originalSql"].partition(" FROM ")[2].replace('"', ""))

    def _query_iceberg(self, location, files):
        metadata = json.loads(Path(location).read_bytes())
        (schema,) = [one for one in metadata["schemas"] if one["schema-id"] == metadata["current-schema-id"]]
        columns = frozenset(column["name"] for column in schema["fields"])
        (snapshot,) = [one for one in metadata["snapshots"] if one["snapshot-id"] == metadata["current-snapshot-id"]]
        manifest_list = _path(snapshot["manifest-list"])
        read = [manifest_list]
        for manifest in self._records(manifest_list, files):
            read.append(_path(manifest["manifest_path"]))
            live = [entry for entry in self._records(read[-1], files) if entry["status"] != 2]
            read += [_path(entry["data_file"]["file_path"]) for entry in live]

        # PyIceberg is slow, so it is asked again only if the schema or a file of the snapshot has changed.
        key = (json.dumps(schema), *((path, files[path]) for path in read))
        if key not in self._scans:
            # Batches, because PyIceberg cannot join the strings of one file to the string views of another.
            batches = StaticTable.from_metadata(f"file://{location}").scan().to_arrow_batch_reader()
            self._scans[key] = Counter(as_row(row) for batch in batches for row in batch.to_pylist())
        return Answer(columns, self._scans[key], frozenset([location, *read]))

    def _records(self, path, files):
        key = (path, files[path])
        if key not in self._avro:
            self._avro[key] = read_avro(path)
        return self._avro[key]


def _path(url):
    return url.removeprefix("file://")
