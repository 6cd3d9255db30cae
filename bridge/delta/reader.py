"""Read a version of a table: as a snapshot, or as the changes since an earlier version."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import Any

from bridge.delta.log import LAST_CHECKPOINT, DeltaLog
from bridge.delta.log_segment import (
    LOG,
    DamagedCheckpoint,
    LogListing,
    LogPosition,
    LogSegment,
)
from bridge.delta.replay import replay_commits
from bridge.delta.table_configuration import TableConfiguration, parse_configuration
from bridge.delta.update import Changes, NeedsSnapshot, Snapshot
from bridge.errors import RESTORE, LogError, Malformed, Notice, Refused, UsageError
from bridge.storage.store import FileInfo, Store

logger = logging.getLogger(__name__)


class LastCheckpoint:
    """Holds the hints in `_last_checkpoint`. That file may be missing, stale or damaged, and then there are none."""

    def __init__(self, fields: Any = None) -> None:
        self._fields = fields if isinstance(fields, dict) else {}
        self.version = self._number("version") or 0

    def counts_for(self, checkpoint: Sequence[FileInfo], *, trust_rows: bool) -> tuple[int | None, int | None]:
        """Return how many files and how many rows a checkpoint should have, where that is known."""
        version = self._number("version")
        if version is None or not checkpoint[0].key.startswith(f"{LOG}/{version:020}."):
            return None, None
        rows = self._number("size")
        # Early releases of delta-rs put the bytes in `size`. A version can also have checkpoints of several forms.
        is_other = rows == sum(part.size for part in checkpoint) or (self._number("parts") or 1) != len(checkpoint)
        return self._number("numOfAddFiles"), rows if trust_rows and not is_other else None

    def _number(self, key: str) -> int | None:
        value = self._fields.get(key)
        return value if type(value) is int and 0 <= value < 2**63 else None


def read_last_checkpoint(store: Store) -> LastCheckpoint:
    blob = store.read(LAST_CHECKPOINT)
    try:
        return LastCheckpoint(json.loads(blob.data) if blob else None)
    except (RecursionError, ValueError):
        return LastCheckpoint()


class LogReader:
    """Reads the log for one plan, and remembers which checkpoints it has found damaged."""

    def __init__(self, log: DeltaLog, *, with_statistics: bool = False) -> None:
        self._log, self._store = log, log.store
        self._with_statistics = with_statistics
        self._damaged: dict[str, DamagedCheckpoint] = {}
        self._doubted: dict[str, DamagedCheckpoint] = {}
        self._last_checkpoint = LastCheckpoint()

    @property
    def warnings(self) -> list[Notice]:
        """Return a warning for each checkpoint that was passed over, or was used in spite of a doubt."""
        passed_over = [f"{damage.cause} Older files of the log stood in for it." for damage in self._damaged.values()]
        doubted = [f"{doubt.cause} It was used, since some writers miscount." for doubt in self._doubted.values()]
        warnings = [Notice(code="checkpoint_passed_over", text=text) for text in passed_over]
        return warnings + [Notice(code="checkpoint_doubted", text=text) for text in doubted]

    def changes_since(self, base: LogPosition, base_configuration: TableConfiguration) -> Changes:
        """Read what has changed since `base`. This costs one listing, and one read for each new commit."""
        listing = self._log.listing(base.version)
        if not listing.holds(base):
            raise NeedsSnapshot(f"commit {base.version}, the last one published, was cleaned away or replaced")
        commits = listing.commits_between(base.version, listing.latest)
        if commits is None:
            raise NeedsSnapshot(f"commits after version {base.version} are gone")
        logger.debug("Reading %d commits of %s after version %d", len(commits), self._store.root, base.version)
        try:
            return self._read_changes(listing, base, base_configuration, commits, self._with_statistics)
        except (LogError, Refused) as error:
            if any(version > base.version for version in listing.checkpoints):
                raise NeedsSnapshot(
                    f"a checkpoint may spare us a commit that we cannot read ({error.cause})"
                ) from error
            raise

    def snapshot(self, version: int | None = None, timestamp: datetime | None = None) -> Snapshot:
        """Read the latest snapshot, or the one at a given version or time.

        Damage to its checkpoint may show only when its files are read. Then call `pass_over`, and ask again.
        """
        for position, segment in self._segments(version, timestamp):
            if segment.checkpoint and segment.checkpoint[0].key in self._damaged:
                continue
            try:
                return self._read_segment(position, segment, self._with_statistics)
            except DamagedCheckpoint as damage:
                self.pass_over(damage)
        for key, doubt in self._damaged.items():
            if doubt.is_doubt:  # Nothing can stand in for this checkpoint, and some writers miscount.
                self._doubted[key] = self._damaged.pop(key)
                return self.snapshot(version, timestamp)
        raise next(iter(self._damaged.values()))

    def pass_over(self, damage: DamagedCheckpoint) -> None:
        """Build later snapshots without this checkpoint."""
        logger.info("Falling back to older files of the log. %s", damage.cause)
        self._damaged[damage.checkpoint] = damage

    def _read_changes(
        self,
        listing: LogListing,
        base: LogPosition,
        base_configuration: TableConfiguration,
        commits: Sequence[FileInfo],
        with_statistics: bool,
    ) -> Changes:
        replay = replay_commits(self._store, commits, with_statistics)
        configuration = base_configuration
        if replay.protocol or replay.metadata:
            with _naming(commits):
                configuration = parse_configuration(
                    replay.protocol or base_configuration.protocol, replay.metadata or base_configuration.metadata
                )
        if configuration.declares_mapping and not (base_configuration.declares_mapping or replay.metadata):
            raise NeedsSnapshot("the protocol now declares column mapping, which earlier metadata may have set")
        return Changes(
            position=listing.position(listing.latest),
            configuration=configuration,
            base_configuration=base_configuration,
            base_time=listing.file_of(base.version).modified,
            replay=replay,
            with_statistics=partial(self._read_changes, listing, base, base_configuration, commits, True),
        )

    def _read_segment(self, position: LogPosition, segment: LogSegment, with_statistics: bool) -> Snapshot:
        start = segment.checkpoint[0].key if segment.checkpoint else "no checkpoint"
        logger.debug(
            "Reading version %d of %s: %s, %d commits", position.version, self._store.root, start, len(segment.commits)
        )
        replay = replay_commits(self._store, segment.commits, with_statistics)
        protocol, metadata = replay.protocol, replay.metadata
        checkpoint = None
        if segment.checkpoint:
            from bridge.delta.checkpoint import Checkpoint

            counts = self._last_checkpoint.counts_for(segment.checkpoint, trust_rows=start not in self._doubted)
            checkpoint = Checkpoint(self._store, segment.checkpoint, counts)
            protocol = protocol or checkpoint.find("protocol")
            metadata = metadata or checkpoint.find("metaData")
        try:
            with _naming([*segment.checkpoint[:1], *segment.commits]):
                configuration = parse_configuration(protocol, metadata)
        except LogError as error:
            if protocol and metadata and not (replay.protocol or replay.metadata):
                raise DamagedCheckpoint.of(start, start, str(error.__cause__ or error.cause)) from error
            raise
        return Snapshot(
            position=position,
            configuration=configuration,
            checkpoint=checkpoint,
            replay=replay,
            has_statistics=with_statistics,
            with_statistics=partial(self._read_segment, position, segment, True),
        )

    def _segments(self, version: int | None, timestamp: datetime | None) -> Iterator[tuple[LogPosition, LogSegment]]:
        """Yield every way to build the snapshot, cheapest first. Raises if there is none."""
        pinned = version is not None or timestamp is not None
        found_any = False
        self._last_checkpoint = read_last_checkpoint(self._store)
        if self._last_checkpoint.version and not pinned:
            listing = self._log.listing(self._last_checkpoint.version)
            for segment in listing.segments(listing.latest):
                found_any = True
                yield listing.position(listing.latest), segment

        listing = self._log.full_listing()
        version = self._resolve(listing, version, timestamp)
        for segment in listing.segments(version):
            found_any = True
            yield listing.position(version), segment
        if found_any:
            return
        if pinned:
            raise Refused(
                f"The log no longer holds version {version}.",
                "`history` lists the commits that remain.",
                code="version_gone",
            )
        raise listing.gap(version)

    def _resolve(self, listing: LogListing, version: int | None, timestamp: datetime | None) -> int:
        if timestamp is not None:
            from bridge.delta.history import version_at

            return version_at(self._log, listing, timestamp)
        if version is None:
            return listing.latest
        if version > listing.latest:
            raise UsageError(f"The table has no version {version}.", f"Its latest is {listing.latest}.")
        return version


@contextmanager
def _naming(files: Sequence[FileInfo]) -> Iterator[None]:
    """Turn a fault in the table's protocol or metadata into an error that names the files they come from."""
    try:
        yield
    except Malformed as error:
        place = files[0].key if len(files) == 1 else f"{files[0].key} to {files[-1].key}"
        raise LogError(f"The log is damaged in {place}: {error}.", RESTORE) from error
