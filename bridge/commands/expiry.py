"""Stop serving what is past `retain`: old Iceberg snapshots, an idle side, and what a change of format left behind.

This is the first step of `gc`, and the only one that changes a catalog.
"""

import time

from msgspec.structs import replace

from bridge.catalogs.registrations import ownership_of
from bridge.commands.context import Context, settled
from bridge.commands.names import registration_in
from bridge.commands.sync import apply
from bridge.errors import CatalogError, Notice, Refused, StorageError
from bridge.formats.format import Plan
from bridge.publication.lease import hold
from bridge.publication.plan import no_progress
from bridge.publication.publication import Publication
from bridge.publication.state import PublishedVersion, Registration, State


def expire(context: Context, dry_run: bool) -> tuple[bool, list[Notice]]:
    """Return whether anything expired, and the warnings. This never creates a catalog table."""

    def kept(text: str) -> tuple[bool, list[Notice]]:
        return False, [Notice(code="snapshots_kept", text=text)]

    state = context.state
    before = state.published
    if state.dirty or before is None:
        return False, []
    publication = context.publication.with_defaults(before.options)
    own = registration_in(state, context.options) if context.options.catalog else None
    candidates = [own] if own else [name for name in before.registrations if name.key not in context.options.siblings]
    due = [name for name in candidates if needs_cleanup(context, publication, before, name)]
    is_behind = own is not None and own.behind and context.format.points_at_versions
    if not (due or is_behind or context.format.plan_expiry(publication, before)):
        return False, []
    if own is None and candidates:
        return False, [needs_the_name((due or candidates)[0])]
    if dry_run:
        return kept("Old snapshots or partitions would expire too. Their files are not counted.")
    try:
        with hold(
            context.state_file, state, intent=lambda notes: notes.before_a_run(own.key if own else None)
        ) as lease:
            plan = _plan_expiry(context, lease.found)
            if plan:
                apply(plan, lease, no_progress)
    except (CatalogError, Refused, StorageError) as error:
        return kept(f"Old snapshots or partitions did not expire. {error.cause}")
    return bool(plan and any(step.changes for step in plan.steps)), []


def needs_the_name(name: Registration) -> Notice:
    return Notice(code="snapshots_kept", text=f"Old snapshots and partitions stay until `gc` is given {name}.")


def needs_cleanup(context: Context, publication: Publication, before: PublishedVersion, name: Registration) -> bool:
    """Tell whether a name has an idle side, or leftovers of another format, that are past `retain`."""
    if name.uses_slots:
        return not name.behind and context.format.has_idle_files(publication, before)
    return 0 < name.leftovers_since <= time.time() - publication.options.retention


def _plan_expiry(context: Context, state: State) -> Plan | None:
    before = state.published
    if state.dirty or before is None or state.notes.retirement:
        return None
    own = registration_in(state, context.options) if context.options.catalog else None
    if own is None:  # A name that is not registered stays so.
        context = context.without_catalog()
    elif not (entry := context.entry()) or entry.format != context.format_name:
        raise CatalogError(f"{own} is no longer in its catalog in this format.")
    publication, own = context.with_remembered_options(before)
    options = publication.options
    plan = context.format.plan_expiry(publication, before) or Plan.to_keep(publication, before)
    if context.format.points_at_versions:
        plan = context.plan_catalog(plan, state, own)
    # A sync has not run, so its errors stay.
    plan = replace(plan, notes=replace(settled(state, options, own), errors=state.notes.errors))
    if not (own and context.catalog and needs_cleanup(context, publication, before, own)):
        return plan
    definition = context.format.table_definition(publication, plan.published, before)
    ownership = ownership_of(publication, own, plan.published)
    steps = context.catalog.plan_cleanup(definition, ownership, options, time.time() - options.retention)
    registrations = tuple(
        replace(name, leftovers_since=0.0) if name.key == options.name_key else name
        for name in plan.published.registrations
    )
    return replace(plan, steps=(*plan.steps, *steps), published=replace(plan.published, registrations=registrations))
