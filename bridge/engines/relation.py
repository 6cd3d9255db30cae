"""An external table, in terms that suit every catalog and every template."""

from collections.abc import Collection
from typing import NamedTuple

from bridge.engines.columns import Columns
from bridge.options import Name

SERDE = "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe"
INPUT_FORMAT = "org.apache.hadoop.hive.ql.io.SymlinkTextInputFormat"
OUTPUT_FORMAT = "org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat"

PHYSICAL = "physical"
"""The suffix of the external table behind a `view`."""


class Relation(NamedTuple):
    """URLs are as the engines see them."""

    name: Name
    columns: Columns
    comment: str
    data_url: str
    manifests_url: str
    folders: Collection[str]
    view: bool
    engines: tuple[str, ...]

    @property
    def table(self) -> Name:
        """The symlink table: the name itself, unless a view takes that."""
        return self.name.suffixed(PHYSICAL) if self.view else self.name
