"""Work out which files of the log make up a version."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct

from bridge.errors import RESTORE, LogError
from bridge.storage.store import FileInfo

LOG = "_delta_log"

_COMMIT = re.compile(r"([0-9]{20})\.json")
_CHECKPOINT = re.compile(
    r"([0-9]{20})\.checkpoint\.(?:parquet|([0-9]{10})\.([0-9]{10})\.parquet|[0-9a-fA-F-]{36}\.(?:json|parquet))"
)


class DamagedCheckpoint(LogError):
    """A checkpoint cannot be decoded. An older checkpoint, or the commits themselves, may stand in for it."""

    code = "checkpoint_damaged"
    checkpoint: str
    """Names the checkpoint by the key of its first file."""
    is_doubt = False
    """The only fault is fewer rows than `_last_checkpoint` says, and that file may be the wrong one."""

    @classmethod
    def of(cls, checkpoint: str, damaged_file: str, why: str) -> "DamagedCheckpoint":
        error = cls(f"The checkpoint {damaged_file} is damaged: {why.rstrip('. ')}.", RESTORE)
        error.checkpoint = checkpoint
        return error


class LogPosition(Struct, frozen=True, kw_only=True):
    """Identifies a version. The fingerprint of the commit's file differs if the table was recreated in its place."""

    version: int
    fingerprint: str

    @property
    def written_at(self) -> float:
        """Return the time of the commit's file, in seconds."""
        seconds = self.fingerprint.rpartition("/")[2]
        return float(seconds) if re.fullmatch(r"[0-9]{1,11}(\.[0-9]*)?", seconds) else 0.0


class LogSegment(Struct, frozen=True, kw_only=True):
    """Lists the files that make up one version: a complete checkpoint, if any, and then commits with no gap."""

    checkpoint: tuple[FileInfo, ...]
    commits: tuple[FileInfo, ...]


class LogListing(Struct, frozen=True, kw_only=True):
    """Holds the log's commits and complete checkpoints by version, from some version on."""

    commits: dict[int, FileInfo]
    checkpoints: dict[int, list[tuple[FileInfo, ...]]]
    latest: int
    """This is the highest version that any file names, even a part of a checkpoint. It is -1 if there is none."""

    @classmethod
    def of(cls, files: Iterable[FileInfo]) -> "LogListing":
        commits = {}
        # A version can have several checkpoints. Each is known by its version, its number of parts and its name.
        parts: dict[tuple[int, int, str], dict[int, FileInfo]] = defaultdict(dict)
        for file in files:
            name = file.key.removeprefix(f"{LOG}/")
            if match := _COMMIT.fullmatch(name):
                commits[int(match[1])] = file
            elif match := _CHECKPOINT.fullmatch(name):
                version, part, count = int(match[1]), int(match[2] or 1), int(match[3] or 1)
                parts[version, count, match[3] or name][part] = file
        checkpoints: dict[int, list[tuple[FileInfo, ...]]] = {}
        for (version, count, _), found in parts.items():
            if len(found) == count and all(1 <= part <= count for part in found):
                checkpoints.setdefault(version, []).append(tuple(found.values()))
        latest = max([*commits, *(version for version, _, _ in parts)], default=-1)
        return cls(commits=commits, checkpoints=checkpoints, latest=latest)

    def file_of(self, version: int) -> FileInfo:
        """Return a version's commit, or its checkpoint if the commit was cleaned away."""
        return self.commits.get(version) or self.checkpoints[version][0][0]

    def position(self, version: int) -> LogPosition:
        info = self.file_of(version)
        return LogPosition(version=version, fingerprint=f"{info.tag}/{info.modified}")

    def holds(self, position: LogPosition) -> bool:
        """Tell whether the log still has the very commit that was seen earlier."""
        listed = position.version in self.commits or position.version in self.checkpoints
        return listed and self.position(position.version) == position

    def ends_at(self, position: LogPosition) -> bool:
        """Tell whether that very commit is still the newest."""
        return self.latest == position.version and self.holds(position)

    def commits_between(self, after: int, last: int) -> tuple[FileInfo, ...] | None:
        """Return the commits after version `after` up to version `last`, or None if any is missing."""
        versions = range(after + 1, last + 1)
        if all(version in self.commits for version in versions):
            return tuple(self.commits[version] for version in versions)
        return None

    def segments(self, version: int) -> Iterator[LogSegment]:
        """Yield every way to build a version, cheapest first."""
        for start in sorted((start for start in self.checkpoints if start <= version), reverse=True):
            commits = self.commits_between(start, version)
            if commits is None:
                return
            for checkpoint in self.checkpoints[start]:
                yield LogSegment(checkpoint=checkpoint, commits=commits)
        commits = self.commits_between(-1, version)
        if commits:
            yield LogSegment(checkpoint=(), commits=commits)

    def gap(self, version: int) -> LogError:
        missing = next(v for v in range(version, -1, -1) if v not in self.commits)
        return LogError(
            f"The log has a gap: commit {missing} is missing, and no checkpoint covers it.", RESTORE, code="log_gap"
        )


def commit_key(version: int) -> str:
    return f"{LOG}/{version:020}.json"
