"""Turn Delta's partitions into Iceberg's identity partitions."""

import math
import re
import struct
import threading
from collections.abc import Collection, Sequence
from typing import Any

from msgspec import Struct

from bridge.delta.actions import PartitionValues
from bridge.delta.schema import Field
from bridge.engines.iceberg_profiles import ICEBERG_ENGINES
from bridge.engines.partitions import PartitionFolders
from bridge.engines.profiles import Engine
from bridge.errors import Notice, Refused
from bridge.formats.iceberg import avro
from bridge.formats.iceberg.values import Value, as_avro, avro_type, from_avro, parse_value

Partition = tuple[Value | None, ...]
Ranges = list[list[Any]]
"""Gives for each partition column whether any value is null, and the lowest and the highest other value."""


class PartitionColumn(Struct, frozen=True, kw_only=True):
    field: Field
    source_id: int
    type: str
    """Names the column's Iceberg type."""

    @property
    def is_float(self) -> bool:
        return self.type in ("float", "double")

    @property
    def avro_name(self) -> str:
        """Return the column's name in a manifest, escaped as Iceberg's library escapes it."""
        return re.sub(r"(?a)^(?=\d)|\W", lambda odd: f"_x{ord(odd[0]):X}" if odd[0] else "_", self.field.name)


class Partitions:
    """Numbers the partitions that a plan meets. It is safe to use from several threads."""

    def __init__(
        self,
        columns: Sequence[PartitionColumn],
        folders: PartitionFolders,
        engines: Sequence[Engine],
        warns_of_others: bool,
    ) -> None:
        """`engines` holds only the engines that are named."""
        by_avro_name: dict[str, PartitionColumn] = {}
        for column in columns:
            first = by_avro_name.setdefault(column.avro_name, column)
            if first is not column:
                raise Refused(
                    f"The partition columns {first.field.name!r} and {column.field.name!r}"
                    " would get the same name in Iceberg's manifests.",
                    "Leave one out with --skip-column, or rename it in the table.",
                    code="unsupported_column",
                )
        self.columns = columns
        self._folders, self._engines = folders, engines
        self._others = [ICEBERG_ENGINES[name] for name in ("trino", "spark", "duckdb") if warns_of_others]
        self.warnings: dict[str, Notice] = {}
        """Holds at most one warning for each column, by its name."""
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

    def decode(self, decoder: avro.Decoder) -> Partition:
        """Read a partition from a manifest's entry."""
        return tuple(from_avro(column.type, decoder) if decoder.long() else None for column in self.columns)

    def ranges(self, partitions: Collection[Partition]) -> Ranges:
        """Return the narrowest ranges that cover these partitions. A wider one could hold a value that was erased."""
        ranges: Ranges = []
        for position, column in enumerate(self.columns):
            if column.is_float:  # Readers differ on NaN and on the two zeros, so this range rules nothing out.
                ranges.append([True, -math.inf, math.inf])
                continue
            values: list[Any] = [partition[position] for partition in partitions]
            has_null = None in values
            values = [value for value in values if value is not None]
            ranges.append([has_null, min(values, default=None), max(values, default=None)])
        return ranges

    def avro_record(self, field_ids: Sequence[int]) -> Any:
        fields = [
            avro.field(column.avro_name, number, avro_type(column.type, f"fixed_{number}"), is_optional=True)
            for column, number in zip(self.columns, field_ids, strict=True)
        ]
        return avro.record("r102", *fields)

    def _parse(self, column: PartitionColumn, text: str | None) -> Value | None:
        if text is None:
            return None
        try:
            value = parse_value(column.type, self._folders.checked(column.field, text))
        except (OverflowError, struct.error):
            raise Refused(
                f"The partition column {column.field.name!r} holds {text[:80]!r}, which is out of Iceberg's range.",
                f"Change that value in the table, or pass --skip-column {column.field.name}.",
                code="partition_value",
            ) from None
        if isinstance(value, float):
            self._check_float(column.field.name, text, value)
        return value

    def _check_float(self, name: str, text: str, value: float) -> None:
        """Refuse a value that a named engine misreads. Warn of one that only another reader misreads."""
        for engine in (*self._engines, *self._others):
            if fault := engine.misread_partition_floats.get(repr(value)):
                finding = f"The partition column {name!r} holds {text[:80]!r}, which {engine.title} {fault}."
                if engine in self._engines:
                    remedy = f"Change that value in the table, or pass --skip-column {name}."
                    raise Refused(finding, remedy, code="partition_value")
                self.warnings[name] = Notice(code="engine_limit", text=finding)


def _encode(column: PartitionColumn, value: Value | None) -> bytes:
    return avro.optional(None if value is None else as_avro(column.type, value))
