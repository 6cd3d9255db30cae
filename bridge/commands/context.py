"""A context holds what a command works with: a publication, its format and state, and the catalog that it names.

A run with no catalog and no registered name imports nothing from `catalogs/`, which keeps a hook quick.
"""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import filterfalse
from typing import TYPE_CHECKING

from msgspec.structs import asdict, replace

from bridge.commands.names import resolve
from bridge.config.options import Options
from bridge.config.parsers import table_name
from bridge.formats.format import Plan
from bridge.formats.registry import FORMATS, OpenFormat, open_format
from bridge.publication.notes import Notes
from bridge.publication.plan import in_order
from bridge.publication.publication import Publication
from bridge.publication.state import PublishedVersion, Registration, State

if TYPE_CHECKING:
    from bridge.catalogs.catalog import Catalog, CatalogTable


class Connection:
    """Opens a command's catalog when it is first needed, and reads the name's catalog table at most once."""

    def __init__(self, listed: "CatalogTable | None") -> None:
        self._catalog: Catalog | None = None
        self._entry = listed
        self._has_entry = listed is not None

    def catalog(self, options: Options) -> "Catalog":
        if self._catalog is None:
            from bridge.catalogs.registry import open_catalog

            self._catalog = open_catalog(options)
        return self._catalog

    def entry(self, options: Options) -> "CatalogTable | None":
        if not self._has_entry and options.catalog and options.name:
            self._entry = self.catalog(options).read_back(options.name)
            self._has_entry = True
        return self._entry

    def close(self) -> None:
        if self._catalog:
            self._catalog.close()


class Context(OpenFormat, frozen=True, kw_only=True):
    options: Options
    """These are the options as they were given, with the catalog that they mean."""
    connection: Connection

    @property
    def catalog(self) -> "Catalog | None":
        return self.connection.catalog(self.options) if self.options.catalog else None

    def entry(self) -> "CatalogTable | None":
        """Return the name's catalog table as it was when this was first asked, if Delta Bridge made it."""
        return self.connection.entry(self.options)

    def other_format(self) -> "Context":
        """Open the same output in the other format."""
        (name,) = FORMATS.keys() - {self.format_name}
        return replace(self, **asdict(open_format(self.options, name)))

    def without_catalog(self) -> "Context":
        publication = replace(self.publication, options=self.publication.options.without_catalog())
        return replace(self, options=self.options.without_catalog(), publication=publication)

    def with_remembered_options(self, before: PublishedVersion | None) -> tuple[Publication, Registration | None]:
        """Return the publication with all remembered options, and the registration that this run updates."""
        publication = self.publication.with_remembered_options(before)
        if before and before.has_misread_files:
            publication = replace(publication, opens_every_footer=True)
        if not (self.options.catalog or (before and before.registrations)):
            return publication, None
        from bridge.catalogs.registrations import find_registration

        publication = replace(publication, default_reader=self.catalog.engine if self.catalog else "trino")
        return find_registration(publication, self.entry, before)

    def plan_catalog(self, plan: Plan, state: State, own: Registration | None) -> Plan:
        """Return the plan with the named catalog's steps added, and with every registration brought up to date."""
        before, published = state.published, plan.published
        if not (self.catalog or published.registrations):
            return plan
        from bridge.catalogs.registrations import carry_over, plan_registration, warnings_of

        options = plan.publication.options
        registrations = []
        for other in published.registrations:
            if other is not own and before:
                carried = carry_over(other, options, before)
                if not other.behind and self.format.is_behind(other, before, published):
                    carried = replace(carried, behind=True, behind_since=time.time())
                registrations.append(carried)
        steps = list(plan.steps)
        warnings = plan.warnings
        if self.catalog:
            definition = self.format.table_definition(plan.publication, published, None if plan.reason else before)
            was_interrupted = own is None or state.notes.is_unsettled(options.name_key)
            catalog_steps, registration = plan_registration(
                plan.publication, self.catalog, definition, published, own, was_interrupted=was_interrupted
            )
            if self._may_have_leftovers(own, was_interrupted):
                registration = replace(registration, leftovers_since=time.time())
            steps += catalog_steps
            warnings += tuple(step.warning for step in catalog_steps if step.warning)
            warnings += tuple(warnings_of(definition, options, is_new=own is None, is_full_run=bool(plan.reason)))
            position = published.registrations.index(own) if own else len(registrations)
            registrations.insert(position, registration)
        published = replace(published, registrations=tuple(registrations))
        return replace(plan, steps=in_order(steps), published=published, warnings=warnings)

    def without_departed_names(self, state: State) -> State:
        """Return the state without the other names that the named catalog no longer has in this format."""
        published, catalog = state.published, self.catalog
        if not (published and catalog):
            return state

        def has_departed(name: Registration) -> bool:
            if name.catalog != self.options.catalog_address or name.key == self.options.name_key:
                return False
            entry = catalog.read_back(table_name(name.name))
            return entry is None or entry.format != self.format_name

        registrations = tuple(filterfalse(has_departed, published.registrations))
        return replace(state, published=replace(published, registrations=registrations))

    def check_other_names(self, plan: Plan) -> None:
        """Refuse a plan that would leave another registered table wrong, and not just behind."""
        for registration in plan.other_registrations:
            from bridge.catalogs.registrations import refuse_if_misread

            refuse_if_misread(registration, plan.publication.options, plan.published)

    def _may_have_leftovers(self, own: Registration | None, was_interrupted: bool) -> bool:
        """Tell whether an Iceberg name is a symlink table now, or may have been one for all that the state knows."""
        if not (self.format.points_at_versions and (own is None or self.options.may_change_format)):
            return False
        entry = self.entry()
        return entry is not None and (was_interrupted or entry.format != self.format_name)


def settled(state: State, options: Options, own: Registration | None) -> Notes:
    """Return the state's notes once the run's name has caught up or is gone."""
    if not options.name_key:
        return state.notes
    behind_since = None
    if own and own.behind:
        behind_since = own.behind_since
    elif own is None and state.notes.has_lost_names:
        behind_since = 0.0
    return state.notes.with_settled(options.name_key, behind_since, options.retention)


@contextmanager
def open_context(
    options: Options, *, trusts_state: bool = False, listed: "CatalogTable | None" = None
) -> Iterator[Context]:
    """Open the output that the options mean. `listed` is the name's catalog table, if a listing has just given it."""
    with closing(Connection(listed)) as connection:
        options, opened = resolve(options, connection.entry, trusts_state=trusts_state)
        yield Context(options=options, connection=connection, **asdict(opened))
