"""Show many tables at a glance. A current table costs a state and a listing. Any other costs planning its sync."""

from collections.abc import Mapping

from msgspec.structs import replace

from bridge.catalogs.catalog import CatalogTable
from bridge.commands.context import open_context
from bridge.commands.orphans import Inventory
from bridge.commands.status.full import full_status
from bridge.commands.status.status import WORST_FIRST, Status, describe_published, unfinished, with_pending_work
from bridge.commands.sync import make_plan, why_full
from bridge.config.lake import Lake
from bridge.config.options import Options
from bridge.config.parsers import Name
from bridge.errors import BridgeError, Notice, as_bridge_error
from bridge.formats.registry import open_publication
from bridge.publication.publication import Publication
from bridge.publication.state import State
from bridge.threads import each

_TABLES_AT_A_TIME = 32


def overview(lake: Lake, inventory: Inventory, *, full: bool) -> list[Status]:
    """Return one row for each table, each orphan, and each prefix that failed or is empty, worst first."""
    orphans = {(orphan.options.catalog_address, orphan.options.name): orphan for orphan in inventory.orphans}
    gone = {(key, orphan.options.table) for key, orphan in orphans.items()}
    tables = [one for output in lake.outputs() for one in output]
    tables = [one for one in tables if ((one.catalog_address, one.name), one.table) not in gone]

    def status_of(options: Options) -> Status:
        listed = inventory.catalog_tables.get(options.catalog_address)
        try:
            return full_status(options) if full else quick_status(options, listed)
        except Exception as error:
            return Status.of(options, "failed").with_error(as_bridge_error(error))

    rows = each(status_of, tables, 1 if full else _TABLES_AT_A_TIME)
    rows += [
        Status.of(orphan.options, "orphan", f"{orphan.cause}. `prune` drops the entry.") for orphan in orphans.values()
    ]
    for place, error in (*lake.failures, *lake.empty_prefixes):
        rows.append(Status(table=str(place), state="failed").with_error(error))
    return sorted(rows, key=lambda row: (WORST_FIRST.index(row.state), -(row.lag_seconds or 0), row.name or row.table))


def quick_status(options: Options, listed: Mapping[Name, CatalogTable] | None = None) -> Status:
    """Return a table's status without a full run. `listed` has our tables in its catalog, if that has been listed."""
    publication, _, state = open_publication(options)
    published = state.published
    listing = publication.log.listing(published.version) if published else None
    if not (published and listing and listing.holds(published.position)):
        listing = publication.log.full_listing()
    recorded = listed.get(options.name) if listed and options.name else None
    status = describe_published(publication, published, listing, options.version).with_catalog_table(recorded)
    if state.dirty:
        return unfinished(status, state)
    is_latest = published and listing.holds(published.position) and not status.lag_commits
    if is_latest and _is_settled(publication, state, recorded):
        return status
    try:
        with open_context(options) as context:
            if context.catalog and options.name and listed is None:
                status = status.with_catalog_table(context.catalog.read_back(options.name))
            plan = make_plan(context, context.state, None, to_report=True)
            context.check_other_names(plan)
    except BridgeError as error:
        status = status.with_error(error)
        text = f"A sync would be refused: {status.cause}"
        return status.warned([Notice(code="refused", text=text)] if status.state == "refused" else [])
    return with_pending_work(status, plan, context.state)


def _is_settled(publication: Publication, state: State, recorded: CatalogTable | None) -> bool:
    """Tell whether the options and the catalog table still match the published version."""
    published = state.published
    options = publication.options
    assert published
    unpinned = replace(publication, options=replace(options, version=None))
    if why_full(unpinned.with_remembered_options(published), state):
        return False
    if not options.catalog:
        return not any(registration.behind for registration in published.registrations)
    name = (options.catalog_address, str(options.name))
    own = next((one for one in published.registrations if (one.catalog, one.name) == name), None)
    if own is None or own.behind or recorded is None:
        return False
    return (recorded.version, recorded.metadata_file) == (own.version, own.metadata_file)
