"""Parse and check a table's protocol and metadata."""

import json
from collections.abc import Container

from msgspec import Struct
from msgspec.structs import replace

from bridge.delta.actions import Action
from bridge.delta.schema import Field, parse_schema, void_fields
from bridge.errors import Malformed, Refused

_READER_FEATURES = {
    "columnMapping", "deletionVectors", "timestampNtz", "typeWidening", "typeWidening-preview", "v2Checkpoint",
    "vacuumProtocolCheck", "variantShredding", "variantShredding-preview", "variantType", "variantType-preview",
    "geospatial",
}  # fmt: skip
_CATALOG_FEATURES = {
    "catalogManaged", "catalogOwned", "catalogOwned-preview", "coordinatedCommits-preview", "managedCommit-preview",
}  # fmt: skip


class TableConfiguration(Struct, frozen=True, kw_only=True):
    """Describes a table, apart from its files. Its protocol is one that we can read."""

    id: str
    description: str
    fields: tuple[Field, ...]
    partition_fields: tuple[Field, ...]
    mapping: str
    """Gives the mode of column mapping: `none`, `name` or `id`."""
    declares_mapping: bool
    """Says whether the protocol allows column mapping. If it does not, the mode in the metadata means nothing."""
    void_fields: tuple[str, ...]
    """Names the columns of the type void. No file holds them, so they are not among `fields`."""
    protocol: Action
    metadata: Action
    """This and `protocol` keep just enough to parse again, in one form whether from a commit or a checkpoint."""

    @property
    def data_fields(self) -> tuple[Field, ...]:
        partition_names = {field.name for field in self.partition_fields}
        return tuple(field for field in self.fields if field.name not in partition_names)

    def without(self, columns: Container[str]) -> "TableConfiguration":
        """Leave out the columns with these names, which are in lower case."""
        fields = tuple(field for field in self.fields if field.name.lower() not in columns)
        partition_fields = tuple(field for field in self.partition_fields if field.name.lower() not in columns)
        return replace(self, fields=fields, partition_fields=partition_fields)


def parse_configuration(protocol: Action | None, metadata: Action | None) -> TableConfiguration:
    """Parse the two actions. Raises `Malformed`, so that the caller can name the damaged file."""
    if protocol is None or metadata is None:
        raise Malformed(f"it has no {'protocol' if protocol is None else 'metaData'} action")
    try:
        return _parse(protocol, metadata)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise Malformed(f"the table's protocol or metadata cannot be read ({error!r})") from error


def _parse(protocol: Action, metadata: Action) -> TableConfiguration:
    _check_protocol(protocol)
    declares_mapping = _declares_mapping(protocol)
    mapping = _mapping_mode(metadata) if declares_mapping else "none"
    provider = (metadata.get("format") or {}).get("provider", "parquet")
    if provider.lower() != "parquet":
        raise Refused(
            f"The table's files are {provider}, not Parquet.", "Rewrite the table as Parquet.", code="unknown_protocol"
        )
    fields = parse_schema(metadata["schemaString"], mapped=mapping != "none")
    by_name = {field.name.lower(): field for field in fields}
    partition_columns = list(metadata.get("partitionColumns") or ())

    kept_protocol = {key: protocol.get(key) for key in ("minReaderVersion", "minWriterVersion")}
    for key in ("readerFeatures", "writerFeatures"):
        if protocol.get(key):
            kept_protocol[key] = sorted(protocol[key])
    kept_metadata = {
        "id": metadata["id"],
        "description": metadata.get("description") or None,
        "schemaString": metadata["schemaString"],
        "partitionColumns": partition_columns,
        # Other table properties can hold secrets, and this goes into our state.
        "configuration": {"delta.columnMapping.mode": mapping},
    }
    # This raises if the state cannot hold them.
    json.dumps([kept_protocol, kept_metadata], ensure_ascii=False).encode()
    if len(set(map(str.lower, partition_columns))) < len(partition_columns):
        raise ValueError("a partition column is named twice")
    return TableConfiguration(
        id=str(metadata["id"]),
        description=str(metadata.get("description") or ""),
        fields=fields,
        partition_fields=tuple(by_name[name.lower()] for name in partition_columns),
        mapping=mapping,
        declares_mapping=declares_mapping,
        void_fields=void_fields(metadata["schemaString"]),
        protocol=kept_protocol,
        metadata=kept_metadata,
    )


def _declares_mapping(protocol: Action) -> bool:
    """Tell whether the protocol allows column mapping. Some writers use it but list it only as a writer feature."""
    features = [*(protocol.get("readerFeatures") or ()), *(protocol.get("writerFeatures") or ())]
    return (
        protocol["minReaderVersion"] == 2 or protocol.get("minWriterVersion") in (5, 6) or "columnMapping" in features
    )


def _mapping_mode(metadata: Action) -> str:
    mode: str = dict(metadata.get("configuration") or {}).get("delta.columnMapping.mode") or "none"
    if mode.lower() not in ("none", "name", "id"):
        raise Refused(
            f"The table has the unknown column mapping mode {mode!r}.", "Upgrade Delta Bridge.", code="unknown_protocol"
        )
    return mode.lower()


def _check_protocol(protocol: Action) -> None:
    features = set(protocol.get("readerFeatures") or ())
    if _CATALOG_FEATURES & (features | set(protocol.get("writerFeatures") or ())):
        raise Refused(
            "A catalog manages this table's commits, so its log folder may lack the newest ones.",
            "Read the table through that catalog.",
            code="catalog_managed",
        )
    unknown = [f"reader feature {name!r}" for name in sorted(features - _READER_FEATURES)]
    if protocol["minReaderVersion"] > 3:
        unknown.insert(0, f"reader version {protocol['minReaderVersion']}")
    if unknown:
        raise Refused(
            f"The table needs {' and '.join(unknown)}, which we do not know.",
            "Upgrade Delta Bridge, or drop the feature with the table's writer.",
            code="unknown_protocol",
        )
