"""Search for a life that breaks a promise, and cut it down to the steps that matter."""

import random
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field, replace

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from harness.life.life import Life
from harness.life.promises import Broken
from harness.life.steps import Chooser
from harness.properties import SEED

STEPS = 40


@dataclass(frozen=True)
class Failure:
    """A failure is a sequence of steps whose last breaks a promise."""

    alters_freely: bool
    steps: list
    log: list
    error: Broken

    def __str__(self):
        lines = [f"{number:4}. {line}" for number, line in enumerate(self.log, 1)]
        return "\n".join([f"Broken: {self.error}", f"      Life(alters_freely={self.alters_freely})", *lines])


@dataclass
class Search:
    """A search collects what its lives found. Unless it `keeps_going`, it ends at the first failure."""

    count: int
    """So many lives are to be taken to their end."""
    keeps_going: bool = False
    failures: list = field(default_factory=list)
    lengths: Counter = field(default_factory=Counter)
    """This counts the lives that took each number of steps."""
    seen: Counter = field(default_factory=Counter)
    seeds: set = field(default_factory=set)

    @property
    def is_over(self):
        ended = self.lengths[STEPS] + sum(len(failure.steps) < STEPS for failure in self.failures)
        return ended >= self.count or (bool(self.failures) and not self.keeps_going)

    def run(self):
        limits = settings(
            max_examples=self.count * 5 // 4 + 10,  # Hypothesis cuts a few short, and those do not count.
            stateful_step_count=STEPS + 1,  # Hypothesis counts `begin` as a step.
            phases=[Phase.generate],
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        )
        run_state_machine_as_test(seed(SEED)(lambda: AnyLife(self)), settings=limits)
        return self


class AnyLife(RuleBasedStateMachine):
    """Hypothesis draws the seed of each life, and `Chooser` its steps.

    With a rule for each step, Hypothesis would switch many rules off in each life, and repeat most of an earlier life
    in the next. A failure is recorded and not raised, since `shorten` takes seconds where Hypothesis takes minutes.
    """

    def __init__(self, search):
        super().__init__()
        self.search = search
        self.life = None
        self.steps = []

    @initialize(entropy=st.binary(min_size=16, max_size=16))
    def begin(self, entropy):
        if not self.search.is_over and entropy not in self.search.seeds:
            self.search.seeds.add(entropy)
            chance = random.Random(f"{SEED} {entropy.hex()}")
            self.alters_freely = chance.random() < 0.5
            self.chooser = Chooser(chance)
            self.life = Life(self.alters_freely)

    @rule()
    def take_a_step(self):
        if self.life:
            self.steps.append(self.chooser.next_step(self.life))
            try:
                self.life.take(self.steps[-1])
            except Broken as error:
                self.search.failures.append(Failure(self.alters_freely, self.steps, self.life.log, error))
                self.teardown()
            except Exception as error:
                error.add_note("\n".join(self.life.log))
                raise

    def teardown(self):
        if self.life:
            self.search.lengths[len(self.steps)] += 1
            self.search.seen += self.life.seen
            self.life.close()
            self.life = None


def replay(alters_freely, steps):
    """Take these steps in a new life. Return the failure, or None if every promise held."""
    with closing(Life(alters_freely)) as life:
        for count, step in enumerate(steps, 1):
            try:
                life.take(step)
            except Broken as error:
                return Failure(alters_freely, steps[:count], life.log, error)
    return None


def shorten(failure, seconds):
    """Return the simplest failure of the same promise that can be found in about this time."""
    deadline = time.monotonic() + seconds

    def attempt(steps):
        found = replay(failure.alters_freely, steps) if time.monotonic() < deadline else None
        return found if found and found.error.promise == failure.error.promise else failure

    for size in (8, 4, 2, 1, 1):
        for end in range(len(failure.steps) - 1, 0, -size):
            if end < len(failure.steps):
                failure = attempt(failure.steps[: max(end - size, 0)] + failure.steps[end:])
    for index in reversed(range(len(failure.steps))):
        steps = failure.steps
        if index < len(steps) and steps[index].fault:
            failure = attempt([*steps[:index], replace(steps[index], fault=None), *steps[index + 1 :]])
    return failure
