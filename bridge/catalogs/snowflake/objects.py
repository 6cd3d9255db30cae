"""Several objects stand for one name in Snowflake, and their comments hold what we know about them.

Each object's comment is JSON that names its owner. The *record* of what the name reflects is in the comment of the view
or the Iceberg table. If a person has put their own comment on the view, the record is in the data stage's comment.
"""

import json
from collections.abc import Mapping
from typing import Any

from bridge.catalogs.catalog import CatalogTable, Ownership, not_ours
from bridge.catalogs.snowflake.session import Row
from bridge.config.parsers import Name
from bridge.engines.profiles import SNOWFLAKE
from bridge.engines.templates import OWNER

ICEBERG_OPTIONS = ("external_volume", "volume_url", "catalog_integration")
# Each key is the suffix of an object's name. Users' accounts have these names stored.
BEHIND_THE_VIEW = {
    "data": "EXTERNAL TABLE",
    "manifests": "EXTERNAL TABLE",
    "data_stage": "STAGE",
    "list_stage": "STAGE",
}


class Objects:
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
        )

    def recording(self, record: Mapping[str, Any], format: str) -> str:
        """Return the statement that stores a record."""
        kind = "VIEW" if self._holder == self.name else "STAGE"
        if format == "iceberg":
            kind = "TABLE"
        return f"COMMENT ON {kind} {sql_name(self._holder)} IS {SNOWFLAKE.literal(json.dumps(record))}"

    def recording_comments(self, output: str, copied: list[str]) -> str:
        facts = SNOWFLAKE.literal(json.dumps({OWNER: output, "copied_comments": copied}))
        return f"COMMENT ON STAGE {sql_name(self.name.suffixed('list_stage'))} IS {facts}"

    def _parse_comment(self, name: Name) -> dict[str, Any]:
        try:
            return dict(json.loads(self._rows[name]["comment"]))
        except (KeyError, TypeError, ValueError):
            return {}


def sql_name(name: Name) -> str:
    return ".".join(map(SNOWFLAKE.identifier, name.parts))
