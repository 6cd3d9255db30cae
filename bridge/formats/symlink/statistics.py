"""Count the rows and the bytes of each partition, which engines use to plan their queries.

Once the output is in a metastore, the state has both for each folder under `statistics`. A full run takes them from the
log. A `remove` need not say what it takes away, so between full runs they are estimates.
"""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from bridge.delta.actions import DataFile
from bridge.engines.partitions import PartitionFolders
from bridge.formats.symlink.manifest import files_in
from bridge.publication.publication import Publication
from bridge.publication.state import PublishedVersion

if TYPE_CHECKING:
    from bridge.delta.file_batch import FileBatch

PartitionStatistics = dict[str, list[int | None]]


def is_in_a_metastore(publication: Publication) -> bool:
    return publication.default_reader == "trino"


def statistics_of(published: PublishedVersion) -> dict[str, tuple[int, int | None, int]] | None:
    """Return each folder's files, rows and bytes, or None if they are not recorded for the published version."""
    recorded = published.format_state.get("volumes")
    manifests = published.format_state["manifests"]
    if not isinstance(recorded, dict) or published.format_state.get("volumes_version") != published.version:
        return None
    try:
        return {folder: (files_in(checksum), *_pair(recorded[folder])) for folder, checksum in manifests.items()}
    except (KeyError, TypeError, ValueError):
        return None


def _pair(recorded: Sequence[int | None]) -> tuple[int | None, int]:
    rows, size = recorded
    return None if rows is None else int(rows), int(size or 0)


class StatisticsCounter:
    """Adds up files, from any thread. A file with no row count is taken to be like the others of its partition."""

    def __init__(self, folders: PartitionFolders) -> None:
        self._folders = folders
        self._parts: list[tuple[str, int, int, int, int]] = []
        """Each part has a folder, its files, the files with a row count, their rows, and the bytes of all files."""

    def add_files(self, files: Iterable[DataFile]) -> None:
        from bridge.delta.statistics import FileStatistics

        for file in files:
            rows = FileStatistics(file.statistics).rows
            live = 0 if rows is None else max(rows - file.deleted_rows, 0)
            self._parts.append((self._folders.of(file.partition_values), 1, rows is not None, live, file.size or 0))

    def add_batch(self, batch: "FileBatch") -> None:
        """Add a batch in which no file has a deletion vector."""
        import pyarrow as pa

        from bridge.delta.statistics_columns import StatisticsColumns

        if not len(batch):
            return
        rows = StatisticsColumns(batch.statistics, {}).rows()
        groups = pa.table({"code": batch.partition_codes, "rows": rows, "size": batch.sizes}).group_by("code", False)
        sums = groups.aggregate([([], "count_all"), ("rows", "count"), ("rows", "sum"), ("size", "sum")])
        for code, files, counted, total, size in zip(*sums.to_pydict().values(), strict=True):
            self._parts.append((self._folders.of(batch.partitions[code]), files, counted, total or 0, size or 0))

    def statistics(self) -> PartitionStatistics:
        sums: dict[str, list[int]] = {}
        for folder, *numbers in self._parts:
            sums[folder] = [one + other for one, other in zip(sums.get(folder, [0] * 4), numbers, strict=True)]
        return {
            folder: [rows * files // counted if counted else None, size]
            for folder, (files, counted, rows, size) in sums.items()
        }


def edited(
    before: tuple[int, int | None, int], removed: Sequence[DataFile], kept: int, added: Sequence[int | None]
) -> list[int | None]:
    """Estimate a partition's rows and bytes after some commits. Of its files in `before`, `kept` are left."""
    files, rows, size = before
    share = kept / files if files else 0.0
    if 0 < kept == files - len(removed) and size and all(file.size for file in removed):
        share = max(1 - sum(file.size or 0 for file in removed) / size, 1 / size)
    if not kept:
        kept_rows = 0
    elif rows is None:
        kept_rows = None
    else:
        kept_rows = max(round(rows * share), min(rows, 1))  # Files are left, so never round down to no rows.
    added_rows, added_size = added
    total_rows = None if kept_rows is None or added_rows is None else kept_rows + added_rows
    return [total_rows, round(size * share) + (added_size or 0)]
