"""An external table, in terms that suit every catalog and every template."""

import re
from collections.abc import Collection, Mapping

from msgspec import Struct

from bridge.config.parsers import Name
from bridge.engines.columns import Columns

SERDE = "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe"
INPUT_FORMAT = "org.apache.hadoop.hive.ql.io.SymlinkTextInputFormat"
OUTPUT_FORMAT = "org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat"

PHYSICAL = "physical"
"""The suffix of the external table behind a `view`."""


class Relation(Struct, frozen=True, kw_only=True):
    """URLs are as the engines see them. Users' templates read these fields, and those of its columns and name."""

    name: Name
    columns: Columns
    comment: str
    data_url: str
    manifests_url: str
    folders: Collection[str]
    view: bool
    engines: tuple[str, ...]
    volumes: Mapping[str, tuple[int, int | None, int]] | None = None
    """The files, the rows and the bytes of each folder, where they are known."""

    @property
    def table(self) -> Name:
        """The symlink table: the name itself, unless a view takes that."""
        return self.name.suffixed(PHYSICAL) if self.view else self.name


class IcebergRelation(Struct, frozen=True, kw_only=True):
    """An Iceberg table on our metadata. URLs are as the engines see them. Users' templates read these fields."""

    name: Name
    columns: Columns
    comment: str
    data_url: str
    location: str
    metadata_file: str
    """Its name, in the folder `metadata` of the location."""
    engines: tuple[str, ...]

    @property
    def metadata_url(self) -> str:
        return f"{self.location}/metadata/{self.metadata_file}"


def metadata_file(number: int) -> str:
    """As a reader of `version-hint.text` expects."""
    return f"v{number}.metadata.json"


def number_of_metadata_file(name: str) -> int | None:
    """None unless we would give a file this name."""
    match = re.fullmatch(r"v([1-9][0-9]{0,17})\.metadata\.json", name)
    return int(match[1]) if match else None
