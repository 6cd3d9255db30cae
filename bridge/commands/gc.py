"""Delete our own files once no query can still be reading them.

A run has three steps. `expiry.py` stops serving what is past `retain`, `needed.py` says which files nothing reads any
more, and this module deletes those. Then `remains.py` warns of what had to stay.
"""

import logging
import time
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from bridge.commands.context import Context, open_context
from bridge.commands.expiry import expire
from bridge.commands.needed import find_unneeded, names_served
from bridge.commands.remains import remains_of_names, remains_of_other_format
from bridge.commands.unregister import erase, sweep
from bridge.config.options import REMEMBERED_BY_NAME, SHAPING_FILES, Options
from bridge.errors import Notice, StorageError
from bridge.formats.format import Garbage
from bridge.publication.lease import hold_to_delete
from bridge.publication.plan import Runner
from bridge.publication.state import State
from bridge.storage.store import Conflict

logger = logging.getLogger(__name__)


class Findings(Struct, frozen=True, kw_only=True):
    """Holds all that one run of `gc` found."""

    garbage: Garbage
    has_expired: bool = False
    """The run stopped serving something old: snapshots, an idle side, or what a change of format left."""
    warnings: tuple[Notice, ...] = ()
    retention: float
    waiting_since: tuple[float, ...] = ()
    """Something has waited for `retention` to pass since each of these times."""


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
    def of(cls, options: Options, findings: Findings, *, dry_run: bool) -> "Collection":
        garbage = findings.garbage
        return cls(
            table=str(options.table),
            outcome="updated" if garbage.files or garbage.other_files or findings.has_expired else "unchanged",
            deleted=len(garbage.files),
            bytes=sum(garbage.files.values()),
            waiting=len(garbage.waiting),
            warnings=tuple(warning.text for warning in findings.warnings),
            warning_codes=tuple(warning.code for warning in findings.warnings),
            dry_run=dry_run,
        )


def collect_garbage(options: Options, *, dry_run: bool = False) -> Findings:
    """Delete our unused files, and those of a retired format. This works after a failed sync too."""
    # What is published stays as it is, whatever else the options say.
    given = options.given - {*SHAPING_FILES, *REMEMBERED_BY_NAME, "adopt"} | options.given & {"read_as"}
    with open_context(replace(options, given=given, adopt=False), trusts_state=True) as context:
        other = context.other_format()
        retention = _retention(context, other)
        if context.state.notes.retirement:
            findings = Findings(garbage=Garbage(files={}, waiting={}), retention=retention)
        else:
            findings = _collect(context, retention, dry_run)
        for retired in (context, other):
            if retirement := retired.state.notes.retirement:
                findings = _collect_retired(retired, retirement.since, findings, dry_run)
        if retention == 0:  # This is an erasure. Otherwise the other format may keep to a `retain` of its own.
            findings = replace(findings, warnings=(*findings.warnings, *remains_of_other_format(context, other)))
        return findings


def _retention(context: Context, other: Context) -> float:
    """Return the `retain` that was given, or else that of the format in use, or else that of the retired one."""
    publication = context.publication
    for state in (other.state, context.state):
        if state.published and (state is context.state or not context.state.published):
            publication = publication.with_defaults(state.published.options)
    return publication.options.retention


def _collect(context: Context, retention: float, dry_run: bool) -> Findings:
    has_expired, warnings = expire(context, dry_run)
    state = context.state_file.read(context.state) if has_expired or warnings else context.state
    unneeded = find_unneeded(context, state)
    garbage = unneeded.garbage
    retired = state.published.retired if state.published else {}
    has_work = garbage.files or garbage.other_files or garbage.waiting != retired
    if not has_work and not state.published:
        context.publication.log.full_listing()  # A mistyped path must not pass for a table with nothing to collect.
    if has_work and not dry_run:
        with hold_to_delete(context.state_file, state) as lease:
            if state.dirty or lease.found.serial != state.serial:
                state = lease.found
                unneeded = find_unneeded(context, state)
                garbage = unneeded.garbage
            Runner(lease).delete(context.publication.output, [*garbage.other_files, *garbage.files])
            notes = unneeded.notes if state.serial else lease.found.notes
            try:
                lease.release(state.published and replace(state.published, retired=garbage.waiting), notes)
            except Conflict:
                raise
            except StorageError as error:
                logger.warning("The ages of unused copies were not recorded, so they may stay longer. %s", error.cause)
    registrations = state.published.registrations if state.published else ()
    waiting_since = [*garbage.waiting.values(), *(end for _, end in state.notes.late_periods)]
    waiting_since += [registration.leftovers_since for registration in registrations if registration.leftovers_since]
    return Findings(
        garbage=garbage,
        has_expired=has_expired,
        warnings=tuple(dict.fromkeys([*warnings, *unneeded.warnings, *remains_of_names(context, state)])),
        retention=retention,
        waiting_since=tuple(waiting_since),
    )


def _collect_retired(retired: Context, since: float, findings: Findings, dry_run: bool) -> Findings:
    """Delete all files of a retired format, once it has been retired for `retain`."""
    if time.time() - since < findings.retention:
        return replace(findings, waiting_since=(*findings.waiting_since, since))

    def files_of(state: State) -> dict[str, int] | None:
        if state.notes.retirement != retired.state.notes.retirement or names_served(retired, state).metadata_files:
            return None
        return retired.format.own_files(retired.publication.output)

    if dry_run:
        files = files_of(retired.state)
    else:
        with hold_to_delete(retired.state_file, retired.state) as lease:
            if (files := files_of(lease.found)) is not None:
                erase(retired, lease, tuple(files))
        if files is not None:
            sweep(retired)
    garbage = replace(findings.garbage, files=findings.garbage.files | (files or {}))
    return replace(findings, garbage=garbage, has_expired=findings.has_expired or files is not None)
