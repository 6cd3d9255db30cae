"""Parse options' values from the forms in which people type them. A `TypeError` names the type that was expected."""

import math
import os
import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import unquote

from msgspec import Struct

from bridge.errors import UsageError, did_you_mean
from bridge.storage.location import Location, locate, split_url

ENGINE_NAMES = ("athena", "duckdb", "presto", "redshift", "snowflake", "spark", "trino")
FORMAT_NAMES = ("symlink", "iceberg")
_STATISTICS_SOURCES = ("log", "footers", "none")
_MOST_DIGITS = 40
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_UNITS = r"ms|s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?"


class Name(Struct, frozen=True, kw_only=True):
    """A name identifies a table in a catalog."""

    database: str
    table: str

    def __str__(self) -> str:
        return f"{self.database}.{self.table}"

    @property
    def parts(self) -> tuple[str, str]:
        return self.database, self.table

    def suffixed(self, suffix: str) -> "Name":
        return Name(database=self.database, table=f"{self.table}__{suffix}")


def text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError("text")
    return value


def switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise TypeError("true or false")
    return value


def mapping(value: object) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise TypeError("a table of keys and values")
    return value


def path(value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise TypeError("a path")
    return os.fspath(value)


def location(value: object) -> Location:
    return value if isinstance(value, Location) else locate(path(value))


def table_location(table: object) -> Location:
    """Return a table's root, given a path, a URL or a `DeltaTable`."""
    uri = getattr(table, "table_uri", None)
    if isinstance(uri, str):  # deltalake percent-encodes the URI, and `locate` decodes only a local URI.
        table = uri if uri.startswith(("file:", "/")) else unquote(uri)
    try:
        root = location(table)
    except TypeError:
        raise UsageError(f"A table must be a path, a URL or a DeltaTable, not {type(table).__name__}.") from None
    return root.parent() if root.name() == "_delta_log" else root


def storage_options_of(table: object, root: Location) -> dict[str, Any]:
    """Return the storage options that a `DeltaTable` was opened with, except those that only its own client knows."""
    # deltalake 1.7 has no public way to read them back. A test in tests/lake/test_status.py fails if this is renamed.
    given = getattr(table, "_storage_options", None) or {}
    if not given or root.scheme != "s3":
        return dict(given)
    from bridge.storage.aws import is_aws_setting

    return {key: value for key, value in given.items() if is_aws_setting(key)}


def engine_url(value: object) -> str:
    """Parse a URL as engines see it. The empty string clears what was remembered."""
    url = text(value)
    if not url:
        return ""
    if not split_url(url) and not url.startswith("/"):
        raise UsageError(f"{url!r} is not a URL.", "Give the full URL, such as s3://bucket/table.")
    place = locate(url)
    scheme = url.partition(":")[0].lower() if place.scheme == "s3" else place.scheme  # s3a stays s3a
    return f"{scheme}://{place.host}{place.path}"


def names(value: object) -> tuple[str, ...]:
    """Parse one name or several, in any case. The empty string clears what was remembered."""
    given = [value] if isinstance(value, str) else value
    if not isinstance(given, list | tuple | set):
        raise TypeError("text or a list of it")
    return tuple(sorted({text(name).lower() for name in given if name != ""}))


def engines(value: object) -> tuple[str, ...]:
    chosen = names([part.strip() for name in names(value) for part in name.split(",")])
    for engine in chosen:
        if engine not in ENGINE_NAMES:
            raise UsageError(f"Unknown engine {engine!r}.", did_you_mean(engine, ENGINE_NAMES))
    return chosen


def format_name(value: object) -> str:
    name = text(value).strip().lower()
    if name and name not in FORMAT_NAMES:
        raise UsageError(f"Unknown format {value!r}.", did_you_mean(name, FORMAT_NAMES))
    return name


def table_name(value: object) -> Name:
    parts = text(value).strip().lower().split(".")
    if len(parts) != 2 or not all(parts) or not text(value).isprintable():
        raise UsageError(f"The name {value!r} is not DB.TABLE.", "Write it like lake.events.")
    return Name(database=parts[0], table=parts[1])


def catalog(value: object) -> str:
    scheme, separator, rest = text(value).strip().partition("://")
    address = f"{scheme.lower()}{separator}{rest.rstrip('/')}"
    if not re.fullmatch(r"|glue|thrift://(\[[\w:]+\]|[\w.-]+)(:\d+)?|snowflake://[\w.-]+", address):
        remedy = "Use glue, thrift://HOST:PORT or snowflake://CONNECTION."
        raise UsageError("The catalog is not one that we know.", remedy)
    return address


def account_id(value: object) -> str:
    """Parse an AWS account id, and restore the leading zeros that it loses if it is typed as a number."""
    return f"{value:012}" if isinstance(value, int) else text(value)


def duration(value: object) -> float:
    """Return seconds, given a number of seconds, a timedelta, or text such as `90s`, `12h` or `7 days`."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float) and 0 <= value < math.inf:  # As text, it could be 9.2e+18.
        return value
    typed = str(value)
    match = re.fullmatch(rf"(\d*\.?\d+)\s*({_UNITS})?", typed.strip().lower())
    if not match or len(match[1]) > _MOST_DIGITS:
        raise UsageError(f"{typed!r} is not a duration.", "Write it like 30s, 15m, 12h or 7d.")
    unit = match[2] or "s"
    return float(match[1]) * _SECONDS[unit if unit == "ms" else unit[0]]


def retention(value: object) -> float | None:
    """Parse a duration. The empty string clears what was remembered."""
    return None if value == "" else duration(value)


def statistics_source(value: object) -> str:
    """Parse where Iceberg's statistics come from. The empty string goes back to the default."""
    source = text(value).strip().lower() or "log"
    if source not in _STATISTICS_SOURCES:
        raise UsageError(f"Unknown source of statistics {value!r}.", did_you_mean(source, _STATISTICS_SOURCES))
    return source


def snapshot_limit(value: object) -> int | None:
    """Parse a number of snapshots. The empty string clears what was remembered."""
    typed = str(value).strip()
    if not typed:
        return None
    if not re.fullmatch(r"[0-9]{1,9}|[0-9]{1,3}([,_][0-9]{3}){1,2}", typed) or not typed.strip("0,_"):
        raise UsageError(f"{typed!r} is not a number of snapshots.", "Give a whole number from 1 up, such as 1000.")
    return int(typed.replace(",", ""))


def version(value: object) -> int:
    if not re.fullmatch(r"[0-9]+", str(value)):
        raise UsageError(f"The version {value!r} is not a whole number from 0 up.", "`history` lists the versions.")
    return int(str(value))


def timestamp(value: object) -> datetime:
    typed = str(value).strip().upper().removesuffix("UTC").strip()
    if parts := re.match(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)\b(.*)", typed):
        typed = f"{parts[1]}-{parts[2]:0>2}-{parts[3]:0>2}{parts[4]}"
    try:
        moment = datetime.fromisoformat(typed)
    except ValueError:
        remedy = "Put the year first, like 2026-03-01 14:30 (UTC, or add an offset)."
        raise UsageError(f"The timestamp {value!r} is unclear.", remedy) from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
