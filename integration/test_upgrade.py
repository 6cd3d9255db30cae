"""Earlier releases, taken from the repository's history, run beside this code."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import boto3
import pytest

import bridge
from harness import iceberg, stored
from harness.actions import delete_rows
from harness.processes import aws_environment
from harness.properties import EXHAUSTIVE
from harness.release import RELEASES, extract_release
from harness.tables import Table

LAST = RELEASES[-1]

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
    return stored.files_of(table) | stored.states_of(table) | stored.iceberg_of(table)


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


@pytest.mark.parametrize(
    ("commit", "kind"),
    [
        *((commit, {"atomic": atomic}) for commit in RELEASES for atomic in (False, True)),
        (LAST, {"format": "iceberg", "engine": "trino"}),
    ],
    ids=str,
)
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
        again = bridge.regenerate(table, **named[table])
        after_a_commit = bridge.regenerate(Table(table).commit({"commitInfo": {}}).uri, **named[table])
        assert (again.mode, after_a_commit.mode) == ("incremental", "incremental"), table
        if "format" in kind:
            assert (again.changes, after_a_commit.written) == ((), 0), table
        else:
            changes = (*again.changes, *after_a_commit.changes)
            assert all(change.startswith("record the version") for change in changes), table


def live_a_life(table):
    """Yield after each kind of change."""
    yield table.add("Oslo", "Oslo", "Oslo", "Lima")
    yield table.add("Rome", None)
    yield table.delta.delete("city = 'Lima'")
    yield table.write({"id": [9], "city": ["Rome"], "who": [{"a": 1}]}, schema_mode="merge")
    for rows in ([0], [0, 1]):
        yield delete_rows(table, next(file for file in table.adds() if "Oslo" in file["path"]), rows)
    yield table.add("Bern", mode="overwrite", schema_mode="overwrite", partition_by=[])


@pytest.mark.parametrize("kind", [{}, {"view": True}, {"atomic": True}, {"format": "iceberg"}], ids=str)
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
    for city in ("Rome", "Bern"):
        assert this_code(s3_table.add(city).uri, **options) == "incremental"
        assert trino.rows(f"hive.{name}", s3_table.read().schema) == s3_table.rows()
        assert release(s3_table.add("Oslo").uri, **options) == "incremental"
    assert all(line.startswith("s3a://") for lines in s3_table.listed().values() for line in lines)


@pytest.mark.parametrize("starts", ["the release", "this code"])
def test_the_two_take_turns_on_one_iceberg_table(releases, table, aws, name, trino, starts):
    """Each edits manifests that the other wrote, and a full run of either finds nothing to mend."""
    options = {"format": "iceberg", "name": name, "catalog": "glue", "engine": "trino"}
    turns = [releases[LAST], this_code] if starts == "the release" else [this_code, releases[LAST]]
    modes = []
    for version, _ in enumerate(live_a_life(table)):
        modes.append(turns[version % 2](table.uri, **options))
        assert iceberg.rows(table) == table.rows(), version
        assert trino.returns(f"iceberg.{name}", table.read()), version
        metadata = iceberg.metadata_path(table)
        assert (turns[1 - version % 2](table.uri, full=True, **options), iceberg.metadata_path(table)) == (
            "full",
            metadata,
        )
    assert modes == ["full", *["incremental"] * 5, "full"]
