"""Plan an incremental run, which costs only what the new commits changed."""

from collections.abc import Iterable, Mapping

from bridge.datafiles.copy.names import Origin
from bridge.datafiles.copy.steps import copy_steps, reusable_copies
from bridge.datafiles.resolver import FileResolver, ServedFile
from bridge.delta.actions import DataFile
from bridge.delta.update import Changes, NeedsSnapshot
from bridge.errors import Refused
from bridge.formats.format import Plan
from bridge.formats.symlink.foreign_files import check_foreign_files, checksum_steps
from bridge.formats.symlink.layout import COPIES, manifest_key
from bridge.formats.symlink.manifest import BLOCK_BYTES, Manifest, files_in
from bridge.formats.symlink.misplaced_files import folders_to_search, folders_with_misplaced_files, has_misplaced_files
from bridge.formats.symlink.readers import caveats, open_resolver, same_layout
from bridge.formats.symlink.statistics import (
    PartitionStatistics,
    StatisticsCounter,
    edited,
    is_in_a_metastore,
    statistics_of,
)
from bridge.formats.symlink.steps import describe_faults, manifest_steps
from bridge.publication.publication import Publication
from bridge.publication.state import PublishedVersion, retire
from bridge.publication.text_map import TextMap
from bridge.storage.store import ABSENT, FileInfo, Store
from bridge.threads import each

_WORTH_SCANNING = 4 * BLOCK_BYTES


class _Edit:
    """Works out what the commits do to one partition's manifest."""

    def __init__(self, folder: str, resolver: FileResolver) -> None:
        self.folder = folder
        self._resolver = resolver
        self.added: list[ServedFile] = []
        self.removed: list[DataFile] = []
        self.replaced: list[DataFile] = []
        """Lists the files that take the place of any earlier file with their path."""

        self.tag = ABSENT
        self.neighbours: list[FileInfo] = []
        self.before = self.after = Manifest()

    def load(self, store: Store, checksum: str | None) -> None:
        """Read the manifest, which the state knows by `checksum`, and work out what becomes of it."""
        key = manifest_key(self.folder)
        # For a new partition, a listing takes the place of a read. For the others, it is worth making only if free.
        if checksum is None or store.lists_cheaply:
            self.neighbours = store.walk(key.rpartition("/")[0])
        info = next((info for info in self.neighbours if info.key == key), None)
        if info and info.size > _WORTH_SCANNING:
            self.before, self.tag = Manifest.scan(store, key, files_in(checksum or "")), info.tag
        elif (info or checksum) and (blob := store.read(key)):
            self.before, self.tag = Manifest.read(blob.data), blob.tag
        if checksum != (None if self.tag == ABSENT else self.before.checksum()):
            raise NeedsSnapshot(f"the manifest of {self.folder or 'the table'} was changed or deleted by someone else")
        self.after = self.before.edited(self._dropped_lines(), {file.url.encode() for file in self.added})

    @property
    def partition_is_gone(self) -> bool:
        return bool(self.folder) and not self.after.blocks

    def copies_in(self, manifest: Manifest) -> set[str]:
        output = self._resolver.url_of_copy("").encode()
        return {line.removeprefix(output).decode() for line in manifest.starting_with(output + f"{COPIES}/".encode())}

    def _dropped_lines(self) -> set[bytes]:
        copies = {Origin.of_copy(key).path: key for key in self.copies_in(self.before)}

        def copy_of(file: DataFile) -> str | None:
            return copies.get(Origin.of_file(file).path) if copies else None

        urls = set()
        listed = self.before.listed({self._resolver.url_of(file).encode() for file in self.removed})
        for file in self.removed:
            url, copy = self._resolver.url_of(file), copy_of(file)
            if not file.deleted_rows and url.encode() in listed:
                urls.add(url)
            elif copy and Origin.of_copy(copy) == Origin.of_file(file):
                urls.add(self._resolver.url_of_copy(copy))
            else:
                raise NeedsSnapshot(f"the partition of the removed file {file.path!r} could not be found")
        for file in self.replaced:
            copy = copy_of(file)
            urls.add(self._resolver.url_of_copy(copy) if copy else self._resolver.url_of(file))
        return {url.encode() for url in urls}


def plan_incremental(publication: Publication, changes: Changes, before: PublishedVersion) -> Plan:
    if is_in_a_metastore(publication) and not before.registrations and statistics_of(before) is None:
        raise NeedsSnapshot("the catalog needs each partition's row count")
    if changes.position == before.position:
        _probe(publication, before)
        return Plan(publication=publication, update=changes, published=before)
    resolver = open_resolver(publication, changes)
    old, new = changes.base_configuration, changes.configuration
    if old != new and not same_layout(publication, old, new):
        raise NeedsSnapshot("the partitioning, the column mapping or a column's type changed")

    store = publication.output
    checksums: TextMap = before.format_state["manifests"]
    # An earlier release did not record these. Then any partition may have one, until we have read its manifest.
    recorded = before.format_state.get("scattered")
    misplaced = checksums.keys() - {""} if recorded is None else set(recorded)
    served = resolver.resolve(list(changes.replay.added.values()))
    edits = _edits(resolver, changes, served, checksums, misplaced)
    each(lambda edit: edit.load(store, checksums.get(edit.folder)), edits, store.workers)
    if not any(edit.folder in checksums for edit in edits):
        _probe(publication, before)
    warnings = resolver.finish() + (caveats(publication, new) if old != new else [])

    writes, deletes = {}, []
    unused_copies = set(before.retired)
    for edit in edits:
        copies = edit.copies_in(edit.after)
        unused_copies |= edit.copies_in(edit.before)
        unused_copies -= copies
        if not copies and not has_misplaced_files(edit.folder, edit.after, resolver.table_url, resolver.folders):
            misplaced.discard(edit.folder)
        if edit.after is edit.before:
            continue
        if resolver.one_folder_engine and not _suits_one_folder_engine(edit):
            raise NeedsSnapshot("a partition's files must be gathered into one folder")
        if edit.partition_is_gone:
            deletes.append(edit.folder)
        else:
            writes[edit.folder] = edit.after
    misplaced |= folders_with_misplaced_files(served, resolver.folders)
    checksums = checksums.edited({folder: manifest.checksum() for folder, manifest in writes.items()}, deletes)

    neighbours = [info for edit in edits for info in edit.neighbours]
    warnings += check_foreign_files(store, neighbours, checksums)
    tags = {edit.folder: edit.tag for edit in edits}
    tasks = [file.copy for file in served if file.copy]
    steps = (
        *copy_steps(publication, COPIES, tasks, reusable_copies(publication, COPIES, tasks)),
        *checksum_steps(store, neighbours, {*writes, *deletes}, {}),
        *manifest_steps(store, writes, tags, deletes),
    )
    format_state = {**before.format_state, "manifests": checksums, "scattered": sorted(misplaced)}
    if is_in_a_metastore(publication) and (statistics := statistics_of(before)) is not None:
        format_state |= {
            "volumes": _statistics_after(statistics, edits, resolver),
            "volumes_version": changes.position.version,
        }
    published = publication.record(
        changes,
        before,
        format_state=format_state,
        retired=retire(before.retired, unused_copies),
        has_misread_files=before.has_misread_files or resolver.found_misread_files,
    )
    return Plan(
        publication=publication,
        update=changes,
        steps=steps,
        published=published,
        wrong_partitions=describe_faults(writes, tags, deletes),
        warnings=tuple(warnings),
    )


def _statistics_after(
    before: Mapping[str, tuple[int, int | None, int]], edits: list[_Edit], resolver: FileResolver
) -> PartitionStatistics:
    counter = StatisticsCounter(resolver.folders)
    counter.add_files(file.source for edit in edits for file in edit.added)
    added = counter.statistics()
    statistics: PartitionStatistics = {folder: [rows, size] for folder, (_, rows, size) in before.items()}
    for edit in edits:
        old = before.get(edit.folder, (0, 0, 0))
        kept = edit.after.files - len(edit.added)
        statistics[edit.folder] = edited(old, edit.removed, kept, added.get(edit.folder, [0, 0]))
        if edit.partition_is_gone:
            del statistics[edit.folder]
    return statistics


def _probe(publication: Publication, before: PublishedVersion) -> None:
    """Check by one manifest that their folder was not deleted. This is for a run that reads no manifest."""
    folder = next(iter(before.format_state["manifests"]), None)
    is_worth_it = publication.probes_output or publication.output.lists_cheaply
    if is_worth_it and folder is not None and publication.output.stat(manifest_key(folder)) is None:
        raise NeedsSnapshot("manifests were deleted by someone else")


def _edits(
    resolver: FileResolver, changes: Changes, served: Iterable[ServedFile], live: Mapping[str, str], misplaced: set[str]
) -> list[_Edit]:
    """Return an edit for each manifest that may change, in the order of their folders."""
    edits: dict[str, _Edit] = {}

    def edit_of(folder: str) -> _Edit:
        if folder not in edits:
            edits[folder] = _Edit(folder, resolver)
        return edits[folder]

    for file in served:
        edit_of(file.folder).added.append(file)
    for removed in changes.replay.removed.values():
        edit_of(_folder_of_removed(resolver, removed)).removed.append(removed)
    for folder, files in folders_to_search(changes, misplaced, resolver.folders).items():
        if folder in live:
            edit_of(folder).replaced += files
    return [edits[folder] for folder in sorted(edits)]


def _folder_of_removed(resolver: FileResolver, file: DataFile) -> str:
    """Return a removed file's partition folder. A `remove` may lack partition values, and then the path decides."""
    try:
        folder = resolver.folders.of(file.partition_values) if file.partition_values else None
    except Refused:
        raise NeedsSnapshot("a file that is no longer live had a partition value that we refuse") from None
    if folder is None:
        folder = resolver.folders.suggested_by(file.path)
    return resolver.folders.of({}) if folder is None else folder


def _suits_one_folder_engine(edit: _Edit) -> bool:
    """Tell whether the edit is safe. A partition with copies is not: all its files decide whether it is gathered."""
    if edit.copies_in(edit.before) or edit.copies_in(edit.after):
        return False
    if edit.partition_is_gone:
        return True
    return edit.after.files > 0 and not edit.after.spans_folders()
