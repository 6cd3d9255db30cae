"""One table, start to finish: log, snapshot, plan, publish."""

from typing import Literal, NamedTuple

from bridge.catalogs.catalog import Catalog, Stage
from bridge.delta.actions import resolve_path
from bridge.engines.columns import check_skipped
from bridge.errors import Refused, StorageError, UsageError
from bridge.manifests.full import plan_full
from bridge.manifests.incremental import NeedsFullRun, plan_incremental
from bridge.manifests.layout import manifest_key
from bridge.manifests.lease import Lease, hold
from bridge.manifests.plan import Plan
from bridge.manifests.publishing import Progress, delete_files, no_progress, write_copies, write_manifests
from bridge.manifests.state import Publication, State, read_state
from bridge.manifests.target import Target
from bridge.options import Options
from bridge.parallel import each
from bridge.registration.planning import connected, plan_catalog
from bridge.registration.steps import Step, take_steps
from bridge.storage.opening import open_file
from bridge.storage.store import Conflict

_ATTEMPTS = 5


class Result(NamedTuple):
    """What a run did, or with `dry_run` what it would do. Read it by name: fields may be added."""

    table: str
    outcome: Literal["updated", "unchanged"]
    version: int
    mode: Literal["full", "incremental"]
    written: int
    """Manifests written."""
    deleted: int
    """Manifests deleted."""
    reason: str | None
    """Why the run was a full one."""
    copies: int
    """Corrected copies of data files made."""
    copy_bytes: int
    """The size of those copies' sources, which is about their own."""
    changes: tuple[str, ...]
    """One line for each manifest, copy and change to the catalog."""
    warnings: tuple[str, ...]
    dry_run: bool


class Decision(NamedTuple):
    plan: Plan
    steps: list[Step]
    result: Result


def sync(
    options: Options, full: bool = False, dry_run: bool = False, progress: Progress = no_progress
) -> tuple[Result, Publication]:
    target = Target.open(options)
    state = read_state(target.output)
    reason = "it was asked for" if full else ""
    with connected(target, target.serving(state.published)) as catalog:
        # Deciding first means that a refusal, or a table with nothing new, takes no lease and writes nothing.
        decision = decide(target, catalog, state, reason) if dry_run or not state.dirty else None
        if decision and (dry_run or decision.result.outcome == "unchanged"):
            return decision.result._replace(dry_run=dry_run), decision.plan.publication
        for _ in range(_ATTEMPTS):
            try:
                with hold(target.output, state) as lease:
                    if decision is None or lease.found.serial != state.serial:
                        decision = decide(target, catalog, lease.found, reason)
                    publish(target, decision, lease, progress)
                    return decision.result, decision.plan.publication
            except Conflict:
                # Whether our lease ran out or a manifest changed under us, only a full run can tell what is there.
                state, decision, reason = read_state(target.output), None, "someone else wrote at the same time"
    raise StorageError(f"Someone else keeps writing to {options.output}.", "Stop the other tool, and run again.")


def decide(target: Target, catalog: Catalog | None, state: State, full_because: str) -> Decision:
    """Reads, and writes nothing."""
    options, before = target.options, state.published
    try:
        plan = _plan_manifests(target, state, full_because)
        if skipped := set(options.serving.get("skip_column", ())) - set(before.serving.skip_column if before else ()):
            check_skipped(plan.definition, skipped)
        if plan.publication.serving.atomic and not (catalog or (before and before.serving.atomic)):
            raise UsageError("--atomic switches a view in a catalog.", "Add --name DB.TABLE and --catalog.")
        steps = plan_catalog(catalog, target, plan, before) if catalog else []
    except Refused as refusal:
        stays = f"Version {before.version} stays published. " if before and not state.dirty else ""
        raise Refused(refusal.cause, stays + refusal.remedy) from None
    if catalog:
        plan = plan._replace(publication=plan.publication._replace(registered=str(options.name)))
    return Decision(plan, steps, _describe(target, state, plan, steps))


def publish(target: Target, decision: Decision, lease: Lease, progress: Progress) -> None:
    """In an order that never breaks a reader. The state moves last, so a run killed anywhere is done again."""
    plan, steps, _ = decision
    write_copies(target, plan, lease, progress)
    take_steps(steps, Stage.BEFORE_WRITES, lease)
    write_manifests(target.output, plan, lease, progress)
    take_steps(steps, Stage.AFTER_WRITES, lease)
    delete_files(target.output, [manifest_key(folder) for folder in plan.deletes], lease)
    take_steps(steps, Stage.AFTER_DELETES, lease)
    lease.commit(plan.publication)


def _plan_manifests(target: Target, state: State, full_because: str) -> Plan:
    serving = target.serving(state.published)
    if not full_because:
        try:
            return plan_incremental(target, state, serving)
        except NeedsFullRun as why:
            full_because = str(why)
    return plan_full(target, state, serving, full_because)


def _describe(target: Target, state: State, plan: Plan, steps: list[Step]) -> Result:
    options, before, after = target.options, state.published, plan.publication
    changes = (
        *(f"copy {recipe.file.path if recipe.file else 'an empty file'}" for recipe in plan.copies),
        *(f"write {manifest_key(write.folder)}" for write in plan.writes),
        *(step.summary for step in steps),
        *(f"delete {manifest_key(folder)}" for folder in plan.deletes),
    )
    updated = bool(changes) or state.dirty or after != before
    warnings = list(plan.warnings)
    if state.damaged:
        warnings.append("The state was damaged, so any options that it remembered must be given again.")
    if updated and before and not options.catalog:
        if before.registered:
            warnings.append(f"No catalog was named, so {before.registered} is behind until a run names it.")
        elif any(before.metadata[key] != after.metadata[key] for key in ("schemaString", "partitionColumns")):
            warnings.append("The schema changed. Run `ddl` again, or let `register` follow it.")

    def size(path: str) -> int:
        store, key = open_file(resolve_path(path, options.table), options.storage_options)
        return entry.size if (entry := store.stat(key)) else 0

    return Result(
        table=str(options.table),
        outcome="updated" if updated else "unchanged",
        version=after.version,
        mode=plan.mode,
        written=len(plan.writes),
        deleted=len(plan.deletes),
        reason=plan.reason or None,
        copies=len(plan.copies),
        copy_bytes=sum(each(size, [recipe.file.path for recipe in plan.copies if recipe.file], target.table.workers)),
        changes=changes,
        warnings=tuple(warnings),
        dry_run=False,
    )
