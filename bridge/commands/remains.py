"""Warn of what outlasts a run of `gc` although it is past `retain`, since it may hold values that were erased.

docs/erasure.md promises that nothing remains if `gc --retain 0` gives no warning and the name is current.
"""

import time

from bridge.commands.context import Context
from bridge.commands.expiry import expire, needs_cleanup, needs_the_name
from bridge.commands.names import registration_in
from bridge.commands.needed import find_unneeded
from bridge.errors import Notice, Refused
from bridge.publication.state import Registration, State


def remains_of_names(context: Context, state: State) -> list[Notice]:
    """Warn of each name that still serves or keeps an old version. A sibling is left to its own run."""
    options, published = context.options, state.published
    if published is None:
        return []
    publication = context.publication.with_defaults(published.options)
    cutoff = time.time() - publication.options.retention
    own = registration_in(state, options) if options.catalog else None
    warnings = []
    for name in published.registrations:
        if name is not own and name.key in options.siblings:
            continue
        if name.behind and name.behind_since <= cutoff:
            kept = "the files that it reads" if name.uses_slots or name.metadata_file else "its old partitions"
            text = f"{name} is behind, and {kept} stay until a sync names it."
            warnings.append(Notice(code="snapshots_kept", text=text))
        elif name is not own and needs_cleanup(context, publication, published, name):
            warnings.append(needs_the_name(name))
    return warnings


def remains_of_other_format(context: Context, other: Context) -> list[Notice]:
    """Warn if the output's other format holds anything of a past version, and this command does not collect it."""
    if not other.is_in_use() or _has_its_own_run(other) or not other.is_of_same_table():
        return []
    if not _holds_the_past(other, context.state):
        return []
    format, names = other.format_name, ", ".join(name.name for name in _names_of(other))
    files = f"{format} files for {names}" if names else f"{format} files"
    text = (
        f"The output also has {files}, and they may hold deleted values. Sync them and run `gc` with --format {format},"
        f" or remove them with `unregister --format {format} --purge`."
    )
    return [Notice(code="other_format", text=text)]


def _names_of(other: Context) -> tuple[Registration, ...]:
    return other.state.published.registrations if other.state.published else ()


def _has_its_own_run(other: Context) -> bool:
    return other.options.has_both_formats or any(name.key in other.options.siblings for name in _names_of(other))


def _holds_the_past(other: Context, own_state: State) -> bool:
    """Tell whether a format lags behind the run's own, or a run of `gc` on it would find work or warn."""
    ours, theirs = own_state.published, other.state.published
    if theirs is None or other.state.dirty or remains_of_names(other, other.state):
        return True
    if ours and (theirs.version < ours.version or theirs.configuration.id != ours.configuration.id):
        return True
    _, would_expire = expire(other, dry_run=True)
    try:
        garbage = find_unneeded(other, other.state).garbage
    except Refused:  # It has old files, and we cannot tell who reads them.
        return True
    return bool(would_expire or garbage.files or garbage.other_files)
