"""verify, status and history."""

import bridge
from harness.actions import add, metadata, protocol


def snapshot_of(folder):
    return {file: file.stat().st_mtime_ns for file in folder.rglob("*")}


def test_verify_names_the_partitions_and_writes_nothing(events, cli):
    bridge.regenerate(events.add("Bern").uri)
    assert cli("verify", events.uri).status == 0
    events.add("Rome").delta.delete("city = 'Lima'")
    (events.path / "_symlink_format_manifest/city=Oslo/manifest").write_text("")
    before = snapshot_of(events.path)
    assert bridge.verify(events.uri).partitions == ("city=Lima", "city=Oslo", "city=Rome")
    run = cli("verify", events.uri)
    assert run.status == 1
    assert "city=Rome is missing" in run.out
    assert snapshot_of(events.path) == before


def test_verify_files(events):
    bridge.regenerate(events.uri)
    (file,) = events.path.glob("city=Lima/*")
    file.unlink()
    assert bridge.verify(events.uri).ok
    assert bridge.verify(events.uri, files=True).problems == (f"The data file file://{file} is missing.",)


def test_status(events, cli):
    def status():
        return cli("status", events.uri, "--json").json()[0]

    assert (status()["version"], status()["published"]) == (0, None)
    bridge.regenerate(events.uri)
    assert status() | {"table": None} == {
        "table": None, "version": 0, "published": 0, "lag_commits": 0, "lag_seconds": 0, "files": 2, "partitions": 2,
        "catalog_version": None, "warnings": [], "outcome": "unchanged", "mode": None, "written": 0, "deleted": 0,
        "reason": None, "code": None, "warning_codes": [], "format": "symlink", "metadata_location": None,
        "name": None, "state": "current", "cause": None, "pinned": False, "copies": 0, "copy_bytes": 0,
        "unused_copy_seconds": 0, "failed_at": None, "retired_format": None, "retired_bytes": 0,
    }  # fmt: skip
    events.add("\\N").delta.delete("city = 'Lima'")
    behind = status()
    assert (behind["version"], behind["published"], behind["lag_commits"]) == (2, 0, 2)
    assert behind["lag_seconds"] > 0
    assert ["would be refused" in behind["warnings"][0], "(1), so VACUUM" in behind["warnings"][1]] == [True, True]
    assert "2 commits" in cli("status", events.uri).out


def test_status_warns_of_many_files_and_of_each_engines_limits(table, cli):
    fields = {"id": "long", "raw": "binary", "p": "long"}
    table.commit(protocol(), metadata(fields, ["p"]), *(add(f"f{n}", {"p": "1"}) for n in range(1001)))
    _, crowded, redshift = cli("status", table.uri, "--json").json()[0]["warnings"]
    assert "p=1 has 1,001" in crowded
    assert redshift.startswith("Redshift Spectrum cannot represent the column 'raw'")


def test_history(events, cli):
    bridge.regenerate(events.add("Rome").uri)
    events.delta.delete("city = 'Lima'")
    commits = cli("history", events.uri, "--json").json()[0]["commits"]
    assert [(c["version"], c["operation"]) for c in commits] == [
        (c["version"], c["operation"]) for c in events.delta.history()
    ]
    assert [(c["added"], c["removed"], c["published"]) for c in commits] == [(0, 1, False), (1, 0, True), (2, 0, False)]
    assert cli("history", events.uri, "--limit", "2").out.splitlines()[-1].endswith("WRITE  <- published")
