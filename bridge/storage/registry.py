"""Choose the store for a location. A back end is imported only when it is used."""

from collections.abc import Mapping
from typing import Any

from bridge.storage.local import LocalStore
from bridge.storage.location import Location
from bridge.storage.store import TMP_FOLDER, Store


def open_store(root: Location, storage_options: Mapping[str, Any], tmp_folder: str = TMP_FOLDER) -> Store:
    store = _choose_store(root, storage_options)
    store.tmp_folder = tmp_folder
    return store


def _choose_store(root: Location, storage_options: Mapping[str, Any]) -> Store:
    if root.scheme == "file":
        return LocalStore(root)
    if root.scheme == "s3" and "filesystem" not in storage_options:
        from bridge.storage.s3 import S3Store

        return S3Store(root, storage_options)
    if root.scheme in ("az", "abfs", "abfss"):
        from bridge.storage.azure import AzureStore, azure_settings

        if (settings := azure_settings(storage_options)) is not None:
            return AzureStore(root, settings)
    if root.scheme in ("gs", "gcs"):
        from bridge.storage.gcs import GcsStore, gcs_settings

        if (settings := gcs_settings(storage_options)) is not None:
            return GcsStore(root, settings)

    from bridge.storage.filesystem import FilesystemStore

    return FilesystemStore(root, storage_options)


def open_file(file: Location, storage_options: Mapping[str, Any]) -> tuple[Store, str]:
    """Return a store that holds the file, and the file's key in that store."""
    return open_store(file.parent(), storage_options), file.name()
