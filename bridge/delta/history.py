"""Find out when each commit was made, and what it did."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from bridge.delta.log import DeltaLog
from bridge.delta.log_segment import LogListing
from bridge.delta.replay import read_commits
from bridge.errors import Refused

_YEAR_10000 = 253_402_300_799_000


@dataclass(frozen=True, kw_only=True)
class Commit:
    version: int
    time: datetime
    """As the protocol says, this is the in-commit timestamp if there is one, and else the time of the file."""
    operation: str
    added: int
    removed: int


def describe_commits(log: DeltaLog, listing: LogListing, versions: Sequence[int]) -> Iterable[Commit]:
    commits = read_commits(log.store, [listing.commits[version] for version in versions])
    for version, (file, pieces) in zip(versions, commits, strict=True):
        lines = [line for piece in pieces for line in piece]
        info = next((line.commit_info for line in reversed(lines) if isinstance(line.commit_info, dict)), {})
        stamp: Any = info.get("inCommitTimestamp")
        is_valid = isinstance(stamp, int) and 0 <= stamp < _YEAR_10000
        milliseconds = stamp if is_valid else int(file.modified * 1000)
        time = datetime.fromtimestamp(milliseconds / 1000, UTC)
        operation = str(info.get("operation") or "")
        added = sum(line.add is not None for line in lines)
        removed = sum(line.remove is not None for line in lines)
        yield Commit(version=version, time=time, operation=operation, added=added, removed=removed)


def version_at(log: DeltaLog, listing: LogListing, moment: datetime) -> int:
    """Return the last version that was committed at or before `moment`.

    A binary search would not do. After a table is copied, the file times of its early commits can be later than the
    in-commit timestamps of the commits that follow.
    """
    for commit in describe_commits(log, listing, sorted(listing.commits, reverse=True)):
        if commit.time <= moment:
            if commit.version != listing.latest and commit.version + 1 not in listing.commits:
                break
            return commit.version
    raise Refused(
        f"The log does not reach back to {moment.isoformat()}.",
        "`history` lists the commits that remain.",
        code="version_gone",
    )
