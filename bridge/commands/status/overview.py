"""Show many tables at a glance: each name's status, each orphan, and each prefix that failed or is empty."""

from bridge.commands.orphans import Inventory
from bridge.commands.status.health import status_of
from bridge.commands.status.status import WORST_FIRST, Status
from bridge.config.lake import Lake
from bridge.config.options import Options
from bridge.config.outputs import gather_the_rest
from bridge.errors import as_bridge_error
from bridge.threads import each

_TABLES_AT_A_TIME = 32


def overview(lake: Lake, inventory: Inventory, *, full: bool) -> list[Status]:
    """Return the rows, worst first."""
    gone = {(orphan.options.name_key, orphan.options.table) for orphan in inventory.orphans}
    outputs, collisions = gather_the_rest(lake.tables, lake.unselected)
    tables = [one for output in outputs for one in output if (one.name_key, one.table) not in gone]

    def row_of(options: Options) -> Status:
        listed = inventory.catalog_tables.get(options.catalog_address, {})
        try:
            return status_of(options, full=full, listed=listed.get(options.name) if options.name and not full else None)
        except Exception as error:
            return Status.of(options, "failed").with_error(as_bridge_error(error))

    rows = each(row_of, tables, 1 if full else _TABLES_AT_A_TIME)
    for orphan in inventory.orphans:
        rows.append(Status.of(orphan.options, "orphan", f"{orphan.cause}. `prune` drops the entry."))
    for place, error in (*lake.failures, *collisions, *lake.empty_prefixes):
        rows.append(Status(table=str(place), state="failed").with_error(error))
    return sorted(rows, key=lambda row: (WORST_FIRST.index(row.state), -(row.lag_seconds or 0), row.name or row.table))
