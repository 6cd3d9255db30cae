"""Take paths in any order, and hand them on group by group. Paths that find no room in memory wait on disk."""

import threading
from array import array
from bisect import bisect_left
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from bridge.delta.file_batch import ArrowArray
from bridge.formats.spool import Spool
from bridge.threads import CORES, each

Label = TypeVar("Label")
Group = TypeVar("Group", bound=Hashable)
R = TypeVar("R")

FILES_AT_A_TIME = 8192
"""This many files sort within the processor's cache, and keep Python's share of the time small."""

_UNSEEN = -1
_SCHEMA = pa.schema({"number": pa.int32(), "path": pa.string()})


class _Run:
    """Holds some paths, each with the number of its group, in the order of those numbers."""

    def __init__(self, rows: pa.RecordBatch, spool: Spool) -> None:
        groups = pc.run_end_encode(rows["number"])
        # Copy these, since a small Arrow buffer that lives long keeps the large gaps beside it from being reused.
        self.numbers = as_integers(bytes(groups.values.buffers()[1]), "i")[: len(groups.values)]
        self.ends = as_integers(bytes(groups.run_ends.buffers()[1]), "i")
        """Gives for each of `numbers` the row after its last."""
        self._rows = rows
        if not spool.has_room_for(rows.nbytes):
            self._rows = None
            self._read = spool.put_on_disk(memoryview(rows.serialize()).cast("B"))
        self._reading = threading.Lock()

    def rows(self) -> pa.RecordBatch:
        """Return the rows. Once read from disk, they stay in memory until the run's last piece is done."""
        with self._reading:
            if self._rows is None:
                self._rows = pa.ipc.read_record_batch(self._read(), _SCHEMA)
        return self._rows


class Piece(NamedTuple):
    """Selects some groups of a run: those from position `first` in the run's `numbers` to before `end`."""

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
    """Groups paths. Jobs take the groups in order, so about one run of each added batch is in use at a time."""

    def __init__(self, spool: Spool, group_of: Callable[[Label], Group]) -> None:
        self._spool, self._group_of = spool, group_of
        self._numbers: dict[Group, int] = {}
        self._numbers_by_code: dict[int, tuple[Sequence[Label], array[int]]] = {}
        """Its key is the `id` of a list of labels. The list is kept, so that no other list gets that id."""
        self._numbering = threading.Lock()
        self._pieces: list[Piece] = []

    def add(self, paths: ArrowArray, codes: ArrowArray, labels: Sequence[Label]) -> None:
        """Add paths, from any thread. `paths[i]` has the label `labels[codes[i]]`. A shared `labels` may grow."""
        rows = pa.record_batch([pc.take(self._number(codes, labels), codes), paths], _SCHEMA)
        order = pc.sort_indices(rows["number"]) if len(self._numbers) > 1 else None
        for start in range(0, len(rows), FILES_AT_A_TIME):
            own = slice(start, start + FILES_AT_A_TIME)
            run = _Run(rows[own] if order is None else pc.take(rows, order[own]), self._spool)
            self._pieces.append(Piece(run, 0, len(run.numbers)))

    def finish(self, work: Callable[[list[Piece]], list[R]]) -> dict[Group, R]:
        """Give `work` the pieces of a few groups at a time, and return its result for each group. Call this once."""
        files = sum(piece.files for piece in self._pieces)
        jobs = split_into_jobs(self._pieces, max(1, FILES_AT_A_TIME * len(self._numbers) // max(1, files)))
        results = (result for results in each(work, jobs, CORES) for result in results)
        return dict(zip(self._numbers, results, strict=True))

    def _number(self, codes: ArrowArray, labels: Sequence[Label]) -> ArrowArray:
        """Return each code's group number. Python sees a label only once, although every batch may have it."""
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
    """Return the pieces of each job, in the order of their groups. This empties `pieces`, to free runs early."""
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
    """Return the rows of the pieces, with the columns `number` and `path`."""
    return pa.concat_batches([piece.run.rows().slice(piece.first_row, piece.files) for piece in pieces])


def as_integers(buffer: "pa.Buffer | bytes", code: str) -> Sequence[int]:
    """View an Arrow buffer as integers that Python can index. `code` is a format character of `struct`."""
    return memoryview(buffer).cast(code)  # type: ignore[call-overload, no-any-return]
