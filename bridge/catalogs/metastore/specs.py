"""Build the specs by which a metastore holds a relation, and compare them with what it holds now."""

import base64
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from msgspec import structs

from bridge.catalogs.catalog import Ownership, digests, merged_comments, parse_kept_options
from bridge.catalogs.metastore.metastore import METADATA_LOCATION, ColumnSpec, TableSpec
from bridge.config.parsers import Name
from bridge.delta.schema import nested_fields, primitives
from bridge.engines.columns import Column, type_name
from bridge.engines.profiles import METASTORE, TRINO, TRINO_MICROSECONDS, catalog_comment, metastore_dialect
from bridge.engines.relation import IcebergRelation, Relation
from bridge.storage.store import OWN_FOLDER

# These are our parameters. Users have them stored, so their names and meanings stay.
PREFIX = "delta_bridge."
OUTPUT = f"{PREFIX}output"
TABLE_ID = f"{PREFIX}table_id"
VERSION = f"{PREFIX}version"
TABLE = f"{PREFIX}table"
COMMITTED_AT = f"{PREFIX}committed_at"
PINNED = f"{PREFIX}pinned"
STALE = f"{PREFIX}stale"
"""This parameter says why later commits are not published, and the next one has that error's code."""
STALE_CODE = f"{PREFIX}stale_code"
ADOPTED = f"{PREFIX}adopted"
SLOT = f"{PREFIX}side"
SWITCHED = f"{PREFIX}switched"
TABLE_COMMENT = f"{PREFIX}comment"
"""A view's own comment must be "Presto View", so this keeps the comment of the table that it replaced."""
COPIED_COMMENTS = f"{PREFIX}copied_comments."
"""A number follows this prefix. These parameters hold the digests that `merged_comments` needs."""
KEPT_OPTIONS = f"{PREFIX}options."
"""A number follows this prefix. These parameters hold the pieces of one JSON object, the name's `kept_options`."""
_CHARACTERS_A_PARAMETER = 3600
_DIGESTS_A_PARAMETER = 400  # A Hive metastore takes 4,000 characters.
# With COLUMN_STATS_ACCURATE, which ANALYZE leaves, Hive would answer count(*) from our estimate.
_STATISTICS = {"numFiles", "numRows", "totalSize", "rawDataSize", "COLUMN_STATS_ACCURATE"}
_TEXT_TYPES = ("string", "varchar(65535)")
# Iceberg has no integer that is narrower than `int`.
_ICEBERG_TYPES = structs.replace(METASTORE, types={**METASTORE.types, "byte": "int", "short": "int"})

OFFLINE = "presto_offline"
"""Trino and Presto fail any query on a table that has this parameter, and quote its value."""
BUILDING = "Delta Bridge is building this table. If that lasts, run `register` again."


def table_spec(relation: Relation, ownership: Ownership) -> TableSpec:
    def specs(columns: Iterable[Column]) -> tuple[ColumnSpec, ...]:
        return tuple(_column(column.stored, column, relation) for column in columns)

    parameters = {"EXTERNAL": "TRUE", **_ownership_parameters(ownership)}
    spec = TableSpec(
        columns=specs(relation.columns.data),
        partition_columns=specs(relation.columns.partition),
        location=relation.manifests_url,
        data_locations=data_locations(relation.data_url, ownership),
        parameters=with_statistics(parameters, None if relation.volumes is None else relation.volumes.values()),
    )
    return _with_copied_comments(spec, relation.comment)


def iceberg_spec(relation: IcebergRelation, ownership: Ownership) -> TableSpec:
    """Return the spec of an Iceberg table. Its columns have the metadata's types: Athena checks access by them."""
    columns = []
    for column in relation.columns.all:
        hive_type = type_name(column.type, _ICEBERG_TYPES)
        if not all(re.fullmatch(r"(?a)\w+", member.name) for member in nested_fields(column.type)):
            hive_type = "string"  # A metastore would reject the type.
        columns.append(
            ColumnSpec(name=column.name.lower()[:255], type=hive_type, comment=catalog_comment(column.comment))
        )
    parameters = {"EXTERNAL": "TRUE", "table_type": "ICEBERG", METADATA_LOCATION: relation.metadata_url}
    spec = TableSpec(
        columns=tuple(columns),
        location=relation.location,
        data_locations=data_locations(relation.data_url, ownership),
        parameters=parameters | _ownership_parameters(ownership),
    )
    return _with_copied_comments(spec, relation.comment)


def view_spec(relation: Relation, ownership: Ownership, behind: Name, view_catalog: str) -> TableSpec:
    """Return the spec of a Presto view on the table `behind`. `view_catalog` is the engine's name for this catalog."""
    dialect = TRINO_MICROSECONDS if relation.engines == ("trino",) else TRINO
    quote = dialect.identifier

    def select(column: Column) -> str:
        value = quote(column.stored)
        # Trino's precision is a setting, and a view whose types differ from its query's is rejected as stale.
        if primitives(column.type) & {"timestamp", "timestamp_ntz"}:
            value = f"CAST({value} AS {type_name(column.type, dialect)})"
        return f"{value} AS {quote(column.name)}"

    columns = relation.columns.all
    definition = {
        "originalSql": f"SELECT {', '.join(map(select, columns))} FROM {quote(behind.database)}.{quote(behind.table)}",
        "catalog": view_catalog or default_view_catalog(relation.engines),
        "runAsInvoker": True,  # The view has no owner, so a query runs with its user's own rights.
        "schema": behind.database,
        "columns": [{"name": column.name.lower(), "type": type_name(column.type, dialect)} for column in columns],
    }
    spec = TableSpec(
        columns=tuple(_column(column.name, column, relation) for column in columns),
        view_text=encode_view(definition),
        parameters={"presto_view": "true", "comment": "Presto View", **_ownership_parameters(ownership)},
    )
    return _with_copied_comments(spec, relation.comment)


def output_of(spec: TableSpec) -> str | None:
    """Return the output that a catalog table serves, even if an engine's Iceberg commit has dropped our parameters."""
    output, found, _ = spec.parameters.get(METADATA_LOCATION, "").rpartition(f"/{OWN_FOLDER}/")
    return spec.parameters.get(OUTPUT) or (output if found else None)


def kept_options_of(spec: TableSpec) -> dict[str, tuple[str, ...]]:
    pieces = (spec.parameters.get(f"{KEPT_OPTIONS}{number}", "") for number in range(len(spec.parameters)))
    try:
        return parse_kept_options(json.loads("".join(pieces)))
    except (RecursionError, ValueError):
        return {}


def data_locations(data_url: str, ownership: Ownership) -> tuple[str, ...]:
    """Return the URLs under which data files lie: the table's folder, and the output's, which holds the copies."""
    return (data_url,) if f"{ownership.output}/".startswith(f"{data_url}/") else (data_url, ownership.output)


def with_text_keys_of(existing: TableSpec, wanted: TableSpec) -> TableSpec:
    """Keep the existing text types of partition columns. Any of them works, and a rebuild loses the table's grants."""
    types = {column.name: column.type for column in existing.partition_columns if column.type in _TEXT_TYPES}
    columns = (
        replace(c, type=types.get(c.name, c.type)) if c.type in _TEXT_TYPES else c for c in wanted.partition_columns
    )
    return replace(wanted, partition_columns=tuple(columns))


def default_view_catalog(engines: Sequence[str]) -> str:
    return "awsdatacatalog" if "athena" in engines else "hive"


def catalog_of_view(view_text: str) -> str | None:
    """Return the `view_catalog` that one of our views was made with."""
    catalog = decode_view(view_text).get("catalog")
    return str(catalog) if catalog else None


def merged(wanted: TableSpec, existing: TableSpec) -> TableSpec:
    """Return the wanted spec with the parameters and comments that others set, which outlast even a rebuild."""
    dropped = {"comment", TABLE_COMMENT, STALE, STALE_CODE, PINNED, "presto_view" if existing.view_text else "EXTERNAL"}
    dropped.update(key for key in existing.parameters if key.startswith(KEPT_OPTIONS))
    if existing.parameters.get(OFFLINE) == BUILDING:
        dropped.add(OFFLINE)
    if existing.format == "iceberg":
        dropped |= {"table_type", METADATA_LOCATION, "previous_metadata_location"}
    if SLOT not in wanted.parameters:
        dropped |= {SLOT, SWITCHED}
    if "numFiles" in wanted.parameters or wanted.view_text or wanted.format == "iceberg":
        dropped |= _STATISTICS
    copied = {key: value for key, value in existing.parameters.items() if key.startswith(COPIED_COMMENTS)}
    theirs = {key: value for key, value in existing.parameters.items() if key not in dropped and key not in copied}

    parameters = {**theirs, **wanted.parameters}
    if OUTPUT not in existing.parameters:
        parameters[ADOPTED] = "true"
    found = [_comments_of(existing), comments_of_view(existing.view_text)]
    comments = merged_comments(_comments_of(wanted), found, " ".join(copied.values()).split())
    return _with_comments(replace(wanted, parameters=parameters), comments)


def without_adoption(spec: TableSpec, existing: TableSpec) -> TableSpec:
    """Undo `merged`'s mark of adoption, for an Iceberg table of ours whose parameters an engine's commit dropped."""
    if ADOPTED in existing.parameters:
        return spec
    return replace(spec, parameters={key: value for key, value in spec.parameters.items() if key != ADOPTED})


def with_statistics(
    parameters: Mapping[str, str], statistics: Iterable[tuple[int, int | None, int]] | None
) -> dict[str, str]:
    """Return the parameters with the totals of these files, rows and bytes in place of earlier totals, if given."""
    if statistics is None:
        return dict(parameters)
    files, rows, sizes = zip((0, 0, 0), *statistics, strict=True)
    figures = {"numFiles": sum(files), "totalSize": sum(sizes)}
    if None not in rows:
        figures["numRows"] = sum(rows)
    others = {key: value for key, value in parameters.items() if key not in _STATISTICS}
    return others | {key: str(figure) for key, figure in figures.items()}


def without_statistics(spec: TableSpec) -> TableSpec:
    return replace(spec, parameters={key: value for key, value in spec.parameters.items() if key not in _STATISTICS})


def with_parameters(spec: TableSpec, parameters: dict[str, str]) -> TableSpec:
    return replace(spec, parameters={**spec.parameters, **parameters})


def needs_rebuild(one: TableSpec, other: TableSpec) -> bool:
    """Tell whether the kind, the format or the partition columns differ, which an ordinary update leaves alone."""
    if (one.kind, one.format) != (other.kind, other.format):
        return True
    return _types(one.partition_columns) != _types(other.partition_columns)


def same_definition(one: TableSpec, other: TableSpec) -> bool:
    """Tell whether two specs differ at most in comments and parameters."""
    same_columns = _types(one.columns) == _types(other.columns)
    same_view = view_with_comments(one.view_text, {}) == view_with_comments(other.view_text, {})
    return same_columns and same_view and same_place(one.location, other.location)


def same_place(one: str, other: str) -> bool:
    """Tell whether two URLs name one place. Hive writes file:///a as file:/a, and people add a slash."""
    return one.replace("file:///", "file:/").rstrip("/") == other.replace("file:///", "file:/").rstrip("/")


def _types(columns: Iterable[ColumnSpec]) -> list[tuple[str, str]]:
    return [(column.name, column.type) for column in columns]


def _comments_of(spec: TableSpec) -> dict[str, str]:
    comments = {column.name: column.comment for column in spec.columns + spec.partition_columns}
    return comments | {"": spec.parameters.get(TABLE_COMMENT if spec.view_text else "comment", "")}


def _with_comments(spec: TableSpec, comments: Mapping[str, str]) -> TableSpec:
    def commented(columns: Iterable[ColumnSpec]) -> tuple[ColumnSpec, ...]:
        return tuple(replace(column, comment=catalog_comment(comments[column.name])) for column in columns)

    key = TABLE_COMMENT if spec.view_text else "comment"
    own = {key: comments[""]} if comments[""] else {}
    return replace(
        with_parameters(spec, own),
        columns=commented(spec.columns),
        partition_columns=commented(spec.partition_columns),
        view_text=view_with_comments(spec.view_text, comments),
    )


def _with_copied_comments(spec: TableSpec, table_comment: str) -> TableSpec:
    comments = _comments_of(spec) | {"": catalog_comment(table_comment)}
    copied = digests(comments)
    size = _DIGESTS_A_PARAMETER
    record = {f"{COPIED_COMMENTS}{n // size}": " ".join(copied[n : n + size]) for n in range(0, len(copied), size)}
    return _with_comments(with_parameters(spec, record), comments)


def _ownership_parameters(ownership: Ownership) -> dict[str, str]:
    parameters = {OUTPUT: ownership.output, TABLE_ID: ownership.table_id, VERSION: str(ownership.version)}
    parameters |= {TABLE: ownership.table, COMMITTED_AT: ownership.committed_at}
    text = json.dumps(ownership.kept_options) if ownership.kept_options else ""
    size = _CHARACTERS_A_PARAMETER
    parameters |= {f"{KEPT_OPTIONS}{n // size}": text[n : n + size] for n in range(0, len(text), size)}
    return parameters | {PINNED: "true"} if ownership.pinned else parameters


def _column(name: str, column: Column, relation: Relation) -> ColumnSpec:
    hive_type = type_name(column.type, metastore_dialect(relation.engines))
    return ColumnSpec(name=name.lower(), type=hive_type, comment=catalog_comment(column.comment))


def encode_view(definition: Mapping[str, Any]) -> str:
    """Return a view as Presto, Trino and Athena store it: as JSON, in Base64, in a comment."""
    return f"/* Presto View: {base64.b64encode(json.dumps(definition).encode()).decode()} */"


def decode_view(view_text: str) -> dict[str, Any]:
    """Return the JSON of a Presto view, or an empty dict if the text is no such view."""
    try:
        definition = dict(json.loads(base64.b64decode(view_text.removeprefix("/* Presto View: ").removesuffix(" */"))))
        return {**definition, "columns": [{**column, "name": str(column["name"])} for column in definition["columns"]]}
    except (KeyError, TypeError, ValueError):
        return {}


def comments_of_view(view_text: str) -> dict[str, str]:
    definition = decode_view(view_text)
    comments = {column["name"]: column.get("comment") for column in definition.get("columns", ())}
    return {name: str(text or "") for name, text in {**comments, "": definition.get("comment")}.items()}


def view_with_comments(view_text: str, comments: Mapping[str, str]) -> str:
    def commented(holder: Mapping[str, Any], name: str) -> dict[str, Any]:
        bare = {key: value for key, value in holder.items() if key != "comment"}
        return {**bare, "comment": comments[name]} if comments.get(name) else bare

    definition = decode_view(view_text)
    if not definition:
        return view_text
    columns = [commented(column, column["name"]) for column in definition["columns"]]
    return encode_view(commented({**definition, "columns": columns}, ""))
