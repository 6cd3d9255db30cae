"""Check the table configs of one command or config together: what they may share, and what they may not."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from bridge.config.options import RETENTION_OPTIONS, SHAPING_FILES, Options, Target
from bridge.errors import UsageError


def find_collisions(tables: Iterable[Options]) -> list[tuple[Options, UsageError]]:
    """Return the table configs that share an output or a name with another table, and would keep overwriting it."""
    users: dict[str, list[Options]] = {}
    for options in tables:
        users.setdefault(f"the output {options.output} ({options.target[1]})", []).append(options)
        if options.catalog:
            users.setdefault(f"the name {options.name} in {options.catalog_address}", []).append(options)
    collisions = []
    for place, sharing in users.items():
        other = next((options for options in sharing if _source(options) != _source(sharing[0])), None)
        if other:
            cause = f"{other.table} shares {place} with {sharing[0].table}."
            error = UsageError(cause, "Give each its own.", code="collision")
            collisions += [(options, error) for options in sharing]
    return collisions


def combine(tables: Sequence[Options]) -> list[Options]:
    """Give the table configs of one output the same options for its files. Raise on a collision.

    Beside a table config for Iceberg, one that names no format is for symlink manifests, even before there are any.
    """
    if collisions := find_collisions(tables):
        _, error = collisions[0]
        raise error
    in_iceberg = {options.output for options in tables if options.format == "iceberg"}
    tables = [
        replace(options, format=options.target[1]) if options.output in in_iceberg else options for options in tables
    ]
    by_target = group_by_target(tables)
    return [_with_shared_options(options, by_target[options.target]) for options in tables]


def group_by_target(tables: Iterable[Options]) -> dict[Target, list[Options]]:
    groups: dict[Target, list[Options]] = {}
    for options in tables:
        groups.setdefault(options.target, []).append(options)
    return groups


def _source(options: Options) -> object:
    return options.table, options.target, options.version, options.timestamp


def _with_shared_options(options: Options, group: Sequence[Options]) -> Options:
    if len(group) == 1:
        return options
    shared: dict[str, Any] = {}
    for key in (*SHAPING_FILES, *RETENTION_OPTIONS):
        given = {getattr(member, key) for member in group if key in member.given}
        if key == "engine" and given:  # The files must suit every engine.
            shared[key] = tuple(sorted({engine for engines in given for engine in engines}))
        elif len(given) > 1:
            raise UsageError(
                f"Two entries publish {options.output}, and differ in {key}.",
                "Give both the same, or give each its own output.",
                code="collision",
            )
        elif given:
            shared[key] = given.pop()
    if "engine" in shared and any(member.catalog_kind == "snowflake" for member in group):
        shared["engine"] = tuple(sorted({*shared["engine"], "snowflake"}))
    siblings = frozenset((member.catalog_address, str(member.name)) for member in group if member.catalog)
    return replace(options, given=options.given | shared.keys(), siblings=siblings, **shared)
