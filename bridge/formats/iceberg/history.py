"""Keep an Iceberg table's history: which snapshots stay, their tags, and the times at which each was current."""

import time
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from bridge.formats.iceberg.metadata import DELTA_VERSION, SPEC_ID, Json, Metadata


def time_after(latest: Metadata | None) -> int:
    """Return the time in milliseconds, but always after the last change: readers reject a history out of order."""
    return max(int(time.time() * 1000), latest.document["last-updated-ms"] + 1 if latest else 0)


def retained(snapshots: Sequence[Json], retention: float, now: int) -> list[Json]:
    """Return the snapshots to keep. Age counts from when a snapshot was replaced, as queries use it till then."""
    cutoff = now - 1000 * retention
    return [*(old for old, new in pairwise(snapshots) if new["timestamp-ms"] >= cutoff), snapshots[-1]]


def with_snapshots(document: Json, snapshots: Sequence[Json], now: int) -> Json:
    """Return the metadata with these snapshots and their tags, and only the schemas and specs that they need."""
    current = snapshots[-1]["snapshot-id"]
    tags: dict[str, Any] = {}
    for snapshot in snapshots:
        tags[f"v{snapshot['summary'][DELTA_VERSION]}"] = {"snapshot-id": snapshot["snapshot-id"], "type": "tag"}
    schema_ids = {snapshot["schema-id"] for snapshot in snapshots}
    spec_ids = {snapshot["summary"][SPEC_ID] for snapshot in snapshots}
    return {
        **document,
        "last-updated-ms": now,
        "schemas": [schema for schema in document["schemas"] if schema["schema-id"] in schema_ids],
        "partition-specs": [spec for spec in document["partition-specs"] if str(spec["spec-id"]) in spec_ids],
        "current-snapshot-id": current,
        "refs": {"main": {"snapshot-id": current, "type": "branch"}, **tags},
        "snapshots": snapshots,
        "snapshot-log": [{key: snapshot[key] for key in ("timestamp-ms", "snapshot-id")} for snapshot in snapshots],
        "metadata-log": [],
    }
