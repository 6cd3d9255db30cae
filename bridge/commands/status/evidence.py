"""Turn each source of evidence about a name into findings. `health.py` chooses the sources, and takes the worst.

There are three sources, from the cheapest to the dearest: what earlier runs recorded, what a query starts from, and the
plan of the next sync.
"""

import time
from collections.abc import Iterator

from msgspec.structs import replace

from bridge.catalogs.catalog import CatalogTable
from bridge.commands.context import Context
from bridge.commands.names import registration_in
from bridge.commands.status.status import Health
from bridge.config.options import Options
from bridge.delta.missing_files import missing_file_warning
from bridge.delta.paths import resolve_path
from bridge.errors import RESTORE, BridgeError, Notice, Refused
from bridge.formats.format import Plan, how_to_repair
from bridge.publication.state import PublishedVersion, Registration, State

_NO_STATE = "The name is registered, but this output has no record of a sync. Its state may have been lost."


def in_records(context: Context) -> Iterator[Health]:
    """Report what earlier runs have left in the state, or in the catalog table if they could not write that."""
    state, entry = context.state, context.entry()
    switches_at_once = context.format.points_at_versions or (entry and entry.slot)
    if state.notes.is_torn and not switches_at_once:
        yield _left_unfinished(context, "A sync was cut short, so queries see a mix of two versions.")
    errors = _stored_errors(context)
    yield from errors
    if note := _error_in_catalog(context):
        yield Health(state="failed", cause=note.text, code=note.code)
    if state.dirty and _is_held(state):
        yield Health(state="behind", cause="A sync is under way.")
    elif state.dirty and not errors:
        yield Health(state="failed", cause="The last sync did not finish, or is taking long.", code="sync_unfinished")
    if state.notes.retirement:
        yield Health(state="behind", cause="This format is retired. A sync that asks for it brings it back.")


def warnings_in_records(context: Context) -> list[Notice]:
    """Repeat the records as warnings, so that they show even beside a worse finding."""
    texts = [f"The last sync ended with: {error.cause}" for error in _stored_errors(context)]
    if note := _error_in_catalog(context):
        texts.append(note.text)
    warnings = [Notice(code="last_sync_failed", text=text) for text in texts]
    if context.state.dirty:
        warnings.append(Notice(code="sync_unfinished", text="A sync is under way, or the last did not finish."))
    return warnings


def at_start_of_query(context: Context) -> Iterator[Health]:
    """Look at what queries start from: the catalog table, and the first file that it leads to."""
    state, name, entry, own = context.state, context.options.name, context.entry(), _own(context)
    if _is_held(state) or (entry and entry.format != context.format_name):
        return
    if own and entry is None:
        cause = f"{own} was dropped or replaced by someone else. A sync that names it creates it again."
        yield Health(state="broken", cause=cause, code="entry_missing")
    elif entry and entry.unseen_table and context.catalog and not context.catalog.read_back(entry.unseen_table):
        cause = (
            f"{entry.unseen_table}, which the view {name} reads, was dropped or replaced by someone else."
            f" A sync that names {name} creates it again."
        )
        yield Health(state="broken", cause=cause, code="entry_missing")
    elif entry and entry.is_offline:
        yield _left_unfinished(context, f"{name} is offline, since a run did not finish building it.")
    if not state.dirty or context.format.points_at_versions:
        is_ours = entry and (own or entry.table == str(context.options.table))
        if damage := context.format.find_damage(context.publication, state.published, entry if is_ours else None):
            yield Health.of_error(damage, is_damage=True)


def in_plan(context: Context, plan: Plan) -> Iterator[Health]:
    """Report what the next sync would do. Work that no commit and no option calls for is damage."""
    before = context.state.published
    if before is None:
        yield Health(state="behind", cause=_NO_STATE if context.entry() else "It has not been published yet.")
        return
    if before.position != plan.published.position:
        yield Health(state="behind", cause=f"Version {plan.published.version} is not published yet.")
        return
    has_moved = before.table != plan.published.table or before.output not in ("", plan.published.output)
    is_called_for = context.state.dirty or has_moved or plan.publication.changes_options(before)
    steps = [step for step in plan.steps if step.drift and step.changes]
    faults_of_files = [*plan.wrong_partitions.values()]
    faults_of_files += [f"A sync would {step.changes[0]}." for step in steps if step.action != "catalog"]
    if faults_of_files and is_called_for:
        yield Health(state="behind", cause=faults_of_files[0])
    elif faults_of_files:
        cause = f"{faults_of_files[0]} {how_to_repair(context.publication, before)}"
        yield Health(state="broken", cause=cause, code="output_damaged")
    elif steps:
        cause = f"A sync would {steps[0].changes[0]}."
        if is_called_for or not _should_need_no_change(context, plan):
            yield Health(state="behind", cause=cause)
        else:
            yield Health(state="broken", cause=f"Someone changed {_own(context)}. {cause}", code="entry_changed")
    yield from names_behind(context.options, plan.published)


def missing_file(options: Options, published: PublishedVersion) -> Iterator[Health]:
    if published.missing_file:
        warning = missing_file_warning(resolve_path(published.missing_file, options.table), options.table)
        yield Health(state="broken", cause=f"{warning.text} {RESTORE}", code=warning.code)


def names_behind(options: Options, published: PublishedVersion) -> Iterator[Health]:
    for registration in _names_meant(options, published):
        if registration.behind:
            yield Health(state="behind", cause=f"{registration} is behind until a run names it.")


def is_as_recorded(entry: CatalogTable, own: Registration) -> bool:
    """Tell whether a catalog table is at the version that the state says was last sent to it."""
    return (entry.version, entry.metadata_file) == (own.version, own.metadata_file)


def _should_need_no_change(context: Context, plan: Plan) -> bool:
    """Tell whether the last sync left the name's catalog table complete, and with the options that the plan has."""
    own, entry = _own(context), context.entry()
    if own is None or entry is None or own.behind or entry.is_offline:
        return False
    return is_as_recorded(entry, own) and own.options == plan.publication.options.select(tuple(own.options))


def _own(context: Context) -> Registration | None:
    """Return the state's record of the name, if its catalog is named and so can be compared with the record."""
    return registration_in(context.state, context.options) if context.options.catalog else None


def _is_held(state: State) -> bool:
    return bool(state.holder) and state.expires > time.time()


def _left_unfinished(context: Context, effect: str) -> Health:
    """Return the finding for a sync that stopped half way, with its error if it left one."""
    cause = f"{effect} {how_to_repair(context.publication, context.state.published)}"
    if errors := _stored_errors(context):
        return replace(errors[0], state="broken", cause=f"{cause} It ended with: {errors[0].cause}")
    return Health(state="broken", cause=cause, code="sync_unfinished")


def _stored_errors(context: Context) -> list[Health]:
    options, state = context.options, context.state
    names = [options.name_key] if options.name_key else [name.key for name in _names_meant(options, state.published)]
    findings = []
    for stored in state.notes.errors_of(names):
        error = (Refused if stored.is_refusal else BridgeError)(stored.cause, code=stored.code)
        findings.append(replace(Health.of_error(error), failed_at=stored.time))
    return findings


def _error_in_catalog(context: Context) -> Notice | None:
    entry = context.entry()
    if entry and entry.stale and entry.stale.text.startswith("The last sync failed") and _own(context):
        return entry.stale
    return None


def _names_meant(options: Options, published: PublishedVersion | None) -> list[Registration]:
    """Return the registrations that a report covers: that of its name, or else all of the output's."""
    registrations = list(published.registrations) if published else []
    if options.catalog:
        return [registration for registration in registrations if registration.key == options.name_key]
    return [registration for registration in registrations if registration.name == str(options.name)] or registrations
