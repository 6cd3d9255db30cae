"""Find the files that snapshots use, while reading only a few of those snapshots.

A snapshot uses only files that it wrote, or that the snapshot before it used. So every file that was in use during some
period was either written in that period, or used by the snapshot that was current at its start. The one exception is a
snapshot that takes up a copy or a delete file again, as after RESTORE, and the name of its manifest list says so.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import pyarrow.compute as pc

from bridge.formats.iceberg.entries import urls_of
from bridge.formats.iceberg.layout import (
    COPIES,
    ICEBERG_FOLDER,
    METADATA,
    is_manifest_list,
    manifest_list_name,
    reuses_files,
)
from bridge.formats.iceberg.manifest_list import list_name, read_dropped_list, read_manifest_list
from bridge.formats.iceberg.manifests import DamagedMetadata, ManifestPair, read_entries
from bridge.formats.iceberg.metadata import SYNCED_AT, Json, Metadata
from bridge.storage.store import Store
from bridge.threads import each


class UsedFiles:
    """Returns keys below the output. It reads each manifest list and each manifest at most once."""

    def __init__(self, store: Store, *, with_derived_files: bool) -> None:
        self._store, self._with_derived_files = store, with_derived_files
        self._seen: set[str] = set()

    def by_current(self, snapshot: Json) -> set[str]:
        """Raises `DamagedMetadata` if the answer would be incomplete."""
        pairs = self._unseen(read_manifest_list(self._store, snapshot))
        self._seen.add(_key(list_name(snapshot)))
        return self._seen.union(*each(self._derived_files, pairs, self._store.workers))

    def by_earlier(
        self, served: Sequence[Metadata], young: Mapping[str, float], listed: Mapping[str, float]
    ) -> set[str]:
        """Return the old files that are used by a snapshot which is still served, or was dropped within `retain`.

        `listed` gives the time of each file, and `young` that of each file that was written within `retain`.
        """
        lists = {key for key in young if reuses_files(key)}
        for metadata in served:
            for position, snapshot in enumerate(metadata.document["snapshots"]):
                key = _key(list_name(snapshot))
                may_reuse_files = self._with_derived_files and SYNCED_AT not in snapshot["summary"]
                if not position or key not in young or may_reuse_files:
                    lists.add(key)
        times = {key: modified for key, modified in young.items() if is_manifest_list(key)}
        first_time = min(times.values(), default=0.0)
        for key in [key for key in times if times[key] == first_time]:
            lists.add(key)
            if parent := self._read(key)[1]:
                lists.update(_key(manifest_list_name(parent, reuses_files=reuses)) for reuses in (False, True))
        if times:  # A snapshot names no parent if the earlier ones had to go.
            older = {key: modified for key, modified in listed.items() if is_manifest_list(key) and key not in times}
            last_time = max(older.values(), default=0.0)
            lists.update(key for key in older if older[key] == last_time)

        unread = [key for key in lists - self._seen if key in listed]
        found = each(lambda key: self._unseen(self._read(key)[0]), unread, self._store.workers)
        pairs = [pair for some in found for pair in some]
        return self._seen.union(unread, *each(self._derived_files_if_intact, pairs, self._store.workers))

    def _read(self, key: str) -> tuple[list[ManifestPair], int | None]:
        with suppress(DamagedMetadata):
            return read_dropped_list(self._store, key.rpartition("/")[2])
        return [], None

    def _unseen(self, pairs: Iterable[ManifestPair]) -> list[ManifestPair]:
        unseen = [pair for pair in pairs if _key(pair.data.name) not in self._seen]
        self._seen.update([_key(file.name) for pair in unseen for file in pair.manifests])
        return unseen

    def _derived_files_if_intact(self, pair: ManifestPair) -> list[str]:
        with suppress(DamagedMetadata):
            return self._derived_files(pair)
        return []

    def _derived_files(self, pair: ManifestPair) -> list[str]:
        if not self._with_derived_files:
            return []
        entries = read_entries(self._store, pair)
        urls = urls_of(entries)
        urls = urls.filter(pc.match_substring(urls, f"/{COPIES}/")).to_pylist()
        urls += [record["url"] for record in entries["deletes"].drop_null().to_pylist()]
        return [ICEBERG_FOLDER + url.decode().rpartition(ICEBERG_FOLDER)[2] for url in urls]


def _key(name: str) -> str:
    return f"{METADATA}/{name}"
