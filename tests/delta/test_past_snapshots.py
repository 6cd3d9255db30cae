import datetime as dt
import os

import pytest

import bridge
from harness.actions import add, metadata, protocol
from harness.tables import manifests

NOON = dt.datetime(2026, 3, 1, 12, tzinfo=dt.UTC)


@pytest.fixture
def days(events):
    """Versions 0 to 2, at noon on 1 to 3 March."""
    events.add("Rome").add("Bern", mode="overwrite")
    for version, file in enumerate(sorted(events.path.glob("_delta_log/*.json"))):
        os.utime(file, (0, (NOON + dt.timedelta(version)).timestamp()))
    return events


def test_a_past_version_beside_the_current_one(days, tmp_path):
    bridge.regenerate(days.uri)
    for version in (1, 0):
        bridge.regenerate(days.uri, version=version, output=tmp_path / "past")
        assert days.listed(tmp_path / "past") == days.expected(version)
    assert days.listed() == days.expected()


@pytest.mark.parametrize(
    ("moment", "version"),
    [
        ("2026-03-02", 0),
        ("2026-03-02 12:00", 1),
        ("2026/3/2 12:00:00 UTC", 1),
        ("2026-03-02t13:00+02:00", 0),
        (NOON, 0),
        ("20270101", 2),
    ],
)
def test_timestamps_in_any_clear_spelling(days, tmp_path, moment, version):
    assert bridge.regenerate(days.uri, timestamp=moment, output=tmp_path / "past").version == version


def test_in_commit_timestamps_win_over_file_times(table, tmp_path):
    for day, actions in enumerate([[protocol(), metadata({"id": "long"})], [add("a")], [add("b")]]):
        table.commit(
            {"commitInfo": {"inCommitTimestamp": int((NOON + dt.timedelta(day)).timestamp() * 1000)}}, *actions
        )
    (table.path / "a").touch()
    bridge.regenerate(table.uri, timestamp="2026-03-03", output=tmp_path / "past")
    assert manifests(tmp_path / "past") == {"manifest": f"{table.url}/a\n"}


def test_refused_when_the_files_or_the_log_are_gone(days, tmp_path):
    def publish(**when):
        bridge.regenerate(days.uri, output=tmp_path / "past", **when)

    days.delta.vacuum(0, dry_run=False, enforce_retention_duration=False)
    with pytest.raises(bridge.Refused, match="VACUUM"):
        publish(version=1)
    days.delta.create_checkpoint()
    (days.path / f"_delta_log/{0:020}.json").unlink(missing_ok=True)
    with pytest.raises(bridge.Refused, match="no longer holds version 1"):
        publish(version=1)
    with pytest.raises(bridge.Refused, match="does not reach back"):
        publish(timestamp="2020-01-01")
    assert not (tmp_path / "past").exists()
