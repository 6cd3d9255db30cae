"""Decide which of our files something may still read. `gc` and `--purge` delete only what this module returns.

A file is needed by the published version, by each name's catalog table, by retained snapshots, and by any query that
began within `retain`, however the file then stopped being served.
"""

import time
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from bridge.catalogs.catalog import HELPERS, CatalogTable
from bridge.catalogs.registrations import ownership_of
from bridge.commands.context import Context
from bridge.config.parsers import Name, table_name
from bridge.errors import CatalogError, Notice, Refused
from bridge.formats.format import Garbage, Needs
from bridge.publication.notes import NameKey, Notes
from bridge.publication.publication import Publication
from bridge.publication.state import State
from bridge.storage.location import split_url
from bridge.storage.store import ABSENT

_CLOCK_SKEW = 60.0
"""A store's clock may be this many seconds behind ours."""


class Names(Struct, frozen=True, kw_only=True):
    """Lists the names whose catalog tables read a publication's files, or may."""

    metadata_files: Mapping[NameKey, str]
    """Gives for each name the metadata file that it points at, if it is known and the format has one."""
    notes: Notes
    """These are the state's notes, less the doubts that the catalog has settled."""


class Unneeded(Struct, frozen=True, kw_only=True):
    garbage: Garbage
    notes: Notes
    warnings: tuple[Notice, ...] = ()


def find_unneeded(context: Context, state: State) -> Unneeded:
    """Return the files that `gc` may delete from a format that is in use."""
    publication = _publication(context, state)
    retention = publication.options.retention
    if state.tag == ABSENT:
        state = replace(state, notes=state.notes.after_a_loss())

    def find(names: Names) -> Garbage:
        now = time.time()
        starts = [start for start, end in names.notes.late_periods if retention and now - end < retention]
        if context.format.points_at_versions:
            starts += [name.since - _CLOCK_SKEW for name in names.notes.unsettled]
        needs = Needs(
            retention=max([retention, *(now - start for start in starts)]),
            metadata_files=frozenset(names.metadata_files.values()),
        )
        return context.format.find_garbage(publication, state, needs)

    names = _recorded_names(context, state)
    if not (context.format.points_at_versions and _is_in_doubt(state)):
        return Unneeded(garbage=find(names), notes=state.notes)
    if not (state.notes.unsettled or (garbage := find(names)).files):
        return Unneeded(garbage=garbage, notes=state.notes)  # A further name could only keep more.
    names = names_served(context, state)
    warnings = [
        Notice(code="snapshots_kept", text=f"Old files stay until a run that names {name} in {catalog} finishes.")
        for catalog, name in (unsettled.key for unsettled in names.notes.unsettled)
    ]
    return Unneeded(garbage=find(names), notes=names.notes, warnings=tuple(warnings))


def names_served(context: Context, state: State, *, leaving: bool = False, lists_catalog: bool = False) -> Names:
    """Return the names that read the publication, without the run's own if it is `leaving`.

    The named catalog is asked about each name that the state knows. If the state may not know all, or with
    `lists_catalog`, the whole catalog is listed. Refuse if the names cannot be known.
    """
    options, catalog = context.options, context.catalog
    recorded = _recorded_names(context, state)
    is_lost = state.notes.has_lost_names or state.tag == ABSENT
    if catalog is None:
        if "catalog" in options.given:  # The user vouches that no catalog has a name which the state lacks.
            return _recorded_names(
                context, replace(state, notes=replace(state.notes, has_lost_names=False, unsettled=()))
            )
        if is_lost:
            raise _unknown_names(context, "no catalog was named")
        return recorded

    address = options.catalog_address
    entries: dict[Name, CatalogTable | None] = {}
    if is_lost or state.dirty or lists_catalog:
        try:  # A database that we may not list hides no other. But with no state, it could hide a name.
            entries |= catalog.list_tables(failures=None if is_lost else {})
        except CatalogError as error:
            if is_lost:
                raise _unknown_names(context, f"the catalog could not be listed: {error.cause.rstrip('.')}") from error
    known = {table_name(name) for place, name in recorded.metadata_files if place == address}
    entries |= {name: catalog.read_back(name) for name in known - entries.keys()}
    found = {
        (address, str(name)): entry.metadata_file
        for name, entry in entries.items()
        if entry and _points_here(context, state, name, entry)
    }
    registered = {registration.key for registration in state.published.registrations} if state.published else set()
    notes = replace(
        state.notes,
        has_lost_names=is_lost and not found.keys() <= registered,
        unsettled=tuple(name for name in state.notes.unsettled if name.key[0] != address or name.key in found),
    )
    names = {key: file for key, file in recorded.metadata_files.items() if key[0] != address} | found
    if leaving:
        names = {key: file for key, file in names.items() if not _is_own(key, context)}
    return Names(metadata_files=names, notes=notes)


def _publication(context: Context, state: State) -> Publication:
    return context.publication.with_defaults(state.published.options if state.published else {})


def _is_in_doubt(state: State) -> bool:
    return state.dirty or state.notes.has_lost_names or bool(state.notes.unsettled)


def _recorded_names(context: Context, state: State) -> Names:
    names = {name.key: "" for name in state.notes.unsettled}
    published = state.published
    if published and not _was_copied_here(_publication(context, state), state):
        names |= {registration.key: registration.metadata_file for registration in published.registrations}
    return Names(metadata_files=names, notes=state.notes)


def _was_copied_here(publication: Publication, state: State) -> bool:
    """Tell whether the state's names are those of another folder. Under another scheme, it may be a mount of this."""
    assert state.published
    earlier = split_url(state.published.output or state.published.table)
    is_same_scheme = earlier is not None and earlier.scheme == publication.options.output.scheme
    return is_same_scheme and not publication.continues(state.published)


def _points_here(context: Context, state: State, name: Name, entry: CatalogTable) -> bool:
    if entry.format != context.format_name:
        return False
    publication, options = _publication(context, state), context.options
    registrations = state.published.registrations if state.published else ()
    registration = next((one for one in registrations if one.name == str(name)), None)
    if ownership_of(publication, registration).owns(entry.output) or options.output.is_same_folder(entry.output):
        return True
    # `read_as` may have gone with the state. It changes the scheme, and keeps the output's path in the table.
    path, seen_at = options.table.key_of(options.output), split_url(entry.output)
    may_be_read_as = path is not None and seen_at is not None and seen_at.scheme != options.output.scheme
    return may_be_read_as and entry.table == str(options.table) and entry.output.endswith(path or "")


def _is_own(key: NameKey, context: Context) -> bool:
    """Tell whether a name is the run's own, or that of a table behind it."""
    catalog, name = key
    own = str(context.options.name)
    return catalog in ("", context.options.catalog_address) and name in (own, *(f"{own}__{end}" for end in HELPERS))


def _unknown_names(context: Context, why: str) -> Refused:
    return Refused(
        f"The state of {context.options.output} was lost or damaged, and {why}. So we cannot tell which catalog"
        f" entries read its {context.format_name} files.",
        "Pass --name and --catalog. If no catalog has an entry for these files, pass --catalog ''.",
        code="names_unknown",
    )
