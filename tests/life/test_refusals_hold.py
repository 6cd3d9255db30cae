"""The state keeps the last error, and a refusal holds until it is mended."""

import pytest
from deltalake import WriterProperties

import bridge
from harness import iceberg
from harness.memory_metastore import name_of

NAMED = {"name": "d.t", "catalog": "thrift://memory"}


def state_of(table, **options):
    status = bridge.status(table.uri, full=False, **options)
    return status.state, status.code


def test_a_refusal_by_a_full_run_holds_for_the_runs_after_it(events, memory):
    bridge.regenerate(events.uri, **NAMED)
    stray = events.path / "_symlink_format_manifest/city=Oslo/manifest.bak"
    stray.write_text("file:///old\n")
    with pytest.raises(bridge.Refused):
        bridge.regenerate(events.uri, full=True, **NAMED)
    assert state_of(events, **NAMED) == state_of(events) == ("refused", "stray_file")
    assert "manifest.bak" in memory.spec("d.t").parameters["delta_bridge.stale"]
    with pytest.raises(bridge.Refused):
        bridge.regenerate(events.add("Rome").uri, **NAMED)
    stray.unlink()
    assert bridge.regenerate(events.uri, **NAMED).reason == "the last full run was refused"
    assert (state_of(events, **NAMED), "delta_bridge.stale" in memory.spec("d.t").parameters) == (
        ("current", None),
        False,
    )


def test_a_run_that_only_tried_other_options_leaves_no_error(table):
    bridge.regenerate(table.add("Oslo", writer_properties=WriterProperties(compression="LZ4_RAW")).uri)
    with pytest.raises(bridge.Refused):
        bridge.regenerate(table.uri, engine="trino")
    assert (state_of(table), bridge.regenerate(table.uri).mode) == (("current", None), "incremental")


def test_the_error_of_one_name_outlasts_the_sync_of_another(events, memory, monkeypatch):
    other = NAMED | {"name": "d.other"}
    for options in (NAMED, other):
        bridge.regenerate(events.uri, format="iceberg", **options)
    update = memory.update

    def deny(name, *arguments):
        if name == name_of("d.t"):
            raise bridge.CatalogError("Denied.")
        update(name, *arguments)

    monkeypatch.setattr(memory, "update", deny)
    with pytest.raises(bridge.CatalogError):
        bridge.regenerate(events.add("Rome").uri, **NAMED)
    bridge.regenerate(events.uri, **other)
    assert (state_of(events, **NAMED), state_of(events, **other)) == (("failed", "catalog_failed"), ("current", None))


def test_a_name_whose_metadata_went_with_another_names_drop_is_broken(events, memory):
    bridge.regenerate(events.uri, format="iceberg", **NAMED)
    iceberg.metadata_path(events).unlink()
    assert state_of(events, **NAMED) == ("broken", "output_damaged")


@pytest.mark.parametrize("harm", ["a manifest", "a partition"])
def test_a_full_status_calls_drift_broken(events, memory, harm):
    bridge.regenerate(events.uri, **NAMED)
    if harm == "a manifest":
        (events.path / "_symlink_format_manifest/city=Oslo/manifest").write_text("")
    else:
        memory.drop_partitions(name_of("d.t"), [("Oslo",)])
    assert bridge.status(events.uri, **NAMED).state == "broken"


def test_a_full_status_finds_a_missing_file_that_no_sample_would(table):
    table.write({"id": range(200), "p": range(200)}, partition_by=["p"])
    bridge.regenerate(table.uri)
    next(table.path.glob("p=77/*")).unlink()
    status = bridge.status(table.uri)
    assert (status.state, "p=77" in status.cause) == ("broken", True)


def test_an_unknown_version_is_not_printed_as_nothing(events, cli, tmp_path):
    out = cli("status", events.uri, tmp_path / "absent", "--full").out
    assert [line.split()[1] for line in out.splitlines() if line.startswith("  published")] == ["unknown", "nothing"]
