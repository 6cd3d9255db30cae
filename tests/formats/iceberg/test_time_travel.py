"""A query for a tag or a past moment gets that version's rows, or an error."""

import os
import shutil
import time

import pytest

import bridge
from harness import iceberg
from harness.actions import mapped, metadata, protocol
from harness.tables import Table

HOUR = 3600
START = int(time.time()) - 100 * HOUR


def publish(table, **options):
    return bridge.regenerate(table.uri, format="iceberg", **options)


def committed(table, hour):
    """Date the latest commit so many hours after the start."""
    os.utime(max(table.path.glob("_delta_log/*.json")), (START + hour * HOUR,) * 2)
    return table


def ids_as_of(table, hour):
    published = iceberg.table_at(f"file://{iceberg.metadata_path(table)}")
    snapshot = published.snapshot_as_of_timestamp(int((START + hour * HOUR) * 1000))
    return snapshot and sorted(published.scan(snapshot_id=snapshot.snapshot_id).to_arrow()["id"].to_pylist())


def test_a_moment_leads_to_the_version_of_that_moment_or_to_none(table):
    publish(committed(table.add("Oslo"), 0))
    publish(committed(table.add("Lima"), 1))
    assert [ids_as_of(table, hour) for hour in (-1, 0, 0.9, 1, 50)] == [None, [0], [0], [0, 1], [0, 1]]
    committed(table.add("Rome"), 2)
    publish(committed(table.add("Bern"), 3))
    publish(table, statistics="none")
    publish(committed(table.add("Oslo"), 4))
    assert [ids_as_of(table, hour) for hour in (1.5, 2.5, 3.5, 4.5)] == [None, None, [0, 1, 2, 3], [0, 1, 2, 3, 4]]
    assert iceberg.tags(table) == ["v0", "v1", "v3", "v4"]
    times = [snapshot["timestamp-ms"] for snapshot in iceberg.metadata_of(table)["snapshots"]]
    assert (times, iceberg.metadata_of(table)["last-updated-ms"]) == (sorted(set(times)), 1000 * (START + 4 * HOUR))


@pytest.mark.parametrize("from_a_checkpoint", [False, True])
def test_an_in_commit_timestamp_overrules_the_time_of_the_file(table, from_a_checkpoint):
    features = {"protocol": {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": ["inCommitTimestamp"]}}
    table.commit({"commitInfo": {"inCommitTimestamp": 1000 * START}}, features, metadata({"id": "long"}))
    if from_a_checkpoint:
        table.delta.create_checkpoint()
    publish(table)
    assert iceberg.metadata_of(table)["snapshots"][0]["timestamp-ms"] == 1000 * START


def test_no_snapshot_lies_in_the_future(table):
    publish(committed(table.add("Oslo"), 200))
    assert iceberg.metadata_of(table)["snapshots"][0]["timestamp-ms"] <= 1000 * time.time()


def test_no_moment_leads_to_a_pinned_version(table, tmp_path):
    output = Table(tmp_path / "output")
    committed(table.add("Oslo"), 0)
    publish(committed(table.add("Lima"), 1), version=0, output=output.uri)
    assert (iceberg.ids(output), ids_as_of(output, 2)) == ([0], None)
    publish(table, output=output.uri)
    assert (ids_as_of(output, 0.5), ids_as_of(output, 2)) == (None, [0, 1])
    publish(committed(table.add("Rome"), 3), version=1, output=output.uri)
    assert ids_as_of(output, 4) is None, "it is pinned at the version that it had"


def test_retention_counts_from_the_sync_and_not_from_the_commit(table):
    publish(committed(table.add("Oslo"), 0), retain="1h")
    publish(committed(table.add("Lima"), 1))
    publish(committed(table.add("Rome"), 2))
    assert iceberg.tags(table) == ["v0", "v1", "v2"]


@pytest.mark.parametrize("pinned", [False, True])
def test_tags_go_when_their_history_was_replaced(table, tmp_path, pinned):
    output = Table(tmp_path / "output")
    for city in ("Oslo", "Bad", "Bad"):
        publish(table.add(city), output=output.uri)
    if pinned:
        publish(table, version=0, output=output.uri)
    for version in (1, 2):
        (table.path / f"_delta_log/{version:020}.json").unlink()
    result = publish(table.add("Good").add("Good").add("Good"), output=output.uri)
    assert (result.warning_codes[0], iceberg.tags(output)) == ("snapshots_dropped", ["v3"])


def test_tags_stay_when_the_log_was_only_cleaned(table):
    publish(table.add("Oslo"))
    table.add("Lima").delta.create_checkpoint()
    (table.path / f"_delta_log/{0:020}.json").unlink()
    assert (publish(table).mode, iceberg.tags(table)) == ("full", ["v0", "v1"])


def test_tags_go_when_a_new_column_takes_an_old_name(table):
    def columns(*names):
        fields = [mapped(name, "long", f"col-{number}", number) for number, name in enumerate(names, 1)]
        return metadata(fields, [], {"delta.columnMapping.mode": "name"})

    publish(table.commit(protocol("columnMapping"), columns("id", "day")))
    publish(table.commit(columns("id", "old_day")))
    result = publish(table.commit(columns("id", "old_day", "day")))
    assert (result.warning_codes, iceberg.tags(table)) == (("snapshots_dropped",), ["v1", "v2"])


def test_a_skipped_column_cannot_be_read_through_an_old_tag(table):
    publish(table.write({"id": [1]}))
    publish(table.write({"id": [2], "Secret": ["x"]}, schema_mode="merge"))
    result = publish(table.write({"id": [3], "Secret": ["y"]}), skip_column="secret")
    assert (result.warning_codes, iceberg.tags(table)) == (("snapshots_dropped",), ["v2"])
    assert [field["name"] for schema in iceberg.metadata_of(table)["schemas"] for field in schema["fields"]] == ["id"]


def test_no_metadata_url_is_used_twice(table, tmp_path):
    urls = [publish(table.add("Oslo")).metadata_location]
    backup = shutil.copytree(table.path, tmp_path / "backup", copy_function=shutil.copy)
    urls.append(publish(table.add("Lima")).metadata_location)
    for leftover in (backup, None):
        shutil.rmtree(table.path)
        if leftover:
            shutil.copytree(leftover, table.path)
        urls += [publish(table.add(city)).metadata_location for city in ("Rome", "Bern")]
    assert len(set(urls)) == 6
    assert int(iceberg.metadata_path(table).name.split(".")[0][1:]) < 2**31, "Java reads the version hint as an int"


def test_a_compaction_is_a_replace(table):
    publish(table.add("Oslo").add("Oslo"))
    table.delta.optimize.compact()
    publish(table)
    table.delta.delete("id = 0")
    publish(table)
    operations = [snapshot["summary"]["operation"] for snapshot in iceberg.metadata_of(table)["snapshots"]]
    assert operations == ["append", "replace", "overwrite"]
