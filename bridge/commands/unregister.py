"""Take a table out of its catalog, and if asked, delete all that we wrote for it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from bridge.catalogs.catalog import TableDefinition
from bridge.catalogs.registrations import ownership_of, plan_retirement
from bridge.commands.context import Context, open_context, settled
from bridge.commands.names import knows_name, registration_in
from bridge.commands.needed import names_served
from bridge.commands.orphans import Orphan, take_inventory
from bridge.config.lake import Config
from bridge.config.options import Options
from bridge.errors import Failure, Notice, Refused, UsageError, as_bridge_error
from bridge.publication.lease import Lease, hold, hold_to_delete
from bridge.publication.notes import Notes
from bridge.publication.plan import Phase, Runner, Step, in_order
from bridge.publication.state import Registration, State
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
    warnings: tuple[str, ...] = ()
    warning_codes: tuple[str, ...] = ()


class _Plan(Struct, frozen=True, kw_only=True):
    steps: tuple[Step, ...] = ()
    after: State
    """This is what the state should say after the steps, unless it is purged."""
    files: tuple[str, ...] | None = None
    """A purge deletes these files, and then the state."""
    warnings: tuple[Notice, ...] = ()


def unregister(
    options: Options, *, purge: bool = False, dry_run: bool = False, orphan: Orphan | None = None
) -> Removal:
    """Drop a name from its catalog, or hand back an adopted table. The Delta table need not exist any more.

    If the name is an `orphan`, each change says why, and the output that the catalog table records counts as ours.
    """
    if not (options.name or purge):
        raise UsageError("The table needs a name in the catalog.", "Add --name DB.TABLE.")
    with open_context(options) as context:

        def plan_on(state: State) -> _Plan:
            plan = _plan_removal(context, state, orphan.output if orphan else "")
            return _with_purge(context, state, plan) if purge else plan

        state = context.state
        plan = plan_on(state)
        if dry_run:
            pass
        elif plan.after == state and plan.files is None:
            # The state does not know this name. Do not write the state, since its folder may have been deleted.
            Runner(None).run(plan.steps)
        else:
            if plan.files is not None and not options.format:
                _protect_from_a_second_purge(context.other_format())
            with hold_to_delete(context.state_file, state) as lease:
                if lease.found.serial != state.serial:
                    plan = plan_on(lease.found)
                if plan.files is None:
                    Runner(lease).run(plan.steps)
                    lease.release(plan.after.published, plan.after.notes)
                else:
                    Runner(lease).run(step for step in plan.steps if step.action == "catalog")
                    erase(context, lease, plan.files)
            if plan.files is not None:
                sweep(context)
        if plan.steps and not dry_run and knows_name((other := context.other_format()).state, options):
            forget_departed_name(other)  # A switch of format was cut short.
    changes = tuple(change for step in plan.steps if step.action == "catalog" for change in step.changes)
    if orphan:
        changes = tuple(f"{change}: {orphan.cause}" for change in changes)
    return Removal(
        table=str(options.table),
        name=str(options.name) if options.name else None,
        outcome="updated" if changes or plan.files is not None else "unchanged",
        changes=changes,
        deleted=0 if plan.files is None else len(plan.files) + 1,
        dry_run=dry_run,
        warnings=tuple(warning.text for warning in plan.warnings),
        warning_codes=tuple(warning.code for warning in plan.warnings),
    )


def forget_departed_name(old: Context, notes_of: Callable[[State], Notes] = lambda state: state.notes) -> None:
    """Take the run's name out of a format that it has left. `notes_of` gives the notes for the state without it."""
    name = old.options.name
    with hold(old.state_file, old.state, has_files=True) as lease:
        state = lease.found
        if old.catalog and name:
            entry = old.catalog.read_back(name)
            if entry and entry.format == old.format_name:  # It has not left after all, or has just come back.
                return
            steps, state = _plan_forgetting(old, state, registration_in(state, old.options))
            Runner(lease).run(steps)
        lease.release(state.published, notes_of(state))


def _plan_forgetting(context: Context, state: State, own: Registration | None) -> tuple[list[Step], State]:
    """Return the steps that free what only the run's name used, and the state without that name."""
    before, name = state.published, str(context.options.name)
    if before is None:
        return [], replace(state, notes=settled(state, context.options, own) if state.notes.unsettled else state.notes)
    steps = plan_retirement(_plain_definition(context, state)) if own and own.uses_slots else []
    # A name that was recorded with no catalog goes too, even if someone has dropped its table by hand.
    others = tuple(other for other in before.registrations if other is not own and other.key != ("", name))
    notes = settled(state, context.publication.with_defaults(before.options).options, own)
    return steps, replace(state, published=replace(before, registrations=others), notes=notes)


def _plain_definition(context: Context, state: State) -> TableDefinition:
    assert state.published
    publication = context.publication.with_defaults(state.published.options)
    publication = replace(publication, options=replace(publication.options, atomic=False))
    return context.format.table_definition(publication, state.published, None)


def _plan_removal(context: Context, state: State, known_as: str) -> _Plan:
    """Plan to take the run's name out of the catalog and the state. `known_as` is another URL of the output."""
    before, name = state.published, context.options.name
    if not (context.catalog and name):
        return _Plan(after=state)
    publication, own = context.with_remembered_options(before)
    ownership = ownership_of(publication, own, before)
    if known_as:
        ownership = replace(ownership, other_urls=(*ownership.other_urls, known_as))
    plain = _plain_definition(context, state) if before and not state.dirty else None
    steps = context.catalog.plan_removal(name, ownership, replace(publication.options, atomic=False), plain)
    warnings = []
    entry = None if steps else context.entry()
    if entry and entry.format != context.format_name:
        text = f"{name} is in the format {entry.format}, so it was left alone."
        remedy = f"To drop it, pass --format {entry.format}."
        if state.tag == ABSENT and not context.format.own_files(publication.output):
            warnings.append(Notice(code="other_format", text=f"{text} {remedy}"))
        else:
            warnings.append(Notice(code="other_format", text=text))
    freeing, after = _plan_forgetting(context, state, own)
    if not (steps or own or state.notes.is_unsettled(context.options.name_key)):
        after = state
    return _Plan(steps=in_order([*steps, *freeing]), after=after, warnings=tuple(warnings))


def _with_purge(context: Context, state: State, plan: _Plan) -> _Plan:
    """Add our files to the plan, or refuse if a table needs them."""
    options, published = context.options, state.published
    files = list(context.format.own_files(context.publication.output))
    if state.tag == ABSENT and not plan.steps:  # Nothing says that the manifests are ours, and not Spark's.
        found, files = files, [key for key in files if key.startswith(OWN_FOLDER)]
        if found != files:
            text = (
                f"The manifests of {options.output} stay, since no state and no catalog entry shows that they are ours."
                " If they are, run `regenerate --format symlink`, and purge again with --name and --catalog."
            )
            plan = replace(plan, warnings=(*plan.warnings, Notice(code="manifests_kept", text=text)))
    if not files and state.tag == ABSENT:
        return _with_word_of_other_format(context, plan)
    if not _is_asked_about(context, state):
        text = f"The output has {context.format_name} files. To delete them, pass --format {context.format_name}."
        return replace(plan, warnings=(*plan.warnings, Notice(code="other_format", text=text)))
    is_anothers = published and published.table != str(options.table) and published.output == str(options.output)
    if published and is_anothers and not options.adopt:
        raise Refused(
            f"{options.output} is the output of another table, {published.table}.",
            "Name that table, or pass the right --output.",
            code="output_taken",
        )
    if any(step.action == "catalog" and step.phase is Phase.RETIRE for step in plan.steps):
        raise Refused(
            f"{options.name} was adopted, so it is handed back and not dropped. Without our files it would be empty.",
            "Unregister it without --purge, drop it by hand, and then purge.",
            code="would_leave_wrong",
        )
    names = names_served(context, state, leaving=True, lists_catalog=True).metadata_files.keys()
    if strangers := sorted(names - options.siblings):
        catalog, name = strangers[0]
        raise Refused(
            f"{name}{f' in {catalog}' if catalog else ''} is served from these files too, and would lose its rows.",
            f"Unregister it first, with --name {name}, its --catalog and --format {context.format_name}.",
            code="would_leave_wrong",
        )
    if names:
        return plan  # The purge is left to the last of this command's names.
    return _with_word_of_other_format(context, replace(plan, files=tuple(files)))


def _is_asked_about(context: Context, state: State) -> bool:
    """Tell whether a purge means this format. It never takes one just because that is what an earlier purge left."""
    options, entry = context.options, context.entry()
    if options.format or registration_in(state, options) or (entry and entry.format == context.format_name):
        return True
    if state.notes.retirement or state.notes.has_outlived_other_format:
        return False
    return not (options.name and not options.has_both_formats and context.other_format().is_in_use())


def _with_word_of_other_format(context: Context, plan: _Plan) -> _Plan:
    other = context.other_format()
    if other.state.tag == ABSENT or context.options.has_both_formats:
        return plan
    text = f"The output has {other.format_name} files too. To delete them, pass --format {other.format_name}."
    if any(warning.code == "other_format" for warning in plan.warnings):  # The run's own name reads those files.
        return plan
    return replace(plan, warnings=(*plan.warnings, Notice(code="other_format", text=text)))


def _protect_from_a_second_purge(other: Context) -> None:
    """Note in the format that stays that it has outlived the other, so that the same command does not take it too."""
    if other.state.tag == ABSENT:
        if not any(key.startswith(OWN_FOLDER) for key in other.format.own_files(other.publication.output)):
            return
    elif other.state.notes.has_outlived_other_format:
        return
    with hold(other.state_file, other.state, has_files=True) as lease:
        lease.release(lease.found.published, replace(lease.found.notes, has_outlived_other_format=True))


def erase(context: Context, lease: Lease, files: tuple[str, ...]) -> None:
    """Delete all of a format's files. The state goes last, so that a run which is cut short can be run again."""
    if not lease.has_marked_dirty:  # The disk is full. A state that is gone, like a dirty one, calls for a full run.
        lease.erase()
    Runner(lease).delete(context.publication.output, files)
    lease.erase()


def sweep(context: Context) -> None:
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
