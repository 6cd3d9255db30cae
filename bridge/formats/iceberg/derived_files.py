"""Write copies and delete files beside the table's own files, and supply their sizes to the manifests."""

from collections.abc import Mapping, Sequence

import pyarrow as pa
from msgspec import structs

from bridge.datafiles.copy.steps import complete_files, copy_steps, reusable_copies, reuse_steps, sizes_of
from bridge.datafiles.resolver import ServedFile
from bridge.delta.file_batch import FileBatch
from bridge.formats.iceberg.delete_files import write_delete_file
from bridge.formats.iceberg.entries import ENTRIES, DeleteFile, ManifestEntries
from bridge.formats.iceberg.layout import COPIES, DELETES, delete_file_key
from bridge.formats.iceberg.table import IcebergTable
from bridge.publication.plan import Phase, Runner, Step
from bridge.threads import CORES, each

_SMALL_VECTOR = 1 << 16
"""Delete files of up to this many rows wait mostly for the store. Larger ones need a core, and some memory."""


class DerivedFiles:
    def __init__(self, table: IcebergTable, served: Sequence[ServedFile], recorded: Mapping[str, int]) -> None:
        """Find the files that can be reused. A delete file with the size in `recorded`, by URL, is not opened."""
        self._table, self._store = table, table.publication.output
        self._tasks = [file.copy for file in served if file.copy]
        self._deletes = {key: file for file in served if (key := _delete_key(file))}
        for file in served:  # Any refusal must come before the first write.
            table.partitions.number_of(file.source.partition_values)

        self._reused_copies = reusable_copies(table.publication, COPIES, self._tasks)
        existing = sizes_of(self._store, DELETES, self._deletes)
        known = {key: size for key, size in existing.items() if recorded.get(self._url(key)) == size}
        self._reused_deletes = known | complete_files(
            self._store, {k: existing[k] for k in existing.keys() - known.keys()}
        )
        self._sizes = self._reused_copies | self._reused_deletes
        self.reuses_files = bool(self._sizes)
        self.copies = {task.key for task in self._tasks}

    def exist_for(self, file: ServedFile) -> bool:
        key = file.copy.key if file.copy else _delete_key(file)
        return key is None or key in self._sizes

    def encode(self, files: Sequence[ServedFile]) -> ManifestEntries:
        """Encode the entries of files whose copies and delete files exist by now."""
        if not files:
            return ENTRIES.empty_table()
        sources = []
        for file in files:
            source = self._table.statistics.corrected(file.source)
            sources.append(structs.replace(source, size=self._sizes[file.copy.key]) if file.copy else source)
        keys = map(_delete_key, files)
        return self._table.encoder.encode(
            FileBatch.of(sources),
            pa.array([file.url for file in files]),
            rows_left_out=[file.source.deleted_rows if file.copy else 0 for file in files],
            delete_files=[DeleteFile(url=self._url(key), size=self._sizes[key]) if key else None for key in keys],
        )

    def steps(self) -> list[Step]:
        steps = copy_steps(self._table.publication, COPIES, self._tasks, self._reused_copies)
        steps += reuse_steps(self._store, DELETES, self._reused_deletes)
        new_copies = self.copies - self._sizes.keys()
        new_deletes = sorted(self._deletes.keys() - self._sizes.keys())

        def measure_copies(runner: Runner) -> None:
            self._sizes |= sizes_of(self._store, COPIES, new_copies)

        def write_deletes(runner: Runner) -> None:
            done = runner.progress("Writing delete files", len(new_deletes))

            def write(key: str) -> None:
                file = self._deletes[key]
                with self._store.create(key) as sink:
                    write_delete_file(sink, self._table.publication.options, file.source, file.url)
                    self._sizes[key] = sink.tell()
                    runner.guard()
                done()

            large = {key for key in new_deletes if self._deletes[key].source.deleted_rows > _SMALL_VECTOR}
            each(write, [key for key in new_deletes if key not in large], self._store.workers)
            each(write, sorted(large), min(CORES, 4))

        if new_copies:
            steps.append(Step(phase=Phase.PREPARE, action="upkeep", changes=(), run=measure_copies, drift=False))
        if new_deletes:
            changes = tuple(f"write the deleted positions of {self._deletes[key].source.path}" for key in new_deletes)
            steps.append(Step(phase=Phase.PREPARE, action="upkeep", changes=changes, run=write_deletes))
        return steps

    def _url(self, key: str) -> str:
        return self._table.resolver.url_of_copy(key)


def _delete_key(file: ServedFile) -> str | None:
    return delete_file_key(file.url, file.source) if file.source.deleted_rows and not file.copy else None
