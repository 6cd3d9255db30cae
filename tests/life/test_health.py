"""Whatever breaks, `status` and the watcher's metrics give one state, with its cause and its code."""

import shutil
import time
import urllib.request
from types import SimpleNamespace

import boto3
import pytest
from prometheus_client.parser import text_string_to_metric_families
from pyiceberg.catalog.glue import GlueCatalog

import bridge
from bridge.watcher import followed_table
from bridge.watcher.metrics import serve_metrics
from bridge.watcher.watcher import Schedule, Watcher
from harness import iceberg
from harness.memory_metastore import rows_of
from harness.processes import free_port
from harness.proxy import Reply, s3_error
from harness.tables import Table

DENIED_BY_GLUE = Reply(400, b'{"__type": "AccessDeniedException", "Message": "injected"}')


class OnCall:
    """A registered table on S3 and a watcher with default options, whose clock the test moves."""

    def __init__(self, format, table, name, wire, cli, folder, monkeypatch):
        self.table, self.name, self.wire, self._cli = table.add("Oslo", "Lima"), name, wire, cli
        self.config = folder / "bridge.toml"
        self.config.write_text(
            f'[[tables]]\nlocation = "{table.uri}"\nname = "{name}"\nformat = "{format}"\n'
            f'storage_options = {{endpoint = "{wire.url}", glue_endpoint = "{wire.url}"}}\n'
            f'[[tables]]\nlocation = "{Table(folder / "other").add("Oslo").uri}"'
        )
        assert cli("regenerate", "--config", self.config, "--format", "symlink", folder / "other").status == 0
        assert cli("register", "--config", self.config, name).status == 0
        self._seconds = 0
        clock = SimpleNamespace(monotonic=lambda: time.monotonic() + self._seconds, time=time.time)
        monkeypatch.setattr(followed_table, "time", clock)
        self.lines = []
        schedule = Schedule(interval=5, check_every=3600, discover_every=30)
        self._watcher = Watcher(bridge.load_config(self.config), self.lines.append, schedule)
        self._port = free_port()
        self.server = serve_metrics(self._watcher, "127.0.0.1", self._port)
        self.wait(0)

    def wait(self, minutes):
        self._seconds += 60 * minutes
        for table in self._watcher.watched.tables.values():
            if table.due <= time.monotonic() + self._seconds:
                self._watcher.visit(table)

    def status(self, *flags):
        lines = self._cli("status", "--config", self.config, "--json", *flags).json()
        return next(line for line in lines if line["name"] == self.name)

    def agreed(self):
        """Return the state and the code, once `status` at both depths and the metrics are seen to give the same."""
        text = urllib.request.urlopen(f"http://127.0.0.1:{self._port}/metrics").read().decode()
        samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
        ours = {sample.name: sample for sample in samples if sample.labels.get("name") == self.name}
        state = ours["delta_bridge_state"].labels["state"]
        error = ours["delta_bridge_error"].labels if "delta_bridge_error" in ours else {}
        quick, full = self.status(), self.status("--full")
        assert (quick["state"], quick["code"]) == (full["state"], full["code"]) == (state, error.get("code"))
        assert (quick["cause"] or "").startswith(error.get("cause", ""))
        assert ours["delta_bridge_up"].value == (state == "current")
        return state, error.get("code")

    def delete(self, prefix):
        bucket, _, folder = self.table.uri.removeprefix("s3://").partition("/")
        assert boto3.resource("s3").Bucket(bucket).objects.filter(Prefix=f"{folder}/{prefix}").delete()

    def drop_entry(self):
        boto3.client("glue").delete_table(DatabaseName=self.name.partition(".")[0], Name="events")

    def deny(self, is_denied, reply):
        self.wire.intercept = lambda request, forward: reply if is_denied(request) else forward()

    def deny_writes(self):
        self.deny(lambda request: request.method == "PUT", s3_error(403, "AccessDenied"))

    def as_an_engine(self):
        aws = f"http://{self.wire.upstream}"
        settings = {"glue.endpoint": aws, "s3.endpoint": aws, "client.region": "us-east-1"}
        return GlueCatalog("glue", **settings).load_table(self.name)


@pytest.fixture
def on_call(s3_table, name, wire, cli, tmp_path, monkeypatch):
    made = []

    def start(format):
        made.append(OnCall(format, s3_table, name, wire, cli, tmp_path, monkeypatch))
        assert made[0].agreed() == ("current", None)
        return made[0]

    yield start
    made[0].server.shutdown()


def drop_as_trino_does(lake):
    lake.drop_entry()
    lake.delete("_delta_bridge/iceberg/")


@pytest.mark.parametrize(
    ("format", "harm", "code"),
    [
        ("symlink", lambda lake: lake.delete("_symlink_format_manifest/"), "output_damaged"),
        ("iceberg", lambda lake: lake.delete("_delta_bridge/iceberg/"), "output_damaged"),
        ("symlink", OnCall.drop_entry, "entry_missing"),
        ("iceberg", drop_as_trino_does, "entry_missing"),
    ],
    ids=["manifests deleted", "metadata deleted", "entry dropped", "DROP TABLE"],
)
def test_damage_shows_within_five_minutes_and_is_mended_once_it_can_be(on_call, format, harm, code):
    lake = on_call(format)
    harm(lake)
    lake.deny_writes()
    lake.wait(5)
    assert lake.agreed() == ("broken", code)
    (line,) = [line for line in lake.lines if line.fields()["code"] == code]
    assert line.subject.endswith(f"({lake.name}, {format})")
    lake.wire.intercept = None
    lake.wait(1)
    assert lake.agreed() == ("current", None)
    assert bridge.verify(lake.table.uri, name=lake.name).problems == ()


@pytest.mark.parametrize("format", ["symlink", "iceberg"])
def test_a_data_file_is_deleted(on_call, cli, format):
    lake = on_call(format)
    lake.delete("city=Lima/")
    assert cli("status", "--config", lake.config, "--full", "--check").status == 1
    lake.wait(60)
    assert lake.agreed() == ("broken", "data_file_missing")
    lake.table.add("Rome")
    lake.wait(1)
    assert lake.agreed() == ("broken", "data_file_missing")
    lake.table.delta.repair()
    lake.wait(1)
    assert lake.agreed() == ("current", None)


def test_an_engine_deletes_rows(on_call):
    lake = on_call("iceberg")
    lake.as_an_engine().delete("city = 'Lima'")
    lake.wait(5)
    assert lake.agreed() == ("broken", "foreign_commit")
    assert "stays published" not in lake.status()["cause"]
    entry = boto3.client("glue").get_table(DatabaseName=lake.name.partition(".")[0], Name="events")["Table"]
    assert "Someone wrote" in entry["Parameters"]["delta_bridge.stale"]


def test_an_engine_commits_and_changes_no_row(on_call):
    lake = on_call("iceberg")
    with lake.as_an_engine().transaction() as change:
        change.set_properties(comment="For the analysts.")
    assert lake.agreed() == ("current", None)
    lake.table.add("Rome")
    lake.wait(1)
    assert lake.agreed() == ("current", None)
    assert iceberg.ids_at(lake.as_an_engine().metadata_location) == lake.table.ids()


@pytest.mark.parametrize(("format", "state"), [("symlink", "broken"), ("iceberg", "failed")])
def test_glue_denies_a_call(on_call, format, state):
    """The manifests of old partitions are new by then, so queries see a mix. Iceberg stays at the old version."""
    lake = on_call(format)
    lake.deny(lambda request: request.operation in ("BatchCreatePartition", "UpdateTable"), DENIED_BY_GLUE)
    lake.table.add("Oslo", "Rome")
    lake.wait(1)
    assert lake.agreed() == (state, "catalog_failed")
    assert ("AccessDenied" in lake.status()["cause"], lake.status()["failed_at"] <= time.time()) == (True, True)
    lake.wire.intercept = None
    lake.wait(1)
    assert lake.agreed() == ("current", None)


@pytest.mark.parametrize("format", ["symlink", "iceberg"])
def test_s3_denies_writes(on_call, format):
    """The state cannot take the error, so the catalog entry does."""
    lake = on_call(format)
    lake.deny_writes()
    lake.table.add("Rome")
    lake.wait(1)
    assert lake.agreed() == ("failed", "storage_failed")
    lake.wire.intercept = None
    lake.wait(1)
    assert lake.agreed() == ("current", None)


def test_a_commit_is_damaged(on_call, cli):
    lake = on_call("symlink")
    bucket, _, folder = lake.table.uri.removeprefix("s3://").partition("/")
    boto3.client("s3").put_object(Bucket=bucket, Key=f"{folder}/_delta_log/{1:020}.json", Body=b"{")
    lake.wait(1)
    assert lake.agreed() == ("failed", "log_damaged")
    assert (lake.status("--full")["published"], cli("status", "--config", lake.config).status) == (0, 1)


def test_the_watcher_follows_glue_for_a_name_that_register_put_there(on_call):
    """The config names no catalog."""
    lake = on_call("symlink")
    lake.table.add("Rome")
    lake.wait(1)
    partitions = boto3.client("glue").get_partitions(DatabaseName=lake.name.partition(".")[0], TableName="events")
    assert (len(partitions["Partitions"]), lake.agreed()) == (3, ("current", None))


@pytest.mark.parametrize(("options", "behind"), [({"view": True}, "physical"), ({"atomic": True, "grace": 0}, "a")])
def test_the_table_behind_a_view_is_dropped(table, aws, name, tmp_path, options, behind):
    table.write({"id": [1]}, configuration={"delta.columnMapping.mode": "name"} if "view" in options else {})
    bridge.regenerate(table.uri, name=name, catalog="glue", **options)
    (tmp_path / "bridge.toml").write_text(f'[[tables]]\nlocation = "table"\nname = "{name}"\ncatalog = "glue"')

    def states():
        found = [bridge.status(table.uri, name=name, full=full) for full in (False, True)]
        found += bridge.status(bridge.load_config(tmp_path / "bridge.toml"))
        return {(status.state, status.code) for status in found}

    assert states() == {("current", None)}
    boto3.client("glue").delete_table(DatabaseName=name.partition(".")[0], Name=f"events__{behind}")
    assert states() == {("broken", "entry_missing")}
    bridge.regenerate(table.uri, name=name)
    assert states() == {("current", None)}


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize(
    ("format", "folder"), [("symlink", "_symlink_format_manifest"), ("iceberg", "_delta_bridge/iceberg")]
)
def test_the_command_that_status_gives_mends_that_output_at_its_version(events, cli, tmp_path, format, folder, full):
    output = tmp_path / "then"
    for one in ("symlink", "iceberg"):
        bridge.regenerate(events.add("Rome").uri, format=one, version=0, output=output)
    shutil.rmtree(output / folder)
    command = bridge.status(events.uri, format=format, output=output, full=full).cause.split("`")[1]
    assert cli(*command.split(), events.uri).status == 0
    status = bridge.status(events.uri, format=format, output=output)
    assert (status.state, status.published) == ("current", 0)


@pytest.mark.parametrize(("side", "cities"), [("b", []), ("a", ["Bern"])], ids=["in use", "about to be used"])
def test_a_sync_sees_that_the_folder_of_an_atomic_side_was_deleted(events, memory, side, cities):
    named = {"name": "d.t", "catalog": "thrift://memory"}
    bridge.regenerate(events.uri, atomic=True, grace=0, **named)
    bridge.regenerate(events.add("Rome").uri, **named)
    shutil.rmtree(events.path / "_delta_bridge" / side)
    for city in cities:
        events.add(city)
    bridge.regenerate(events.uri, **named)
    assert memory.rows("d.t") == rows_of(events)
