"""Plan the steps that write and delete manifests."""

from collections.abc import Collection, Mapping, Sequence

from bridge.formats.symlink.layout import manifest_key
from bridge.formats.symlink.manifest import Manifest
from bridge.publication.plan import Phase, Runner, Step
from bridge.storage.local import LocalStore
from bridge.storage.store import ABSENT, Store
from bridge.threads import each

_LARGEST_BATCH = 250
_FEWEST_BATCHES = 32
"""With this many batches, every thread has work, and little is on disk twice."""


def manifest_steps(
    store: Store, writes: Mapping[str, Manifest], tags: Mapping[str, str], deletes: Sequence[str]
) -> list[Step]:
    """Plan by partition folder. A write replaces only the manifest with its tag, or needs there to be none."""

    def write_all(runner: Runner) -> None:
        done = runner.progress("Writing", len(writes))

        def write(batch: list[str]) -> None:
            runner.guard()
            files = ((manifest_key(folder), writes[folder].content, tags.get(folder, ABSENT)) for folder in batch)
            if isinstance(store, LocalStore):
                store.write_together(files)
            else:
                store.write(*next(files))
            for _ in batch:
                done()

        folders = list(writes)
        size = min(_LARGEST_BATCH, len(folders) // _FEWEST_BATCHES + 1) if isinstance(store, LocalStore) else 1
        each(write, [folders[start : start + size] for start in range(0, len(folders), size)], store.workers)

    def delete_step(folders: Sequence[str], phase: Phase) -> Step:
        keys = [manifest_key(folder) for folder in folders]
        changes = tuple(f"delete {key}" for key in keys)
        return Step(phase=phase, action="delete", changes=changes, run=lambda runner: runner.delete(store, keys))

    nested = _nested(deletes, writes)
    steps = [delete_step(sorted(nested), Phase.WRITE)] if nested else []
    if writes:
        changes = tuple(f"write {manifest_key(folder)}" for folder in writes)
        steps.append(Step(phase=Phase.WRITE, action="write", changes=changes, run=write_all))
    if len(nested) < len(deletes):
        steps.append(delete_step([folder for folder in deletes if folder not in nested], Phase.RETIRE))
    return steps


def _nested(deletes: Sequence[str], writes: Collection[str]) -> set[str]:
    """Return the stale manifests above or below a new one. Engines read subfolders, and would show rows twice."""
    if not deletes:
        return set()
    above_writes = {parent for folder in writes for parent in _parents(folder)}
    return {folder for folder in deletes if folder in above_writes or any(p in writes for p in _parents(folder))}


def _parents(folder: str) -> list[str]:
    names = folder.split("/") if folder else []
    return ["/".join(names[:depth]) for depth in range(len(names))]


def describe_faults(writes: Mapping[str, Manifest], tags: Mapping[str, str], deletes: Sequence[str]) -> dict[str, str]:
    """Say what is wrong now with each manifest that `manifest_steps` would change."""
    faults = {folder: "lists other files" if tags.get(folder) else "is missing" for folder in writes}
    faults |= dict.fromkeys(deletes, "is stale: the partition is gone")
    return {folder: f"The manifest of {folder or 'the table'} {fault}." for folder, fault in faults.items()}
