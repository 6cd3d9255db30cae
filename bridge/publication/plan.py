"""The steps of a plan, and their running."""

import logging
from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from typing import Literal

from msgspec import Struct

from bridge.publication.lease import Lease
from bridge.storage.store import Store

logger = logging.getLogger(__name__)

Progress = Callable[[str, int], Callable[[], None]]
"""Told of a task and its number of items, it returns what to call after each item."""

_DELETES_AT_A_TIME = 1000


class Phase(IntEnum):
    """The order that never breaks a reader: write, then point at it, then retire what it replaced."""

    PREPARE = 1
    """What must exist before anything names it, such as copies."""
    WRITE = 2
    """The format's own files."""
    COMMIT = 3
    """The catalog is pointed at them."""
    RETIRE = 4
    """What nothing points at any more goes."""


class Step(Struct, frozen=True, kw_only=True):
    """One thing to do to the output or the catalog. It can be repeated."""

    phase: Phase
    action: Literal["copy", "write", "delete", "catalog", "upkeep", "statistics"]
    """The first three are counted in a `Result`. Better statistics are worth a run, but do not make it an update."""
    changes: tuple[str, ...]
    """One line for each file or object that it changes."""
    run: "Callable[[Runner], object]"
    drift: bool = True
    """False for bookkeeping that no query can notice."""
    size: int = 0
    """The bytes that it copies."""


def no_progress(task: str, items: int) -> Callable[[], None]:
    return lambda: None


class Runner:
    """Runs steps under a lease. A step that writes more than once calls `guard` before each write."""

    def __init__(self, lease: Lease | None, progress: Progress = no_progress) -> None:
        """Steps that touch only the catalog can do without a lease."""
        self._lease = lease
        self.progress = progress

    def guard(self) -> None:
        if self._lease:
            self._lease.guard()

    def run(self, steps: Iterable[Step]) -> None:
        for step in in_order(steps):
            if step.changes:
                more = f", and {len(step.changes) - 1:,} more" if len(step.changes) > 1 else ""
                logger.debug("%s: %s%s", step.phase.name.capitalize(), step.changes[0], more)
                self.guard()
            step.run(self)

    def delete(self, store: Store, keys: Sequence[str]) -> None:
        for start in range(0, len(keys), _DELETES_AT_A_TIME):
            self.guard()
            store.delete(keys[start : start + _DELETES_AT_A_TIME])


def in_order(steps: Iterable[Step]) -> tuple[Step, ...]:
    """By phase, and within a phase as they were planned."""
    return tuple(sorted(steps, key=lambda step: step.phase))


def catalog_step(change: str, call: Callable[[], object], phase: Phase = Phase.COMMIT, *, drift: bool = True) -> Step:
    return Step(phase=phase, action="catalog", changes=(change,), run=lambda runner: call(), drift=drift)
