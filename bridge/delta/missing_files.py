"""Check that the files which a snapshot names still exist."""

from collections.abc import Iterable, Mapping
from typing import Any

from bridge.delta.actions import DataFile
from bridge.delta.deletion_vectors import vector_file
from bridge.delta.paths import resolve_path
from bridge.errors import Notice
from bridge.storage.location import Location
from bridge.storage.registry import open_store
from bridge.storage.store import Store
from bridge.threads import each

_FILES_IN_A_LISTING = 1000


def missing_files(
    files: Iterable[DataFile], table: Store, storage_options: Mapping[str, Any], *, just_own_data: bool = False
) -> list[Location]:
    """Return the data files and the deletion vectors that do not exist.

    With `just_own_data`, look only for the data files in the table's folder. Engines may reach others that we cannot.
    """
    wanted: dict[Location, set[str]] = {}
    for file in files:
        places = [resolve_path(file.path, table.root)]
        if just_own_data:
            places = [place for place in places if table.root.key_of(place) is not None]
        elif file.deletion_vector and file.deletion_vector.storage_type in ("u", "p"):
            places.append(vector_file(file.deletion_vector, table.root))
        for place in places:
            wanted.setdefault(place.parent(), set()).add(place.name())

    def strike_off(folder: Location) -> None:
        wanted[folder] -= {info.key for info in open_store(folder, storage_options).files("")}

    to_list = list(wanted)
    count = sum(map(len, wanted.values()))
    if not table.lists_cheaply and len(wanted) > 1 + 2 * count // _FILES_IN_A_LISTING:
        # One listing of the whole table takes fewer requests than one for each partition.
        for info in table.walk(""):
            place = table.root.child(info.key)
            wanted.get(place.parent(), set()).discard(place.name())
        to_list = [folder for folder in wanted if table.root.key_of(folder) is None]
    each(strike_off, to_list, table.workers)
    return sorted((folder.child(name) for folder, names in wanted.items() for name in names), key=str)


def missing_file_warning(file: Location, table: Location) -> Notice:
    text = f"The data file {file} is missing, so queries that need it will fail."
    return Notice(code="data_file_missing", text=text, subject=table.key_of(file) or str(file))
