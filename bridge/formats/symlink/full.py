"""Plan a full run, which makes the manifests exact whatever is there now."""

from collections.abc import Iterable
from itertools import compress
from typing import TYPE_CHECKING

from bridge.datafiles.copy.names import list_copies
from bridge.datafiles.copy.steps import complete_files, copy_steps
from bridge.datafiles.readers import CopyTask
from bridge.datafiles.resolver import FileResolver, ServedFile
from bridge.delta.actions import DataFile
from bridge.delta.update import Snapshot
from bridge.formats.format import Plan
from bridge.formats.symlink.foreign_files import check_foreign_files, checksum_steps
from bridge.formats.symlink.layout import COPIES, MANIFESTS, folder_of, is_manifest, manifest_key
from bridge.formats.symlink.manifest import Manifest
from bridge.formats.symlink.misplaced_files import folders_with_misplaced_files, has_misplaced_files
from bridge.formats.symlink.readers import caveats, open_resolver
from bridge.formats.symlink.statistics import StatisticsCounter
from bridge.formats.symlink.steps import describe_faults, manifest_steps
from bridge.publication.publication import Publication
from bridge.publication.state import PublishedVersion, retire
from bridge.publication.text_map import TextMap
from bridge.threads import CORES, each, room_for_large_tables

if TYPE_CHECKING:
    from bridge.delta.file_batch import FileBatch

_WORTH_IMPORTING_ARROW = 20_000
"""Importing Arrow pays off from this many files on. Reading a checkpoint imports it anyway."""


def plan_full(publication: Publication, snapshot: Snapshot, before: PublishedVersion | None) -> Plan:
    resolver = open_resolver(publication, snapshot)
    counter = StatisticsCounter(resolver.folders) if snapshot.has_statistics else None
    manifests, tasks, misplaced = _build(resolver, snapshot, counter)
    warnings = resolver.finish() + caveats(publication, snapshot.configuration)

    store = publication.output
    listed = {info.key: info for info in store.walk(MANIFESTS)}
    warnings += check_foreign_files(store, listed.values(), manifests)

    def is_right(folder: str) -> bool:
        return store.holds(listed[manifest_key(folder)], manifests[folder].content)

    folders = sorted(manifests)
    present = [folder for folder in folders if manifest_key(folder) in listed]
    right = set(compress(present, each(is_right, present, store.workers)))
    writes = {folder: manifests[folder] for folder in folders if folder not in right}
    checksums = TextMap.of({folder: manifests[folder].checksum() for folder in folders})
    tags = {folder_of(key): info.tag for key, info in listed.items() if is_manifest(key)}
    deletes = sorted(tags.keys() - manifests.keys())

    copies = list_copies(store, COPIES)
    unused_copies = copies.keys() - {task.key for task in tasks}
    reusable = complete_files(store, {key: size for key, size in copies.items() if key not in unused_copies})
    steps = (
        *copy_steps(publication, COPIES, tasks, reusable),
        *checksum_steps(store, listed.values(), {*writes, *deletes}, manifests),
        *manifest_steps(store, writes, tags, deletes),
    )
    format_state: dict[str, object] = {"manifests": checksums, "scattered": sorted(misplaced)}
    if counter:
        statistics = counter.statistics()
        format_state["volumes"] = {folder: statistics.get(folder, [0, 0]) for folder in folders}
        format_state["volumes_version"] = snapshot.position.version
    published = publication.record(
        snapshot,
        before,
        format_state=format_state,
        retired=retire(before.retired if before else {}, unused_copies),
        has_misread_files=resolver.found_misread_files,
    )
    return Plan(
        publication=publication,
        update=snapshot,
        steps=steps,
        published=published,
        wrong_partitions=describe_faults(writes, tags, deletes),
        warnings=tuple(warnings),
        found_files=bool(tags or copies),
    )


def _build(
    resolver: FileResolver, snapshot: Snapshot, counter: StatisticsCounter | None
) -> tuple[dict[str, Manifest], list[CopyTask], set[str]]:
    """Return the manifests by partition folder, the copies that they name, and the folders with misplaced files."""
    folders = resolver.folders
    if snapshot.checkpoint or len(snapshot.replay.added) > _WORTH_IMPORTING_ARROW:
        with room_for_large_tables:
            manifests, other_files = _assemble_plain_files(resolver, snapshot, counter)
    else:
        manifests, other_files = {}, list(snapshot.files())
    misplaced = {
        f for f, manifest in manifests.items() if has_misplaced_files(f, manifest, resolver.table_url, folders)
    }

    served = resolver.resolve(other_files)
    if counter:
        counter.add_files(other_files)
    misplaced |= folders_with_misplaced_files(served, folders)
    _add_lines(manifests, served)
    tasks = [file.copy for file in served if file.copy]
    if not folders.partitioned:
        manifests.setdefault("", Manifest())
    if resolver.one_folder_engine:
        tasks += _gather(resolver, snapshot, manifests, served)
    return manifests, tasks, misplaced


def _assemble_plain_files(
    resolver: FileResolver, snapshot: Snapshot, counter: StatisticsCounter | None
) -> tuple[dict[str, Manifest], list[DataFile]]:
    """Return manifests of the files that are served as they are, and then the files that need a closer look."""
    from bridge.formats.symlink.assembly import Assembler

    assembler = Assembler(f"{resolver.table_url}/", resolver.folders.of)
    other_files: list[DataFile] = []

    def consume(stream: "Iterable[FileBatch]") -> None:
        for batch in stream:
            plain, others = resolver.screen(batch)
            other_files.extend(others)
            assembler.add(plain.paths, plain.partition_codes, plain.partitions)
            if counter:
                counter.add_batch(plain)

    each(consume, snapshot.streams(), CORES)
    return assembler.manifests(), other_files


def _add_lines(manifests: dict[str, Manifest], files: Iterable[ServedFile]) -> None:
    lines: dict[str, set[bytes]] = {}
    for file in files:
        lines.setdefault(file.folder, set()).add(file.url.encode())
    for folder, added in lines.items():
        manifests[folder] = manifests[folder].edited(set(), added) if folder in manifests else Manifest.of(added)


def _gather(
    resolver: FileResolver, snapshot: Snapshot, manifests: dict[str, Manifest], served: list[ServedFile]
) -> list[CopyTask]:
    """Replace each manifest that is empty or spans folders with a manifest of copies, and return the new copies."""
    tasks = []
    for folder in [folder for folder, manifest in manifests.items() if not manifest.files]:
        task = resolver.empty_file(folder)
        manifests[folder] = Manifest.of([resolver.url_of_copy(task.key).encode()])
        tasks.append(task)

    spanning = {folder for folder, manifest in manifests.items() if manifest.spans_folders()}
    if spanning:
        copied = [file for file in served if file.copy and file.folder in spanning]
        copied_paths = {file.source.path for file in copied}
        files = [file for file in snapshot.files() if resolver.folders.of(file.partition_values) in spanning]
        gathered = resolver.gather([file for file in files if file.path not in copied_paths])
        for folder in spanning:
            del manifests[folder]
        _add_lines(manifests, [*copied, *gathered])
        tasks += [file.copy for file in gathered if file.copy]
    return tasks
