"""Switch all partitions at once: refresh the slot that no query uses, then point the view at it in one call."""

import logging
import time

from msgspec.structs import replace

from bridge.catalogs.catalog import SLOTS, SymlinkDefinition
from bridge.catalogs.metastore.metastore import ExistingTable
from bridge.catalogs.metastore.reconciler import Reconciler
from bridge.catalogs.metastore.specs import SLOT, SWITCHED, view_spec, with_parameters
from bridge.config.options import Options
from bridge.publication.plan import Phase, Runner, Step
from bridge.threads import waiting_for

logger = logging.getLogger(__name__)


class Switch:
    """This class plans the catalog's steps for an atomic table, by three rules.

    1. The view's parameters say which slot is active, and when the view last switched.
    2. The active slot is never changed: whatever is wrong with it, the cure is to switch.
    3. The idle slot is not changed until `grace` after the last switch, since earlier queries may still read it.
    """

    def __init__(self, reconciler: Reconciler, definition: SymlinkDefinition, options: Options) -> None:
        self._reconciler = reconciler
        self._relation = definition.relation
        self._slots = definition.slots
        self._options = options

    def plan(self) -> list[Step]:
        name = self._relation.name
        view = self._reconciler.find(name)
        active = view.spec.parameters.get(SLOT) if view else None
        if view is None or active not in SLOTS:
            steps = self._plan_switch(SLOTS[0], view, None)
            return steps + self._reconciler.plan_leftovers(name, keep=[name.suffixed(letter) for letter in SLOTS])

        idle = SLOTS[1] if active == SLOTS[0] else SLOTS[0]
        bookkeeping = self._plan_slot_table(active) + self._plan_view(active, view, {})
        if self._slots[active].is_current() and not any(step.drift for step in bookkeeping):
            return bookkeeping + self._plan_index_reset(idle)
        last_switch = float(view.spec.parameters.get(SWITCHED, 0))
        return self._plan_switch(idle, view, last_switch) + self._plan_index_reset(active)

    def plan_cleanup(self, cutoff: float) -> list[Step]:
        """Plan to refresh the idle slot, if the view left it before `cutoff`. It may name erased partitions."""
        name = self._relation.name
        view = self._reconciler.find(name)
        parameters = view.spec.parameters if view else {}
        active = parameters.get(SLOT)
        if active not in SLOTS or float(parameters.get(SWITCHED, 0)) > cutoff or not self._slots[active].is_current():
            return []
        idle = SLOTS[1] if active == SLOTS[0] else SLOTS[0]
        changes = (f"refresh side {idle} of {name}",)
        steps = [Step(phase=Phase.COMMIT, action="catalog", changes=changes, run=self._slots[idle].refresh)]
        if self._reconciler.find(name.suffixed(idle)):
            return steps + self._plan_slot_table(idle, is_refreshed=True)
        return [*steps, Step(phase=Phase.COMMIT, action="upkeep", changes=(), run=self._slots[idle].retire)]

    def _plan_switch(self, letter: str, view: ExistingTable | None, last_switch: float | None) -> list[Step]:
        """Plan to refresh a slot and point the view at it. `last_switch` is None if no slot is in use yet."""
        name = self._relation.name
        grace = self._options.grace

        def refresh(runner: Runner) -> None:
            wait = min((last_switch or 0) + grace - time.time(), grace)
            if wait > 0:
                logger.info("Waiting %.0f s for queries to leave side %s of %s", wait, letter, name)
                with waiting_for(f"the grace of {name} to pass: {wait:.0f} s in all"):
                    time.sleep(wait)
            self._slots[letter].refresh(runner)

        def switch(runner: Runner) -> None:
            parameters = {} if last_switch is None else {SWITCHED: str(time.time())}
            runner.run(self._plan_view(letter, view, parameters))

        return [
            Step(phase=Phase.COMMIT, action="catalog", changes=(f"refresh side {letter} of {name}",), run=refresh),
            *self._plan_slot_table(letter, is_refreshed=True),
            Step(phase=Phase.COMMIT, action="catalog", changes=(f"switch {name} to side {letter}",), run=switch),
        ]

    def _plan_slot_table(self, letter: str, *, is_refreshed: bool = False) -> list[Step]:
        slot = self._slots[letter]
        name = self._relation.name.suffixed(letter)
        relation = replace(self._relation, manifests_url=slot.url)
        steps = self._reconciler.plan_table(name, relation, slot.baseline(), self._reconciler.find(name), is_slot=True)
        if not slot.is_recorded() or any(step.changes for step in steps) or is_refreshed:
            changes = (f"record the version of side {letter}",)
            steps.append(Step(phase=Phase.COMMIT, action="upkeep", changes=changes, run=slot.record, drift=False))
        return steps

    def _plan_view(self, letter: str, view: ExistingTable | None, parameters: dict[str, str]) -> list[Step]:
        name = self._relation.name
        spec = view_spec(self._relation, self._reconciler.ownership, name.suffixed(letter), self._options.view_catalog)
        return self._reconciler.plan_definition(name, with_parameters(spec, {SLOT: letter, **parameters}), view)

    def _plan_index_reset(self, letter: str) -> list[Step]:
        """Plan to delete the index of an unused slot that differs from it, so that the slot is read before reuse."""
        slot = self._slots[letter]
        if not slot.differs_from_index():
            return []
        changes = (f"forget the index of side {letter}",)
        return [Step(phase=Phase.COMMIT, action="upkeep", changes=changes, run=slot.forget, drift=False)]
