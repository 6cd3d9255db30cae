"""Find the snapshots that are due to expire, and our files that no snapshot uses."""

import time
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import pairwise

from msgspec.structs import replace

from bridge.datafiles.copy.names import list_copies
from bridge.formats.format import Garbage, Needs, Plan
from bridge.formats.iceberg.commit import hint_steps, metadata_step
from bridge.formats.iceberg.history import without_old_snapshots
from bridge.formats.iceberg.layout import (
    COPIES,
    DELETE_FILE,
    ICEBERG_FOLDER,
    MANIFEST_OR_LIST,
    VERSION_HINT,
    metadata_file,
    number_of_metadata_file,
)
from bridge.formats.iceberg.manifests import DamagedMetadata
from bridge.formats.iceberg.metadata import Metadata, find_latest, is_ours, list_metadata, read_metadata
from bridge.formats.iceberg.used_files import UsedFiles
from bridge.publication.publication import Publication
from bridge.publication.state import PublishedVersion
from bridge.storage.store import FileInfo, Store
from bridge.threads import each


def plan_expiry(publication: Publication, before: PublishedVersion) -> Plan | None:
    store = publication.output
    latest = find_latest(store, list_metadata(store), past_foreign=False)
    if latest is None or metadata_file(latest.number) != before.format_state["metadata_file"]:
        return None
    number = latest.number + 1
    document = without_old_snapshots(latest, publication.options)
    if len(document["snapshots"]) == len(latest.document["snapshots"]):
        return None
    steps = [metadata_step(store, number, lambda runner: document)]
    steps += hint_steps(store, store.read(VERSION_HINT), number)
    published = replace(before, format_state={**before.format_state, "metadata_file": metadata_file(number)})
    return replace(Plan.to_keep(publication, published), steps=tuple(steps))


def find_garbage(store: Store, published: PublishedVersion | None, needs: Needs) -> Garbage:
    """Find the files that no snapshot has used for as long as `retain`."""
    now, retention = time.time(), needs.retention
    cutoff = now - retention
    numbers = list_metadata(store)
    served = _served_metadata(store, numbers, needs.metadata_files)
    if numbers and not served:
        return Garbage(files={}, waiting={})  # We cannot tell what is in use.
    copies = list_copies(store, COPIES)
    ours = {
        info.key: info
        for info in store.walk(ICEBERG_FOLDER)
        if _is_manifest_or_delete_file(info.key) or info.key in copies
    }
    young = {key: info.modified for key, info in ours.items() if retention and info.modified > cutoff}
    used = UsedFiles(store, with_derived_files=bool(copies) or any(map(DELETE_FILE.fullmatch, ours)))
    try:
        current = used.by_current(served[0].snapshot) if served else set()
    except DamagedMetadata:
        return Garbage(files={}, waiting={})
    kept = current | young.keys() | used.by_earlier(served, young, {key: ours[key].modified for key in ours})

    files = {key: ours[key].size for key in sorted(ours.keys() - kept)}
    in_use = {metadata.number for metadata in served}
    superseded = [
        old
        for old, new in pairwise(numbers)
        if old not in in_use and (not retention or numbers[new].modified <= cutoff)
    ]
    for number, is_own in zip(superseded, each(partial(is_ours, store), superseded, store.workers), strict=True):
        if is_own:
            files[numbers[number].key] = numbers[number].size
    retired = published.retired if published else {}
    return Garbage(files=files, waiting={key: retired.get(key, now) for key in sorted(copies.keys() & kept - current)})


def own_files(store: Store) -> dict[str, int]:
    numbers = list_metadata(store)
    are_ours = each(partial(is_ours, store), numbers, store.workers)
    metadata = [info for info, is_own in zip(numbers.values(), are_ours, strict=True) if is_own]
    hint = filter(None, [store.stat(VERSION_HINT)])
    others = [info for info in store.walk(ICEBERG_FOLDER) if _is_manifest_or_delete_file(info.key)]
    return {info.key: info.size for info in (*hint, *metadata, *others)} | list_copies(store, COPIES)


def _is_manifest_or_delete_file(key: str) -> bool:
    return bool(MANIFEST_OR_LIST.fullmatch(key) or DELETE_FILE.fullmatch(key))


def _served_metadata(store: Store, numbers: Mapping[int, FileInfo], names: Iterable[str]) -> list[Metadata]:
    """Return the latest metadata, and then any earlier metadata that the hint or a catalog still points at."""
    latest = find_latest(store, numbers, past_foreign=False)
    if latest is None:
        return []
    hint = store.read(VERSION_HINT)
    pointed_at = {number_of_metadata_file(name) for name in names}
    pointed_at.add(int(hint.data) if hint and hint.data.isdigit() and len(hint.data) < 20 else None)
    earlier = [read_metadata(store, number) for number in pointed_at if number and number != latest.number]
    return [latest, *filter(None, earlier)]
