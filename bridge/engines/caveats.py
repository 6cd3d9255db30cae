"""Warn of what an engine's manual rules out, or leaves open. Neither our SQL nor our catalog tables can avoid these."""

import shlex
from collections.abc import Collection, Iterator, Sequence

from bridge.config.options import Options
from bridge.delta.schema import Array, DataType, Map, inner_types, primitives
from bridge.engines.columns import Columns
from bridge.engines.partition_values import canonical_value, typed_value
from bridge.engines.partitions import NULL, folder_values
from bridge.engines.profiles import ENGINES
from bridge.engines.relation import IcebergRelation, Relation
from bridge.errors import Notice, Refused

_NUMBERS = ("byte", "short", "integer", "long", "decimal")
_HADOOP_S3 = ("s3a://", "s3n://")
_USE_S3 = "Pass --read-as with the table's s3:// URL."


def caveats_of_columns(columns: Columns, options: Options) -> Iterator[Notice]:
    for column in columns.data:
        parts = list(_parts(column.type))
        inner = parts[1:]
        if "snowflake" in options.engine and (
            any(isinstance(part, Array) for part in parts)
            or any(isinstance(part, Map) for part in inner)
            or (isinstance(column.type, Map) and not isinstance(column.type.value, str))
            or (inner and primitives(column.type) & {"timestamp", "timestamp_ntz"})
        ):
            yield _limit(
                f"In {column.name!r}, Snowflake may drop NULLs from arrays, show maps as lists of pairs, and show"
                " timestamps in the session's zone. docs/engines/snowflake.md compares the two formats."
            )
        lists = [part for part in parts if isinstance(part, Array | Map)]
        if "redshift" in options.engine and any(isinstance(inner_types(part)[-1], Array | Map) for part in lists):
            text = f"Redshift Spectrum may fail on {column.name!r}: it has an array or a map directly in another."
            yield _limit(text)
        if "redshift" in options.engine and options.view and inner:
            yield _limit(f"Redshift may reject a view that selects the nested column {column.name!r}.")
    if "redshift" in options.engine and options.output != options.table:
        text = "Redshift's manual asks for the manifests to lie in the table's own folder, and --output is elsewhere."
        yield _limit(text)


def caveats_of_glue(relation: Relation, new_folders: Collection[str], options: Options) -> Iterator[Notice]:
    """Warn of limits in Glue. Presto has Glue filter partitions, Trino does not, and Athena and Redshift may."""
    if relation.engines == ("trino",):
        return
    values = [folder_values(folder) for folder in new_folders]
    for position, column in enumerate(relation.columns.partition):
        kind = str(column.type).partition("(")[0]
        has_null_number = kind in _NUMBERS and any(key[position] == NULL for key in values)
        if has_null_number or (values and kind in ("boolean", "float", "double")):
            what = "a NULL in a number" if kind in _NUMBERS else f"the type {kind}"
            yield _limit(f"Glue cannot filter partitions by {what}, so a filter on {column.name!r} fails on Presto.")
    is_view = relation.view or options.atomic
    if is_view and not (relation.engines or options.view_catalog) and len(new_folders) == len(relation.folders):
        yield _limit("The view names the catalog `hive`. For Athena, pass --engine athena.")


def check_partition_locations(relation: Relation) -> None:
    """Refuse to register partitions that Athena would pass over, with no error."""
    if "athena" in relation.engines and relation.columns.partition and relation.manifests_url.startswith(_HADOOP_S3):
        cause = f"Athena reads only partitions at s3:// locations, and these would be at {relation.manifests_url}."
        raise Refused(cause, _USE_S3, code="unreachable_scheme")


def caveats_of_location(relation: Relation | IcebergRelation) -> Iterator[Notice]:
    """Warn of a table that is registered under one of Hadoop's names for S3, which AWS's engines do not promise."""
    location = relation.manifests_url if isinstance(relation, Relation) else relation.location
    for engine in ("athena", "redshift"):
        if engine in relation.engines and location.startswith(_HADOOP_S3):
            title = ENGINES[engine].title
            yield _limit(f"{title} is known to read only s3:// locations, and this table's is {location}. {_USE_S3}")


def optimizers_warning(relation: IcebergRelation, catalog_id: str) -> Notice:
    """Say how to switch off Glue's optimizers. We cannot: that takes their role's ARN, and rights that we lack."""
    command = (
        f"aws glue update-table-optimizer --catalog-id {shlex.quote(catalog_id or 'ACCOUNT_ID')}"
        f" --database-name {shlex.quote(relation.name.database)} --table-name {shlex.quote(relation.name.table)}"
        " --table-optimizer-configuration roleArn=ROLE_ARN,enabled=false --type compaction"
    )
    return Notice(
        code="deny_deletes",
        text=f"If Glue's table optimizers are on for this catalog, they will write to {relation.name} and stop its"
        f" syncs. To switch them off, run `{command}`, and again with `--type retention` and with"
        " `--type orphan_file_deletion`. docs/protecting-files.md has the steps.",
    )


def caveats_of_ddl(relation: Relation, engine: str) -> Iterator[Notice]:
    if engine in ("athena", "redshift") and not relation.manifests_url.startswith("s3://"):
        yield _limit(f"This engine takes only s3:// locations, and not {relation.manifests_url}. Pass --read-as.")
    if engine in ("athena", "presto", "trino"):
        yield from _caveats_of_repair(relation)
    if engine == "snowflake":
        return
    seen: dict[object, str] = {}
    for folder in sorted(relation.folders):
        twin = seen.setdefault(_meaning(relation.columns, folder_values(folder)), folder)
        if twin != folder:
            yield _limit(f"{twin} and {folder} spell one value. An engine's DDL may keep just one: use `register`.")
            return


def _caveats_of_repair(relation: Relation) -> Iterator[Notice]:
    """Warn of NULL partitions that MSCK REPAIR, which is the only DDL that can add them, would not add."""
    folders = [folder for folder in relation.folders if NULL in folder]
    if any("%" in folder for folder in folders):
        yield _limit("Hive's DDL cannot add a partition that has both a NULL and a special character: use `register`.")
    hidden = [column.name for column in relation.columns.partition if column.name.startswith("_")]
    if folders and hidden:
        yield _limit(
            f"MSCK REPAIR skips the partition column {hidden[0]!r}, since its name starts with _, so queries would"
            " lack the partitions that have a NULL: use `register`."
        )


def _meaning(columns: Columns, values: Sequence[str]) -> tuple[object, ...]:
    """Return a partition's values in a form in which two texts for one value compare equal."""
    return tuple(
        value if value == NULL else typed_value(str(column.type), canonical_value(column.type, value) or value)
        for column, value in zip(columns.partition, values, strict=True)
    )


def _parts(kind: DataType) -> Iterator[DataType]:
    """Yield the type, and every type within it."""
    yield kind
    for inner in inner_types(kind):
        yield from _parts(inner)


def _limit(text: str) -> Notice:
    return Notice(code="engine_limit", text=text)
