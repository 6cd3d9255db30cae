"""Keep an Iceberg table's history: which snapshots are too old or too many, their tags, and their times.

A snapshot has two times. Its `timestamp-ms` is that of the Delta commit, and engines travel by it. Its summary has the
time of the sync, which is when queries stopped starting on the snapshot before it.
"""

import time
from collections.abc import Sequence
from typing import Any

from bridge.config.options import Options
from bridge.delta.log_segment import LogPosition
from bridge.errors import Notice
from bridge.formats.iceberg.metadata import DELTA_VERSION, FINGERPRINT, IS_CAPPED, SPEC_ID, SYNCED_AT, Json, Metadata

_DEFAULT_MAX_SNAPSHOTS = 1000
_COARSEST_CLOCK = 1000
"""Some stores give a file's time in whole seconds, so several commits can share one time."""


def position_of(snapshot: Json) -> LogPosition:
    summary = snapshot["summary"]
    return LogPosition(version=int(summary[DELTA_VERSION]), fingerprint=summary[FINGERPRINT])


def sync_time(latest: Metadata | None) -> int:
    """Return the time in milliseconds, but always after the last sync."""
    return max(int(time.time() * 1000), _synced_at(latest.snapshot) + 1 if latest else 0)


def timestamp_for(committed_at: int, latest: Metadata | None, now: int) -> int:
    """Return a new snapshot's time. Readers reject a history that is out of order."""
    return max(min(committed_at, now), latest.document["last-updated-ms"] + 1 if latest else 0)


def extended_log(previous: Metadata | None, snapshot: Json, committed_at: int) -> list[Json]:
    """Return the snapshot log with a new snapshot at its end.

    A query for a past moment gets the last entry before that moment. So the log starts anew after a version that has
    no snapshot, and such a query then fails where it would have got another version's rows.
    """
    entry = {key: snapshot[key] for key in ("timestamp-ms", "snapshot-id")}
    if previous is None or previous.is_from_an_earlier_release:
        return [entry]
    step = position_of(snapshot).version - position_of(previous.snapshot).version
    is_on_time = snapshot["timestamp-ms"] - committed_at <= _COARSEST_CLOCK
    return [*previous.document["snapshot-log"], entry] if step == 0 or (step == 1 and is_on_time) else [entry]


def snapshot_limit(options: Options, previous: Json) -> int | None:
    """Return how many snapshots may stay. An output from before `max_snapshots` keeps all until it is given."""
    is_capped = not previous or IS_CAPPED in previous["properties"]
    return options.max_snapshots or (_DEFAULT_MAX_SNAPSHOTS if is_capped else None)


def retained(snapshots: Sequence[Json], retention: float, limit: int | None, now: int) -> Sequence[Json]:
    """Return the snapshots to keep. Age counts from when a snapshot was replaced, as queries use it till then."""
    cutoff = now - 1000 * retention
    first = max(len(snapshots) - limit, 0) if limit else 0
    while first + 1 < len(snapshots) and _synced_at(snapshots[first + 1]) < cutoff:
        first += 1
    return snapshots[first:]


def many_snapshots(count: int, limit: int | None) -> list[Notice]:
    if limit or count <= _DEFAULT_MAX_SNAPSHOTS:
        return []
    text = f"The Iceberg metadata lists {count:,} snapshots, which slows every sync and query. Pass --max-snapshots."
    return [Notice(code="many_snapshots", text=text)]


def with_snapshots(document: Json, snapshots: Sequence[Json], log: Sequence[Json], updated_at: int) -> Json:
    """Return the metadata with these snapshots and their tags, and only the schemas and specs that they need."""
    refs: dict[str, Any] = {"main": {"snapshot-id": snapshots[-1]["snapshot-id"], "type": "branch"}}
    for snapshot in snapshots:
        refs["v" + snapshot["summary"][DELTA_VERSION]] = {"snapshot-id": snapshot["snapshot-id"], "type": "tag"}
    ids = {snapshot["snapshot-id"] for snapshot in snapshots}
    schema_ids = {snapshot["schema-id"] for snapshot in snapshots}
    spec_ids = {snapshot["summary"][SPEC_ID] for snapshot in snapshots}
    return {
        **document,
        "last-updated-ms": updated_at,
        "schemas": [schema for schema in document["schemas"] if schema["schema-id"] in schema_ids],
        "partition-specs": [spec for spec in document["partition-specs"] if str(spec["spec-id"]) in spec_ids],
        "current-snapshot-id": snapshots[-1]["snapshot-id"],
        "refs": refs,
        "snapshots": snapshots,
        "snapshot-log": [entry for entry in log if entry["snapshot-id"] in ids],
        "metadata-log": [],
    }


def without_old_snapshots(latest: Metadata, options: Options) -> Json:
    """Return the same metadata, less the snapshots that are due to expire."""
    document = latest.document
    limit = snapshot_limit(options, document)
    snapshots = retained(document["snapshots"], options.retention, limit, sync_time(latest))
    return with_snapshots(document, snapshots, document["snapshot-log"], document["last-updated-ms"] + 1)


def _synced_at(snapshot: Json) -> int:
    return int(snapshot["summary"].get(SYNCED_AT, snapshot["timestamp-ms"]))
