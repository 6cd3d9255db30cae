"""Earlier releases, taken from the repository's history, run beside this code."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import boto3
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import WriterProperties, convert_to_deltalake

import bridge
from harness import iceberg, stored
from harness.actions import delete_rows
from harness.processes import aws_environment
from harness.properties import EXHAUSTIVE
from harness.release import RELEASES, extract_release
from harness.tables import Table

FIRST, LAST = RELEASES[0], RELEASES[-1]
NEW_CHECKS = "this release makes checks that the last run did not"

# For each line with a table and its options, this prints the run's mode, or the exit status of its error.
DRIVER = """
import bridge, json, sys
assert bridge.__file__.startswith(sys.argv[1])
for line in sys.stdin:
    table, options = json.loads(line)
    try:
        print(bridge.regenerate(table, **options).mode, flush=True)
    except bridge.BridgeError as error:
        print(error.exit_status, flush=True)
"""


def this_code(table, **options):
    """Do what `DRIVER` does, with the present code."""
    try:
        return bridge.regenerate(str(table), **options).mode
    except bridge.BridgeError as error:
        return str(error.exit_status)


def start_release(commit, folder, aws, stack):
    if not extract_release(commit, folder):
        (pytest.fail if os.getenv("CI") else pytest.skip)(f"this checkout's history lacks {commit}")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command, variables = [sys.executable, "-c", DRIVER, str(folder)], os.environ | aws_environment(aws)
    process = stack.enter_context(subprocess.Popen(command, cwd=folder, env=variables, text=True, **pipes))

    def regenerate(table, **options):
        print(json.dumps([str(table), options]), file=process.stdin, flush=True)
        outcome = process.stdout.readline().strip()
        assert outcome, f"{commit} crashed on {table}"
        return outcome

    return regenerate


@pytest.fixture(scope="module")
def releases(tmp_path_factory, moto):
    """Give a function like `this_code` for each release, by its commit."""
    with ExitStack() as stack:
        yield {commit: start_release(commit, tmp_path_factory.mktemp(commit), moto, stack) for commit in RELEASES}


def unpublish(table):
    for folder in ("_symlink_format_manifest", "_delta_bridge"):
        shutil.rmtree(table / folder, ignore_errors=True)


@pytest.fixture
def tables(shared, copy_of_corpus):
    return [copy_of_corpus / key for key in json.loads((shared / "corpus/expected.json").read_text())]


def assert_same_but_for_new_keys(ours, theirs, place):
    """Both are by the name of a file or of a catalog entry, and those names must be just the same."""
    assert sorted(ours) == sorted(theirs), place
    for name in theirs:
        assert stored.without_new_keys(ours[name], theirs[name]) == theirs[name], f"{name} of {place}"


def all_stored(table):
    return stored.files_of(table) | stored.states_of(table)


@pytest.mark.parametrize("options", [{}, {"rewrite": True}, {"rewrite": True, "engine": "redshift"}], ids=str)
def test_every_corpus_table_gets_the_same_manifests_copies_and_state(releases, tables, options):
    outcomes = []
    for table in tables:
        outcomes.append(this_code(table, **options))
        files, states = stored.files_of(table), stored.states_of(table)
        for commit, release in releases.items():
            unpublish(table)
            assert (outcomes[-1], files) == (release(table, **options), stored.files_of(table)), (commit, table)
        assert_same_but_for_new_keys(states, stored.states_of(table), table)  # These are the last release's.
    assert outcomes.count("full") > 110


def drop_database(database):
    boto3.client("glue").delete_database(Name=database)


@pytest.mark.parametrize("commit", RELEASES)
@pytest.mark.parametrize("kind", [{"atomic": False}, {"atomic": True}], ids=str)
def test_every_corpus_table_is_registered_alike_and_carries_on_incrementally(releases, tables, aws, name, commit, kind):
    """The first release stored less, so only what the last one stores is compared."""
    database, first = name.split(".")[0], {"rewrite": True, "view_catalog": "lakehouse"} | kind
    if not EXHAUSTIVE and commit != LAST:
        tables = tables[kind["atomic"] :: 2]  # Each table is taken over once, either plain or atomic.
    named = {table: {"name": f"{name}_{number}", "catalog": "glue"} for number, table in enumerate(tables)}

    def publish_all(regenerate):
        return {table: regenerate(table, **options, **first) for table, options in named.items()}

    if commit == LAST:
        our_outcomes = publish_all(this_code)
        our_entries, ours = stored.glue_entries_of(database), {table: all_stored(table) for table in tables}
        drop_database(database)
        for table in tables:
            unpublish(table)
    outcomes = publish_all(releases[commit])
    if commit == LAST:
        assert our_outcomes == outcomes
        assert_same_but_for_new_keys(our_entries, stored.glue_entries_of(database), "Glue")
        for table in tables:
            assert_same_but_for_new_keys(ours[table], all_stored(table), table)

    published = [table for table in tables if outcomes[table] == "full"]
    assert len(published) > 0.8 * len(tables)
    if commit == LAST and not EXHAUSTIVE:
        published = published[::8]  # It has stored just what we would have.
    for table in published:
        files = stored.files_of(table)
        checked = bridge.regenerate(table, **named[table])
        after_a_commit = bridge.regenerate(Table(table).commit({"commitInfo": {}}).uri, **named[table])
        assert (checked.mode, after_a_commit.mode) == ("full", "incremental"), table
        changes = (*checked.changes, *after_a_commit.changes)
        assert all(change.startswith("record the version") for change in changes), (table, changes)
        assert stored.files_of(table).items() >= files.items(), table


def iceberg_files(table):
    """Return the path and the number of rows of each file that an Iceberg table lists."""
    files = [entry["data_file"] for entry in iceberg.entries_of(table)]
    return sorted((file["file_path"], file["record_count"]) for file in files)


def test_every_corpus_table_that_was_published_as_iceberg_keeps_its_files_its_ids_and_its_tag(releases, tables):
    def published(table):
        return iceberg_files(table), iceberg.metadata_of(table)["schemas"]

    options = {"format": "iceberg", "engine": "trino", "rewrite": True}
    tables = [Table(table) for table in tables if releases[LAST](table, **options) == "full"]
    assert len(tables) > 125
    for table in tables:
        before, tags = published(table), iceberg.tags(table)
        assert bridge.regenerate(table.uri).reason == NEW_CHECKS, table.uri
        assert (published(table), iceberg.tags(table)) == (before, tags), table.uri
        result = bridge.regenerate(table.commit({"commitInfo": {}}).uri)
        assert result.mode == "incremental", table.uri
        assert (published(table), iceberg.tags(table)) == (before, sorted([*tags, f"v{result.version}"])), table.uri


def test_an_iceberg_table_of_the_last_release_keeps_its_tags_and_all_its_snapshots(releases, table):
    for _ in itertools.islice(live_a_life(table), 6):
        releases[LAST](table.uri, format="iceberg")
    table.commit({"commitInfo": {}})
    assert (this_code(table.uri), bridge.gc(table.uri).deleted) == ("full", 0)
    assert bridge.verify(table.uri, files=True).problems == ()
    for version in range(7):
        assert iceberg.ids(table, f"v{version}") == sorted(table.read(version)["id"].to_pylist())
    metadata = iceberg.metadata_of(table)
    assert len(metadata["snapshot-log"]) == 1, "the earlier snapshots have the times of their syncs"
    assert "delta-bridge.capped" not in metadata["properties"]
    assert this_code(table.commit({"commitInfo": {}}).uri, max_snapshots=2) == "incremental"
    assert iceberg.tags(table) == ["v6", "v7"]


def test_what_the_last_release_got_wrong_in_iceberg_is_mended_by_the_next_sync(releases, table, tmp_path):
    table.path.mkdir()
    notes = pa.table({"id": [1, 2, 3, 4], "note": ["kiwi", "lime", "apple", "z" * 5000]})
    pq.write_table(notes, table.path / "a.parquet", row_group_size=2)
    convert_to_deltalake(table.uri)
    floats = Table(tmp_path / "floats").write({"id": [1], "p": [0.5]}, partition_by=["p"])
    for one in (table, floats):
        releases[LAST](one.uri, format="iceberg")
    assert (iceberg.ids(table, row_filter="note = 'apple'"), iceberg.manifests_of(floats)[0]["partitions"]) == (
        [],
        None,
    )

    assert not bridge.verify(table.uri).ok
    bridge.regenerate(table.write({"id": [5], "note": ["fig"]}).uri)
    bridge.regenerate(floats.write({"id": [2], "p": [1.5]}).uri)
    assert iceberg.ids(table, row_filter="note = 'apple'") == [3]
    assert all(manifest["partitions"] for manifest in iceberg.manifests_of(floats))
    assert (iceberg.tags(table), iceberg.tags(floats)) == (["v1"], ["v0", "v1"])


def test_files_that_the_first_release_published_and_trino_cannot_read_are_refused_until_they_are_copied(
    releases, table, aws, name, trino
):
    options = {"name": name, "catalog": "glue"}
    table.add("Oslo", "Lima", writer_properties=WriterProperties(compression="LZ4_RAW"))
    assert releases[FIRST](table.uri, engine="trino", **options) == "full"
    assert not trino.returns(f"hive.{name}", table.read())
    assert bridge.status(table.uri, **options).state == "refused"

    for _ in range(2):
        with pytest.raises(bridge.Refused, match="LZ4_RAW"):
            bridge.regenerate(table.uri, **options)
        status = bridge.status(table.uri, full=False, **options)
        assert (status.state, status.code) == ("refused", "needs_rewrite")
    bridge.regenerate(table.uri, rewrite=True, **options)
    assert trino.returns(f"hive.{name}", table.read())
    assert this_code(table.add("Rome").uri, **options) == "incremental"


def test_partition_ranges_that_the_last_release_left_too_wide_are_narrowed_with_no_new_commit(releases, table):
    def ranges():
        summaries = [manifest["partitions"][0] for manifest in iceberg.manifests_of(table)]
        return [(summary["lower_bound"], summary["upper_bound"]) for summary in summaries]

    releases[LAST](table.add("Bern", "Lima", "Oslo").uri, format="iceberg")
    table.delta.delete("city = 'Oslo'")
    assert (releases[LAST](table.uri), ranges()) == ("incremental", [(b"Bern", b"Oslo")])
    assert (bridge.regenerate(table.uri).reason, ranges()) == (NEW_CHECKS, [(b"Bern", b"Lima")])
    assert (iceberg.rows(table), this_code(table.uri)) == (table.rows(), "incremental")


def live_a_life(table):
    """Yield after each kind of change."""
    yield table.add("Oslo", "Oslo", "Oslo", "Lima")
    yield table.add("Rome", None)
    yield table.delta.delete("city = 'Lima'")
    yield table.write({"id": [9], "city": ["Rome"], "who": [{"a": 1}]}, schema_mode="merge")
    for rows in ([0], [0, 1]):
        yield delete_rows(table, next(file for file in table.adds() if "Oslo" in file["path"]), rows)
    yield table.add("Bern", mode="overwrite", schema_mode="overwrite", partition_by=[])


@pytest.mark.parametrize("kind", [{}, {"view": True}, {"atomic": True}], ids=str)
def test_each_commit_of_a_life_leaves_the_same_as_the_last_release(releases, table, tmp_path, aws, name, kind):
    database, options = name.split(".")[0], {"name": name, "catalog": "glue", "rewrite": True, "grace": 0} | kind
    changes = len(list(live_a_life(table)))

    def follow(regenerate):
        """Show the commits to `regenerate` one by one, and yield what it has stored after each."""
        log = table.path / "_delta_log"
        hidden = log.rename(tmp_path / "hidden")
        log.mkdir()
        for commit in sorted(hidden.glob("*.json")):
            commit.rename(log / commit.name)
            outcome = regenerate(table.uri, **options)
            yield {"outcome": outcome} | all_stored(table.path) | stored.glue_entries_of(database)
        shutil.rmtree(hidden)
        unpublish(table.path)
        drop_database(database)

    ours, theirs = list(follow(this_code)), list(follow(releases[LAST]))
    assert {step["outcome"] for step in theirs} == {"full", "incremental"}
    for version in range(changes):
        assert_same_but_for_new_keys(ours[version], theirs[version], f"version {version}")


@pytest.mark.parametrize("commit", RELEASES)
@pytest.mark.parametrize("kind", [{}, {"view": True}, {"atomic": True}], ids=str)
def test_the_two_take_turns_on_one_table(releases, s3_table, name, trino, commit, kind):
    release, options = releases[commit], {"name": name, "catalog": "glue", "grace": 0}
    s3a = s3_table.uri.replace("s3", "s3a", 1)
    assert release(s3_table.add("Oslo", "Lima").uri, read_as=s3a, **options, **kind) == "full"
    # The first release drops the record of our checks whenever it writes the state, so they are made again.
    for city, mode in (("Rome", "full"), ("Bern", "full" if commit == FIRST else "incremental")):
        assert this_code(s3_table.add(city).uri, **options) == mode
        assert this_code(s3_table.add("Lima").uri, **options) == "incremental"
        assert trino.rows(f"hive.{name}", s3_table.read().schema) == s3_table.rows()
        assert release(s3_table.add("Oslo").uri, **options) == "incremental"
    assert all(line.startswith("s3a://") for lines in s3_table.listed().values() for line in lines)


@pytest.mark.parametrize("starts", ["the release", "this code"])
def test_the_two_take_turns_on_one_iceberg_table(releases, table, aws, name, trino, starts):
    """Each edits manifests that the other wrote, and a full run of either mends only a range that is too wide."""
    options = {"format": "iceberg", "name": name, "catalog": "glue", "engine": "trino"}
    turns = [releases[LAST], this_code] if starts == "the release" else [this_code, releases[LAST]]
    modes, mended = [], []
    for version, _ in enumerate(live_a_life(table)):
        modes.append(turns[version % 2](table.uri, **options))
        assert iceberg.rows(table) == table.rows(), version
        assert trino.returns(f"iceberg.{name}", table.read()), version
        manifests, files = iceberg.manifests_of(table), iceberg_files(table)
        assert (turns[1 - version % 2](table.uri, full=True, **options), iceberg_files(table)) == ("full", files), (
            version
        )
        if iceberg.manifests_of(table) != manifests:
            mended.append(version)
    assert mended == ([2] if starts == "the release" else []), "the release leaves Lima in a range when it is deleted"
    assert modes[2 if starts == "the release" else 1 : -1 : 2].count("full") == 0, "the release goes on incrementally"
