"""On generated names, paths and values in any script, every way of reading a log agrees with `deltalake`."""

import tempfile
from pathlib import Path
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import example, given, seed
from hypothesis import strategies as st

import bridge
from harness.actions import add, deletion_vector, metadata, protocol, remove
from harness.properties import SEED, examples
from harness.tables import Table, manifests

# Letters whose case is a matter of opinion, and signs that mean something in a path or a URL.
AWKWARD = st.sampled_from([*"İıΣςẞßǅÉé城𝒳aA0 %+:=#?&/", "%25", "%2F", "%C3"])  # noqa: RUF001
LETTERS = AWKWARD | st.characters(exclude_categories=["C", "Zl", "Zp"])
TEXT = st.lists(LETTERS, min_size=1, max_size=4).map("".join)
NAME = st.text(st.sampled_from("İıΣςẞßǅÉé城aA_") | st.characters(categories=["L"]), min_size=1, max_size=4)  # noqa: RUF001
COLUMNS = st.lists(NAME.filter(lambda name: name.lower() != "id"), max_size=2, unique_by=str.casefold)
VALUE = st.none() | TEXT.filter(lambda text: text != "\\N")
SEGMENT = TEXT.map(lambda text: text.replace("/", "-")).filter(lambda text: text.strip("."))
PATH = st.lists(SEGMENT, min_size=1, max_size=3).map("/".join)


@st.composite
def logs(draw):
    """Partition columns, and commits. A path may be added again, with or without a `remove`, in any partition."""
    columns = draw(COLUMNS)
    partitions = draw(st.lists(st.fixed_dictionaries(dict.fromkeys(columns, VALUE)), min_size=1, max_size=3))
    paths = draw(st.lists(PATH, min_size=1, max_size=4))
    own = draw(st.sampled_from(partitions))
    levels = [f"{column}={quote(own[column] or '__HIVE_DEFAULT_PARTITION__', safe='')}" for column in columns]
    paths.append("/".join([*levels, "part.parquet"]))
    live, commits = {}, []
    for _ in range(draw(st.integers(2, 5))):
        actions = []
        for path in draw(st.lists(st.sampled_from(paths), min_size=1, max_size=3, unique=True)):
            if path in live and draw(st.booleans()):
                values = live.pop(path)
                actions.append(remove(quote(path), **({"partitionValues": values} if draw(st.booleans()) else {})))
            else:
                live[path] = draw(st.sampled_from(partitions))
                actions.append(add(quote(path), live[path]))
        commits.append(actions)
    return columns, commits


@seed(SEED)
@examples(150)
@given(logs(), st.integers(0, 4))
@example((["İl"], [[add("a", {"İl": "1"})], [add("a", {"İl": "2"}), add("50%25", {"İl": None})]]), 0)
def test_commits_checkpoints_and_increments_agree_with_deltalake(log, checkpoint_at):
    columns, commits = log
    with tempfile.TemporaryDirectory() as scratch:
        table, outputs = Table(Path(scratch, "table")), Path(scratch)
        table.commit(protocol(), metadata({"id": "long"} | dict.fromkeys(columns, "string"), columns))
        for actions in commits:
            bridge.regenerate(table.uri)
            table.commit(*actions)
        bridge.regenerate(table.uri)
        assert table.listed() == table.expected()

        bridge.regenerate(table.uri, output=outputs / "from commits")
        delta = table.delta
        delta.load_as_version(min(1 + checkpoint_at, len(commits)))
        delta.create_checkpoint()
        (table.path / f"_delta_log/{0:020}.json").unlink()
        bridge.regenerate(table.uri, output=outputs / "from a checkpoint")
        assert manifests(outputs / "from commits") == manifests(outputs / "from a checkpoint") == manifests(table.uri)


FILE, DELETED_ROWS = st.sampled_from([0, 1]), st.sampled_from([(), (0,), (1,), (0, 2)])
CHANGE = st.tuples(st.sampled_from(["add", "remove"]), FILE, DELETED_ROWS)


def commit_change(table, live, change):
    """Commit a change to one file. `live` holds the deleted rows of each live file, and is kept up to date.

    An `add` replaces the live file. A `remove` may name a vector that the live file lacks, and then takes nothing.
    """
    verb, number, rows = change
    path = f"{number}.parquet"

    def with_vector(rows):
        return {"deletionVector": deletion_vector(table.path, rows, "i")} if rows else {}

    if verb == "remove":
        table.commit(remove(path, **with_vector(rows)))
        if live.get(number) == rows:
            del live[number]
        return
    actions = [add(path, size=(table.path / path).stat().st_size, stats='{"numRecords":3}', **with_vector(rows))]
    if number in live and live[number] != rows:
        actions.append(remove(path, **with_vector(live[number])))
    table.commit(*actions)
    live[number] = rows


@seed(SEED)
@examples(15)
@given(st.lists(CHANGE, min_size=2, max_size=5), st.integers(0, 4))
@example([("add", 0, (0,)), ("add", 0, (0, 2)), ("remove", 0, (0,))], 0)
@example([("add", 0, (1,)), ("remove", 0, ()), ("add", 1, ()), ("remove", 1, (0,))], 2)
def test_a_remove_takes_a_file_only_if_its_deletion_vector_matches_too(changes, checkpoint_at):
    with tempfile.TemporaryDirectory() as scratch:
        table, live = Table(Path(scratch, "table")), {}
        table.commit(protocol("deletionVectors"), metadata({"id": "long"}))
        for number in (0, 1):
            pq.write_table(pa.table({"id": [10 * number + row for row in range(3)]}), table.path / f"{number}.parquet")
        for change in changes:
            bridge.regenerate(table.uri, rewrite=True)
            commit_change(table, live, change)
        ids = table.ids()
        bridge.regenerate(table.uri)
        assert table.listed_ids() == ids, "by increments"
        bridge.regenerate(table.uri, full=True)
        assert table.listed_ids() == ids, "from the commits"

        delta = table.delta
        delta.load_as_version(min(1 + checkpoint_at, len(changes)))
        delta.create_checkpoint()
        (table.path / f"_delta_log/{0:020}.json").unlink()
        bridge.regenerate(table.uri, full=True)
        assert table.listed_ids() == ids, "from a checkpoint"
