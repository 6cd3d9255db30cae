"""Convert from Spark's legacy calendar, which is Julian before 15 October 1582. Engines read all days as Gregorian.

Spark 2 writes that calendar, and so do later releases in LEGACY mode. Before 1900, its timestamps also use the standard
offset of the writer's zone, where today's rules use local mean time.
"""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta, tzinfo

from bridge.delta.epoch import EPOCH, MICROSECONDS_A_DAY

FIRST_GREGORIAN_DAY = -141_427
"""This is 15 October 1582, in days since 1970."""
_FIRST_DAY_OF_1900 = -25_567
_UTC_NAMES = ("UTC", "Z", "GMT", "Etc/UTC", "Etc/GMT", "+00:00")


def is_legacy(properties: Mapping[str, str], *, int96: bool) -> bool:
    """Tell from a file's key-value metadata whether it uses the legacy calendar, as Spark does."""
    if ("org.apache.spark.legacyINT96" if int96 else "org.apache.spark.legacyDateTime") in properties:
        return True
    version = properties.get("org.apache.spark.version")
    return version is not None and version < ("3.1.0" if int96 else "3.0.0")


def first_safe_day(delta_type: str, properties: Mapping[str, str]) -> int:
    """Return the day from which a value of this type is the same in both calendars."""
    in_utc = properties.get("org.apache.spark.timeZone") in _UTC_NAMES
    return FIRST_GREGORIAN_DAY if delta_type == "date" or in_utc else _FIRST_DAY_OF_1900


def writers_zone(properties: Mapping[str, str]) -> tzinfo:
    """Return the writer's zone. UTC stands in for none, and for a fixed offset, which is the same in both calendars."""
    from zoneinfo import ZoneInfo, available_timezones

    name = properties.get("org.apache.spark.timeZone", "")
    return ZoneInfo(name) if name in available_timezones() else UTC


def rebase_day(day: int) -> int:
    """Return the Gregorian day with the year, month and day that `day` has in the legacy calendar."""
    if day >= FIRST_GREGORIAN_DAY:
        return day
    # Count Julian years from 1 March of the year 0, so that a leap day is the last of its year.
    year = (4 * (day + 719_470) + 3) // 1461
    return day + 2 - year // 100 + year // 400


def rebase_microseconds(moment: int, zone: tzinfo) -> int:
    if moment >= _FIRST_DAY_OF_1900 * MICROSECONDS_A_DAY:
        return moment
    today = datetime(2020, 1, 1, tzinfo=zone)
    standard_offset = (today.utcoffset() or timedelta()) - (today.dst() or timedelta())
    day, time = divmod(moment + standard_offset // timedelta(microseconds=1), MICROSECONDS_A_DAY)
    day = rebase_day(day)
    wall_clock = EPOCH + timedelta(days=max(day, 2 * FIRST_GREGORIAN_DAY), microseconds=time)
    offset = wall_clock.replace(tzinfo=zone).utcoffset() or timedelta()
    return day * MICROSECONDS_A_DAY + time - offset // timedelta(microseconds=1)
