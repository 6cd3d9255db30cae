"""The index in the headers of our Iceberg manifests is a stored format, and has a version."""

import fastavro
import pytest

import bridge
from bridge.formats.iceberg.manifests import VERSIONS
from harness import iceberg

KEY = "delta-bridge.index-version"


def versions_in_headers(table):
    files = list(iceberg.folder_of(table).glob("metadata/*.avro"))
    assert len(files) >= 2
    headers = []
    for path in files:
        with path.open("rb") as file:
            headers.append(fastavro.reader(file).metadata)
    return {header.get(KEY) for header in headers}


def test_manifests_and_their_list_give_the_version(events):
    bridge.regenerate(events.uri, format="iceberg")
    assert versions_in_headers(events) == {"1"}


def test_a_commit_builds_on_manifests_that_give_no_version(events, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.delitem(VERSIONS, KEY)
        bridge.regenerate(events.uri, format="iceberg")
    assert versions_in_headers(events) == {None}

    events.delta.delete("city = 'Lima'")
    assert bridge.regenerate(events.uri).mode == "incremental"
    assert iceberg.ids(events) == events.ids()


def test_manifests_of_a_later_version_are_refused_and_kept(events, monkeypatch):
    with monkeypatch.context() as later_release:
        later_release.setitem(VERSIONS, KEY, "2")
        bridge.regenerate(events.uri, format="iceberg")
    published = events.ids()

    events.add("Rome")
    for command, options in ((bridge.regenerate, {}), (bridge.regenerate, {"full": True}), (bridge.gc, {"retain": 0})):
        with pytest.raises(bridge.Refused, match="newer Delta Bridge") as refusal:
            command(events.uri, **options)
        assert refusal.value.code == "newer_state"
    assert iceberg.ids(events) == published
