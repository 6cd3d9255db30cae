"""Move a name from one format of an output to the other. The name keeps its columns, and the old format lets it go."""

import json
import time
from typing import Any

from msgspec.structs import replace

from bridge.catalogs.registrations import ownership_of
from bridge.commands.context import Context
from bridge.commands.names import knows_name, registration_in
from bridge.commands.needed import names_served
from bridge.commands.unregister import forget_departed_name
from bridge.config.options import KEPT_IN_CATALOG
from bridge.errors import Notice, Refused
from bridge.formats.format import Plan
from bridge.publication.notes import Notes, Retirement
from bridge.publication.plan import Phase, Runner, Step
from bridge.publication.publication import Publication
from bridge.publication.state import PublishedVersion, Registration, State
from bridge.storage.store import ABSENT


def with_kept_options(
    context: Context, publication: Publication, state: State, own: Registration | None
) -> Publication:
    """Return the publication with the options that its name brings, from the other format or from its catalog table."""
    options, entry, other = publication.options, context.entry(), context.other_format()
    theirs = other.state.published
    is_moving = _is_moving(context, other)
    if entry:
        comes_from_other = is_moving or (own is None and registration_in(other.state, options) is not None)
    elif options.catalog:
        comes_from_other = own is None and registration_in(other.state, options) is not None
    else:
        comes_from_other = options.switches_format and other.is_of_same_table() and other.is_in_use()
    if own and not comes_from_other:
        return publication

    kept: dict[str, Any] = {}
    if entry and (is_moving or entry.table == str(options.table) or ownership_of(publication, None).owns(entry.output)):
        kept |= entry.kept_options
    before = None if state.notes.retirement else state.published
    if theirs and comes_from_other:
        other.publication.with_remembered_options(theirs)  # This raises if `read_as` must be given again.
        kept |= {key: _union(kept.get(key, ()), theirs.options.get(key, ())) for key in KEPT_IN_CATALOG}
        kept["read_as"] = theirs.options.get("read_as", "")
        if before is None:
            kept |= {key: theirs.options[key] for key in ("rewrite", "retain") if key in theirs.options}
        registration = registration_in(other.state, options)
        publication = replace(publication, former_read_as=registration.read_as if registration else kept["read_as"])
    if before:
        _check_other_readers(context, kept, before, own)
        kept["engine"] = _union(kept.get("engine", ()), before.options.get("engine", ()))
    if is_moving and not options.adopt:
        damage = other.format.find_damage(other.publication, theirs, entry)
        if isinstance(damage, Refused):  # An engine's rows are discarded only on request.
            raise damage
    return publication.with_defaults(kept).with_remembered_options(None)


def plan_handover(context: Context, plan: Plan) -> Plan:
    """Add to a plan that the other format gives up the name, and after a switch retires if it has no other."""
    options, other = plan.publication.options, context.other_format()
    is_moving = options.may_change_format and _is_moving(context, other)
    gives_up = bool(options.catalog) and knows_name(other.state, options)
    is_ours = is_moving or (other.state.tag != ABSENT and other.is_of_same_table())
    may_retire = options.switches_format and is_ours and not options.has_both_formats and other.is_in_use()
    obstacle = _obstacle_to_retiring(other, other.state, ignores_siblings=True) if may_retire else None

    old, changes, warnings = other.format_name, [], _lost_pin(context, plan)
    if gives_up:
        changes.append(f"take {options.name} out of the {old} state")
    if may_retire and not obstacle:
        changes.append(f"retire the {old} files")
        text = (
            f"This switch retires the {old} files. They are no longer updated, and `gc` deletes them after"
            f" --retain. If a table that was made by DDL reads them, keep them with `regenerate --format {old}`."
        )
        warnings.append(Notice(code="format_retired", text=text))
    elif obstacle:
        warnings.append(Notice(code="other_format", text=f"The {old} files were not retired, since {obstacle}"))
    elif is_moving and not options.has_both_formats:
        text = (
            f"The {old} files remain, and any copies among them keep rows that are deleted later. To remove them, run"
            f" again with --switch-format, or run `unregister --format {old} --purge`."
        )
        warnings.append(Notice(code="other_format", text=text))
    if not changes:
        return replace(plan, warnings=(*plan.warnings, *warnings))

    def run(runner: Runner) -> None:
        forget_departed_name(other, lambda state: _retired_if_unused(other, state) if may_retire else state.notes)

    step = Step(phase=Phase.RETIRE, action="upkeep", changes=tuple(changes), run=run, drift=False)
    return replace(plan, afterwards=(step,), warnings=(*plan.warnings, *warnings))


def _lost_pin(context: Context, plan: Plan) -> list[Notice]:
    """Warn if the name leaves a pinned version of which only its catalog table knows, as after a change of format."""
    entry, before = context.entry(), context.state.published
    if plan.published.pinned or (before and before.pinned) or not (entry and entry.pinned):
        return []
    name = context.options.name
    text = f"{name} was pinned to version {entry.version}. No version was given, so it has the latest now."
    return [Notice(code="pin_moved", text=text)]


def _retired_if_unused(old: Context, state: State) -> Notes:
    if _obstacle_to_retiring(old, state, ignores_siblings=False):
        return state.notes
    files = old.format.own_files(old.publication.output)
    retirement = Retirement(since=time.time(), files=len(files), size=sum(files.values()))
    return replace(state.notes, retirement=retirement, errors=())


def _obstacle_to_retiring(old: Context, state: State, *, ignores_siblings: bool) -> str | None:
    """Say why a format must stay in use when the run's name has left it, if there is a reason."""
    try:
        names = names_served(old, state, leaving=True).metadata_files.keys()
    except Refused as refusal:
        return refusal.cause[0].lower() + refusal.cause[1:]
    left = sorted(names - old.options.siblings if ignores_siblings else names)
    return f"they still serve {left[0][1]}." if left else None


def _check_other_readers(
    context: Context, kept: dict[str, Any], before: PublishedVersion, own: Registration | None
) -> None:
    """Refuse to let a name's options change what those who already read this format are served."""
    options = context.options
    has_other_names = any(registration is not own for registration in before.registrations)
    for key in {"skip_column", "read_as"} & kept.keys() - options.given:
        present = before.options.get(key, kept[key])
        shows_more = key == "skip_column" and not set(present) <= set(kept[key])
        if present != kept[key] and (has_other_names or shows_more):
            raise Refused(
                f"{options.name or 'The table'} has {key} = {json.dumps(kept[key])}, but the"
                f" {context.format_name} files of {options.output} have {json.dumps(present)}.",
                f"Pass --{key.replace('_', '-')} to choose for all who read them, or give this name another --output.",
                code="would_leave_wrong",
            )


def _is_moving(context: Context, other: Context) -> bool:
    """Tell whether the name's catalog table now serves this output in the other format."""
    entry, theirs = context.entry(), other.state.published
    if entry is None or entry.format != other.format_name:
        return False
    publication = other.publication.with_defaults(theirs.options if theirs else {})
    return ownership_of(publication, registration_in(other.state, other.options)).owns(entry.output)


def _union(one: tuple[str, ...], other: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(sorted({*one, *other}))
