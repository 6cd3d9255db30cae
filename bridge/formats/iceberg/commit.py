"""Plan the steps that publish a snapshot: manifests, their list, a metadata file, and last the version hint."""

import os
import zlib
from collections.abc import Callable, Sequence

from bridge.delta.history import commit_time
from bridge.formats.iceberg.history import extended_log, retained, sync_time, timestamp_for
from bridge.formats.iceberg.layout import METADATA, VERSION_HINT, manifest_list_name, metadata_file
from bridge.formats.iceberg.manifest_list import LIST_CHECKSUM, encode_manifest_list
from bridge.formats.iceberg.manifests import Draft, ManifestPair, ManifestWriter
from bridge.formats.iceberg.metadata import (
    DELTA_VERSION,
    FINGERPRINT,
    SPEC_ID,
    SYNCED_AT,
    Json,
    Metadata,
    encode_metadata,
    is_ours,
)
from bridge.formats.iceberg.revision import Revision
from bridge.formats.iceberg.table import IcebergTable
from bridge.publication.plan import Phase, Runner, Step
from bridge.publication.state import PublishedVersion
from bridge.storage.store import ABSENT, Blob, Store
from bridge.threads import CORES, each

_METADATA_FILES_KEPT = 100
"""This many metadata files stay, since an engine that has cached the catalog's pointer may ask for an old one."""


def snapshot_steps(
    table: IcebergTable,
    revision: Revision,
    latest: Metadata | None,
    number: int,
    *,
    kept: Sequence[ManifestPair],
    drafts: Sequence[Draft],
    operation: str,
    reuses_files: bool,
) -> list[Step]:
    """Plan a new snapshot in the metadata file `number`. `latest` may belong to an earlier Delta table here."""
    store, options, position = table.publication.output, table.publication.options, table.update.position
    snapshot_id = int.from_bytes(os.urandom(8)) >> 2
    sequence = latest.document["last-sequence-number"] + 1 if latest else 1
    committed_at = commit_time(table.publication.log, table.update)
    pairs = list(kept)

    def write_manifests(runner: Runner) -> None:
        done = runner.progress("Writing", len(drafts))
        writer = ManifestWriter(
            store,
            table.partitions,
            schema=revision.schema,
            spec=revision.spec,
            snapshot_id=snapshot_id,
            sequence=sequence,
        )

        def write(index: int) -> ManifestPair:
            runner.guard()
            pair = writer.write(index, drafts[index])
            done()
            return pair

        pairs[len(kept) :] = each(write, range(len(drafts)), min(store.workers, 4 * CORES))

    def document(runner: Runner) -> Json:
        now = sync_time(latest)
        timestamp = timestamp_for(committed_at, latest, now)
        name = manifest_list_name(snapshot_id, reuses_files=reuses_files)
        snapshot = {
            "snapshot-id": snapshot_id,
            **({"parent-snapshot-id": revision.snapshots[-1]["snapshot-id"]} if revision.snapshots else {}),
            "sequence-number": sequence,
            "timestamp-ms": timestamp,
            "manifest-list": f"{revision.location}/metadata/{name}",
            "schema-id": revision.schema["schema-id"],
        }
        content = encode_manifest_list(
            pairs,
            table.partitions.columns,
            folder_url=f"{revision.location}/metadata",
            spec_id=revision.spec["spec-id"],
            snapshot=snapshot,
        )
        store.write(f"{METADATA}/{name}", content, ABSENT)
        runner.guard()
        summary = {
            "operation": operation,
            **_totals(pairs),
            DELTA_VERSION: position.version,
            FINGERPRINT: position.fingerprint,
            SPEC_ID: revision.spec["spec-id"],
            SYNCED_AT: now,
            LIST_CHECKSUM: zlib.crc32(content),
        }
        snapshot["summary"] = {key: str(value) for key, value in summary.items()}
        # A pinned version is served at moments when Delta had another, so no moment may lead to it.
        log = [] if options.pinned else extended_log(revision.previous, snapshot, committed_at)
        snapshots = retained([*revision.snapshots, snapshot], options.retention, revision.snapshot_limit, now)
        return revision.document(snapshots, log, sequence, timestamp)

    changes = tuple(f"write a manifest with the entries of data files ({draft.files:,})" for draft in drafts)
    steps = [Step(phase=Phase.WRITE, action="write", changes=changes, run=write_manifests)] if drafts else []
    return [*steps, metadata_step(store, number, document)]


def metadata_step(store: Store, number: int, document: Callable[[Runner], Json]) -> Step:
    key = f"{METADATA}/{metadata_file(number)}"

    def write(runner: Runner) -> None:
        store.write(key, encode_metadata(number, document(runner)), ABSENT)

    return Step(phase=Phase.WRITE, action="upkeep", changes=(f"write {key}",), run=write, drift=False)


def hint_steps(store: Store, hint: Blob | None, number: int, *, drift: bool = False) -> list[Step]:
    """Plan to point the version hint at `number`, unless `hint`, its present content, already does."""
    content = str(number).encode()
    if hint and hint.data == content:
        return []

    def write(runner: Runner) -> None:
        store.write(VERSION_HINT, content, hint.tag if hint else ABSENT)

    return [Step(phase=Phase.WRITE, action="upkeep", changes=(f"write {VERSION_HINT}",), run=write, drift=drift)]


def trimming_steps(store: Store, number: int, before: PublishedVersion | None) -> list[Step]:
    """Plan to delete one old metadata file. Each lists every snapshot, so together they would grow quadratically."""
    old = number - _METADATA_FILES_KEPT
    name = metadata_file(old)
    if old < 1 or before is None or any(registered.metadata_file == name for registered in before.registrations):
        return []

    def trim(runner: Runner) -> None:
        if is_ours(store, old):
            runner.delete(store, [f"{METADATA}/{name}"])

    return [Step(phase=Phase.RETIRE, action="upkeep", changes=(), run=trim, drift=False)]


def _totals(pairs: Sequence[ManifestPair]) -> dict[str, int]:
    deletes = [pair.deletes for pair in pairs if pair.deletes]
    return {
        "total-data-files": sum(pair.data.files for pair in pairs),
        "total-records": sum(pair.data.rows for pair in pairs),
        "total-files-size": sum(file.total_size for pair in pairs for file in pair.manifests),
        "total-delete-files": sum(file.files for file in deletes),
        "total-position-deletes": sum(file.rows for file in deletes),
        "total-equality-deletes": 0,
    }
