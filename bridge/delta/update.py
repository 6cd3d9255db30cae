"""Define what the log hands to a format: every live file, or what changed since a base."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from msgspec import Struct

from bridge.delta.actions import DataFile
from bridge.delta.log_segment import LogPosition
from bridge.delta.replay import LogReplay
from bridge.delta.table_configuration import TableConfiguration

if TYPE_CHECKING:
    from bridge.delta.checkpoint import Checkpoint
    from bridge.delta.file_batch import FileBatch

_BATCH_FILES = 1 << 13
_ALWAYS_SEARCHED = 16
_MANY_FILES = 20_000


class NeedsSnapshot(Exception):
    """Changes are not enough to bring the output up to date. The message says why."""


class NeedsEveryFooter(NeedsSnapshot):
    """A sampled data file is at fault, so any other may be."""


class Changes(Struct, frozen=True, kw_only=True):
    """Describes a version as its difference from an earlier version, the base. Reading it loads no pyarrow."""

    position: LogPosition
    configuration: TableConfiguration
    base_configuration: TableConfiguration
    base_time: float
    """Says when the base was committed, in seconds."""
    replay: LogReplay
    with_statistics: "Callable[[], Changes]"
    """Reads the same changes again, with each file's statistics."""

    def files(self) -> Iterator[DataFile]:
        """Yield the files that were added and are still live."""
        yield from self.replay.added.values()

    def possibly_replaced(self) -> list[DataFile]:
        """Return the added files that may replace a file at the same path, with no `remove` to say so."""
        removed_paths = {path for path, _ in self.replay.removed}
        return [file for path, file in self.replay.ever_added.items() if path not in removed_paths]

    def is_worth_a_search(self, file: DataFile, places: int) -> bool:
        """Tell whether to look for its path in so many places. In many, a file newer than the base counts as new."""
        return places <= _ALWAYS_SEARCHED or self.replay.written_at(file.path) <= self.base_time


class Snapshot(Struct, frozen=True, kw_only=True):
    """Describes all of a version. Its files can be read more than once, and each read may raise `DamagedCheckpoint`."""

    position: LogPosition
    configuration: TableConfiguration
    checkpoint: "Checkpoint | None"
    replay: LogReplay
    """Holds the commits after the checkpoint."""
    has_statistics: bool
    with_statistics: "Callable[[], Snapshot]"
    """Reads the same snapshot again, with each file's statistics."""

    @property
    def may_be_large(self) -> bool:
        """Tell whether reading every file may take seconds, and much memory. Sidecars can hold any number of files."""
        if self.checkpoint and "v2Checkpoint" in self.configuration.protocol.get("readerFeatures", ()):
            return True
        return len(self.replay.added) + (self.checkpoint.rows if self.checkpoint else 0) > _MANY_FILES

    def files(self) -> Iterator[DataFile]:
        """Yield the live files one by one, in no order. With no checkpoint, this loads no pyarrow."""
        for stream in self._checkpoint_streams():
            for batch in stream:
                yield from batch.files()
        yield from self.replay.added.values()

    def streams(self) -> "list[Iterable[FileBatch]]":
        """Return the live files in batches. Each stream can be read on a thread of its own."""
        from bridge.delta.file_batch import FileBatch

        streams = self._checkpoint_streams()
        if added := list(self.replay.added.values()):
            starts = range(0, len(added), _BATCH_FILES)
            streams.append(FileBatch.of(added[start : start + _BATCH_FILES]) for start in starts)
        return streams

    def _checkpoint_streams(self) -> "list[Iterable[FileBatch]]":
        if self.checkpoint is None:
            return []
        import pyarrow as pa
        import pyarrow.compute as pc

        from bridge.delta.file_batch import FileBatch

        touched_paths = pa.array(self.replay.touched_paths(), pa.string())

        def still_live(stream: Iterable[FileBatch]) -> Iterator[FileBatch]:
            for batch in stream:
                touched: list[DataFile] = []
                if len(touched_paths):
                    batch, touched = batch.split(pc.is_in(batch.paths, value_set=touched_paths))
                survivors = [file for file in touched if not self.replay.drops(file)]
                if len(batch):
                    yield batch
                if survivors:
                    yield FileBatch.of(survivors)

        partitioned = bool(self.configuration.partition_fields)
        streams = self.checkpoint.streams(with_partition_values=partitioned, with_statistics=self.has_statistics)
        return [still_live(stream) for stream in streams]


TableUpdate = Changes | Snapshot
