"""Find out which manifests may already list a path.

An `add` replaces an earlier `add` of its path, even one with other partition values, and need not say where that was.
Most writers put a file in its partition's own folder, so the path gives the partition. Any other file is *misplaced*.
The state lists the partitions with such files under `scattered`, so that the others need not be searched.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress

from bridge.datafiles.resolver import ServedFile
from bridge.delta.actions import DataFile
from bridge.delta.update import Changes, NeedsSnapshot
from bridge.engines.partitions import PartitionFolders
from bridge.errors import Refused
from bridge.formats.symlink.manifest import Manifest

_MOST_LOOKUPS = 1_000_000


def folders_with_misplaced_files(files: Iterable[ServedFile], folders: PartitionFolders) -> set[str]:
    return {file.folder for file in files if folders.suggested_by(file.source.path) != file.folder}


def has_misplaced_files(folder: str, manifest: Manifest, table_url: str, folders: PartitionFolders) -> bool:
    """Tell from a manifest's lines whether it lists a misplaced file. A copy counts as one."""
    if not folder or not manifest.blocks:
        return False
    # The lines are sorted, so all of them lie below any folder that the first and the last do.
    first, last = (line.decode(errors="replace") for line in manifest.first_and_last_lines())
    directory = first.rpartition("/")[0]
    if not (first.startswith(f"{table_url}/") and last.startswith(f"{directory}/")):
        return True
    return folders.suggested_by(first.removeprefix(f"{table_url}/")) != folder


def folders_to_search(
    changes: Changes, misplaced: Collection[str], folders: PartitionFolders
) -> dict[str, list[DataFile]]:
    """Return for each partition folder the added files whose paths its manifest may list already."""
    searches: dict[str, list[DataFile]] = {}
    anywhere = []
    for file in changes.possibly_replaced():
        likely = {folders.suggested_by(file.path)}
        with suppress(Refused):  # No manifest has a partition that we refuse.
            likely.add(folders.of(file.partition_values))
        for folder in likely:
            if folder is not None:
                searches.setdefault(folder, []).append(file)
        if changes.is_worth_a_search(file, len(misplaced)):
            anywhere.append(file)
    if len(anywhere) * len(misplaced) > _MOST_LOOKUPS:
        raise NeedsSnapshot("many of the added files might have been in another partition")
    if anywhere:
        for folder in misplaced:
            searches.setdefault(folder, []).extend(anywhere)
    return searches
