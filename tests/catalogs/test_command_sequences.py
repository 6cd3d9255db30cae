"""Any sequence of commits, commands and changes of option. An engine's answer is held against `deltalake`'s."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
from hypothesis import seed
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

import bridge
from bridge.catalogs.metastore.metastore import ColumnSpec, TableSpec
from bridge.cli.main import main
from harness.actions import delete_rows
from harness.memory_metastore import name_of, rows_of
from harness.properties import SEED, examples
from harness.tables import Table, manifests

CATALOG, ADOPTED = "thrift://memory", "d.theirs"
NAME = st.sampled_from(["d.ours", ADOPTED])
CHOICES = {
    "read_as": ["", "s3://lake/t", "s3a://lake/t"],
    "engine": ["", "trino", "athena", "snowflake"],
    "skip_column": ["", "note", "city"],
    "view": [True, False],
    "atomic": [True, False],
    "view_catalog": ["lakehouse", "hms"],
}
OPTIONS = st.lists(st.sampled_from([(key, value) for key in CHOICES for value in CHOICES[key]]), max_size=2).map(dict)


class Commands(RuleBasedStateMachine):
    def __init__(self, metastores):
        super().__init__()
        metastores.clear()
        self.metastore = metastores[CATALOG]
        self.folder = Path(tempfile.mkdtemp())
        self.table = Table(self.folder / "table")
        self.rows_made = 0
        self.skipped = []
        self.view_catalogs = {}
        self.served = {}
        """Each registered name, with the rows that the table had when a run last named it."""

    def teardown(self):
        shutil.rmtree(self.folder)

    def write(self, cities, **options):
        ids = range(self.rows_made, self.rows_made + 2 * len(cities))
        self.rows_made += len(ids)
        data = {
            "id": ids,
            "city": pa.array(cities * 2, pa.string()),
            "kind": ["k"] * len(ids),
            "note": ["n"] * len(ids),
        }
        self.table.write(data, **options)

    def engine_rows(self, name):
        def local(url):
            return Path(url.replace("s3a:", "s3:").replace("s3://lake/t", self.table.url).removeprefix("file://"))

        return self.metastore.rows(name, local)

    def entries(self):
        """They lack the note in which a refusal says why it holds an entry back."""
        return {
            name: replace(spec, parameters={k: v for k, v in spec.parameters.items() if k != "delta_bridge.stale"})
            for name, spec in self.metastore.tables.items()
        }

    def sync(self, **options):
        """False if it was refused, which must change nothing."""
        before = manifests(self.table.uri), self.entries()
        try:
            bridge.regenerate(self.table.uri, rewrite=True, **options)
        except (bridge.Refused, bridge.UsageError) as error:
            reasons = ("would leave", "cannot share", "--atomic switches", "only partitions at s3://")
            assert any(words in error.cause for words in reasons)  # noqa: PT017
            assert (manifests(self.table.uri), self.entries()) == before
            return False
        if "skip_column" in options:
            self.skipped = [options["skip_column"]] if options["skip_column"] else []
        return True

    @initialize()
    def create(self):
        self.write(["Oslo", "Lima"], partition_by=["city"], configuration={"delta.enableDeletionVectors": "true"})
        columns = (ColumnSpec(name="id", type="int"),)
        self.metastore.create(
            name_of(ADOPTED), TableSpec(columns=columns, location="/", parameters={"owner": "finance"})
        )

    @rule(city=st.sampled_from(["Oslo", "a/b", None]))
    def append(self, city):
        self.write([city])

    @rule(layout=st.sampled_from([["city"], [], ["kind", "city"]]))
    def overwrite(self, layout):
        self.write(["Oslo", "Rome"], mode="overwrite", schema_mode="overwrite", partition_by=layout)

    @rule(row=st.integers(0, 1))
    def delete_a_row(self, row):
        delete_rows(self.table, self.table.adds()[-1], [row], "i")

    @rule(name=NAME, options=OPTIONS)
    def register(self, name, options):
        here = {"name": name, "catalog": CATALOG}
        if not self.sync(**here, grace=0, adopt=name == ADOPTED and name not in self.served, **options):
            return
        self.served[name] = rows_of(self.table, self.skipped)
        assert self.engine_rows(name) == self.served[name]
        if "view_catalog" in options:
            self.view_catalogs[name] = options["view_catalog"]
        if name in self.view_catalogs and self.metastore.spec(name).view_text:
            assert self.metastore.view(name)["catalog"] == self.view_catalogs[name]

        entries = dict(self.metastore.tables)
        for full in (False, True):
            assert bridge.regenerate(self.table.uri, **here, full=full).changes == ()
        assert self.metastore.tables == entries

    @rule(options=OPTIONS)
    def regenerate(self, options):
        options.pop("view_catalog", None)
        if self.sync(**options) and bridge.verify(self.table.uri).ok:
            for name in self.served:
                assert self.engine_rows(name) == rows_of(self.table, self.skipped)

    @rule(name=NAME)
    def unregister(self, name):
        if name in self.served:
            assert main(["unregister", self.table.uri, "--name", name, "--catalog", CATALOG]) == 0
            assert (self.metastore.spec(name) is not None) == (name == ADOPTED)
            del self.served[name]
            self.view_catalogs.pop(name, None)
            if name == ADOPTED:  # What was handed back is theirs. They make a plain table of it again.
                kept = self.metastore.spec(name).parameters
                for each in (name, f"{name}__physical"):
                    self.metastore.drop(name_of(each))
                columns, parameters = (ColumnSpec(name="id", type="int"),), {"owner": kept["owner"]}
                self.metastore.create(name_of(name), TableSpec(columns=columns, location="/", parameters=parameters))

    @rule()
    def collect(self):
        assert main(["gc", self.table.uri, "--retain", "0"]) == 0

    @invariant()
    def every_name_can_be_read_and_an_atomic_one_shows_one_version(self):
        for name, rows in self.served.items():
            answer = self.engine_rows(name)
            assert max(answer.values(), default=1) == 1
            if "delta_bridge.side" in self.metastore.spec(name).parameters:
                assert answer == rows

    @invariant()
    def what_others_set_is_kept(self):
        assert self.metastore.spec(ADOPTED).parameters["owner"] == "finance"


def test_any_sequence_of_commands(metastores):
    machine = seed(SEED)(lambda: Commands(metastores))
    run_state_machine_as_test(machine, settings=examples(40, stateful_step_count=25))
