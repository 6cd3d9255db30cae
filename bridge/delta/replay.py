"""Replay a run of commits, to get their net effect."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain

from bridge.delta.actions import Action, DataFile, parse_files
from bridge.delta.json_lines import FileAction, Line, decode_from_disk, decode_in_pieces, read_log_file
from bridge.errors import RESTORE, LogError, Malformed
from bridge.storage.location import Location
from bridge.storage.store import FileInfo, Store
from bridge.threads import each

_READ_AHEAD_COMMITS = 256
_READ_AHEAD_BYTES = 16 << 20


class LogReplay:
    """Records what some commits did to the snapshot before them, which is called the base.

    1. A snapshot holds each path at most once, and the newest `add` of a path wins.
    2. A `remove` takes a file only if both its path and its deletion vector match.
    3. So the later snapshot is the base without the files that `drops` names, and with the files in `added`.
    """

    def __init__(self) -> None:
        self.protocol: Action | None = None
        self.metadata: Action | None = None
        self.added: dict[str, DataFile] = {}
        """Holds the added files that are live after the last commit, by path."""
        self.removed: dict[tuple[str, str], DataFile] = {}
        """Holds the files that were removed from the base, by identity."""
        self.added_by_commit: list[list[str]] = []
        """Lists the paths that each commit added, oldest commit first."""
        self.changes_rows = False
        """Says whether the commits may have changed the table's rows, and not just moved them to other files."""
        self.commit_info: object = None
        """Holds the `commitInfo` action of the last commit."""
        self._added_and_removed: dict[str, DataFile] = {}
        self._times_in_order: list[object] = []

    @cached_property
    def ever_added(self) -> Mapping[str, DataFile]:
        """Return every added file by path, live or not. The result is cached, so apply all commits first."""
        return self._added_and_removed | self.added if self._added_and_removed else self.added

    def drops(self, file: DataFile) -> bool:
        """Tell whether a file of the base is gone."""
        return file.path in self.ever_added or file.identity in self.removed

    def touched_paths(self) -> list[str]:
        """Return the paths that the commits name. A file of the base with any other path is still live."""
        return [*self.ever_added, *(path for path, _ in self.removed)]

    def written_at(self, path: str) -> float:
        """Return the time in seconds at which the writer says it made a file of `ever_added`, or 0."""
        milliseconds = self._times[path]
        return milliseconds / 1000 if isinstance(milliseconds, int) and 0 < milliseconds < 2**63 else 0.0

    @cached_property
    def _times(self) -> dict[str, object]:
        """Map each added path to its time. Few runs need this, so it is built on demand."""
        return dict(zip(chain(*self.added_by_commit), self._times_in_order, strict=True))

    def apply(self, pieces: Iterable[Sequence[Line[FileAction]]], root: Location) -> None:
        """Apply one commit. Its actions have no order, so all its removes go before its adds."""
        added: dict[str, DataFile] = {}
        added_paths: list[str] = []
        self.commit_info = None
        for lines in pieces:
            adds = [line.add for line in lines if line.add is not None]
            others = [line for line in lines if line.add is None]
            removes = [line.remove for line in others if line.remove is not None]
            if not self.changes_rows:
                self.changes_rows = any(action.data_change is not False for action in chain(adds, removes))
            for file in parse_files(removes, root):
                self._remove(file)
            for line in others:
                self.protocol = line.protocol or self.protocol
                self.metadata = line.meta_data or self.metadata
                self.commit_info = line.commit_info or self.commit_info
            files = parse_files(adds, root)
            paths = [file.path for file in files]
            added.update(zip(paths, files, strict=True))
            added_paths += paths
            self._times_in_order += [add.modification_time for add in adds]
        self.added_by_commit.append(added_paths)
        if self.added:
            self.added |= added
        else:
            self.added = added

    def _remove(self, file: DataFile) -> None:
        if file.path in self.added:
            if self.added[file.path].identity == file.identity:
                self._added_and_removed[file.path] = self.added.pop(file.path)
        elif file.path not in self._added_and_removed:
            self.removed[file.identity] = file


def read_commits(
    store: Store, commits: Sequence[FileInfo], with_statistics: bool = False
) -> Iterator[tuple[FileInfo, Iterator[list[Line[FileAction]]]]]:
    """Yield each commit's file, with its actions in pieces."""
    for batch in _batches(commits):
        # A commit this large is alone in its batch.
        if batch and batch[0].size > _READ_AHEAD_BYTES and store.root.scheme == "file":
            yield batch[0], decode_from_disk(store, batch[0].key, with_statistics)
            continue
        contents = each(partial(read_log_file, store), [info.key for info in batch], store.workers)
        for info, data in zip(batch, contents, strict=True):
            yield info, decode_in_pieces(io.BytesIO(data), info.key, with_statistics)


def _batches(commits: Sequence[FileInfo]) -> Iterator[list[FileInfo]]:
    batch: list[FileInfo] = []
    size = 0
    for info in commits:
        if batch and (len(batch) == _READ_AHEAD_COMMITS or size + info.size > _READ_AHEAD_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(info)
        size += info.size
    yield batch


def replay_commits(store: Store, commits: Sequence[FileInfo], with_statistics: bool = False) -> LogReplay:
    replay = LogReplay()
    for info, pieces in read_commits(store, commits, with_statistics):
        try:
            replay.apply(pieces, store.root)
        except Malformed as error:
            raise LogError(f"{info.key} holds a damaged action: {error}.", RESTORE) from error
    return replay
