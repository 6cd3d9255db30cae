"""A table that `deltalake` writes and reads, and a plain reading of the manifests beside it."""

import json
import os
import re
from pathlib import Path
from urllib.parse import unquote

import boto3
import deltalake
import pyarrow as pa
import pyarrow.parquet as pq

from harness.values import from_arrow

MANIFESTS = "_symlink_format_manifest"
# It escapes no letter, because deltalake misreads the surrogate pairs of some.
_ENCODER = json.JSONEncoder(ensure_ascii=False)


class Table:
    def __init__(self, uri):
        self.uri = str(uri)
        self.path = Path(self.uri)
        self.url = self.uri if "://" in self.uri else f"file://{self.uri}"
        self._next_id = 0
        self._open = None

    @property
    def delta(self):
        return deltalake.DeltaTable(self.uri)

    def keep_open(self):
        """From now on, write as a streaming job does, which does not read the whole log again for each commit."""
        self._open = self.delta
        return self

    def write(self, data, mode="append", **options):
        deltalake.write_deltalake(self._open or self.uri, pa.table(data), mode=mode, **options)
        return self

    def add(self, *cities, **options):
        """One row for each city, in a table that is partitioned by city unless told otherwise."""
        ids = list(range(self._next_id, self._next_id + len(cities)))
        self._next_id += len(cities)
        if not (self._open or deltalake.DeltaTable.is_deltatable(self.uri)):
            options.setdefault("partition_by", ["city"])
        return self.write({"id": pa.array(ids, pa.int64()), "city": pa.array(cities, pa.string())}, **options)

    def read(self, version=None):
        query = deltalake.QueryBuilder().register("t", deltalake.DeltaTable(self.uri, version=version))
        return pa.table(query.execute("SELECT * FROM t").read_all())

    def rows(self, digits=6):
        return from_arrow(self.read(), digits)

    def expected(self, version=None):
        """By `deltalake`: the live files' URLs, for each partition's values."""
        delta = deltalake.DeltaTable(self.uri, version=version)
        columns, files = delta.metadata().partition_columns, {}
        adds = pa.table(delta.get_add_actions(flatten=True))
        for add in adds.select(["path", *(f"partition.{column}" for column in columns)] if adds else []).to_pylist():
            values = tuple(None if (v := add[f"partition.{column}"]) in (None, "") else str(v) for column in columns)
            files.setdefault(tuple(zip(columns, values, strict=True)), []).append(f"{self.url}/{unquote(add['path'])}")
        return {partition: sorted(urls) for partition, urls in files.items()} or ({} if columns else {(): []})

    def listed(self, output=None):
        """By the manifests, in the form of `expected`."""
        return {_partition(key): text.splitlines() for key, text in manifests(output or self.uri).items()}

    def listed_ids(self):
        """The `id` of each row in the files that a local table's manifests name."""
        files = [line.removeprefix("file://") for lines in self.listed().values() for line in lines]
        return sorted(value for file in files for value in pq.ParquetFile(file).read(["id"])["id"].to_pylist())

    def ids(self):
        return sorted(self.read()["id"].to_pylist())

    def commit(self, *actions):
        """A commit that `deltalake` cannot write, on local disk."""
        log = self.path / "_delta_log"
        log.mkdir(parents=True, exist_ok=True)
        version = max((int(file.name[:20]) for file in log.glob("0*")), default=-1) + 1
        text = "".join(_ENCODER.encode(action) + "\n" for action in actions)
        (log / f"{version:020}.json").write_text(text, encoding="utf-8")
        return self

    def adds(self):
        """The live files' `add` actions, oldest first, while no commit has been cleaned away."""
        live = {}
        for file in sorted(self.path.glob("_delta_log/*.json")):
            actions = [json.loads(line) for line in file.read_bytes().splitlines()]
            for action in actions:
                live.pop(action.get("remove", {}).get("path"), None)
            live |= {action["add"]["path"]: action["add"] for action in actions if "add" in action}
        return list(live.values())


def manifests(output):
    """The text of every file in the manifest folder, by its path there."""
    while True:
        try:
            return _read_manifests(str(output))
        except Exception as error:  # A sync may delete a file between our listing and our reading.
            if not re.search("No such file|NoSuchKey|BlobNotFound", str(error)):
                raise


def _read_manifests(output):
    if output.startswith("s3://"):
        bucket, _, prefix = f"{output[5:]}/{MANIFESTS}/".partition("/")
        found = boto3.resource("s3").Bucket(bucket).objects.filter(Prefix=prefix)
        return {item.key[len(prefix) :]: item.get()["Body"].read().decode() for item in found}
    if output.startswith("abfs://"):
        name, _, prefix = f"{output[7:]}/{MANIFESTS}/".partition("/")
        container = azure_container(name)
        return {
            key[len(prefix) :]: container.download_blob(key).readall().decode()
            for key in container.list_blob_names(name_starts_with=prefix)
        }
    root = Path(output, MANIFESTS)
    return {str(file.relative_to(root)): file.read_text() for file in root.rglob("*") if file.is_file()}


def azure_container(name):
    from azure.storage.blob import ContainerClient

    return ContainerClient.from_connection_string(os.environ["AZURE_STORAGE_CONNECTION_STRING"], name)


def _partition(key):
    *levels, name = key.split("/")
    assert name == "manifest", f"{key} is no manifest"
    pairs = (map(unquote, level.split("=")) for level in levels)
    return tuple((column, None if value == "__HIVE_DEFAULT_PARTITION__" else value) for column, value in pairs)
