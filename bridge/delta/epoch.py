"""Turn dates and times into numbers, counted from the start of 1970 as Parquet and Iceberg count them."""

from datetime import UTC, date, datetime

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECONDS_A_DAY = 86_400_000_000


def day_number(day: date) -> int:
    return (day - EPOCH.date()).days


def parse_microseconds(text: str) -> int:
    """Parse an ISO 8601 time, which is in UTC if it has no offset."""
    moment = datetime.fromisoformat(text)
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // datetime.resolution
