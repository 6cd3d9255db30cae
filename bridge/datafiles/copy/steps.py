"""Plan the steps that make a plan's copies, or check that earlier copies can be reused."""

from collections.abc import Collection, Mapping, Sequence

from bridge.datafiles.readers import CopyTask
from bridge.publication.plan import Phase, Runner, Step
from bridge.publication.publication import Publication
from bridge.storage.store import Conflict, NoSuchFile, Store
from bridge.threads import each

_STATS_PER_LISTING = 100
_PARQUET_MAGIC = b"PAR1"


def sizes_of(store: Store, folder: str, keys: Collection[str]) -> dict[str, int]:
    """Return the size of each of these files that exists. All of them lie below `folder`."""
    listed = store.walk(folder) if len(keys) > _STATS_PER_LISTING else each(store.stat, keys, store.workers)
    wanted = set(keys)
    return {info.key: info.size for info in listed if info and info.key in wanted}


def complete_files(store: Store, sizes: Mapping[str, int]) -> dict[str, int]:
    """Leave out the files that are empty or cut short, and so lack the four bytes that end every Parquet file."""

    def is_complete(key: str) -> bool:
        if sizes[key] <= 2 * len(_PARQUET_MAGIC):
            return False
        try:
            with store.open(key) as file:
                file.seek(sizes[key] - len(_PARQUET_MAGIC))
                return file.read(len(_PARQUET_MAGIC)) == _PARQUET_MAGIC
        except NoSuchFile:
            return False

    return {
        key: sizes[key]
        for key, complete in zip(sizes, each(is_complete, sizes, store.workers), strict=True)
        if complete
    }


def reuse_steps(store: Store, folder: str, keys: Collection[str]) -> list[Step]:
    """Plan to check again, under the lease, that reused files exist. `gc` on a full disk cannot record that it ran."""

    def check(runner: Runner) -> None:
        if len(sizes_of(store, folder, keys)) < len(keys):
            raise Conflict("A file of ours was deleted while we worked.")

    return [Step(phase=Phase.PREPARE, action="upkeep", changes=(), run=check, drift=False)] if keys else []


def reusable_copies(publication: Publication, folder: str, tasks: Sequence[CopyTask]) -> dict[str, int]:
    """Return the size of each of these copies that exists and is complete."""
    store = publication.output
    return complete_files(store, sizes_of(store, folder, {task.key for task in tasks}))


def copy_steps(
    publication: Publication, folder: str, tasks: Sequence[CopyTask], reusable: Collection[str]
) -> list[Step]:
    by_key = {task.key: task for task in tasks}
    missing = [by_key[key] for key in sorted(by_key) if key not in reusable]

    def copy(runner: Runner) -> None:
        from bridge.datafiles.copy.copier import make_copies

        make_copies(
            missing, publication.options, publication.output.tmp_folder, runner.progress("Copying", len(missing))
        )

    steps = reuse_steps(publication.output, folder, reusable)
    if missing:
        changes = tuple(f"copy {task.source.path if task.source else 'an empty file'}" for task in missing)
        size = sum(task.source.size or 0 for task in missing if task.source)
        steps.append(Step(phase=Phase.PREPARE, action="copy", changes=changes, run=copy, size=size))
    return steps
