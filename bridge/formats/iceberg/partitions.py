"""Turn Delta's partitions into Iceberg's identity partitions."""

import re
import struct
import threading
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct

from bridge.delta.actions import PartitionValues
from bridge.delta.schema import Field
from bridge.engines.partitions import PartitionFolders
from bridge.errors import Refused
from bridge.formats.iceberg import avro
from bridge.formats.iceberg.values import Value, as_avro, avro_type, parse_value

Partition = tuple[Value | None, ...]
Ranges = list[list[Any]]
"""Gives for each partition column whether any value is null, and the lowest and the highest other value."""


class PartitionColumn(Struct, frozen=True, kw_only=True):
    field: Field
    source_id: int
    type: str
    """Names the column's Iceberg type."""


class Partitions:
    """Numbers the partitions that a plan meets. It is safe to use from several threads."""

    def __init__(self, columns: Sequence[PartitionColumn], folders: PartitionFolders) -> None:
        self.columns = columns
        self._folders = folders
        self._numbers: dict[tuple[str | None, ...], int] = {}
        self._mutex = threading.Lock()
        self.values: list[Partition] = []
        self.encoded: list[bytes] = []
        """Holds each partition as a manifest encodes it."""
        self.names: list[str] = []
        """Names each partition in messages."""

    def number_of(self, partition_values: PartitionValues) -> int:
        """Return a partition's number. Refuses a value that does not have its column's type."""
        texts = tuple(partition_values.get(column.field.physical.lower()) for column in self.columns)
        with self._mutex:
            if texts not in self._numbers:
                values = tuple(map(self._parse, self.columns, texts))
                self._numbers[texts] = len(self.values)
                self.values.append(values)
                self.encoded.append(b"".join(map(_encode, self.columns, values)))
                self.names.append("/".join(f"{c.field.name}={t}" for c, t in zip(self.columns, texts, strict=True)))
            return self._numbers[texts]

    def ranges(self, numbers: Iterable[int], others: Iterable[Ranges | None]) -> Ranges | None:
        """Return ranges that cover these partitions and the other ranges, or None, which rules nothing out."""
        partitions = [self.values[number] for number in numbers]
        known = []
        for other in others:
            if other is None:
                return None
            known.append(other)
        ranges = []
        for position, column in enumerate(self.columns):
            if column.type in ("float", "double"):  # Readers differ on NaN and on the two zeros.
                return None
            values: list[Any] = [partition[position] for partition in partitions]
            has_null = None in values or any(other[position][0] for other in known)
            values += [bound for other in known for bound in other[position][1:]]
            values = [value for value in values if value is not None]
            ranges.append([has_null, min(values, default=None), max(values, default=None)])
        return ranges

    def avro_record(self, field_ids: Sequence[int]) -> Any:
        fields = []
        for column, number in zip(self.columns, field_ids, strict=True):
            name = re.sub(r"(?a)^(?=\d)|\W", lambda odd: f"_x{ord(odd[0]):X}" if odd[0] else "_", column.field.name)
            fields.append(avro.field(name, number, avro_type(column.type, f"fixed_{number}"), is_optional=True))
        return avro.record("r102", *fields)

    def _parse(self, column: PartitionColumn, text: str | None) -> Value | None:
        if text is None:
            return None
        try:
            return parse_value(column.type, self._folders.checked(column.field, text))
        except (OverflowError, struct.error):
            raise Refused(
                f"The partition column {column.field.name!r} holds {text[:80]!r}, which is out of Iceberg's range.",
                f"Change that value in the table, or pass --skip-column {column.field.name}.",
                code="partition_value",
            ) from None


def _encode(column: PartitionColumn, value: Value | None) -> bytes:
    return avro.optional(None if value is None else as_avro(column.type, value))
