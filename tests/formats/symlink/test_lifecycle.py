"""`deltalake` does all it can to a table. After each sync, its file list, our edit and a full run are equal."""

import random
import shutil
import tempfile
from pathlib import Path

import pyarrow as pa
from deltalake.exceptions import DeltaError
from hypothesis import seed
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import bridge
from bridge.commands.gc import collect_garbage
from bridge.config.options import parse_options
from harness.actions import add, delete_rows, metadata, protocol, remove
from harness.properties import SEED, examples
from harness.tables import Table, manifests

CITY = st.sampled_from(["Oslo", "São Paulo", "a/b=c", "50%", None])
CITIES = st.lists(CITY, min_size=1, max_size=3)
LAYOUT = st.sampled_from([["city"], [], ["city", "kind"]])


class InFolder(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.table = Table(self.folder / "table")

    def teardown(self):
        shutil.rmtree(self.folder)


@seed(SEED)
class Lifecycle(InFolder):
    rows_made = 0

    def rows(self, cities):
        ids = range(self.rows_made, self.rows_made + len(cities))
        self.rows_made += len(cities)
        return pa.table({"id": ids, "city": pa.array(cities, pa.string()), "kind": [n % 2 for n in ids]})

    @initialize(cities=CITIES, layout=LAYOUT)
    def create(self, cities, layout):
        retention = {"delta.logRetentionDuration": "interval 0 seconds", "delta.enableExpiredLogCleanup": "false"}
        self.table.write(self.rows(cities), partition_by=layout, configuration=retention)

    @rule(cities=CITIES, mode=st.sampled_from(["append", "append", "overwrite"]))
    def write(self, cities, mode):
        self.table.write(self.rows(cities), mode)

    @rule(predicate=st.sampled_from(["id % 2 = 0", "city = 'Oslo'", "city IS NULL", None]))
    def delete(self, predicate):
        self.table.delta.delete(predicate)

    @rule()
    def update(self):
        self.table.delta.update({"city": "'Oslo'"}, predicate="id % 3 = 0")

    @rule(cities=CITIES)
    def merge(self, cities):
        self.rows_made -= 1
        merger = self.table.delta.merge(self.rows(cities), "s.id = t.id", "s", "t")
        merger.when_matched_update_all().when_not_matched_insert_all().execute()

    @rule()
    def optimize(self):
        self.table.delta.optimize.compact()

    @rule(back=st.integers(1, 3))
    def restore(self, back):
        delta = self.table.delta
        try:
            target = self.table.delta
            target.load_as_version(max(delta.version() - back, 0))
            # Across a change of partitioning, deltalake's RESTORE does not bring the old metadata back.
            if target.metadata().partition_columns == delta.metadata().partition_columns:
                delta.restore(target.version())
        except (DeltaError, ValueError):
            pass  # That version's log or files are gone.

    @rule(clean=st.booleans())
    def checkpoint(self, clean):
        self.table.delta.create_checkpoint()
        if clean:
            self.table.delta.cleanup_metadata()

    @rule()
    def vacuum(self):
        self.table.delta.vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)

    @rule(cities=CITIES, layout=LAYOUT, afresh=st.booleans())
    def repartition_or_recreate(self, cities, layout, afresh):
        if afresh:
            shutil.rmtree(self.table.path / "_delta_log")
            self.create(cities, layout)
        else:
            self.table.write(self.rows(cities), "overwrite", schema_mode="overwrite", partition_by=layout)

    @initialize(number=st.integers())
    def seed_the_syncs(self, number):
        self.chance = random.Random(number)

    @invariant()
    def a_sync_at_any_point_is_exact(self):
        if self.chance.random() < 0.5:
            return
        bridge.regenerate(self.table.uri)
        bridge.regenerate(self.table.uri, output=self.folder / "full", full=True)
        assert self.table.listed() == self.table.expected()
        assert manifests(self.table.uri) == manifests(self.folder / "full")


@seed(SEED)
class DeletionVectors(InFolder):
    @initialize()
    def create(self):
        self.table.add(*["Oslo", "Lima"] * 4, configuration={"delta.enableDeletionVectors": "true"})
        self.due = True

    @rule(city=CITY, due=st.booleans())
    def append(self, city, due):
        self.table.add(*[city] * 4)
        self.due = due

    @rule(
        pick=st.integers(0, 9),
        rows=st.sets(st.integers(0, 3), min_size=1),
        storage=st.sampled_from("iu"),
        due=st.booleans(),
    )
    def change_a_vector(self, pick, rows, storage, due):
        adds = self.table.adds()
        old = adds[pick % len(adds)]
        delete_rows(self.table, old, rows, storage)
        self.due = due

    @rule()
    def checkpoint(self):
        self.table.delta.create_checkpoint()

    @rule()
    def collect(self):
        collect_garbage(parse_options(self.table.uri, {"retain": 0}))

    @invariant()
    def synced_rows_are_the_tables(self):
        if self.due:
            bridge.regenerate(self.table.uri, rewrite=True)
            assert self.table.listed_ids() == self.table.ids()
            assert bridge.verify(self.table.uri).problems == ()


TestLifecycle = Lifecycle.TestCase
TestLifecycle.settings = examples(20, stateful_step_count=25)
TestDeletionVectors = DeletionVectors.TestCase
TestDeletionVectors.settings = examples(10, stateful_step_count=12)


def test_commits_to_a_manifest_of_several_megabytes(table):
    paths = [f"{number:05}{'x' * 200}" for number in range(0, 50_000, 2)]
    bridge.regenerate(table.commit(protocol(), metadata({"id": "long"}), *map(add, paths)).uri)
    table.commit(add("!"), add("25001"), add("~"), *map(remove, paths[::5000])).commit(*map(remove, paths[100:12_000]))
    assert bridge.regenerate(table.uri).mode == "incremental"
    assert table.listed() == table.expected()

    manifest = table.path / "_symlink_format_manifest/manifest"
    table.commit(*map(add, paths))
    bridge.regenerate(table.uri)
    manifest.write_text(manifest.read_text().replace("/30000x", "/30000y"))
    assert bridge.regenerate(table.commit(add("40001")).uri).mode == "full"
    assert table.listed() == table.expected()
