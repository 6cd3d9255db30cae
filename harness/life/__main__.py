"""Run many lives: `SEED=2 python -m harness.life 500`. Processes with different seeds run different lives."""

import argparse
import sys
import time

from harness.life.machine import STEPS, Search, shorten


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, help=f"how many lives of {STEPS} steps to run")
    parser.add_argument("--keep-going", action="store_true", help="go on after a failure, and show one of each kind")
    parser.add_argument("--shorten", type=float, default=20, help="the seconds to spend on shortening each failure")
    parser.add_argument("--coverage", action="store_true", help="show how often each command ended in each way")
    arguments = parser.parse_args()

    started = time.monotonic()
    search = Search(arguments.count, arguments.keep_going).run()
    seconds = time.monotonic() - started
    if arguments.coverage:
        for what, count in sorted(search.seen.items()):
            print(f"{count:7,} {what}")

    kinds = {}
    for failure in search.failures:
        kinds.setdefault((failure.error.promise, failure.steps[-1].action), []).append(failure)
    for _, failures in sorted(kinds.items()):
        shortest = min(failures, key=lambda failure: len(failure.steps))
        print(f"{shorten(shortest, arguments.shorten)}\n      Lives that failed so: {len(failures):,}.\n", flush=True)

    steps = sum(length * count for length, count in search.lengths.items())
    print(
        f"{search.lengths[STEPS]:,} lives reached {STEPS} steps."
        f" {steps:,} steps in all, at {seconds / steps * 1000:.0f} ms each. {len(search.failures):,} failures."
    )
    return bool(search.failures) or not search.is_over


if __name__ == "__main__":
    sys.exit(main())
