"""Deal with files that others have left beside the manifests."""

import zlib
from collections.abc import Container, Iterable, Mapping

from bridge.errors import Notice, Refused
from bridge.formats.symlink.layout import folder_of, is_manifest
from bridge.formats.symlink.manifest import Manifest
from bridge.publication.plan import Phase, Step
from bridge.storage.store import FileInfo, Store

_MOST_WARNINGS = 5
_HADOOP_CHECKSUM = "/.manifest.crc"


def check_foreign_files(store: Store, listed: Iterable[FileInfo], live_folders: Container[str]) -> list[Notice]:
    """Refuse a visible file in a live partition's folder: engines take it for a manifest, and we may not delete it."""
    warnings = []
    for info in listed:
        hidden = info.key.rpartition("/")[2].startswith(("_", "."))
        if is_manifest(info.key) or hidden or not info.size:
            continue
        names = folder_of(info.key).split("/")
        place = store.root.child(info.key)
        if any("/".join(names[:depth]) in live_folders for depth in range(len(names) + 1)):
            raise Refused(
                f"Engines would read {place} as a second manifest, and could show extra rows.",
                "Move it away.",
                code="stray_file",
            )
        text = f"{place} is no manifest. Move it away before a partition needs its folder."
        warnings.append(Notice(code="stray_file", text=text))
    return warnings[:_MOST_WARNINGS]


def checksum_steps(
    store: Store, listed: Iterable[FileInfo], changed_folders: Container[str], kept: Mapping[str, Manifest]
) -> list[Step]:
    """Plan to delete Hadoop's checksum of each manifest that changes, and any wrong one, which fails every read."""
    keys = []
    for info in listed:
        if info.key.endswith(_HADOOP_CHECKSUM):
            folder = folder_of(info.key)
            if folder in changed_folders or (folder in kept and not _matches(store, info, kept[folder])):
                keys.append(info.key)
    if not keys:
        return []
    changes = tuple(f"delete {key}" for key in keys)
    return [Step(phase=Phase.PREPARE, action="upkeep", changes=changes, run=lambda runner: runner.delete(store, keys))]


def _matches(store: Store, info: FileInfo, manifest: Manifest) -> bool:
    """Check Hadoop's checksum file. It holds `crc`, a zero, the size of a chunk, and the CRC-32 of each chunk."""
    blob = store.read(info.key)
    chunk = int.from_bytes(blob.data[4:8]) if blob else 0
    if not blob or not chunk:
        return False
    text = bytes(manifest.content)
    sums = b"".join(zlib.crc32(text[start : start + chunk]).to_bytes(4) for start in range(0, len(text), chunk))
    return blob.data == b"crc\0" + chunk.to_bytes(4) + sums
