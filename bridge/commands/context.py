"""A context holds what a command works with: a publication, its format and state, and the catalog that it names.

A run with no catalog and no registered name imports nothing from `catalogs/`, which keeps a hook quick.
"""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from bridge.config.options import Options
from bridge.errors import BridgeError, Refused
from bridge.formats.format import Format, Plan
from bridge.formats.registry import FORMATS, open_publication
from bridge.publication.plan import in_order
from bridge.publication.publication import Publication
from bridge.publication.state import PublishedVersion, Registration, State
from bridge.publication.state_file import StateFile

if TYPE_CHECKING:
    from bridge.catalogs.catalog import Catalog

logger = logging.getLogger(__name__)

_NOT_THE_TABLES_DOING = ("foreign_commit", "output_taken", "sides_taken", "templates_needed", "would_leave_wrong")


class Context(Struct, frozen=True, kw_only=True):
    publication: Publication
    """This publication has only the options that were given, and none that are remembered."""
    format: Format
    state_file: StateFile
    state: State
    """This is the state as it was when the command began."""
    catalog: "Catalog | None"

    def with_remembered_options(self, before: PublishedVersion | None) -> tuple[Publication, Registration | None]:
        """Return the publication with all remembered options, and the registration that this run updates."""
        publication = self.publication.with_remembered_options(before)
        if before and before.has_misread_files:
            publication = replace(publication, opens_every_footer=True)
        if not (self.catalog or (before and before.registrations)):
            return publication, None
        from bridge.catalogs.registrations import find_registration

        publication = replace(publication, default_reader=self.catalog.engine if self.catalog else "trino")
        return find_registration(publication, self.catalog, before)

    def plan_catalog(self, plan: Plan, before: PublishedVersion | None, own: Registration | None) -> Plan:
        """Return the plan with the named catalog's steps added, and with every registration brought up to date."""
        published = plan.published
        if not (self.catalog or published.registrations):
            return plan
        from bridge.catalogs.registrations import carry_over, plan_registration, warnings_of

        registrations = []
        for other in published.registrations:
            if other is not own and before:
                carried = carry_over(other, plan.publication.options, before)
                registrations.append(replace(carried, behind=self.format.is_behind(other, before, published)))
        steps = list(plan.steps)
        warnings = plan.warnings
        if self.catalog:
            definition = self.format.table_definition(plan.publication, published, None if plan.reason else before)
            catalog_steps, registration = plan_registration(plan.publication, self.catalog, definition, published, own)
            steps += catalog_steps
            options = plan.publication.options
            warnings += tuple(warnings_of(definition, options, is_new=own is None, is_full_run=bool(plan.reason)))
            position = published.registrations.index(own) if own else len(registrations)
            registrations.insert(position, registration)
        published = replace(published, registrations=tuple(registrations))
        return replace(plan, steps=in_order(steps), published=published, warnings=warnings)

    def mark_stale(self, refusal: Refused) -> None:
        """Record in the catalog table that a refusal holds it back, if the table has moved on. Only log a failure."""
        before = self.state.published
        name = self.publication.options.name
        if not (self.catalog and name and before) or before.pinned or refusal.code in _NOT_THE_TABLES_DOING:
            return
        from bridge.catalogs.registrations import ownership_of

        try:
            if not self.publication.log.listing(before.version).ends_at(before.position):
                ownership = ownership_of(self.publication.with_defaults(before.options), None)
                self.catalog.mark_stale(name, ownership, f"Later commits are refused. {refusal.cause}")
        except BridgeError as error:
            logger.info("%s was not marked as stale. %s", name, error.cause)

    def check_other_names(self, plan: Plan) -> None:
        """Refuse a plan that would leave another registered table wrong, and not just behind."""
        for registration in plan.other_registrations:
            from bridge.catalogs.registrations import refuse_if_misread

            refuse_if_misread(registration, plan.publication.options, plan.published)


@contextmanager
def open_context(options: Options, *, every_footer: bool = False, probe: bool = False) -> Iterator[Context]:
    publication, state_file, state = open_publication(options)
    context = Context(
        publication=replace(publication, opens_every_footer=every_footer, probes_output=probe),
        format=FORMATS[publication.options.format],
        state_file=state_file,
        state=state,
        catalog=None,
    )
    if not options.catalog:
        yield context
        return
    from bridge.catalogs.registry import open_catalog

    with closing(open_catalog(options)) as catalog:
        yield replace(context, catalog=catalog)
