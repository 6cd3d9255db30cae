"""Give a served name the options that it has elsewhere, so that `serve` shows no column that the name hides.

Unlike `handover.py`, this moves nothing: the name may go on being a symlink table in its catalog.
"""

import json
import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from typing import Any

from msgspec.structs import replace

from bridge.commands.context import Context
from bridge.commands.names import registration_in
from bridge.config.options import Options
from bridge.errors import CatalogError, Refused
from bridge.formats.registry import FORMATS, OpenFormat, open_format
from bridge.publication.publication import SERVED_ENGINES, Publication
from bridge.publication.state import State

logger = logging.getLogger(__name__)


def with_inherited_options(context: Context, publication: Publication, state: State) -> Publication:
    """Return the publication with the name's skipped columns. A new output takes its other options too."""
    before = state.published
    if before:
        publication = _also_skipping(publication, before.options.get("skip_column", ()))
    options = publication.options
    if registration_in(state, options):  # The name is an Iceberg table already, so this state has its options.
        return publication
    sources = _options_elsewhere(context, is_new=before is None)
    inherited: dict[str, Any] = {}
    if before is None:
        engines = {engine for source in sources for engine in source.get("engine", ())}
        inherited["engine"] = tuple(sorted({*engines, *options.engine, *SERVED_ENGINES}))
        for key in ("read_as", "rewrite"):
            inherited |= next(({key: source[key]} for source in sources if source.get(key)), {})

    skipped = {column for source in sources for column in source.get("skip_column", ())}
    is_shared = options.has_both_formats or (not _chooses_columns(options) and before and before.registrations)
    if is_shared and not skipped <= set(options.skip_column):
        raise Refused(
            f"{options.name} has skip_column = {json.dumps(sorted(skipped))}, but the Iceberg files of"
            f" {options.output} serve another name, with {json.dumps(options.skip_column)}.",
            "Give both names the same skip_column, or give this one another output.",
            code="would_leave_wrong",
        )
    return _also_skipping(publication.with_defaults(inherited), skipped)


def _chooses_columns(options: Options) -> bool:
    """Tell whether `skip_column` was given as the whole list. A flag is for all tables, so it only adds to theirs."""
    return "skip_column" in options.given and (options.configured or not options.skip_column)


def _also_skipping(publication: Publication, columns: Iterable[str]) -> Publication:
    options = publication.options
    skipped = {*options.skip_column, *columns}
    if _chooses_columns(options) or skipped == set(options.skip_column):
        return publication
    return replace(publication, options=replace(options, skip_column=tuple(sorted(skipped))))


def _options_elsewhere(context: Context, *, is_new: bool) -> list[Mapping[str, Any]]:
    """Return what is remembered with the name. If nothing lists it, take all that is remembered of its table."""
    options = context.options
    anywhere = replace(options, catalog="")
    states = [other.state for other in _other_outputs(context) if _holds_table(other)]
    listing_it = [state for state in states if registration_in(state, anywhere)]
    if options.configured and "format" in options.given:
        states = listing_it  # An entry that asks for Iceberg is not the table's other publications in disguise.
    remembered = [state.published.options for state in listing_it or states if state.published]
    return remembered if listing_it or not is_new else [*remembered, *_kept_in_catalog(context)]


def _other_outputs(context: Context) -> Iterator[OpenFormat]:
    """Yield the other format of the output, and both formats of the table's own folder."""
    options = context.options
    yield context.other_format()
    if options.output != options.table:
        at_home = replace(options, output=options.table, output_storage_options=None)
        yield from (open_format(at_home, name) for name in FORMATS)


def _holds_table(other: OpenFormat) -> bool:
    published = other.state.published
    if published is None or other.state.notes.retirement:
        return False
    options = other.publication.options
    return options.output == options.table or options.table.is_same_folder(published.table)


def _kept_in_catalog(context: Context) -> list[Mapping[str, Any]]:
    """Return the options in the name's catalog table, which outlasts a lost state."""
    options = context.options
    if not (options.unsynced_catalog and options.name):
        return []
    from bridge.catalogs.registry import open_catalog

    try:
        with closing(open_catalog(replace(options, catalog=options.unsynced_catalog))) as catalog:
            entry = catalog.read_back(options.name)
    except CatalogError as error:
        if _chooses_columns(options):
            logger.warning("The catalog could not say which options %s has. %s", options.name, error.cause)
            return []
        cause = f"The catalog could not say whether {options.name} skips a column. {error.cause}"
        remedy = "Mend the catalog, or give the entry its skip_column. If it skips none, write skip_column = []."
        raise CatalogError(cause, remedy, code=error.code) from None
    return [entry.kept_options] if entry and entry.table == str(options.table) else []
