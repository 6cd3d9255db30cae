"""An Iceberg publication through its life: its ids, its snapshots, its neighbours, and `gc`."""

import json
import shutil

import pyarrow as pa
import pytest

import bridge
from harness import iceberg
from harness.actions import delete_rows, mapped, metadata, protocol
from harness.tables import manifests


def publish(table, **options):
    return bridge.regenerate(table.uri, format="iceberg", **options)


def column_ids(table):
    return {field.name: field.field_id for field in iceberg.scan(table).projection().fields}


def files_of(table):
    return {file for file in iceberg.folder_of(table).rglob("*") if file.is_file()}


def test_the_format_is_the_one_that_the_output_holds(events, cli):
    first = cli("regenerate", events.uri, "--format", "Iceberg", "--json").json()[0]
    again = cli("regenerate", events.uri, "--json").json()[0]
    location = f"file://{iceberg.metadata_path(events)}"
    assert [(line["outcome"], line["format"], line["metadata_location"]) for line in (first, again)] == [
        ("updated", "iceberg", location),
        ("unchanged", "iceberg", location),
    ]
    (events.path / "_delta_bridge/iceberg.json").unlink()
    assert (bridge.regenerate(events.uri).format, manifests(events.uri)) == ("iceberg", {})
    bridge.regenerate(events.uri, format="symlink")
    both = bridge.regenerate(events.add("Rome").uri)
    assert (both.format, both.metadata_location, iceberg.tags(events)) == ("symlink", None, ["v0"])
    assert not bridge.verify(events.uri, format="iceberg").ok


def test_two_config_entries_publish_both_formats_and_are_refused_each_on_its_own(events, cli, tmp_path):
    config = tmp_path / "bridge.toml"
    config.write_text('[[tables]]\nlocation = "table"\nformat = "iceberg"\n[[tables]]\nlocation = "table"\n')
    assert [line["format"] for line in cli("regenerate", "--config", config, "--json").json()] == ["iceberg", "symlink"]
    assert events.listed() == events.expected()
    delete_rows(events, events.adds()[0], [0])
    assert [line["outcome"] for line in cli("regenerate", "--config", config, "--json").json()] == [
        "updated",
        "refused",
    ]
    assert iceberg.ids(events) == events.ids()


def test_ids_outlast_an_overwrite_of_the_schema_and_the_loss_of_the_state(table):
    publish(table.write({"a": [1], "b": ["x"], "l": [[1]]}))
    publish(table.write({"c": [2.5], "b": ["y"]}, "overwrite", schema_mode="overwrite"))
    (table.path / "_delta_bridge/iceberg.json").unlink()
    publish(table.write({"a": [3], "c": [1.5], "d": [4]}, schema_mode="merge"))
    assert column_ids(table) == {"a": 1, "b": 2, "c": 4, "d": 5}
    assert iceberg.rows(table) == table.rows()
    assert iceberg.scan(table, "v0").to_arrow().to_pylist() == [{"a": 1, "b": "x", "l": [1]}]


@pytest.mark.parametrize(("numbers", "tags"), [((1, 2), ["v0", "v1"]), ((2, 1), ["v1"])])
def test_mapping_that_is_turned_on_later_brings_its_own_ids(table, numbers, tags):
    publish(table.write({"a": [1], "b": [2]}))
    fields = [mapped("renamed", "long", "a", numbers[0]), mapped("b", "long", "b", numbers[1])]
    settings, table_id = {"delta.columnMapping.mode": "name"}, table.delta.metadata().id
    result = publish(table.commit(protocol("columnMapping"), metadata(fields, [], settings, id=table_id)))
    assert (tuple(column_ids(table).values()), iceberg.tags(table)) == (numbers, tags)
    assert result.warning_codes == (() if len(tags) == 2 else ("snapshots_dropped",))
    assert iceberg.scan(table, row_filter="renamed = 1").to_arrow().to_pylist() == [{"renamed": 1, "b": 2}]


def test_snapshots_that_the_new_schema_would_misread_expire(table):
    publish(table.write({"id": [1], "x": [2]}))
    result = publish(table.write({"id": [2], "x": [2.5]}, "overwrite", schema_mode="overwrite"))
    assert (result.warning_codes, iceberg.tags(table)) == (("snapshots_dropped",), ["v1"])


def test_tags_never_name_versions_of_a_log_that_was_rolled_back(events):
    publish(events)
    publish(events.add("Rome"))
    (events.path / f"_delta_log/{1:020}.json").unlink()
    assert (publish(events).version, iceberg.tags(events), iceberg.ids(events)) == (0, ["v0"], events.ids())


def test_a_past_version_and_a_table_that_has_moved(events, tmp_path):
    publish(events.add("Rome"))
    moved = type(events)(shutil.move(events.path, tmp_path / "moved"))
    publish(moved)
    assert iceberg.ids(moved) == [0, 1, 2, 3]
    publish(moved, version=0, output=tmp_path / "then")
    assert iceberg.ids(type(events)(tmp_path / "then")) == [0, 1, 2]


@pytest.mark.parametrize(
    ("engine", "kind"), [([], "timestamptz"), ("snowflake", "timestamptz"), ("trino", "timestamp")]
)
def test_a_timestamp_has_a_zone_unless_an_engine_fails_on_that(table, engine, kind):
    publish(table.write({"at": pa.array([0], pa.timestamp("us", "UTC"))}), engine=engine)
    assert iceberg.metadata_of(table)["schemas"][0]["fields"][0]["type"] == kind


def test_a_variant_is_refused_until_it_is_skipped(table):
    table.commit(protocol("variantType"), metadata({"id": "long", "v": "variant"}))
    with pytest.raises(bridge.Refused, match="'v': it has the type variant"):
        publish(table)
    assert not (table.path / "_delta_bridge").exists()
    publish(table, skip_column="v")
    assert column_ids(table) == {"id": 1}


def test_presto_gets_copies_in_place_of_delete_files_and_gc_deletes_them(events, cli):
    oslo = next(file for file in events.adds() if "Oslo" in file["path"])
    delete_rows(events, oslo, [0])
    with pytest.raises(bridge.Refused, match="Presto would show 1 deleted rows"):
        publish(events, engine="presto")
    assert publish(events, engine="presto", rewrite=True).copies == 1
    assert iceberg.ids(events) == events.ids() == [1, 2]
    delete_rows(events, events.adds()[-1], [1])
    assert (publish(events).mode, iceberg.ids(events), iceberg.ids(events, "v1")) == ("incremental", [0, 1], [1, 2])
    assert cli("gc", events.uri, "--json").json()[0]["waiting"] == 1
    cli("gc", events.uri, "--retain", "0")
    assert (len(list(iceberg.folder_of(events).glob("copies/*/*"))), iceberg.ids(events)) == (1, [0, 1])


def test_a_full_run_notices_a_file_that_has_gone_back_to_an_earlier_deletion_vector(table):
    """The delete file of that vector is still there, so only the manifest of delete files shows the change."""
    table.add("Oslo", "Oslo", "Oslo")
    for rows in ([0], [0, 1]):
        delete_rows(table, table.adds()[0], rows, "i")
        publish(table)
    delete_rows(table, table.adds()[0], [0], "i")
    publish(table, full=True)
    assert iceberg.ids(table) == table.ids() == [1, 2]


def test_gc_expires_snapshots_and_deletes_just_what_none_names(events, cli):
    publish(events)
    for rows in ([0], [1]):
        delete_rows(events, next(file for file in events.adds() if "Oslo" in file["path"]), rows)
        publish(events)
    theirs = [iceberg.folder_of(events) / name for name in ("metadata/notes.avro", "deletes/x.parquet")]
    for file in theirs:
        file.touch()
    everything = files_of(events)
    assert cli("gc", events.uri, "--json").json()[0]["deleted"] == 0
    assert cli("gc", events.uri, "--retain", "0", "--dry-run").status == 0
    assert files_of(events) == everything

    assert cli("gc", events.uri, "--retain", "0", "--json").json()[0]["deleted"] > 5
    named = [manifest["manifest_path"] for manifest in iceberg.manifests_of(events)]
    named += [entry["data_file"]["file_path"] for entry in iceberg.entries_of(events) if entry["data_file"]["content"]]
    named += [iceberg.metadata_of(events)["snapshots"][0]["manifest-list"], f"file://{iceberg.metadata_path(events)}"]
    others = [*theirs, iceberg.folder_of(events) / "metadata/version-hint.text"]
    assert {f"file://{file}" for file in files_of(events) - set(others)} == set(named)
    assert all(file.exists() for file in others)
    assert (iceberg.tags(events), iceberg.ids(events)) == (["v2"], events.ids())
    assert publish(events.add("Rome")).mode == "incremental"
    assert iceberg.tags(events) == ["v2", "v3"], "gc's own --retain is not remembered"


def test_a_remembered_retention_expires_all_but_the_snapshot_that_queries_may_be_on(events):
    publish(events, retain=0)
    for city in ("Rome", "Bern"):
        publish(events.add(city))
    assert iceberg.tags(events) == ["v1", "v2"]
    assert bridge.verify(events.uri).ok
    publish(events, full=True)
    assert iceberg.tags(events) == ["v2"]


@pytest.mark.parametrize("pattern", ["metadata/*-m*", "metadata/*-d*", "metadata/snap-*", "metadata/v*", "deletes/*"])
@pytest.mark.parametrize("damage", ["deleted", "cut short", "changed"])
def test_damage_is_found_and_a_full_run_repairs_it(events, pattern, damage):
    delete_rows(events, events.adds()[0], [0])
    publish(events)
    for file in iceberg.folder_of(events).glob(pattern):
        content = file.read_bytes()
        file.unlink()
        if damage != "deleted":
            file.write_bytes(content[:-5] if damage == "cut short" else content.replace(b".json", b".JSON") + b" ")
    assert not bridge.verify(events.uri).ok
    publish(events, full=True)
    assert (iceberg.ids(events), bridge.verify(events.uri).problems) == (events.ids(), ())


def test_a_commit_by_a_writer_that_goes_by_path_stops_us_until_adopt(events, cli):
    publish(events)
    number = int((iceberg.folder_of(events) / "metadata/version-hint.text").read_text())
    theirs = iceberg.folder_of(events) / f"metadata/v{number + 1}.metadata.json"
    document = iceberg.metadata_of(events)
    document["snapshots"].append({"snapshot-id": 1, "summary": {"operation": "delete"}})
    theirs.write_text(json.dumps(document))
    with pytest.raises(bridge.Refused, match="Someone wrote to the Iceberg table") as refusal:
        publish(events.add("Rome"))
    assert refusal.value.code == "foreign_commit"
    assert publish(events, adopt=True).metadata_location.endswith(f"v{number + 2}.metadata.json")
    assert cli("gc", events.uri, "--retain", "0").status == 0
    assert (iceberg.ids(events), theirs.exists()) == (events.ids(), True)
