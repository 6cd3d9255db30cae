"""The metadata stays small, and `gc` stays cheap, however many syncs there are."""

import os
import random
import time

import pyarrow.parquet as pq
import pytest

import bridge
from harness import iceberg
from harness.actions import add, deletion_vector, metadata, protocol, remove
from harness.properties import SEED

DAY = 86400


def publish(table, **options):
    return bridge.regenerate(table.uri, format="iceberg", **options)


def files_named(table):
    """Every file of ours that a query on the current snapshot opens."""
    urls = [iceberg.metadata_of(table)["snapshots"][-1]["manifest-list"]]
    urls += [manifest["manifest_path"] for manifest in iceberg.manifests_of(table)]
    urls += [entry["data_file"]["file_path"] for entry in iceberg.entries_of(table) if entry["data_file"]["content"]]
    return {url.removeprefix("file://") for url in urls}


def files_there(table):
    folder = iceberg.folder_of(table)
    return {str(file) for pattern in ("metadata/*.avro", "deletes/*") for file in folder.glob(pattern)}


def test_max_snapshots_is_remembered_and_needs_no_full_run(events, cli):
    publish(events)
    assert publish(events.add("Rome"), max_snapshots=2).mode == "incremental"
    publish(events.add("Bern"))
    assert iceberg.tags(events) == ["v1", "v2"]
    assert cli("gc", events.uri, "--max-snapshots", "1", "--json").json()[0]["outcome"] == "updated"
    assert (iceberg.tags(events), iceberg.ids(events)) == (["v2"], events.ids())


@pytest.mark.parametrize("limit", ["0", "-1", "many", "1.5"])
def test_a_limit_that_is_no_count_is_rejected(events, limit):
    with pytest.raises(bridge.UsageError, match="is not a number of snapshots"):
        publish(events, max_snapshots=limit)


def test_a_dropped_snapshot_keeps_its_files_for_running_queries(events, cli):
    first = publish(events, max_snapshots=1).metadata_location
    before = events.ids()
    publish(events.add("Rome", mode="overwrite"))
    assert cli("gc", events.uri, "--json").json()[0]["deleted"] == 0
    assert (iceberg.tags(events), iceberg.ids_at(first)) == (["v1"], before)
    cli("gc", events.uri, "--retain", "0")
    assert files_there(events) == files_named(events)


@pytest.mark.parametrize("number", range(3))
def test_gc_keeps_just_the_files_that_were_in_use_within_the_retention(table, cli, number):
    """There is one sync a day. Vectors come back, as after RESTORE, so old delete files are taken up again."""
    chance, days = random.Random(f"{SEED}-{number}"), 24
    table.commit(protocol("deletionVectors"), metadata({"id": "long"}))
    vectors = [deletion_vector(table.path, [row], "i") for row in range(3)]
    live, in_use, dated = {}, [], set()
    for day in range(days):
        name = f"{chance.randrange(3)}.parquet"
        gone = [remove(name, deletionVector=live[name])] if name in live else []
        live[name] = chance.choice([vector for vector in vectors if vector != live.get(name)])
        table.commit(*gone, add(name, stats='{"numRecords":9}', deletionVector=live[name]))
        publish(table, max_snapshots=2, full=chance.random() < 0.1)
        in_use.append(files_named(table))
        for file in files_there(table) - dated:
            os.utime(file, (time.time() - (days - day - 0.5) * DAY,) * 2)
            dated.add(file)
    for retain in (20, 11, 5, 1):
        assert cli("gc", table.uri, "--retain", f"{retain}d").status == 0
        assert files_there(table) == set().union(*in_use[-retain - 1 :]), f"with --retain {retain}d"


def test_a_large_delete_file_is_written_in_pieces_and_in_the_form_that_every_reader_takes(table):
    rows = range(1, 3_000_000, 2)
    table.commit(protocol("deletionVectors"), metadata({"id": "long"}))
    vector = deletion_vector(table.path, rows)
    publish(table.commit(add("a.parquet", stats='{"numRecords":3000000}', deletionVector=vector)))
    (entry,) = [entry["data_file"] for entry in iceberg.entries_of(table) if entry["data_file"]["content"]]
    path = entry["file_path"].removeprefix("file://")
    assert (entry["record_count"], entry["file_size_in_bytes"]) == (len(rows), os.path.getsize(path))
    assert pq.read_table(path, columns=["pos"])["pos"].to_pylist() == list(rows)
    assert pq.read_metadata(path).num_row_groups == 2


def test_a_table_that_does_not_fit_in_memory_is_sorted_and_repaired(table):
    names = [f"{random.Random(number).getrandbits(64):x}/{'x' * 900}.parquet" for number in range(40_000)]
    table.commit(protocol(), metadata({"id": "long"}), *(add(name, stats='{"numRecords":1}') for name in names))
    publish(table)
    assert publish(table, full=True).outcome == "unchanged"
    gone = sorted(names)[::20_000]
    result = publish(table.commit(*map(remove, gone), add("new.parquet", stats='{"numRecords":1}')), full=True)
    urls = [entry["data_file"]["file_path"] for entry in iceberg.entries_of(table)]
    assert sorted(urls) == sorted(f"{table.url}/{name}" for name in {*names, "new.parquet"} - set(gone))
    assert result.written <= 4, "the other manifests are kept"


def test_gc_reads_only_a_few_snapshots(s3_table, wire):
    for _ in range(8):
        publish(s3_table.add("Oslo"))
    assert bridge.gc(s3_table.uri, **wire.options).deleted == 0
    read = {request.path for request in wire.requests if request.method == "GET" and "/snap-" in request.path}
    assert 0 < len(read) < 8
