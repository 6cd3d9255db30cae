"""Check that the files which a snapshot names still exist."""

from collections.abc import Iterable, Mapping
from typing import Any

from bridge.delta.actions import DataFile
from bridge.delta.deletion_vectors import vector_file
from bridge.delta.paths import resolve_path
from bridge.storage.location import Location
from bridge.storage.registry import open_store
from bridge.storage.store import Store
from bridge.threads import each


def missing_files(files: Iterable[DataFile], table: Store, storage_options: Mapping[str, Any]) -> list[Location]:
    """Return the data files and the deletion vectors that do not exist."""
    places = set()
    for file in files:
        places.add(resolve_path(file.path, table.root))
        if file.deletion_vector and file.deletion_vector.storage_type in ("u", "p"):
            places.add(vector_file(file.deletion_vector, table.root))

    def listed(folder: Location) -> set[Location]:
        store = open_store(folder, storage_options)
        return {folder.child(info.key) for info in store.files("")}

    for found in each(listed, {place.parent() for place in places}, table.workers):
        places -= found
    return sorted(places, key=str)
