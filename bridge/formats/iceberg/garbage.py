"""Find the snapshots that are due to expire, and our files that no snapshot uses."""

import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import pairwise
from typing import Any

import pyarrow.compute as pc
from msgspec.structs import replace

from bridge.datafiles.copy.names import list_copies
from bridge.delta.replay import LogReplay
from bridge.delta.update import Changes
from bridge.formats.format import Garbage, Plan
from bridge.formats.iceberg.commit import hint_steps, metadata_step
from bridge.formats.iceberg.entries import urls_of
from bridge.formats.iceberg.history import retained, time_after, with_snapshots
from bridge.formats.iceberg.layout import (
    COPIES,
    DELETE_FILE,
    ICEBERG_FOLDER,
    MANIFEST_OR_LIST,
    METADATA,
    VERSION_HINT,
    metadata_file,
    number_of_metadata_file,
)
from bridge.formats.iceberg.manifest_list import list_name, read_manifest_list
from bridge.formats.iceberg.manifests import DamagedMetadata, ManifestPair, read_entries
from bridge.formats.iceberg.metadata import Json, Metadata, find_latest, is_ours, list_metadata, read_metadata
from bridge.publication.publication import Publication
from bridge.publication.state import PublishedVersion
from bridge.storage.store import FileInfo, Store
from bridge.threads import each


def plan_expiry(publication: Publication, before: PublishedVersion) -> Plan | None:
    store = publication.output
    latest = find_latest(store, list_metadata(store), past_foreign=False)
    if latest is None or metadata_file(latest.number) != before.format_state["metadata_file"]:
        return None
    now = time_after(latest)
    number = latest.number + 1
    snapshots = retained(latest.document["snapshots"], publication.options.retention, now)
    if len(snapshots) == len(latest.document["snapshots"]):
        return None
    steps = [metadata_step(store, number, lambda runner: with_snapshots(latest.document, snapshots, now))]
    steps += hint_steps(store, store.read(VERSION_HINT), number)
    nothing = Changes(
        position=before.position,
        configuration=before.configuration,
        base_configuration=before.configuration,
        base_time=0.0,
        replay=LogReplay(),
        with_statistics=lambda: nothing,
    )
    published = replace(before, format_state={**before.format_state, "metadata_file": metadata_file(number)})
    return Plan(publication=publication, update=nothing, steps=tuple(steps), published=published)


def find_garbage(publication: Publication, published: PublishedVersion | None) -> Garbage:
    """Find the files that no snapshot uses. They can go at once, since a snapshot expires only after `retain`."""
    store, now = publication.output, time.time()
    numbers = list_metadata(store)
    served = _served_metadata(store, numbers, published)
    copies = list_copies(store, COPIES)
    ours = _manifests_and_delete_files(store) | copies
    has_derived_files = bool(copies) or any(map(DELETE_FILE.fullmatch, ours))
    if numbers and not served:
        return Garbage(files={}, waiting={})  # We cannot tell what is in use.
    names = _UsedFiles(store, has_derived_files)
    try:
        current = names.of([metadata.snapshot for metadata in served[:1]], must_be_intact=True)
    except DamagedMetadata:
        return Garbage(files={}, waiting={})
    named = current | names.of([snapshot for metadata in served for snapshot in metadata.document["snapshots"]])

    files = {key: size for key, size in sorted(ours.items()) if key not in named}
    in_use = {metadata.number for metadata in served}
    cutoff = now - publication.options.retention
    superseded = [old for old, new in pairwise(numbers) if numbers[new].modified <= cutoff and old not in in_use]
    for number, is_own in zip(superseded, each(partial(is_ours, store), superseded, store.workers), strict=True):
        if is_own:
            files[numbers[number].key] = numbers[number].size
    retired = published.retired if published else {}
    return Garbage(files=files, waiting={key: retired.get(key, now) for key in sorted(copies.keys() & named - current)})


def own_files(store: Store) -> list[str]:
    numbers = list_metadata(store)
    are_ours = each(partial(is_ours, store), numbers, store.workers)
    metadata = [info.key for info, is_own in zip(numbers.values(), are_ours, strict=True) if is_own]
    hint = filter(store.stat, [VERSION_HINT])
    return [*hint, *metadata, *_manifests_and_delete_files(store), *list_copies(store, COPIES)]


def _manifests_and_delete_files(store: Store) -> dict[str, int]:
    sizes = {info.key: info.size for info in store.walk(ICEBERG_FOLDER)}
    return {key: size for key, size in sizes.items() if MANIFEST_OR_LIST.fullmatch(key) or DELETE_FILE.fullmatch(key)}


def _served_metadata(
    store: Store, numbers: Mapping[int, FileInfo], published: PublishedVersion | None
) -> list[Metadata]:
    """Return the latest metadata, and then any earlier metadata that the hint or a catalog still points at."""
    latest = find_latest(store, numbers, past_foreign=False)
    if latest is None:
        return []
    hint = store.read(VERSION_HINT)
    names = [registration.metadata_file for registration in published.registrations] if published else []
    pointed_at = {number_of_metadata_file(name) for name in names}
    pointed_at.add(int(hint.data) if hint and hint.data.isdigit() and len(hint.data) < 20 else None)
    earlier = [read_metadata(store, number) for number in pointed_at if number and number != latest.number]
    return [latest, *filter(None, earlier)]


class _UsedFiles:
    """Finds the keys of our files that snapshots use. It reads each manifest list and each manifest once."""

    def __init__(self, store: Store, with_derived_files: bool) -> None:
        self._store, self._with_derived_files = store, with_derived_files
        self._seen: set[str] = set()

    def of(self, snapshots: Iterable[Json], *, must_be_intact: bool = False) -> set[str]:
        """Return the keys that these snapshots use, skipping the manifests that an earlier call has seen."""

        def tolerantly(read: Callable[[Any], list[Any]], source: Any) -> list[Any]:
            try:
                return read(source)
            except DamagedMetadata:
                if must_be_intact:
                    raise
                return []

        lists = {list_name(snapshot): snapshot for snapshot in snapshots if list_name(snapshot) not in self._seen}
        pairs: dict[str, ManifestPair] = {}

        def note(snapshot: Json) -> None:
            for pair in tolerantly(partial(read_manifest_list, self._store), snapshot):
                if pair.data.name not in self._seen:
                    pairs[pair.data.name] = pair

        each(note, lists.values(), self._store.workers)
        names = [*lists, *(file.name for pair in pairs.values() for file in pair.manifests)]
        self._seen.update(names)
        keys = {f"{METADATA}/{name}" for name in names}
        if self._with_derived_files:
            for found in each(partial(tolerantly, self._derived_files), pairs.values(), self._store.workers):
                keys.update(found)
        return keys

    def _derived_files(self, pair: ManifestPair) -> list[str]:
        entries = read_entries(self._store, pair)
        urls = urls_of(entries)
        urls = urls.filter(pc.match_substring(urls, f"/{COPIES}/")).to_pylist()
        urls += [record["url"] for record in entries["deletes"].drop_null().to_pylist()]
        return [ICEBERG_FOLDER + url.decode().rpartition(ICEBERG_FOLDER)[2] for url in urls]
