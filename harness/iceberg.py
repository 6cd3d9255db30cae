"""Two independent readers of our Iceberg metadata: PyIceberg for rows, and fastavro for what the files say."""

import json
import os
from functools import lru_cache
from pathlib import Path

import fastavro
from pyiceberg.table import StaticTable

from harness.values import from_arrow


def folder_of(table):
    return Path(table.uri, "_delta_bridge/iceberg")


def metadata_path(table):
    """By the version hint, as a reader with no catalog finds it."""
    folder = folder_of(table) / "metadata"
    return folder / f"v{(folder / 'version-hint.text').read_text()}.metadata.json"


def metadata_of(table):
    return json.loads(metadata_path(table).read_text())


@lru_cache(maxsize=1)
def _parsed(path, content):
    """`content` is only part of the cache's key, so that a file which has changed is parsed again."""
    return StaticTable.from_metadata(f"file://{path}")


def scan(table, tag=None, **settings):
    path = metadata_path(table)
    iceberg = _parsed(path, path.read_bytes())
    return iceberg.scan(snapshot_id=iceberg.refs()[tag].snapshot_id if tag else None, **settings)


def rows(table, tag=None, **settings):
    """In the form of `Table.rows`."""
    return from_arrow(scan(table, tag, **settings).to_arrow())


def ids(table, tag=None, **settings):
    return sorted(scan(table, tag, **settings).to_arrow()["id"].to_pylist())


def table_at(metadata_location):
    """On local disk, or on the S3 or Azure that the environment names."""
    settings = {"s3.endpoint": os.getenv("AWS_ENDPOINT_URL", ""), "s3.region": "us-east-1"}
    if connection := os.getenv("AZURE_STORAGE_CONNECTION_STRING"):
        settings = {"adls.connection-string": connection}
    return StaticTable.from_metadata(metadata_location, settings)


def ids_at(metadata_location):
    return sorted(table_at(metadata_location).scan().to_arrow()["id"].to_pylist())


def tags(table):
    return sorted(set(metadata_of(table)["refs"]) - {"main"})


def read_avro(url):
    with open(url.removeprefix("file://"), "rb") as file:
        return list(fastavro.reader(file))


def manifests_of(table):
    """The current snapshot's list."""
    metadata = metadata_of(table)
    (current,) = [one for one in metadata["snapshots"] if one["snapshot-id"] == metadata["current-snapshot-id"]]
    return read_avro(current["manifest-list"])


def entries_of(table):
    return [entry for manifest in manifests_of(table) for entry in read_avro(manifest["manifest_path"])]
