"""What users have stored opens in every later release. The samples are never edited."""

import datetime as dt
import json
from pathlib import Path

import fsspec
import pytest

import bridge

SAMPLES = sorted((Path(__file__).parent / "saved").iterdir())
URL = "memory://saved/events"
# Git keeps no file times, and the fingerprint in the state holds that of commit 1.
COMMITTED = dt.datetime.fromtimestamp(1798201232.704187, dt.UTC)


@pytest.fixture(params=SAMPLES, ids=lambda sample: sample.name)
def filesystem(request):
    """A table published at version 1, where Lima's file got another deletion vector. Commit 2 is new."""
    filesystem, sample = fsspec.filesystem("memory"), request.param
    for file in filter(Path.is_file, sample.rglob("*")):
        filesystem.pipe(f"{URL}/{file.relative_to(sample)}", file.read_bytes())
    filesystem.store[f"/saved/events/_delta_log/{1:020}.json"].created = COMMITTED
    yield filesystem
    filesystem.rm(URL, recursive=True)


def published(filesystem):
    return json.loads(filesystem.cat(f"{URL}/_delta_bridge/state.json"))["published"]


def test_the_next_run_applies_the_new_checks_and_keeps_the_manifests_that_are_right(filesystem):
    result = bridge.regenerate(URL)
    assert (result.mode, result.written, result.deleted) == ("full", 1, 1)
    assert bridge.regenerate(URL).mode == "incremental"
    assert (
        filesystem.cat(f"{URL}/_symlink_format_manifest/city=Oslo/manifest")
        == b"s3a://lake/events/a.parquet\ns3a://lake/events/c.parquet\n"
    )


def test_its_options_and_the_ages_of_its_copies_are_kept(filesystem):
    before = published(filesystem)
    for copy in before["retired"]:  # The sample has no Parquet files.
        filesystem.pipe(f"{URL}/{copy}", b"")
    bridge.regenerate(URL)
    after = published(filesystem)
    assert (after["version"], after["serving"]) == (2, before["serving"])
    assert before["retired"].items() <= after["retired"].items()
