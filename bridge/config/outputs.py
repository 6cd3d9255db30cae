"""Gather table configs into outputs: decide what the names of one output share, and what two tables may not share."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from bridge.config.options import RETENTION_OPTIONS, SHAPING_FILES, Options, Target
from bridge.errors import Failure, UsageError
from bridge.storage.location import Location


class Output(Struct, frozen=True, kw_only=True):
    """An output is one table's files in one format, with a table config for each name that the command works on.

    Only `gather` makes one. So its table configs agree on every option that shapes the files, and those options suit
    the output's other names too, even if the command did not select them.
    """

    table_configs: tuple[Options, ...]

    def __iter__(self) -> Iterator[Options]:
        return iter(self.table_configs)

    @property
    def target(self) -> Target:
        return self.table_configs[0].target


def gather(selected: Sequence[Options], unselected: Sequence[Options] = ()) -> list[Output]:
    """Return the outputs of the `selected` table configs. Raise if two of those collide."""
    if collisions := find_collisions(selected):
        _, error = collisions[0]
        raise error
    in_iceberg = {options.output for options in (*selected, *unselected) if options.format == "iceberg"}
    in_both = in_iceberg & {options.output for options in (*selected, *unselected) if options.format != "iceberg"}
    groups: dict[Target, list[Options]] = {}
    for options in selected:
        if options.output in in_both:
            options = replace(options, has_both_formats=True)
        groups.setdefault(options.target, []).append(options)
    others: dict[tuple[Target, Location], list[Options]] = {}
    for options in unselected:
        others.setdefault((options.target, options.table), []).append(options)
    return [_output_of(group, others.get((target, group[0].table), ())) for target, group in groups.items()]


def gather_the_rest(
    selected: Sequence[Options], unselected: Sequence[Options] = ()
) -> tuple[list[Output], list[Failure]]:
    """Do as `gather` does, but return the tables that collide as failures, so that they stop no other table."""
    collisions = find_collisions(selected)
    colliding = [options for options, _ in collisions]
    rest = [options for options in selected if options not in colliding]
    errors = {options.table: error for options, error in collisions}
    return gather(rest, [*unselected, *colliding]), list(errors.items())


def find_collisions(tables: Iterable[Options]) -> list[tuple[Options, UsageError]]:
    """Return the table configs that share an output or a name with another table, and would keep overwriting it."""
    users: dict[tuple[str, str], list[Options]] = {}
    for options in tables:
        users.setdefault(("output", f"{options.output} ({options.target[1]})"), []).append(options)
        if options.catalog:
            users.setdefault(("name", f"{options.name} in {options.catalog_address}"), []).append(options)
    collisions = []
    for (option, value), sharing in users.items():
        other = next((options for options in sharing if _source(options) != _source(sharing[0])), None)
        if other:
            error = _collision(sharing[0], other, option, value)
            collisions += [(options, error) for options in sharing]
    return collisions


def _collision(first: Options, second: Options, option: str, value: str) -> UsageError:
    if first.table != second.table:
        cause = f"{second.table} shares the {option} {value} with {first.table}."
        return UsageError(cause, f"Give each its own {option}, or leave one of them out.", code="collision")
    return UsageError(
        f"Two entries for {first.table} have the {option} {value}, but differ in format, output or version.",
        f"Give each its own {option}, or keep just one. `exclude` takes a table out of a [[discover]] section.",
        code="collision",
    )


def _source(options: Options) -> object:
    return options.table, options.target, options.version, options.timestamp


def _output_of(selected: Sequence[Options], unselected: Sequence[Options]) -> Output:
    group = [*selected, *unselected]
    if len(group) == 1:
        return Output(table_configs=tuple(selected))
    shared: dict[str, Any] = {}
    for key in (*SHAPING_FILES, *RETENTION_OPTIONS):
        given = {getattr(member, key) for member in group if key in member.given}
        if key == "engine" and given:  # The files must suit every engine.
            shared[key] = tuple(sorted({engine for engines in given for engine in engines}))
        elif len(given) > 1:
            raise UsageError(
                f"Two entries publish {group[0].output}, and differ in {key}.",
                "Give both the same, or give each its own output.",
                code="collision",
            )
        elif given:
            shared[key] = given.pop()
    if "engine" in shared and any(member.catalog_kind == "snowflake" for member in group):
        shared["engine"] = tuple(sorted({*shared["engine"], "snowflake"}))
    named = [member.with_default_catalog() for member in selected if member.name]
    siblings = frozenset((member.catalog_address, str(member.name)) for member in named)
    merged = (replace(one, given=one.given | shared.keys(), siblings=siblings, **shared) for one in selected)
    return Output(table_configs=tuple(merged))
