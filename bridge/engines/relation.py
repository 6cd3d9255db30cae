"""An external table, in terms that suit every catalog and every template."""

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
    """The name of the file at `metadata_url`."""
    metadata_url: str
    engines: tuple[str, ...]
