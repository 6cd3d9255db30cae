"""What others may have changed behind our back, and what a query sees between our steps."""

import itertools
import shutil

import boto3
import pytest

import bridge
from bridge.publication.plan import Runner, in_order
from harness.memory_metastore import name_of, rows_of

OPTIONS = {"name": "d.t", "catalog": "thrift://memory"}


@pytest.mark.parametrize("atomic", [False, True])
def test_a_commit_brings_back_a_partition_that_was_dropped(events, memory, atomic):
    for _ in range(2):
        bridge.regenerate(events.add("Rome").uri, atomic=atomic, grace=0, **OPTIONS)
    memory.drop_partitions(name_of("d.t__a" if atomic else "d.t"), [("Oslo",)])
    assert bridge.regenerate(events.add("Oslo").uri, **OPTIONS).mode == "incremental"
    assert memory.rows("d.t") == rows_of(events)


@pytest.mark.parametrize("new_partition", [False, True])
def test_deleted_manifests_are_noticed(events, new_partition):
    bridge.regenerate(events.uri)
    shutil.rmtree(events.path / "_symlink_format_manifest")
    bridge.regenerate((events.add("Rome") if new_partition else events).uri)
    assert events.listed() == events.expected()


def test_the_command_notices_that_on_s3_too(s3_table, bucket, cli):
    bridge.regenerate(s3_table.add("Oslo").uri)
    boto3.resource("s3").Bucket(bucket[5:]).objects.filter(Prefix="table/_symlink").delete()
    assert cli("regenerate", s3_table.uri, "--json").json()[0]["written"] == 1


@pytest.mark.parametrize(("old", "new"), list(itertools.permutations([[], ["a"], ["a", "b"], ["b"]], 2)))
@pytest.mark.parametrize("registered", [False, True])
def test_no_step_of_a_repartition_shows_rows_twice(table, memory, monkeypatch, old, new, registered):
    options = OPTIONS if registered else {}
    table.write({"id": [1, 2], "a": ["x", "y"], "b": ["u", "v"]}, partition_by=old)
    bridge.regenerate(table.uri, **options)
    table.write(table.read(), mode="overwrite", schema_mode="overwrite", partition_by=new)
    run = Runner.run

    def check_after_each(runner, steps):
        for step in in_order(steps):
            run(runner, [step])
            folders = list(table.listed())
            assert not any(a == b[: len(a)] for a, b in itertools.permutations(folders, 2))
            if registered and "presto_offline" not in memory.spec("d.t").parameters:
                assert memory.rows("d.t") == rows_of(table)

    monkeypatch.setattr(Runner, "run", check_after_each)
    bridge.regenerate(table.uri, **options)
    assert table.listed() == table.expected()
    assert not registered or "presto_offline" not in memory.spec("d.t").parameters


def test_a_table_that_was_left_offline_is_drift(events, memory, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(memory, "update", None)
        with pytest.raises(TypeError):
            bridge.regenerate(events.uri, **OPTIONS)
    assert not bridge.verify(events.uri, **OPTIONS).ok
    bridge.regenerate(events.uri, **OPTIONS)
    assert "presto_offline" not in memory.spec("d.t").parameters
