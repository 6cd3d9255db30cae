"""Read the needed columns of a checkpoint of any form: one file, several parts, or V2 with sidecars."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import Struct

from bridge.delta.actions import Action, parse_files
from bridge.delta.add_column import parse_add_column
from bridge.delta.file_batch import ArrowArray, FileBatch
from bridge.delta.json_lines import FileAction, Line, decode_lines, read_log_file
from bridge.delta.log_segment import LOG, DamagedCheckpoint
from bridge.delta.partition_dictionary import PartitionDictionary
from bridge.delta.plain_types import plain_type
from bridge.errors import LogError, Malformed
from bridge.storage.store import FileInfo, Store
from bridge.threads import each

_BATCH_ROWS = 1 << 17
_BATCH_ROWS_WITH_STATISTICS = 1 << 15
_FETCHED_AT_ONCE = 4 << 20
"""A checkpoint of up to this many bytes is fetched in one request. By columns it takes about thirty in a row."""
# Reading one member of an action shows which rows hold it, at a fraction of the cost of reading all members.
_HEAD_MARKERS = {"protocol": "protocol.minReaderVersion", "metaData": "metaData.id"}
_OTHER_ACTIONS = ("remove", "protocol", "metaData", "txn", "domainMetadata", "sidecar", "checkpointMetadata")


class _RowGroup(Struct, frozen=True, kw_only=True):
    key: str
    footer: Any
    number: int
    rows: int
    columns: frozenset[str]
    """Names the file's actions and their members, such as `add` and `add.path`."""
    first_members: tuple[str, ...]
    """Names one member of each action."""
    leaves: tuple[str, ...]
    """Names Parquet's own columns, such as `add.partitionValues.key_value.key`."""

    def leaves_of(self, column: str) -> list[str]:
        return [leaf for leaf in self.leaves if f"{leaf}.".startswith(f"{column}.")]


class _FileCounter:
    """Counts the files of streams that end in any order, and calls `check` with the total after the last."""

    def __init__(self, streams: int, files: int, check: Callable[[int], None]) -> None:
        self._streams, self._files, self._check = streams, files, check
        self._mutex = threading.Lock()
        if not streams:
            check(files)

    def add(self, files: int) -> None:
        with self._mutex:
            self._streams -= 1
            self._files += files
            if not self._streams:
                self._check(self._files)


class Checkpoint:
    """Reads one checkpoint. Any method raises `DamagedCheckpoint` if a file cannot be decoded."""

    def __init__(self, store: Store, files: Sequence[FileInfo], counts: tuple[int | None, int | None]) -> None:
        """Open the checkpoint. `counts` gives the files and the rows that it should have, where they are known."""
        self._expected_files, self._expected_rows = counts
        self._store = store
        self._name = files[0].key
        self._partitions = PartitionDictionary()
        self._fetched: dict[str, bytes] = {}
        self._json_actions: list[Line[FileAction]] = []
        self._row_groups: list[_RowGroup] = []
        if self._name.endswith(".json"):
            try:
                self._json_actions = decode_lines(read_log_file(store, self._name), self._name, with_statistics=True)
            except LogError as error:
                raise DamagedCheckpoint.of(self._name, self._name, error.cause) from error
        else:
            self._row_groups = self._open(files)

    @property
    def rows(self) -> int:
        """Return the number of actions, not counting those in sidecars."""
        return len(self._json_actions) + sum(group.rows for group in self._row_groups)

    def find(self, kind: str) -> Action | None:
        """Return the body of the `protocol` or the `metaData` action."""
        for action in self._json_actions:
            if body := action.protocol if kind == "protocol" else action.meta_data:
                return body  # type: ignore[no-any-return]

        def search(group: _RowGroup) -> list[Action]:
            return self._read_values(group, kind) if self._has_any(group, _HEAD_MARKERS[kind]) else []

        # Most writers put these actions in the first row group. Otherwise, search the other groups in parallel.
        for groups in (self._row_groups[:1], self._row_groups[1:]):
            for found in each(search, groups, self._store.workers):
                if found:
                    return found[0]
        return None

    def streams(self, *, with_partition_values: bool, with_statistics: bool) -> list[Iterable[FileBatch]]:
        """Return the files as streams, which are decoded as they are read and can be read in parallel."""
        members = ["path", "size"]
        if with_partition_values:
            members.append("partitionValues")
        if with_statistics:
            members.append("stats")

        with self._decoding(self._name):
            files = parse_files([action.add for action in self._json_actions if action.add], self._store.root)
        groups = self._row_groups + self._open(self._sidecars())
        self._check_rows(groups)
        counter = _FileCounter(len(groups), len(files), self._check_files)
        streams: list[Iterable[FileBatch]] = [[FileBatch.of(files)]] if files else []
        return streams + [self._read_files(group, members, counter) for group in groups]

    def _check_rows(self, groups: Sequence[_RowGroup]) -> None:
        rows = len(self._json_actions) + sum(group.rows for group in groups)
        # Writers count V2 rows in several ways.
        is_v2 = len(groups) > len(self._row_groups) or bool(self._json_actions)
        if self._expected_files is not None or is_v2:
            return
        if self._expected_rows is not None and rows < self._expected_rows:
            why = f"it has {rows:,} rows, and _last_checkpoint says {self._expected_rows:,}"
            doubt = DamagedCheckpoint.of(self._name, self._name, why)
            doubt.is_doubt = True
            raise doubt

    def _check_files(self, files: int) -> None:
        if self._expected_files not in (None, files):
            why = f"it has {files:,} files, and _last_checkpoint says {self._expected_files:,}"
            raise DamagedCheckpoint.of(self._name, self._name, why)

    def _check_other_rows(self, group: _RowGroup, files: int) -> None:
        """Check that every row which is not a file holds some other action. This stands in for a missing count."""
        known = {column for column in group.first_members if column.partition(".")[0] in _OTHER_ACTIONS}
        unknown = set(group.first_members) - known if "add.path" in group.columns else set()
        unexplained = group.rows - files
        for member in [*sorted(known, reverse=True), *unknown]:
            if unexplained > 0 and not member.startswith("add."):
                unexplained -= sum(map(len, self._read(group, [member])))
        if unexplained > 0:
            raise DamagedCheckpoint.of(self._name, group.key, f"{unexplained:,} of its rows hold no action")

    def _sidecars(self) -> list[FileInfo]:
        sidecars = [action.sidecar for action in self._json_actions if action.sidecar]
        for found in each(lambda g: self._read_values(g, "sidecar.path"), self._row_groups, self._store.workers):
            sidecars += found
        keys = []
        for sidecar in sidecars:
            path = sidecar.get("path") if isinstance(sidecar, dict) else None
            if not isinstance(path, str):
                raise DamagedCheckpoint.of(self._name, self._name, "a sidecar has no path")
            # A sidecar is always in this folder, even when its path is written in full.
            keys.append(f"{LOG}/_sidecars/{unquote(path).rpartition('/')[2]}")
        files = []
        for key, info in zip(keys, each(self._store.stat, keys, self._store.workers), strict=True):
            if info is None:
                raise DamagedCheckpoint.of(self._name, self._name, f"its sidecar {key} is missing")
            files.append(info)
        return files

    def _open(self, files: Sequence[FileInfo]) -> list[_RowGroup]:
        is_remote = self._store.root.scheme != "file"
        is_small = sum(file.size for file in files) <= _FETCHED_AT_ONCE

        def row_groups(key: str) -> list[_RowGroup]:
            if is_remote and is_small and (blob := self._store.read(key)):
                self._fetched[key] = blob.data
            with self._file(key) as file, self._decoding(key), _parquet_errors():
                parquet = _reader(file)
                actions = [field for field in parquet.schema_arrow if pa.types.is_struct(field.type)]
                columns = {action.name for action in actions}
                columns |= {f"{action.name}.{member.name}" for action in actions for member in action.type}
                leaves = tuple(column.path for column in parquet.schema)
                sizes = [parquet.metadata.row_group(number).num_rows for number in range(parquet.num_row_groups)]
                if sum(sizes) != parquet.metadata.num_rows:
                    raise Malformed("its row groups do not add up to its rows")
            first_members = [f"{action.name}.{action.type[0].name}" for action in actions if action.type.num_fields]
            return [
                _RowGroup(
                    key=key,
                    footer=parquet.metadata,
                    number=number,
                    rows=rows,
                    columns=frozenset(columns),
                    first_members=tuple(first_members),
                    leaves=leaves,
                )
                for number, rows in enumerate(sizes)
            ]

        keys = [file.key for file in files]
        return [group for groups in each(row_groups, keys, self._store.workers) for group in groups]

    def _file(self, key: str) -> AbstractContextManager[Any]:
        return nullcontext(pa.BufferReader(self._fetched[key])) if key in self._fetched else self._store.open(key)

    def _read_files(self, group: _RowGroup, members: Sequence[str], counter: _FileCounter) -> Iterator[FileBatch]:
        columns = [f"add.{member}" for member in members]
        if "add.deletionVector" in group.columns and self._has_vectors(group):
            columns.append("add.deletionVector")
        if "stats" in members and "add.stats_parsed" in group.columns and self._lacks_json_statistics(group):
            columns.append("add.stats_parsed")
        files = 0
        for adds in self._read(group, columns):
            with self._decoding(group.key):
                batch = parse_add_column(adds, self._store.root, self._partitions)
            files += len(batch)
            yield batch
        if self._expected_files is None and files < group.rows:
            self._check_other_rows(group, files)
        counter.add(files)

    def _lacks_json_statistics(self, group: _RowGroup) -> bool:
        return "add.stats" not in group.columns or any(
            adds.field(0).null_count for adds in self._read(group, ["add.stats"])
        )

    def _has_vectors(self, group: _RowGroup) -> bool:
        batches = self._read(group, ["add.deletionVector.storageType"])
        return any(adds.field(0).null_count < len(adds) for adds in batches)

    def _has_any(self, group: _RowGroup, column: str) -> bool:
        return any(len(actions) for actions in self._read(group, [column]))

    def _read_values(self, group: _RowGroup, column: str) -> list[Action]:
        values = []
        for actions in self._read(group, [column]):
            with self._decoding(group.key), _parquet_errors():
                actions.validate(full=True)
                values += actions.to_pylist()
        return values

    def _read(self, group: _RowGroup, columns: Sequence[str]) -> Iterator[ArrowArray]:
        """Yield the rows that hold one kind of action, with only the given members."""
        columns = [column for column in columns if ".".join(column.split(".")[:2]) in group.columns]
        if not columns:
            return
        with self._file(group.key) as file, self._decoding(group.key), _parquet_errors():
            parquet = _reader(file, metadata=group.footer, read_dictionary=group.leaves_of("add.partitionValues"))
            rows = 0
            batch_rows = _BATCH_ROWS_WITH_STATISTICS if "add.stats" in columns else _BATCH_ROWS
            for batch in parquet.iter_batches(batch_rows, [group.number], columns, use_threads=False):
                rows += len(batch)
                if batch.num_columns and batch.column(0).null_count < len(batch):
                    yield _without_nulls(batch.column(0))
            if rows != group.rows:
                raise Malformed(f"a row group holds {rows:,} rows, and its footer says {group.rows:,}")

    @contextmanager
    def _decoding(self, key: str) -> Iterator[None]:
        try:
            yield
        except Malformed as error:
            raise DamagedCheckpoint.of(self._name, key, str(error)) from error


def _reader(file: Any, **settings: Any) -> Any:
    return pq.ParquetFile(
        file,
        pre_buffer=False,
        page_checksum_verification=True,
        arrow_extensions_enabled=False,
        coerce_int96_timestamp_unit="us",  # In nanoseconds, the statistics would wrap outside 1677 to 2262.
        **settings,
    )


def _without_nulls(actions: ArrowArray) -> ArrowArray:
    if not actions.null_count:
        return actions
    return actions.cast(plain_type(actions.type)).drop_null()


@contextmanager
def _parquet_errors() -> Iterator[None]:
    """Turn errors into `Malformed`. Wrap only calls of Parquet's reader, or our own bugs would pass for damage."""
    try:
        yield
    except (pa.ArrowException, OSError, OverflowError, UnicodeError) as error:
        raise Malformed(str(error).partition("\n")[0]) from error
