"""Leave word of a sync that failed: in the state for `status`, and in the catalog table for those who query it."""

import logging
import re
import time

from bridge.commands.context import Context
from bridge.commands.names import registration_in
from bridge.errors import BridgeError, CatalogError, Notice, OtherFormat, Refused, StorageError, UsageError
from bridge.publication.lease import add_note
from bridge.publication.notes import Notes, StoredError
from bridge.publication.state import PublishedVersion, State

logger = logging.getLogger(__name__)

_MISTAKES = ("names_unknown", "newer_state", "output_taken", "sides_taken", "templates_needed", "would_leave_wrong")
"""These refusals are about how the run was asked for, and say nothing of what is published."""
_UNREACHABLE = ("no_answer", "no_credentials")
_LONGEST_CAUSE = 2000


def record_failure(context: Context, error: BridgeError, *, was_full: bool, opened_every_footer: bool) -> None:
    """Record the error wherever that can be done. A failure to do so is only logged, since the error says more."""
    if isinstance(error, UsageError | OtherFormat) or error.code in _MISTAKES:
        return
    options, before = context.options, context.state.published
    is_refusal = isinstance(error, Refused)
    is_foreign = error.code == "foreign_commit"
    is_about_name = isinstance(error, CatalogError) or is_foreign or not registration_in(context.state, options)
    stored = StoredError(
        code=error.code,
        cause=f"{error.cause} {error.remedy}".strip()[:_LONGEST_CAUSE],
        time=time.time(),
        is_refusal=is_refusal,
        name=options.name_key if is_about_name else None,
        needs_full_run=is_refusal and was_full and not is_foreign,
        needs_every_footer=is_refusal and opened_every_footer and not is_foreign,
    )
    # A run that tried other options shows only that those would not do, unless it had begun to write.
    tried_other_options = before is not None and context.publication.with_defaults(before.options).changes_options(
        before
    )
    is_news = not (tried_other_options or options.pinned or context.state.notes.retirement)

    def note(state: State) -> Notes | None:
        was_overtaken = (state.published and state.published.position) != (before and before.position)
        is_known = any(_is_same(stored, earlier) for earlier in state.notes.errors)
        return state.notes.with_error(stored) if (is_news or state.dirty) and not (was_overtaken or is_known) else None

    is_stored = not (isinstance(error, StorageError) and error.code in _UNREACHABLE)
    try:
        if is_stored and context.state_file.store.stat(context.state_file.layout.key):
            add_note(context.state_file, note)
    except BridgeError as failure:
        is_stored = False
        logger.info("The error was not recorded in the state. %s", failure.cause)
    if before and (is_refusal or not (is_stored or isinstance(error, CatalogError) or error.code in _UNREACHABLE)):
        _mark_stale(context, before, error, even_if_latest=is_refusal and is_news)


def _is_same(error: StoredError, earlier: StoredError) -> bool:
    """Tell whether an error is on record already. Counts in its cause may change while the trouble does not."""
    is_as_deep = (
        earlier.needs_full_run >= error.needs_full_run and earlier.needs_every_footer >= error.needs_every_footer
    )
    has_same_cause = re.sub(r"\d", "", error.cause) == re.sub(r"\d", "", earlier.cause)
    return is_as_deep and has_same_cause and (error.name, error.code) == (earlier.name, earlier.code)


def _mark_stale(context: Context, before: PublishedVersion, error: BridgeError, *, even_if_latest: bool) -> None:
    name = context.options.name
    if before.pinned or not (context.options.catalog and name):
        return
    from bridge.catalogs.registrations import ownership_of

    opening = "Later commits are refused." if isinstance(error, Refused) else "The last sync failed."
    try:
        if even_if_latest or not context.publication.log.listing(before.version).ends_at(before.position):
            ownership = ownership_of(context.publication.with_defaults(before.options), None)
            assert context.catalog
            context.catalog.mark_stale(name, ownership, Notice(code=error.code, text=f"{opening} {error.cause}"))
    except BridgeError as failure:
        logger.info("%s was not marked as stale. %s", name, failure.cause)
