"""Decide which catalog and which format a run means, when it leaves them out.

The catalog is the truth about a name, and the states are a cache of it. A name has one format.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from bridge.config.options import Options
from bridge.formats.registry import FORMATS, OpenFormat, open_format
from bridge.publication.state import CHECKS, Registration, State

if TYPE_CHECKING:
    from bridge.catalogs.catalog import CatalogTable

_Opener = Callable[[str], OpenFormat]


def resolve(
    options: Options, read_back: "Callable[[Options], CatalogTable | None]", *, trusts_state: bool
) -> tuple[Options, OpenFormat]:
    """Return the options with the catalog that they mean, and the output in the format that they mean.

    With `trusts_state`, a sound state that lists the name spares a call to the catalog. That suits a run whose plan
    reads the catalog table anyway, and so notices if the state was wrong.
    """
    opened = cache(partial(open_format, options))
    if _is_in_glue(options, opened):
        options = options.with_default_catalog()
    if options.is_served and "format" not in options.given and not knows_name(opened("iceberg").state, options):
        options = replace(options, catalog="", unsynced_catalog=options.catalog)
    name = options.format or _format_of_name(options, opened, read_back, trusts_state) or _default(options, opened)
    chosen = opened(name)
    publication = replace(chosen.publication, options=replace(chosen.publication.options, catalog=options.catalog))
    return options, replace(chosen, publication=publication)


def registration_in(state: State, options: Options) -> Registration | None:
    """Return the state's record of the run's name. With no catalog named, its record in any catalog counts."""
    registrations = state.published.registrations if state.published else ()
    namesakes = [registration for registration in registrations if registration.name == str(options.name)]
    addresses = (options.catalog_address, "")  # The first release recorded no address.
    return next((one for one in namesakes if not options.catalog or one.catalog in addresses), None)


def knows_name(state: State, options: Options) -> bool:
    """Tell whether the state records the run's name, or that a run on it did not finish."""
    return state.notes.is_unsettled(options.name_key) or registration_in(state, options) is not None


def _is_in_glue(options: Options, opened: _Opener) -> bool:
    """Tell whether a name that was given with no catalog is one that `register` put in its default catalog."""
    if not options.name or options.catalog or "catalog" in options.given:
        return False
    key = options.with_default_catalog().name_key
    for name in [options.format] if options.format and not options.may_change_format else FORMATS:
        publication, state = opened(name).publication, opened(name).state
        if state.notes.is_unsettled(key):
            return True
        if state.published and any(registration.key == key for registration in state.published.registrations):
            return publication.with_defaults(state.published.options).continues(state.published)
    return False


def _format_of_name(
    options: Options, opened: _Opener, read_back: "Callable[[Options], CatalogTable | None]", trusts_state: bool
) -> str | None:
    if not options.name:
        return None
    listing_it = (name for name in FORMATS if registration_in(opened(name).state, options))
    cached = next(listing_it, None)
    if not options.catalog or (cached and trusts_state and _is_sound(opened(cached).state)):
        return cached
    entry = read_back(options)
    return entry.format if entry else cached


def _is_sound(state: State) -> bool:
    """Tell whether a state's names can be trusted. An earlier release kept a name that had changed its format."""
    return bool(state.published and state.published.checks >= CHECKS and not (state.dirty or state.notes.errors))


def _default(options: Options, opened: _Opener) -> str:
    """Return the format that the output holds and has not retired, or symlink if that is both or neither."""
    symlink = opened("symlink")
    if options.has_both_formats or (symlink.state.published and symlink.is_in_use()):
        return "symlink"
    iceberg = opened("iceberg")
    if not iceberg.is_in_use() or iceberg.state.notes.is_only_served:
        return "symlink"
    never_finished = symlink.state.dirty and not symlink.state.notes.has_lost_names
    return "symlink" if symlink.is_in_use() and not never_finished else "iceberg"
