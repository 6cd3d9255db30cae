"""A sweep puts a fault at each call of a run in turn."""

import itertools

from bridge import StorageError
from harness.faults import Killed
from harness.properties import EXHAUSTIVE, SEED


def fault_points():
    """Yield the number of a call, whether the fault comes after the call takes effect, and the fault, without end.

    Each call meets both faults, one before it and one after it. `SEED=2` swaps them, and `EXHAUSTIVE=1` tries all four.
    """
    faults = (Killed, StorageError)
    for at in itertools.count():
        for after in (False, True):
            for fault in faults if EXHAUSTIVE else [faults[(at + after + SEED) % 2]]:
                yield at, after, fault
