"""Name the manifests and their folders."""

from bridge.engines.path_rules import PathRule
from bridge.formats.symlink.manifest import Manifest
from bridge.storage.store import OWN_FOLDER, Store
from bridge.threads import each

MANIFESTS = "_symlink_format_manifest"
COPIES = f"{OWN_FOLDER}/copies"
LINE_BREAKS = PathRule(description="a line break in their path, which a manifest cannot hold", characters="\r\n")


def manifest_key(folder: str, root: str = MANIFESTS) -> str:
    return f"{root}/{folder}/manifest" if folder else f"{root}/manifest"


def folder_of(key: str, root: str = MANIFESTS) -> str:
    """Return the partition folder of any file below `root`."""
    return key[len(root) + 1 :].rpartition("/")[0]


def is_manifest(key: str) -> bool:
    return key.endswith("/manifest")


def read_manifests(store: Store, root: str) -> dict[str, Manifest]:
    """Read the manifests that really lie below `root`, by partition folder."""
    keys = [info.key for info in store.walk(root) if is_manifest(info.key)]
    blobs = each(store.read, keys, store.workers)
    return {folder_of(key, root): Manifest.read(blob.data) for key, blob in zip(keys, blobs, strict=True) if blob}
