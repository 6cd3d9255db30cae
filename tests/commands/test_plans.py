"""A plan is a list of steps by phase, and making one writes nothing."""

import bridge
from bridge.commands.context import open_context
from bridge.commands.sync import Depth, make_plan
from bridge.config.keywords import Keywords
from bridge.config.options import OPTIONS, parse_options
from harness.actions import delete_rows
from harness.tables import manifests


def test_files_are_written_then_pointed_at_then_retired(events, memory):
    options = {"name": "d.t", "catalog": "thrift://memory", "rewrite": True}
    bridge.regenerate(events.uri, **options)
    events.add("Rome").delta.delete("city = 'Lima'")
    oslo = next(add for add in events.adds() if "Oslo" in add["path"])
    delete_rows(events, oslo, [0])
    before = manifests(events.uri), dict(memory.tables)
    with open_context(parse_options(events.uri, options)) as context:
        plan = make_plan(context, context.state_file.read(), Depth())
    assert [(step.phase.name, *step.changes) for step in plan.steps] == [
        ("PREPARE", f"copy {oslo['path']}"),
        ("WRITE", *(f"write _symlink_format_manifest/city={city}/manifest" for city in ("Oslo", "Rome"))),
        ("COMMIT", "add partitions of d.t (1): Rome"),
        ("COMMIT",),  # Oslo's new row count.
        ("COMMIT", "drop partitions of d.t (1): Lima"),
        ("COMMIT", "record the version in d.t"),
        ("RETIRE", "delete _symlink_format_manifest/city=Lima/manifest"),
    ]
    assert (plan.published.version, plan.reason) == (3, None)
    assert (manifests(events.uri), memory.tables) == before


def test_results_unpack_as_they_always_have(events):
    assert bridge.regenerate(events.uri)._fields == (
        "table", "outcome", "version", "mode", "written", "deleted", "reason", "copies", "copy_bytes", "changes",
        "warnings", "dry_run",
    )  # fmt: skip
    assert tuple(bridge.verify(events.uri)) == (events.url, 0, (), ())


def test_every_option_is_a_typed_keyword():
    assert Keywords.__annotations__.keys() == OPTIONS.keys()


def test_verbose_says_what_was_decided_and_why(events, cli):
    assert cli("regenerate", events.uri, "--engine", "trino").err == ""
    log = cli("regenerate", events.add("Rome").uri, "-v", "--full", "--storage-options", "secret=hunter2").err
    for decision in (
        "remembered engine",
        "because it was asked for",
        "Took the lease",
        "city=Rome",
        "Recorded version 1",
    ):
        assert decision in log
    assert "hunter2" not in log
    assert "Reading 0 commits" in cli("-v", "regenerate", events.uri).err
