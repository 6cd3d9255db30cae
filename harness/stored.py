"""These functions read all that a run has stored, without its random ids and times, so that two runs can be compared.

They use no code of `bridge`.
"""

import io
import json

import boto3
import pyarrow.parquet as pq

_TIMES_IN_GLUE = {"CreateTime", "UpdateTime", "CreationTime", "LastAccessTime", "delta_bridge.switched"}


def files_of(output):
    """Return the bytes of every symlink manifest, and the rows of every copy, by path."""
    patterns = ["_symlink_format_manifest/**/*", "_delta_bridge/**/manifest", "_delta_bridge/**/*.parquet"]
    files = [file for pattern in patterns for file in output.glob(pattern) if file.is_file()]
    return {str(file.relative_to(output)): _content(file) for file in files}


def _content(file):
    """Earlier releases left the version of a copy's pages to pyarrow, so its bytes may differ."""
    if file.suffix != ".parquet":
        return file.read_bytes()
    written_anew = io.BytesIO()
    pq.write_table(pq.ParquetFile(file).read(), written_anew)
    return written_anew.getvalue()


def states_of(output):
    """Return each state file's JSON, by name. The checksums are left out, since a new key changes them."""
    states = {}
    for file in output.glob("_delta_bridge/*.json"):
        state = _without(json.loads(file.read_text()), {"serial", "checksum", "extension_checksum"})
        if published := state.get("published"):  # An atomic side has a file here too, which lacks this.
            published["retired"] = sorted(published["retired"])  # The values are times.
        states[file.name] = state
    return states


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
