"""Take a table out of its catalog, and if asked, delete all that we wrote for it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from bridge.catalogs.registrations import ownership_of, plan_retirement
from bridge.commands.context import Context, open_context
from bridge.commands.orphans import Orphan, take_inventory
from bridge.config.lake import Config
from bridge.config.options import Options
from bridge.errors import Failure, Refused, UsageError, as_bridge_error
from bridge.publication.lease import hold
from bridge.publication.plan import Phase, Runner, Step, in_order
from bridge.publication.state import PublishedVersion, State
from bridge.storage.store import ABSENT, OWN_FOLDER


@dataclass(frozen=True, kw_only=True)
class Removal:
    """This result says what `unregister` or `prune` did for one name, or with `dry_run` what it would do."""

    table: str
    name: str | None
    outcome: Literal["updated", "unchanged"]
    changes: tuple[str, ...]
    """There is one line for each change to the catalog."""
    deleted: int
    """So many files were deleted."""
    dry_run: bool


def unregister(
    options: Options, *, purge: bool = False, dry_run: bool = False, orphan: Orphan | None = None
) -> Removal:
    """Drop a name from its catalog, or hand back an adopted table. The Delta table need not exist any more.

    If the name is an `orphan`, each change says why, and the output that the catalog table records counts as ours.
    """
    known_as = orphan.output if orphan else ""
    if not (options.name or purge):
        raise UsageError("The table needs a name in the catalog.", "Add --name DB.TABLE.")
    with open_context(options) as context:
        state = context.state
        steps, published = _plan(context, state, known_as)
        files = _files_to_purge(context, state, steps, published) if purge else None
        if dry_run:
            pass
        elif published == state.published and not files:
            # The state does not know this name. Do not write the state, since its folder may have been deleted.
            Runner(None).run(steps)
        else:
            with hold(context.state_file, state, mark_dirty=False) as lease:
                if lease.found.serial != state.serial:
                    steps, published = _plan(context, lease.found, known_as)
                    files = _files_to_purge(context, lease.found, steps, published) if purge else None
                Runner(lease).run(step for step in steps if step.action == "catalog" or not files)
                if files:
                    Runner(lease).delete(context.publication.output, files[:-1])
                    lease.erase()
                else:
                    lease.release(published)
            if files:
                _sweep(context)
    changes = tuple(change for step in steps if step.action == "catalog" for change in step.changes)
    if orphan:
        changes = tuple(f"{change}: {orphan.cause}" for change in changes)
    return Removal(
        table=str(options.table),
        name=str(options.name) if options.name else None,
        outcome="updated" if changes or files else "unchanged",
        changes=changes,
        deleted=len(files or ()),
        dry_run=dry_run,
    )


def _plan(context: Context, state: State, known_as: str) -> tuple[tuple[Step, ...], PublishedVersion | None]:
    """Return the steps, and what the state should say after them. `known_as` is another URL of the output."""
    before = state.published
    if not (context.catalog and context.publication.options.name):
        return (), before
    publication, own = context.with_remembered_options(before)
    options = replace(publication.options, atomic=False)
    assert options.name

    plain = context.format.table_definition(replace(publication, options=options), before, None) if before else None
    ownership = ownership_of(publication, own, before)
    if known_as:
        ownership = replace(ownership, other_urls=(*ownership.other_urls, known_as))
    steps = context.catalog.plan_removal(options.name, ownership, options, None if state.dirty else plain)
    recorded = None if steps or own else context.catalog.read_back(options.name)
    if recorded:
        raise UsageError(f"{options.name} is in the format {recorded.format}.", f"Pass --format {recorded.format}.")
    if plain and own and own.uses_slots:
        steps += plan_retirement(plain)
    if before is None:
        return in_order(steps), None
    # A name that was recorded with no catalog goes too, even if someone has dropped its table by hand.
    others = [r for r in before.registrations if r is not own and (r.catalog or r.name != str(options.name))]
    return in_order(steps), replace(before, registrations=tuple(others))


def _files_to_purge(
    context: Context, state: State, steps: tuple[Step, ...], after: PublishedVersion | None
) -> list[str]:
    """Return our files, or refuse if a table needs them. The state is last, so an interrupted purge can be rerun."""
    publication = context.publication
    options = publication.options
    if after and after.table != str(options.table) and after.output == str(options.output) and not options.adopt:
        raise Refused(
            f"{options.output} is the output of another table, {after.table}.",
            "Name that table, or pass the right --output.",
            code="output_taken",
        )
    if any(step.action == "catalog" and step.phase is Phase.RETIRE for step in steps):
        raise Refused(
            f"{options.name} was adopted, so it is handed back and not dropped. Without our files it would be empty.",
            "Unregister it without --purge, drop it by hand, and then purge.",
            code="would_leave_wrong",
        )
    if after and after.registrations and publication.continues(after):
        other = after.registrations[0]
        if (other.catalog, other.name) in options.siblings:
            return []  # The purge is left to the last of this command's names.
        raise Refused(
            f"{other} is served from these files too, and would lose its rows.",
            f"Unregister it first, with --name {other.name} and its --catalog.",
            code="would_leave_wrong",
        )
    files = context.format.own_files(publication.output)
    if state.tag == ABSENT and not steps:  # Nothing says that the manifests are ours, and not Spark's.
        files = [key for key in files if key.startswith(OWN_FOLDER)]
    if not files and state.tag == ABSENT:
        return []
    return [*files, context.format.state_layout.key]


def _sweep(context: Context) -> None:
    """Delete the lock file and the empty folders that a purge leaves behind."""
    store = context.publication.output
    store.delete(list(filter(store.stat, [context.format.state_layout.lock_key])))
    for folder in (*context.format.folders, store.tmp_folder):
        store.remove_empty_folders(folder)
    if not store.walk(OWN_FOLDER):  # The other format may be at work there.
        store.remove_empty_folders(OWN_FOLDER)


def prune_orphans(
    config: Config,
    *,
    dry_run: bool,
    report: Callable[[Removal], object] = lambda removal: None,
    warn: Callable[[str], object] = lambda text: None,
) -> tuple[list[Removal], list[Failure]]:
    """Drop every orphan of a config, even after a failure. Call `report` at each drop, and `warn` of empty prefixes."""
    config = config.with_default_catalog()
    lake = config.search()
    for _, empty in lake.empty_prefixes:
        warn(empty.cause)
    inventory = take_inventory(config, lake)
    removals = []
    failures: list[Failure] = [*lake.failures, *inventory.failures]
    for orphan in inventory.orphans:
        try:
            removals.append(unregister(orphan.options, dry_run=dry_run, orphan=orphan))
            report(removals[-1])
        except Exception as error:
            failures.append((orphan.options.table, as_bridge_error(error)))
    return removals, failures
