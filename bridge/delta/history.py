"""Find out when each commit was made, and what it did."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from bridge.delta.log import DeltaLog
from bridge.delta.log_segment import LogListing
from bridge.delta.replay import read_commits, replay_commits
from bridge.delta.update import TableUpdate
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
        time = datetime.fromtimestamp(_milliseconds(info, file.modified) / 1000, UTC)
        operation = str(info.get("operation") or "")
        added = sum(line.add is not None for line in lines)
        removed = sum(line.remove is not None for line in lines)
        yield Commit(version=version, time=time, operation=operation, added=added, removed=removed)


def commit_time(log: DeltaLog, update: TableUpdate) -> int:
    """Return when an update's version was committed, in milliseconds."""
    position, replay = update.position, update.replay
    features = update.configuration.protocol.get("writerFeatures") or ()
    if not replay.added_by_commit and any(str(name).startswith("inCommitTimestamp") for name in features):
        # The snapshot came from a checkpoint alone, which does not hold the time.
        commit = log.listing(position.version).commits.get(position.version)
        replay = replay_commits(log.store, [commit] if commit else [])
    return _milliseconds(replay.commit_info, position.written_at)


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


def _milliseconds(commit_info: object, file_time: float) -> int:
    stamp = commit_info.get("inCommitTimestamp") if isinstance(commit_info, dict) else None
    return stamp if isinstance(stamp, int) and 0 <= stamp < _YEAR_10000 else int(file_time * 1000)
