"""This module implements `Catalog` on Snowflake, as a view over two external tables or as an Iceberg table."""

import json
import logging
import zlib
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

from msgspec.structs import replace

from bridge.catalogs.catalog import (
    SPARE,
    CatalogTable,
    IcebergDefinition,
    Ownership,
    TableDefinition,
    digests,
    merged_comments,
    not_ours,
    outage_warning,
    parse_kept_options,
)
from bridge.catalogs.snowflake.evolution import is_valid_evolution, recorded_types
from bridge.catalogs.snowflake.session import Row, Session, sql_name
from bridge.config.options import Options
from bridge.config.parsers import Name
from bridge.engines.columns import Column, Columns
from bridge.engines.profiles import SNOWFLAKE
from bridge.engines.relation import IcebergRelation, Relation, has_zoneless_timestamps
from bridge.engines.templates import OWNER, render
from bridge.errors import CatalogError, Notice, OtherFormat, UsageError
from bridge.publication.plan import Phase, Step, catalog_step

logger = logging.getLogger(__name__)

# These templates create the objects behind the view. Users' overrides have these names too.
_SOURCE_TEMPLATES = ("data_stage", "manifest_stage", "data", "manifests")
_FOR_PEOPLE = ("table", "committed_at", "comment", "stale", "stale_code", "options")
"""No query depends on these keys of a record."""
ICEBERG_OPTIONS = ("external_volume", "volume_url", "catalog_integration")
# Each key is the suffix of an object's name. Users' accounts have these names stored.
BEHIND_THE_VIEW = {
    "data": "EXTERNAL TABLE",
    "manifests": "EXTERNAL TABLE",
    "data_stage": "STAGE",
    "list_stage": "STAGE",
}


class Objects:
    """Several objects stand for one name in Snowflake. Each object's comment is JSON that names its owner.

    The *record* of what the name reflects is in the comment of the view or the Iceberg table. If a person has put
    their own comment on the view, the record is in the data stage's comment.
    """

    def __init__(self, name: Name, tables: Mapping[Name, Row], stages: Mapping[Name, Row]) -> None:
        """Pick the name's objects from what SHOW says of the tables, views and stages in its schema."""
        self.name = name
        self.format = "iceberg" if tables.get(name, {}).get("kind") == "TABLE" else "symlink"
        kinds = {name: "ICEBERG TABLE" if self.format == "iceberg" else "VIEW"}
        kinds |= {name.suffixed(suffix): kind for suffix, kind in BEHIND_THE_VIEW.items()}
        rows = {each: (stages if kind == "STAGE" else tables).get(each) for each, kind in kinds.items()}
        self._rows = {each: row for each, row in rows.items() if row is not None}
        self.kinds = {each: kinds[each] for each in self._rows}
        """This gives the kind of each object that exists."""
        self.all_exist = len(self.kinds) == len(kinds)

        is_commented = self.all_exist and self.format == "symlink" and OWNER not in self._parse_comment(name)
        self.persons_comment = str(self._rows[name].get("comment") or "") if is_commented else None
        self._holder = name.suffixed("data_stage") if is_commented else name
        self.record = self._parse_comment(self._holder)
        self.copied_comments: list[str] = self._parse_comment(name.suffixed("list_stage")).get("copied_comments", [])
        """`merged_comments` needs these digests. They are not in the record, which a person's comment may replace."""

    def check_owner(self, ownership: Ownership, *, adopt: bool) -> None:
        for each in self._rows:
            owner = self._parse_comment(self._holder if each == self.name else each).get(OWNER)
            if not ownership.owns(owner) and not (adopt and owner):
                remedy = "Pass --adopt to take it over." if owner else "Drop it, or choose another name."
                raise not_ours(each, owner, remedy)

    def recorded(self) -> CatalogTable | None:
        stage = self.name.suffixed("data_stage")
        facts = self.record or self._parse_comment(stage)
        if OWNER not in facts:
            return None
        integration = self._rows.get(stage, {}).get("storage_integration")
        options = {"storage_integration": integration} if integration else {}
        return CatalogTable(
            output=str(facts[OWNER]),
            format=self.format,
            version=facts["version"] if isinstance(facts.get("version"), int) else None,
            options=options | {key: facts[key] for key in ICEBERG_OPTIONS if isinstance(facts.get(key), str)},
            uses_templates=bool(facts.get("templates")),
            table=str(facts.get("table", "")),
            pinned=bool(facts.get("pinned")),
            metadata_file=str(facts.get("metadata_file", "")),
            kept_options=parse_kept_options(facts.get("options")),
            is_offline=self.name not in self.kinds,
            stale=Notice(code=str(facts.get("stale_code", "refused")), text=str(facts["stale"]))
            if "stale" in facts
            else None,
        )

    def recording(self, record: Mapping[str, Any], format: str) -> str:
        """Return the statement that stores a record."""
        comment = SNOWFLAKE.literal(json.dumps(record))
        if format == "iceberg":  # Snowflake rejects COMMENT ON TABLE here, with the error 091367.
            return f"ALTER ICEBERG TABLE {sql_name(self.name)} SET COMMENT = {comment}"
        kind = "VIEW" if self._holder == self.name else "STAGE"
        return f"COMMENT ON {kind} {sql_name(self._holder)} IS {comment}"

    def recording_comments(self, output: str, copied: list[str]) -> str:
        facts = SNOWFLAKE.literal(json.dumps({OWNER: output, "copied_comments": copied}))
        return f"COMMENT ON STAGE {sql_name(self.name.suffixed('list_stage'))} IS {facts}"

    def _parse_comment(self, name: Name) -> dict[str, Any]:
        try:
            return dict(json.loads(self._rows[name]["comment"]))
        except (KeyError, TypeError, ValueError):
            return {}


class Snowflake:
    engine = "snowflake"
    follows_files = True
    renders_templates = True

    def __init__(self, connection_name: str) -> None:
        self._session = Session(connection_name)

    def read_back(self, name: Name) -> CatalogTable | None:
        return self._objects(name).recorded()

    def list_tables(
        self, databases: Collection[str] | None = None, failures: dict[str, CatalogError] | None = None
    ) -> dict[Name, CatalogTable]:
        """List all schemas at once, which costs no more. Snowflake leaves out those that we may not see."""
        tables = self._show("OBJECTS IN DATABASE") | self._show("EXTERNAL TABLES IN DATABASE")
        stages = self._show("STAGES IN DATABASE")
        behind = {name.suffixed(suffix) for name in tables for suffix in BEHIND_THE_VIEW}
        names = [name for name in tables.keys() - behind if databases is None or name.database in databases]
        return {name: found for name in names if (found := Objects(name, tables, stages).recorded())}

    def mark_stale(self, name: Name, ownership: Ownership, note: Notice) -> None:
        objects = self._objects(name)
        if ownership.owns(objects.record.get(OWNER)) and objects.record.get("stale") != note.text:
            record = objects.record | {"stale": note.text, "stale_code": note.code}
            self._session.run(objects.recording(record, objects.format))

    def plan(self, definition: TableDefinition, ownership: Ownership, options: Options) -> list[Step]:
        objects = self._objects(definition.relation.name)
        objects.check_owner(ownership, adopt=options.adopt)
        changes_format = objects.name in objects.kinds and objects.format != options.format
        if changes_format and ownership.owns(objects.record.get(OWNER)) and not options.may_change_format:
            raise OtherFormat.of(objects.name, objects.format)
        record = {
            OWNER: ownership.output,
            "table_id": ownership.table_id,
            "version": ownership.version,
            "table": ownership.table,
            "committed_at": ownership.committed_at,
        }
        extras = {
            "comment": definition.relation.comment,
            "pinned": ownership.pinned,
            "templates": bool(options.templates),
            "options": {"skip_column": list(options.skip_column)} if options.skip_column else None,
        }
        record |= {key: value for key, value in extras.items() if value}
        if isinstance(definition, IcebergDefinition):
            record["types"] = recorded_types(ownership.fields, zoneless=has_zoneless_timestamps(options.engine))
            if changes_format:
                return self._plan_move_to_iceberg(definition.relation, objects, record, options)
            return self._plan_iceberg(definition.relation, objects, record, options)
        if definition.atomic:
            raise UsageError("--atomic needs Glue or a Hive metastore.", "Pass --no-atomic.")
        if changes_format:
            return self._plan_move_to_view(definition.relation, record, options)
        return self._plan_view(definition.relation, objects, record, options, is_full_run=definition.baseline is None)

    def plan_cleanup(
        self, definition: TableDefinition, ownership: Ownership, options: Options, cutoff: float
    ) -> list[Step]:
        """Plan to drop the objects behind a view that has become an Iceberg table. They list the old manifests."""
        if not isinstance(definition, IcebergDefinition):
            return []
        objects = self._objects(definition.relation.name)
        objects.check_owner(ownership, adopt=False)
        return [self._drop_step(name, kind) for name, kind in objects.kinds.items() if name != objects.name]

    def plan_removal(
        self, name: Name, ownership: Ownership, options: Options, plain: TableDefinition | None
    ) -> list[Step]:
        objects = self._objects(name)
        objects.check_owner(ownership, adopt=False)
        is_other_format = name in objects.kinds and objects.format != options.format
        return [] if is_other_format else [self._drop_step(each, kind) for each, kind in objects.kinds.items()]

    def drop_database(self, database: str) -> None:
        self._session.run(f"DROP SCHEMA IF EXISTS {SNOWFLAKE.identifier(database)} RESTRICT")

    def close(self) -> None:
        self._session.close()

    def _plan_move_to_iceberg(
        self, relation: IcebergRelation, objects: Objects, record: dict[str, Any], options: Options
    ) -> list[Step]:
        """Plan to replace a view with an Iceberg table. A spare table first shows that Snowflake accepts it."""
        name, spare = relation.name, relation.name.suffixed(SPARE)
        trial = dict(render("snowflake", replace(relation, name=spare), options, {OWNER: record[OWNER]}))
        return [
            self._step(f"create {spare}", trial["iceberg_table"]),
            self._drop_step(spare, "ICEBERG TABLE"),
            replace(self._drop_step(name, objects.kinds[name]), warning=outage_warning(name)),
            *self._plan_iceberg(relation, Objects(name, {}, {}), record, options),
        ]

    def _plan_move_to_view(self, relation: Relation, record: dict[str, Any], options: Options) -> list[Step]:
        """Plan to replace an Iceberg table with a view. The table stays until all that the view reads is ready."""
        name = relation.name
        steps = self._plan_view(relation, Objects(name, {}, {}), record, options, is_full_run=True)
        drop = replace(self._drop_step(name, "ICEBERG TABLE"), phase=Phase.RETIRE, warning=outage_warning(name))
        steps.insert([step.changes for step in steps].index((f"replace the view of {name}",)), drop)
        return steps

    def _plan_iceberg(
        self, relation: IcebergRelation, objects: Objects, record: dict[str, Any], options: Options
    ) -> list[Step]:
        name = relation.name
        recorded = objects.record
        record |= {**options.select(ICEBERG_OPTIONS), "metadata_file": relation.metadata_file}
        is_new = _needs_new_table(recorded, record)
        if not is_new:  # A column that was dropped may come back, with its old id and another type.
            record["types"] = recorded.get("types", {}) | record["types"]
        # The record is part of CREATE, so that a new table never depends on a second statement.
        sql = dict(render("snowflake", relation, options, record))
        steps = []
        if is_new:
            if not self._has_schema(name):
                steps.append(self._step(f"create the schema of {name}", sql["iceberg_schema"]))
            steps.append(self._step(f"create {name}", sql["iceberg_table"]))
            if SNOWFLAKE.literal(json.dumps(record)) in sql["iceberg_table"]:  # A user's template may leave it out.
                return steps
        elif "table_id" not in recorded:
            steps.append(catalog_step(f"refresh {name}", partial(self._refresh_or_replace, sql)))
        elif recorded.get("metadata_file") != relation.metadata_file:
            steps.append(self._step(f"refresh {name}", sql["iceberg_refresh"]))
        if recorded != record:
            store = partial(self._store_record, objects, record)
            steps.append(catalog_step(f"record the version of {name}", store, drift=False))
        return steps

    def _refresh_or_replace(self, sql: Mapping[str, str]) -> None:
        """Update a table whose comment names only its owner. Just Snowflake knows if it is on the same Delta table."""
        try:
            self._session.run(sql["iceberg_refresh"])
        except CatalogError as error:
            logger.info("Replacing the table. %s", error.cause)
            self._session.run(sql["iceberg_table"])

    def _store_record(self, objects: Objects, record: Mapping[str, Any]) -> None:
        """Store an Iceberg table's record. Queries are right without it, so a failure does not fail the sync."""
        try:
            self._session.run(objects.recording(record, "iceberg"))
        except CatalogError as error:
            logger.warning("%s is up to date, but its comment does not say so. %s", objects.name, error.cause)

    def _plan_view(
        self, relation: Relation, objects: Objects, record: dict[str, Any], options: Options, *, is_full_run: bool
    ) -> list[Step]:
        name = relation.name
        recorded = objects.record
        marker = {OWNER: record[OWNER]}
        sql = dict(render("snowflake", relation, options, marker))
        record["sources"] = zlib.crc32("".join(sql[template] for template in _SOURCE_TEMPLATES).encode())
        record["view"] = zlib.crc32(sql["view"].encode())
        if objects.all_exist and recorded == record and not is_full_run:
            return []
        is_behind = any(recorded.get(key) != record.get(key) for key in {*recorded, *record}.difference(_FOR_PEOPLE))
        steps = []

        def add(change: str, statement: str, phase: Phase, drift: bool = True) -> None:
            steps.append(self._step(f"{change} of {name}", statement, phase, drift=drift))

        rebuild = not objects.all_exist or recorded.get("sources") != record["sources"]
        if rebuild:
            if name in objects.kinds:  # A query must fail, rather than see tables that are not yet refreshed.
                add("drop the view", f"DROP VIEW IF EXISTS {sql_name(name)}", Phase.PREPARE)
            if not self._has_schema(name):  # Even with IF NOT EXISTS, this takes a right that we may lack.
                add("create the schema", sql["schema"], Phase.PREPARE)
            for template in _SOURCE_TEMPLATES:
                add(f"create the {template.replace('_', ' ')}", sql[template], Phase.PREPARE)
        # A file must be known before any manifest names it, and a deleted manifest must be forgotten.
        add("refresh the data", sql["refresh_data"], Phase.PREPARE, drift=is_behind)
        add("refresh the manifests", sql["refresh_manifests"], Phase.RETIRE, drift=is_behind)
        if rebuild or recorded.get("view") != record["view"]:
            commented = self._with_persons_comments(relation, objects)
            add("replace the view", dict(render("snowflake", commented, options, marker))["view"], Phase.RETIRE)
            copied = digests({column.name.lower(): column.comment for column in relation.columns.all})
            if copied or objects.copied_comments:
                add("record the comments", objects.recording_comments(record[OWNER], copied), Phase.RETIRE, drift=False)
            if objects.persons_comment is not None:
                comment = SNOWFLAKE.literal(objects.persons_comment)
                add("keep the comment", f"COMMENT ON VIEW {sql_name(name)} IS {comment}", Phase.RETIRE, drift=False)
        add("record the version", objects.recording(record, "symlink"), Phase.RETIRE, drift=False)
        return steps

    def _with_persons_comments(self, relation: Relation, objects: Objects) -> Relation:
        """Return the relation with the column comments that a person has set on the view."""
        rows = self._session.run(f"DESCRIBE VIEW {sql_name(relation.name)}") if relation.name in objects.kinds else []
        wanted = {column.name.lower(): column.comment for column in relation.columns.all}
        found = {row["name"].lower(): row.get("comment") or "" for row in rows}
        comments = merged_comments(wanted, [found], objects.copied_comments)

        def commented(columns: tuple[Column, ...]) -> tuple[Column, ...]:
            return tuple(replace(column, comment=comments[column.name.lower()]) for column in columns)

        columns = Columns(data=commented(relation.columns.data), partition=commented(relation.columns.partition))
        return replace(relation, columns=columns)

    def _drop_step(self, name: Name, kind: str) -> Step:
        """Plan to drop an object. Snowflake deletes no file of an Iceberg table that it does not manage."""
        return self._step(f"drop {name}", f"DROP {kind} IF EXISTS {sql_name(name)}")

    def _step(self, change: str, statement: str, phase: Phase = Phase.COMMIT, *, drift: bool = True) -> Step:
        return catalog_step(change, partial(self._session.run, statement), phase, drift=drift)

    def _objects(self, name: Name) -> Objects:
        # A wildcard in the name only widens the answer. A backslash might narrow it.
        pattern = SNOWFLAKE.literal(name.table.replace("\\", "_") + "%")
        scope = f"LIKE {pattern} IN SCHEMA {SNOWFLAKE.identifier(name.database)}"
        tables = self._show(f"OBJECTS {scope}", name) | self._show(f"EXTERNAL TABLES {scope}", name)
        return Objects(name, tables, self._show(f"STAGES {scope}", name))

    def _has_schema(self, name: Name) -> bool:
        return any(row["name"] == name.database.upper() for row in self._session.run("SHOW SCHEMAS IN DATABASE"))

    def _show(self, what: str, near: Name | None = None) -> dict[Name, Row]:
        """Run SHOW, and keep upper-case names, as ours are. With `near`, show its schema, which need not exist."""
        return {
            Name(database=near.database if near else row["schema_name"].lower(), table=row["name"].lower()): row
            for row in self._session.run(f"SHOW {what}", if_exists=near is not None)
            if row["name"] == row["name"].upper()
        }


def _needs_new_table(recorded: Mapping[str, Any], record: Mapping[str, Any]) -> bool:
    """Tell whether a refresh cannot bring an Iceberg table to `record`. What was never recorded is no difference."""
    if recorded.get(OWNER) != record[OWNER]:
        return True
    if not is_valid_evolution(recorded.get("types", {}), record["types"]):
        return True
    return any(key in recorded and recorded[key] != record[key] for key in ("table_id", *ICEBERG_OPTIONS))
