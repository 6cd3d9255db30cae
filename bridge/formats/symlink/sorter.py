"""Paths that come in any order, handed on group by group. Those that find no room in memory wait on disk."""

import threading
from array import array
from bisect import bisect_left
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from bridge.delta.file_batch import ArrowArray
from bridge.formats.symlink.spool import Spool
from bridge.threads import CORES, each

Label = TypeVar("Label")
Group = TypeVar("Group", bound=Hashable)
R = TypeVar("R")

FILES_AT_A_TIME = 8192
"""Few enough to sort within the processor's cache, and enough that Python's share is small."""

_UNSEEN = -1
_SCHEMA = pa.schema({"number": pa.int32(), "path": pa.string()})


class _Run:
    """Some paths, each with the number of its group, in the order of those numbers."""

    def __init__(self, rows: pa.RecordBatch, spool: Spool) -> None:
        groups = pc.run_end_encode(rows["number"])
        # Copied: a small buffer of Arrow's that lives long keeps the large gaps beside it from being reused.
        self.numbers = as_integers(bytes(groups.values.buffers()[1]), "i")[: len(groups.values)]
        self.ends = as_integers(bytes(groups.run_ends.buffers()[1]), "i")
        """The row after the last of each of `numbers`."""
        self._rows = rows
        if not spool.has_room_for(rows.nbytes):
            self._rows, self._read = None, spool.put_on_disk(memoryview(rows.serialize()).cast("B"))
        self._reading = threading.Lock()

    def rows(self) -> pa.RecordBatch:
        """Once read back, they stay until the run's last piece is done with."""
        with self._reading:
            if self._rows is None:
                self._rows = pa.ipc.read_record_batch(self._read(), _SCHEMA)
        return self._rows


class Piece(NamedTuple):
    """The rows of some of a run's groups, from the position `first` in its `numbers` to before `end`."""

    run: _Run
    first: int
    end: int

    @property
    def first_row(self) -> int:
        return self.run.ends[self.first - 1] if self.first else 0

    @property
    def files(self) -> int:
        return self.run.ends[self.end - 1] - self.first_row


class Sorter(Generic[Label, Group]):
    """Jobs go through the groups in order, so each batch that was added has about one run in use at a time."""

    def __init__(self, spool: Spool, group_of: Callable[[Label], Group]) -> None:
        self._spool, self._group_of = spool, group_of
        self._numbers: dict[Group, int] = {}
        self._numbers_by_code: dict[int, tuple[Sequence[Label], array[int]]] = {}
        """By the `id` of some labels, which are kept so that no others get it."""
        self._numbering = threading.Lock()
        self._pieces: list[Piece] = []

    def add(self, paths: ArrowArray, codes: ArrowArray, labels: Sequence[Label]) -> None:
        """From any thread. `paths[i]` has the label `labels[codes[i]]`. Batches may share labels, which may grow."""
        rows = pa.record_batch([pc.take(self._number(codes, labels), codes), paths], _SCHEMA)
        order = pc.sort_indices(rows["number"]) if len(self._numbers) > 1 else None
        for start in range(0, len(rows), FILES_AT_A_TIME):
            own = slice(start, start + FILES_AT_A_TIME)
            run = _Run(rows[own] if order is None else pc.take(rows, order[own]), self._spool)
            self._pieces.append(Piece(run, 0, len(run.numbers)))

    def finish(self, work: Callable[[list[Piece]], list[R]]) -> dict[Group, R]:
        """`work` gets all the pieces of a few groups, and gives a result for each group, in order. Call it once."""
        files = sum(piece.files for piece in self._pieces)
        jobs = split_into_jobs(self._pieces, max(1, FILES_AT_A_TIME * len(self._numbers) // max(1, files)))
        results = (result for results in each(work, jobs, CORES) for result in results)
        return dict(zip(self._numbers, results, strict=True))

    def _number(self, codes: ArrowArray, labels: Sequence[Label]) -> ArrowArray:
        """Each code's group number. Every batch may have every label, and Python sees each only the first time."""
        used = pc.unique(codes)
        with self._numbering:
            _, by_code = self._numbers_by_code.setdefault(id(labels), (labels, array("i")))
            by_code += array("i", [_UNSEEN]) * (len(labels) - len(by_code))
            is_new = pc.equal(pc.take(_in_arrow(by_code), used), _UNSEEN)
            for code in sorted(pc.filter(used, is_new).to_pylist()):
                by_code[code] = self._numbers.setdefault(self._group_of(labels[code]), len(self._numbers))
            return _in_arrow(by_code)


def _in_arrow(numbers: "array[int]") -> ArrowArray:
    return pa.Array.from_buffers(pa.int32(), len(numbers), [None, pa.py_buffer(numbers.tobytes())])


def split_into_jobs(pieces: list[Piece], groups_per_job: int) -> list[list[Piece]]:
    """The pieces of each job, in the order of their groups. It empties the list, so that a run can be freed early."""
    jobs: dict[int, list[Piece]] = {}
    for run, first, end in pieces:
        while first < end:
            job = run.numbers[first] // groups_per_job
            following = bisect_left(run.numbers, (job + 1) * groups_per_job, first, end)
            jobs.setdefault(job, []).append(Piece(run, first, following))
            first = following
    pieces.clear()
    return [jobs[job] for job in sorted(jobs)]


def rows_of(pieces: Sequence[Piece]) -> pa.RecordBatch:
    """With the columns `number` and `path`."""
    return pa.concat_batches([piece.run.rows().slice(piece.first_row, piece.files) for piece in pieces])


def as_integers(buffer: "pa.Buffer | bytes", code: str) -> Sequence[int]:
    """A view of an Arrow buffer that Python can index with no conversion. `code` is that of `struct`."""
    return memoryview(buffer).cast(code)  # type: ignore[call-overload, no-any-return]
