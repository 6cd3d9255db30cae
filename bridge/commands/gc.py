"""Delete our own files once no query can still be reading them."""

import logging
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from bridge.commands.context import Context, open_context
from bridge.commands.sync import apply
from bridge.config.options import Options
from bridge.errors import Notice, StorageError
from bridge.formats.format import Garbage, Plan
from bridge.publication.lease import hold
from bridge.publication.plan import Runner, no_progress
from bridge.publication.state import State

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Collection:
    """This result says what `gc` did, or with `dry_run` what it would do."""

    table: str
    outcome: Literal["updated", "unchanged"]
    deleted: int
    bytes: int
    waiting: int
    """So many copies are unused, but still retained."""
    warnings: tuple[str, ...]
    warning_codes: tuple[str, ...]
    dry_run: bool

    @classmethod
    def of(cls, options: Options, garbage: Garbage, warnings: list[Notice], *, dry_run: bool) -> "Collection":
        return cls(
            table=str(options.table),
            outcome="updated" if garbage.files or garbage.other_files or garbage.has_expired_snapshots else "unchanged",
            deleted=len(garbage.files),
            bytes=sum(garbage.files.values()),
            waiting=len(garbage.waiting),
            warnings=tuple(warning.text for warning in warnings),
            warning_codes=tuple(warning.code for warning in warnings),
            dry_run=dry_run,
        )


def collect_garbage(options: Options, *, dry_run: bool = False) -> tuple[Garbage, list[Notice]]:
    """Delete our unused files. The output itself shows which are served, so this works after a failed sync too."""
    with open_context(replace(options, catalog="")) as context:
        has_expired, warnings = _expire(context, options, dry_run=dry_run)
        state = context.state_file.read(context.state)
    garbage = replace(_find(context, state), has_expired_snapshots=has_expired)
    retired = state.published.retired if state.published else {}
    has_work = garbage.files or garbage.other_files or garbage.waiting != retired
    if not has_work and not state.published:
        context.publication.log.full_listing()  # A mistyped path must not pass for a table with nothing to collect.
    if dry_run or not has_work:
        return garbage, warnings

    # Nothing need be written before the deletes, since a full disk is when they are needed most.
    with hold(context.state_file, state, mark_dirty=False) as lease:
        published = lease.found.published
        if state.dirty or lease.found.serial != state.serial:
            garbage = replace(_find(context, lease.found), has_expired_snapshots=has_expired)
        Runner(lease).delete(context.publication.output, [*garbage.other_files, *garbage.files])
        try:
            lease.release(published and replace(published, retired=garbage.waiting))
        except StorageError as error:
            logger.warning("The ages of unused copies were not recorded, so they may be kept longer. %s", error.cause)
    return garbage, warnings


def _find(context: Context, state: State) -> Garbage:
    publication = context.publication.with_defaults(state.published.options if state.published else {})
    return context.format.find_garbage(publication, state)


def _expire(context: Context, options: Options, *, dry_run: bool) -> tuple[bool, list[Notice]]:
    """Publish the same version without the snapshots that are no longer retained. Only this part needs the catalog.

    Returns whether any snapshot expired, and the warnings.
    """

    def kept(text: str) -> tuple[bool, list[Notice]]:
        return False, [Notice(code="snapshots_kept", text=text)]

    before = context.state.published
    if context.state.dirty or before is None:
        return False, []
    if context.format.plan_expiry(context.publication.with_defaults(before.options), before) is None:
        return False, []
    if before.registrations and not options.catalog:
        return kept(f"Old snapshots stay until a run names the catalog of {before.registrations[0]}.")
    if dry_run:
        return kept("Old snapshots would expire too. Their files are not counted.")
    try:
        with open_context(options) as named, hold(named.state_file, named.state) as lease:
            plan = _plan_expiry(named, lease.found)
            if plan:
                apply(plan, lease, no_progress)
    except StorageError as error:
        return kept(f"Old snapshots did not expire. {error.cause}")
    return plan is not None, []


def _plan_expiry(context: Context, state: State) -> Plan | None:
    before = state.published
    if state.dirty or before is None:
        return None
    publication, registration = context.with_remembered_options(before)
    plan = context.format.plan_expiry(publication, before)
    return plan and context.plan_catalog(plan, before, registration)
