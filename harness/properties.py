"""Settings for property tests. They are seeded, and `SEED=7 make test-quick` explores other examples."""

import os

from hypothesis import HealthCheck, settings

SEED = int(os.getenv("SEED", "1"))
EXHAUSTIVE = bool(os.getenv("EXHAUSTIVE"))
"""With `EXHAUSTIVE=1`, the sweeps try every combination, where they would otherwise take turns."""


def tries(count):
    """Return how many of a property test's examples to try: all with `EXHAUSTIVE=1`, and otherwise half."""
    return count if EXHAUSTIVE else (count + 1) // 2


def examples(count, **more):
    return settings(
        max_examples=tries(count), deadline=None, database=None, suppress_health_check=list(HealthCheck), **more
    )
