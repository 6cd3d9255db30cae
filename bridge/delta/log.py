"""Find out which commits a table has."""

import re
from collections.abc import Mapping
from typing import Any

from bridge.delta.log_segment import LOG, LogListing, LogPosition, commit_key
from bridge.errors import LogError
from bridge.storage.location import Location
from bridge.storage.registry import open_store
from bridge.storage.store import FileInfo, Store

LAST_CHECKPOINT = f"{LOG}/_last_checkpoint"

_COMMIT_PATH = re.compile(rf"(.*)/{LOG}/([0-9]{{20}})\.json", re.DOTALL)


class DeltaLog:
    """Answers every question about a table's versions. Nothing else lists or probes `_delta_log`.

    For a table whose commits a catalog ratifies, this class would add those commits to its answers.
    """

    def __init__(self, store: Store) -> None:
        self.store = store

    @classmethod
    def open(cls, table: Location, storage_options: Mapping[str, Any]) -> "DeltaLog":
        return cls(open_store(table, storage_options))

    def listing(self, start: int = 0) -> LogListing:
        """List the commits and checkpoints from version `start` on."""
        # ":" sorts after the digits, so the listing stops before `_sidecars` and `_staged_commits`.
        return LogListing.of(self.store.files(LOG, after=f"{start:020d}", before=":"))

    def full_listing(self) -> LogListing:
        """List every commit and checkpoint. Raises unless the folder is a Delta table."""
        listing = self.listing()
        if listing.latest < 0:
            raise self._no_table()
        return listing

    def latest(self, start: int = 0) -> int:
        """Return the newest version. The answer is cheaper if that is `start` or later."""
        latest = self.listing(start).latest
        return latest if latest >= 0 else self.full_listing().latest

    def exists(self) -> bool:
        return bool(self.store.stat(LAST_CHECKPOINT)) or self.listing().latest >= 0

    def holds(self, position: LogPosition) -> bool:
        """Tell whether the log still has the very commit that was seen earlier."""
        return self.listing(position.version).holds(position)

    def has_commit(self, version: int) -> bool:
        """Tell by one HEAD request whether a version's commit exists."""
        return self.store.stat(commit_key(version)) is not None

    def seems_to_hold(self, position: LogPosition) -> bool:
        """Answer as `holds` does, by one HEAD request. Its reply may give a less exact time than a listing."""
        commit = self.store.stat(commit_key(position.version))
        if commit is None:
            return False
        return position.fingerprint.startswith(f"{commit.tag}/") and abs(commit.modified - position.written_at) < 1

    def probed_listing(self, position: LogPosition) -> LogListing:
        """Return what `listing` does from that version on. If it is still the latest, two HEAD requests show that.

        They cost a sixth of a listing, which counts for a watcher that asks again and again.
        """
        if self.store.lists_cheaply or self.has_commit(position.version + 1) or not self.seems_to_hold(position):
            return self.listing(position.version)
        tag = position.fingerprint.rpartition("/")[0]
        return LogListing.of(
            [FileInfo(key=commit_key(position.version), size=0, modified=position.written_at, tag=tag)]
        )

    def _no_table(self) -> LogError:
        """Build the error for a folder with no commits, with a guess at what the folder is."""
        store, root = self.store, self.store.root
        remedy = "Check the path: it should be the folder that holds _delta_log."
        is_absent_here = root.scheme == "file" and not store.stat("")
        if root.scheme == "file" and root.name().endswith(".toml"):
            remedy = "It looks like a config. Pass it with --config, or from Python through load_config."
        elif "*" in root.path:
            remedy = (
                "A glob matches the names in a config, and not paths. Write it like --config bridge.toml 'sales.*'."
            )
        elif is_absent_here and re.fullmatch(r"\w+\.\w+", root.name()):
            remedy += f" If {root.name()} is a table's name, also pass the --config that has it."
        elif "=" in root.name():
            while "=" in root.name():
                root = root.parent()
            remedy = f"It looks like a partition. Give the table's folder: {root}"
        else:
            keys = store.some_keys()
            folders = [key.partition("/")[0] for key in keys if "/" in key]
            if inside := next((key.partition(f"/{LOG}/")[0] for key in keys if f"/{LOG}/" in key), None):
                remedy = (
                    f"Tables lie below it, such as {root.child(inside)}. To find all, use [[discover]] in a config."
                )
            elif any(key.endswith(".parquet") for key in keys if "/" not in key) or any("=" in one for one in folders):
                remedy = (
                    "If it is plain Parquet, convert it first, with deltalake.convert_to_deltalake or CONVERT TO DELTA."
                )
        return LogError(f"{store.root} is no Delta table: it has no commits in {LOG}.", remedy, code="no_table")


def parse_commit_location(file: Location) -> tuple[Location, int] | None:
    """Return the table and the version whose commit this file is, or None for any other file."""
    match = _COMMIT_PATH.fullmatch(file.path)
    return (file.with_path(match[1]), int(match[2])) if match else None
