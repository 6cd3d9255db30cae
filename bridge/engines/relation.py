"""A relation describes an external table in terms that suit every catalog and every template."""

from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct

from bridge.config.parsers import Name
from bridge.delta.schema import decimal_size
from bridge.engines.columns import Columns
from bridge.engines.iceberg_profiles import ICEBERG_ENGINES

SERDE = "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe"
INPUT_FORMAT = "org.apache.hadoop.hive.ql.io.SymlinkTextInputFormat"
OUTPUT_FORMAT = "org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat"

PHYSICAL = "physical"
"""The external table behind a `view` has this suffix."""


class Relation(Struct, frozen=True, kw_only=True):
    """This describes a symlink table, by the URLs that engines see. Users' templates read these and nested fields."""

    name: Name
    columns: Columns
    comment: str
    data_url: str
    manifests_url: str
    folders: Collection[str]
    view: bool
    engines: tuple[str, ...]
    volumes: Mapping[str, tuple[int, int | None, int]] | None = None
    """These are each folder's statistics, where known: its files, its rows and its bytes."""

    @property
    def table(self) -> Name:
        """Return the symlink table's name, which is `name` unless a view takes that."""
        return self.name.suffixed(PHYSICAL) if self.view else self.name


class IcebergRelation(Struct, frozen=True, kw_only=True):
    """This describes an Iceberg table, by the URLs that engines see. Users' templates read these fields."""

    name: Name
    columns: Columns
    comment: str
    data_url: str
    location: str
    metadata_file: str
    """This is the name of the file at `metadata_url`."""
    metadata_url: str
    engines: tuple[str, ...]


def has_zoneless_timestamps(engines: Iterable[str]) -> bool:
    """Tell whether an Iceberg table that is published for these engines declares Delta's `timestamp` with no zone."""
    return any(ICEBERG_ENGINES[name].wants_zoneless_timestamps for name in engines)


def is_promotion(old: str, new: str) -> bool:
    """Tell whether Iceberg's specification lets a field go from one of its types to another."""
    if old.startswith("decimal(") and new.startswith("decimal("):
        (old_digits, old_scale), (digits, scale) = decimal_size(old), decimal_size(new)
        return scale == old_scale and digits >= old_digits
    return old == new or (old, new) in (("int", "long"), ("float", "double"))
