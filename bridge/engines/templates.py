"""Render SQL from the templates. Every name and value in them goes through a quoting filter."""

import json
import os
import re
from collections.abc import Mapping
from functools import cache, partial
from typing import Any

import jinja2

from bridge.config.options import Options
from bridge.config.parsers import Name
from bridge.delta.schema import Map
from bridge.engines import relation as symlink
from bridge.engines.columns import type_name
from bridge.engines.iceberg_profiles import ICEBERG_ENGINES
from bridge.engines.partitions import NULL, folder_values
from bridge.engines.profiles import ENGINES, HIVE, TRINO, Dialect, catalog_comment
from bridge.engines.relation import IcebergRelation, Relation
from bridge.errors import Refused, UsageError

OWNER = "delta_bridge"  # An object's comment names its output under this key.
PARTITIONS_PER_STATEMENT = 100  # This is Glue's limit, which Athena and Redshift pass on.
_STATEMENT_BYTES = 200_000  # Athena takes 262,144.
_STAGE_SCHEMES = {
    "s3": "s3", "s3a": "s3", "s3n": "s3", "s3gov": "s3gov", "s3china": "s3china", "gs": "gcs", "gcs": "gcs",
    "azure": "azure",
}  # fmt: skip


def render(
    engine: str, relation: Relation | IcebergRelation, options: Options, marker: Mapping[str, Any]
) -> list[tuple[str, str]]:
    """Return each template's name and its statement. The objects' comments will hold `marker`, which names `OWNER`."""
    profile = (ENGINES if isinstance(relation, Relation) else ICEBERG_ENGINES)[engine]
    environment = _environment(profile.dialect, options.templates) if options.templates else _own_environment(engine)
    context = {
        "relation": relation,
        "marker": json.dumps(marker),
        **options.select(("iam_role", "storage_integration", "external_volume", "volume_url", "catalog_integration")),
    }
    folders = [engine, "hive"] if profile.dialect is HIVE else [engine]
    statements = []
    for name in profile.statements:
        try:
            template = environment.select_template([f"{folder}/{name}.sql.j2" for folder in folders])
            batches: list[list[dict[str, Any]]] = [[]]
            if name == "partitions" and isinstance(relation, Relation):
                batches = _batches(relation, profile.dialect)
            for batch in batches:
                statements.append((name, template.render(context, partitions=batch).strip()))
        except jinja2.TemplateError as error:
            raise UsageError(f"The template {engine}/{name}.sql.j2 is wrong: {error}.") from error
    return [(name, sql) for name, sql in statements if sql]


@cache
def _own_environment(engine: str) -> jinja2.Environment:
    """Compile our own templates only once. Users' templates may change while a watcher runs."""
    return _environment(ICEBERG_ENGINES[engine].dialect, "")


def _environment(dialect: Dialect, overrides: str) -> jinja2.Environment:
    loaders: list[jinja2.BaseLoader] = [jinja2.PackageLoader("ddl_templates", "")]
    if overrides:
        if not os.path.isdir(overrides):
            raise UsageError(f"The templates folder {overrides} does not exist.")
        loaders.insert(0, jinja2.FileSystemLoader(overrides, encoding="utf-8-sig"))
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders), undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(
        name=partial(_name, dialect),
        query_name=partial(_name, TRINO),
        literal=dialect.literal,
        type=partial(type_name, dialect=dialect),
        stage_url=_stage_url,
        comment=catalog_comment,
        is_plain_map=lambda kind: isinstance(kind, Map) and isinstance(kind.value, str),
        has_null=lambda folder: NULL in folder_values(folder),
        query_literal=TRINO.literal,
        within_volume=_within_volume,
    )
    environment.globals.update(
        serde=symlink.SERDE,
        input_format=symlink.INPUT_FORMAT,
        output_format=symlink.OUTPUT_FORMAT,
        null_partition=NULL,
    )
    return environment


def _name(dialect: Dialect, name: str | Name) -> str:
    return ".".join(map(dialect.identifier, name.parts)) if isinstance(name, Name) else dialect.identifier(name)


def _stage_url(url: str) -> str:
    scheme, _, rest = url.partition("://")
    if azure := re.fullmatch(r"abfss?://([^@/]+)@([^./]+)\.dfs\.([^/]+)(.*)", url):
        scheme, rest = "azure", f"{azure[2]}.blob.{azure[3]}/{azure[1]}{azure[4]}"
    if scheme not in _STAGE_SCHEMES:
        raise Refused(
            f"Snowflake cannot read {url}.", "Give the table's cloud URL with --read-as.", code="unreachable_scheme"
        )
    return f"{_STAGE_SCHEMES[scheme]}://{rest}/"


def _within_volume(url: str, volume_url: str) -> str:
    """Return a metadata file's path from the base of its external volume, which is how Snowflake takes it."""
    stage_url = _stage_url(url).removesuffix("/")
    levels = 4 if stage_url.startswith("azure://") else 3  # The container is part of an Azure volume's base.
    base = _stage_url(volume_url) if volume_url else "/".join(stage_url.split("/")[:levels]) + "/"
    if not stage_url.startswith(base):
        raise UsageError(f"{url} lies outside the external volume at {volume_url}.", "Check --volume-url.")
    return stage_url.removeprefix(base)


def _batches(relation: Relation, dialect: Dialect) -> list[list[dict[str, Any]]]:
    """Batch the partitions. Hive rejects a statement with a NULL partition, so `null_partitions.sql.j2` adds those."""
    batches: list[list[dict[str, Any]]] = []
    size = 0
    for folder in sorted(filter(None, relation.folders)):
        if dialect is HIVE and NULL in folder_values(folder):
            continue
        location = f"{relation.manifests_url}/{folder}"
        cost = 2 * len(location.encode()) + 50
        size += cost
        if not batches or len(batches[-1]) == PARTITIONS_PER_STATEMENT or size > _STATEMENT_BYTES:
            batches.append([])
            size = cost
        spec = list(zip(relation.columns.partition, folder_values(folder), strict=True))
        batches[-1].append({"spec": spec, "location": location})
    return batches
