"""Define the steps of a plan, and run them in a safe order."""

import logging
from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from typing import Literal

from msgspec import Struct

from bridge.errors import Notice
from bridge.publication.lease import Lease
from bridge.storage.store import Store

logger = logging.getLogger(__name__)

Progress = Callable[[str, int], Callable[[], None]]
"""Takes the name of a task and its number of items, and returns the function to call after each item."""

_DELETES_AT_A_TIME = 1000


class Phase(IntEnum):
    """Orders steps so that no reader breaks: write, then point at the new files, then retire the old ones."""

    PREPARE = 1
    """Make what must exist before anything names it, such as copies."""
    WRITE = 2
    """Write the format's own files."""
    COMMIT = 3
    """Point the catalog at those files."""
    RETIRE = 4
    """Remove what nothing points at any more."""


class Step(Struct, frozen=True, kw_only=True):
    """Does one thing to the output or the catalog. A step can be repeated."""

    phase: Phase
    action: Literal["copy", "write", "delete", "catalog", "upkeep", "statistics"]
    """A `Result` counts the first three. New statistics are worth a run, but do not make that run an update."""
    changes: tuple[str, ...]
    """Has one line for each file or object that the step changes."""
    run: "Callable[[Runner], object]"
    drift: bool = True
    """Says whether a query could notice that the step is needed. It is false for bookkeeping."""
    size: int = 0
    """Counts the bytes that the step copies."""
    warning: Notice | None = None
    """Says what the step costs queries, if the user should know before it runs."""


def no_progress(task: str, items: int) -> Callable[[], None]:
    return lambda: None


class Runner:
    """Runs steps under a lease. A step that writes more than once calls `guard` before each write."""

    def __init__(self, lease: Lease | None, progress: Progress = no_progress) -> None:
        """Take the lease to run under. Steps that touch only the catalog need none."""
        self._lease = lease
        self.progress = progress
        self.finished: list[Step] = []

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
            self.finished.append(step)

    def delete(self, store: Store, keys: Sequence[str]) -> None:
        for start in range(0, len(keys), _DELETES_AT_A_TIME):
            self.guard()
            store.delete(keys[start : start + _DELETES_AT_A_TIME])


def in_order(steps: Iterable[Step]) -> tuple[Step, ...]:
    """Sort steps by phase. Within a phase they keep the order in which they were planned."""
    return tuple(sorted(steps, key=lambda step: step.phase))


def catalog_step(
    change: str,
    call: Callable[[], object],
    phase: Phase = Phase.COMMIT,
    *,
    drift: bool = True,
    warning: Notice | None = None,
) -> Step:
    return Step(
        phase=phase, action="catalog", changes=(change,), run=lambda runner: call(), drift=drift, warning=warning
    )
