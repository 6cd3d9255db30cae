"""Hold the metrics that earlier runs published, in every snapshot that stays, against the data files' footers."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from bridge.datafiles.parquet.reader import open_data_file
from bridge.datafiles.resolver import ServedFile
from bridge.delta.paths import resolve_path
from bridge.errors import LogError
from bridge.formats.iceberg.entries import decode_metrics
from bridge.formats.iceberg.layout import COPIES
from bridge.formats.iceberg.manifest_list import read_manifest_list
from bridge.formats.iceberg.manifests import DamagedMetadata, ManifestPair, read_entries
from bridge.formats.iceberg.metadata import Json
from bridge.formats.iceberg.table import IcebergTable
from bridge.storage.store import NoSuchFile, Store
from bridge.threads import each

_ENTRIES_AT_A_TIME = 1000


def find_wrong_statistics(
    table: IcebergTable, snapshots: Sequence[Json], served: Sequence[ServedFile], *, limit: int | None
) -> str | None:
    """Say which published statistics are wrong, if any. `limit` caps both the snapshots and the files, newest first."""
    options, resolver = table.publication.options, table.resolver
    sources = {file.url: file.source for file in served}

    def fault_of(entry: dict[str, Any]) -> str | None:
        record = entry["data"]
        url, has_vector = record["url"].decode(), entry["deletes"] is not None
        if source := sources.get(url):
            path, is_copy = source.path, url != resolver.url_of(source)
            has_vector |= is_copy and source.deletion_vector is not None
        elif url.startswith(f"{resolver.table_url}/") and not url.startswith(resolver.url_of_copy(COPIES)):
            path = url.removeprefix(f"{resolver.table_url}/")
        else:
            return None  # We cannot tell which data file an old copy, or a URL elsewhere, stands for.
        published = decode_metrics(record, table.statistics.columns)
        location = resolve_path(path, options.table)
        # A file that is gone or damaged makes a query fail, whatever its statistics say.
        with suppress(NoSuchFile, LogError), open_data_file(location, options.storage_options) as reader:
            for column in table.statistics.columns_at_fault(reader.footer, published, has_vector=has_vector):
                return f"{column.name!r} in {path!r}"
        return None

    entries = islice(_distinct_entries(table.publication.output, snapshots[::-1][:limit]), limit)
    faults: set[str] = set()
    while some := list(islice(entries, _ENTRIES_AT_A_TIME)):
        faults.update(filter(None, each(fault_of, some, table.publication.table.workers)))
    if not faults:
        return None
    return (
        f"Footers do not bear out the published statistics of data files ({len(faults):,}, such as {min(faults)}),"
        " so a filter may lose rows."
    )


def _distinct_entries(store: Store, snapshots: Sequence[Json]) -> Iterator[dict[str, Any]]:
    def pairs_of(snapshot: Json) -> list[ManifestPair]:
        with suppress(DamagedMetadata):
            return read_manifest_list(store, snapshot)
        return []

    pairs = {pair.data.name: pair for some in each(pairs_of, snapshots, store.workers) for pair in some}
    seen = set()
    for pair in pairs.values():
        with suppress(DamagedMetadata):
            for entry in read_entries(store, pair).to_pylist():
                identity = hash((entry["data"]["url"], entry["data"]["tail"]))
                if identity not in seen:
                    seen.add(identity)
                    yield entry
