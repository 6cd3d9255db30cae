"""These functions read all that a run has stored, without its random ids and times, so that two runs can be compared.

They use no code of `bridge`.
"""

import json
import re

import boto3
import fastavro

_TIMES_IN_GLUE = {"CreateTime", "UpdateTime", "CreationTime", "LastAccessTime", "delta_bridge.switched"}
_TIMES_IN_ICEBERG = {"timestamp-ms", "last-updated-ms"}
# These are computed from bytes that hold a snapshot's random id.
_CHANCE_IN_ICEBERG = {"delta-bridge.checksum", "delta-bridge.list-checksum", "manifest_length"}
# These indexes are packed, and hold such lengths and checksums. Two releases that take turns read each other's.
_INDEXES = {"delta-bridge.entries", "delta-bridge.segments"}


def files_of(output):
    """Return the bytes of every symlink manifest, copy and delete file, and of the version hint, by path."""
    patterns = [
        "_symlink_format_manifest/**/*",
        "_delta_bridge/**/manifest",
        "_delta_bridge/**/*.parquet",
        "_delta_bridge/**/version-hint.text",
    ]
    files = [file for pattern in patterns for file in output.glob(pattern) if file.is_file()]
    return {str(file.relative_to(output)): file.read_bytes() for file in files}


def states_of(output):
    """Return each state file's JSON, by name. The checksums are left out, since a new key changes them."""
    states = {}
    for file in output.glob("_delta_bridge/*.json"):
        state = _without(json.loads(file.read_text()), {"serial", "checksum", "extension_checksum"})
        if published := state.get("published"):  # An atomic side has a file here too, which lacks this.
            published["retired"] = sorted(published["retired"])  # The values are times.
        states[file.name] = state
    return states


def iceberg_of(output):
    """Return what each metadata file, manifest list and manifest says, by name. Snapshots get numbers for ids."""
    folder, found, numbers = output / "_delta_bridge/iceberg/metadata", {}, {}
    for file in folder.glob("*.json"):
        found[file.name] = json.loads(file.read_text())
        for snapshot in found[file.name]["snapshots"]:
            numbers[str(snapshot["snapshot-id"])] = str(snapshot["sequence-number"])
    for file in folder.glob("*.avro"):
        with open(file, "rb") as stream:
            reader = fastavro.reader(stream)
            found[file.name] = {"header": reader.metadata, "records": list(reader)}
    text = json.dumps(_without(found, _TIMES_IN_ICEBERG | _CHANCE_IN_ICEBERG | _INDEXES), default=repr)
    return json.loads(re.sub(r"\d{12,}", lambda digits: numbers.get(digits[0], digits[0]), text))


def glue_entries_of(database):
    """Return each table and view of a Glue database with its partitions, by name."""
    glue, entries = boto3.client("glue"), {}
    for table in glue.get_tables(DatabaseName=database)["TableList"]:
        partitions = []
        if table.get("PartitionKeys"):
            partitions = glue.get_partitions(DatabaseName=database, TableName=table["Name"])["Partitions"]
        entries[table["Name"]] = table | {"Partitions": sorted(partitions, key=lambda partition: partition["Values"])}
    return _without(entries, _TIMES_IN_GLUE)


def without_new_keys(ours, theirs):
    """Return `ours` without the keys that `theirs` lacks, at any depth."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return {key: without_new_keys(value, theirs[key]) for key, value in ours.items() if key in theirs}
    if isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        return list(map(without_new_keys, ours, theirs))
    return ours


def _without(value, keys):
    if isinstance(value, dict):
        return {key: _without(member, keys) for key, member in value.items() if key not in keys}
    if isinstance(value, list):
        return [_without(member, keys) for member in value]
    return value
