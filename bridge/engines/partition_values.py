"""Write a partition value so that engines parse it as its column's type.

Trino and Presto were seen to take the forms here. A value that is already in one of them is left as it is.
"""

import re
from datetime import UTC, date, datetime
from urllib.parse import unquote

from bridge.delta.epoch import day_number
from bridge.delta.schema import decimal_size

_DAYS_IN_400_YEARS = 146_097
_INTEGER_BITS = {"byte": 8, "short": 16, "integer": 32, "long": 64}
_NOT_FINITE = {"inf": "Infinity", "infinity": "Infinity", "-inf": "-Infinity", "-infinity": "-Infinity", "nan": "NaN"}
_NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,4})?"
_DAY = r"([+-]?[0-9]{1,7})-([0-9]{1,2})-([0-9]{1,2})"
_TIME = r"([0-9]{1,2}):([0-9]{1,2})(?::([0-9]{1,2})(\.[0-9]{1,9})?)?"
_TIMESTAMP = rf"(?P<day>{_DAY})(?:[T ](?P<time>{_TIME}) ?(?P<zone>Z|UTC|[+-][0-9]{{2}}:?[0-9]{{2}})?)?"


def canonical_value(delta_type: object, value: str) -> str | None:
    """Return a value in a form that engines parse, or None if it is no value of that type."""
    if delta_type in _INTEGER_BITS:
        limit = 2 ** (_INTEGER_BITS[str(delta_type)] - 1)
        return value if re.fullmatch(r"[+-]?[0-9]{1,40}", value) and -limit <= int(value) < limit else None
    if delta_type in ("float", "double"):
        return value if re.fullmatch(_NUMBER, value) else _NOT_FINITE.get(value.lower().removeprefix("+"))
    if delta_type == "boolean":
        return value if value.lower() in ("true", "false") else None
    if delta_type == "date":
        return value if _is_day(value) else None
    if delta_type in ("timestamp", "timestamp_ntz"):
        return _canonical_timestamp(unquote(value))  # Some releases of deltalake percent-encoded timestamps.
    if isinstance(delta_type, str) and delta_type.startswith("decimal("):
        return value if _is_decimal(value, delta_type) else None
    return value


def typed_value(delta_type: str, canonical: str) -> bool | int | float | str:
    """Parse a canonical value. Dates count days, timestamps microseconds, and decimals their last digit."""
    if delta_type in _INTEGER_BITS:
        return int(canonical)
    if delta_type in ("float", "double"):
        return float(canonical)
    if delta_type == "boolean":
        return canonical.lower() == "true"
    if delta_type == "date":
        return _days(canonical)
    if delta_type.startswith("timestamp"):
        day, _, time = canonical.partition(" ")
        clock, _, fraction = time.partition(".")
        seconds = sum(int(part or 0) * unit for part, unit in zip(clock.split(":"), (3600, 60, 1), strict=False))
        return (_days(day) * 86_400 + seconds) * 1_000_000 + int(fraction[:6].ljust(6, "0"))
    if delta_type.startswith("decimal("):
        from fractions import Fraction

        return int(Fraction(canonical) * 10 ** decimal_size(delta_type)[1])
    return canonical


def is_finer_than_milliseconds(timestamp: str) -> bool:
    return bool(timestamp.partition(".")[2][3:].strip("0"))


def _days(canonical: str) -> int:
    year, month, day = map(int, canonical.rsplit("-", 2))
    cycles, year = divmod(year - 2000, 400)  # Python's years end at 9999, and the calendar repeats.
    return day_number(date(2000 + year, month, day)) + cycles * _DAYS_IN_400_YEARS


def _is_day(text: str) -> bool:
    parts = re.fullmatch(_DAY, text)
    if not parts:
        return False
    try:
        date(2000 + int(parts[1]) % 400, int(parts[2]), int(parts[3]))  # The calendar repeats every 400 years.
    except ValueError:
        return False
    return True


def _canonical_timestamp(value: str) -> str | None:
    """Return a timestamp in UTC like `2021-01-01 01:01:01`, or None if invalid. Engines take no `T` and no zone."""
    parts = re.fullmatch(_TIMESTAMP, value)
    if not parts or not _is_day(parts["day"]):
        return None
    if not parts["time"]:
        return value
    clock, dot, fraction = parts["time"].partition(".")
    if any(int(number) >= limit for number, limit in zip(clock.split(":"), (24, 60, 60), strict=False)):
        return None
    if parts["zone"] in (None, "Z", "UTC"):
        return f"{parts['day']} {parts['time']}"
    try:
        moment = datetime.fromisoformat(f"{parts['day']}T{clock}{parts['zone']}").astimezone(UTC)
    except (OverflowError, ValueError):
        return None
    return f"{moment.replace(tzinfo=None).isoformat(' ')}{dot}{fraction}"


def _is_decimal(value: str, delta_type: str) -> bool:
    from fractions import Fraction

    if len(value) > 100 or not re.fullmatch(_NUMBER, value):
        return False
    precision, scale = decimal_size(delta_type)
    unscaled = Fraction(value) * 10**scale
    return bool(unscaled.denominator == 1 and abs(unscaled) < 10**precision)
