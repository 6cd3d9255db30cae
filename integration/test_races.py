"""Real processes race a real writer, on disk, on MinIO and on Azurite."""

import json
import os
import random
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from functools import cache

import pytest

import bridge
from bridge.storage.location import locate
from bridge.storage.registry import open_store
from harness import iceberg
from harness.processes import CLI, running, wait_until
from harness.properties import tries
from harness.proxy import proxy
from harness.tables import Table, manifests

SYNC = "import sys, bridge, bridge.publication.lease as lease; lease.TERM = 2.0\n"
ONCE = SYNC + "print(bridge.regenerate(sys.argv[1]).reason)"
FOREVER = SYNC + "while True: bridge.regenerate(sys.argv[1], full=sys.argv[2] == 'full')"


@pytest.fixture(params=["disk", "minio", "azure"])
def raced(request):
    if request.param == "disk":
        return request.getfixturevalue("table")
    return Table(request.getfixturevalue(f"{request.param}_bucket") + "/table")


@pytest.fixture(params=["minio", "azure"])
def table_and_proxy(request):
    """A process that has the proxy's `variables` reaches the store through it."""
    table = Table(request.getfixturevalue(f"{request.param}_bucket") + "/table")
    server = re.match(r"http://[^/]*", os.getenv("AZURE_STORAGE_ENDPOINT") or os.environ["AWS_ENDPOINT_URL"])[0]
    with proxy(server) as slow:
        slow.variables = {name: value.replace(server, slow.url) for name, value in os.environ.items()}
        yield table, slow


def complaints(log):
    """On a busy machine a syncer may wait so long for its turn that it says so."""
    return [line for line in log.read_text().splitlines() if not line.startswith("Waiting for another run")]


def test_the_published_version_never_goes_back(raced, tmp_path):
    store, chance, seen, done = (
        open_store(locate(raced.add("Oslo").keep_open().uri), {}),
        random.Random(0),
        [],
        threading.Event(),
    )
    bridge.regenerate(raced.uri)

    def observe():
        # Each commit adds one file to Oslo, so the length of its manifest is a version too.
        while not done.is_set():
            manifest, state = (
                store.read("_symlink_format_manifest/city=Oslo/manifest"),
                store.read("_delta_bridge/state.json"),
            )
            seen.append(
                (manifest.data.count(b".parquet\n"), json.loads(state.data)["published"]["version"], manifest.data[-9:])
            )
            time.sleep(0.002)

    observer = threading.Thread(target=observe)
    observer.start()
    with ExitStack() as stack:
        stack.callback(observer.join)
        stack.callback(done.set)

        def start(mode):
            return stack.enter_context(running([sys.executable, "-c", FOREVER, raced.uri, mode], tmp_path / "log"))

        syncers = [start(mode) for mode in ("full", "incremental", "incremental")]
        for commit in range(tries(60)):
            raced.add("Oslo", f"city {commit}")
            if commit % 10 == 9:
                wait_until(lambda commit=commit: seen and seen[-1][1] > commit - 5)
                victim = syncers.pop(chance.randrange(3))
                assert victim.poll() is None, (tmp_path / "log").read_text()
                victim.kill()
                syncers.append(start("incremental"))
        wait_until(lambda: seen[-1][1] == tries(60))
        assert raced.listed() == raced.expected()
    files, versions, endings = zip(*seen, strict=True)
    assert (list(files), list(versions), set(endings)) == (sorted(files), sorted(versions), {b".parquet\n"})
    assert len(set(versions)) > 3
    assert complaints(tmp_path / "log") == []


def test_the_iceberg_hint_never_goes_back_and_always_names_whole_metadata(raced, tmp_path):
    store, chance, seen = open_store(locate(raced.add("Oslo").keep_open().uri), {}), random.Random(0), []
    bridge.regenerate(raced.uri, format="iceberg")

    @cache  # A metadata file is written once, so it need be read only when the hint first names it.
    def ids_in(number):
        return iceberg.ids_at(f"{raced.url}/_delta_bridge/iceberg/metadata/v{number}.metadata.json")

    def observe():
        ids = ids_in(store.read("_delta_bridge/iceberg/metadata/version-hint.text").data.decode())
        assert ids == list(range(len(ids)))  # Each commit adds the next id.
        seen.append(len(ids))
        return len(ids)

    with ExitStack() as stack:

        def start(mode):
            return stack.enter_context(running([sys.executable, "-c", FOREVER, raced.uri, mode], tmp_path / "log"))

        syncers = [start(mode) for mode in ("full", "incremental", "incremental")]
        for commit in range(tries(24)):
            raced.add("Oslo")
            observe()
            if commit % 6 == 5:
                wait_until(lambda commit=commit: observe() > commit - 3)
                victim = syncers.pop(chance.randrange(3))
                assert victim.poll() is None, (tmp_path / "log").read_text()
                victim.kill()
                syncers.append(start("incremental"))
        wait_until(lambda: observe() == tries(24) + 1)
    assert (seen, len(set(seen)) > 3, complaints(tmp_path / "log")) == (sorted(seen), True, [])


@pytest.mark.waits
@pytest.mark.parametrize("held", [".avro", ".metadata.json", "version-hint.text"])
def test_an_iceberg_holder_paused_past_its_lease_cannot_undo_its_successor(table_and_proxy, held):
    table, slow = table_and_proxy
    table.add("Oslo")
    bridge.regenerate(table.uri, format="iceberg")
    table.add("Lima")
    caught, release = threading.Event(), threading.Event()

    def hold_up(request, forward):
        if request.method == "PUT" and request.path.endswith(held) and not release.is_set():
            caught.set()
            release.wait()
        return forward()

    slow.intercept = hold_up
    paused = subprocess.Popen([sys.executable, "-c", ONCE, table.uri], env=slow.variables, stdout=subprocess.PIPE)
    try:
        assert caught.wait(30)
        paused.send_signal(signal.SIGSTOP)
        successor = bridge.regenerate(table.add("Rome").uri)
        release.set()
        paused.send_signal(signal.SIGCONT)
        assert (paused.communicate(timeout=60)[0], paused.returncode) == (b"someone else wrote at the same time\n", 0)
    finally:
        release.set()
        paused.kill()
    assert bridge.regenerate(table.uri).metadata_location == successor.metadata_location
    assert (iceberg.ids_at(successor.metadata_location), bridge.verify(table.uri).problems) == (table.ids(), ())


@pytest.mark.waits
@pytest.mark.parametrize("held", [["PUT"], ["POST", "DELETE"]], ids=["write", "delete"])
def test_a_holder_paused_past_its_lease_repairs_what_it_touched(table_and_proxy, held):
    """Its request is held in flight, so no check of its own can stop it."""
    table, slow = table_and_proxy
    table.add("Oslo", "Lima")
    bridge.regenerate(table.uri)
    table.add("Oslo", "Rome").delta.delete("city = 'Lima'")
    caught, release = threading.Event(), threading.Event()

    def hold_up(request, forward):
        if request.method in held and "state.json" not in request.path and not release.is_set():
            if "Oslo" not in request.path:  # The write for Rome must have left too, before the holder is paused.
                caught.set()
            release.wait()
        return forward()

    slow.intercept = hold_up
    paused = subprocess.Popen(
        [sys.executable, "-c", ONCE, table.uri], env=slow.variables, stdout=subprocess.PIPE, text=True
    )
    try:
        assert caught.wait(30)
        paused.send_signal(signal.SIGSTOP)
        # Rome goes again and Lima comes back, which no condition on the held request can notice.
        table.add("Oslo", "Lima").delta.delete("city = 'Rome'")
        assert bridge.regenerate(table.uri).reason == "an earlier run did not finish"
        assert table.listed() == table.expected()
        oslo = manifests(table.uri)["city=Oslo/manifest"]
        release.set()
        wait_until(lambda: table.listed() != table.expected())
        assert manifests(table.uri)["city=Oslo/manifest"] == oslo
        paused.send_signal(signal.SIGCONT)
        assert (paused.communicate(timeout=60)[0], paused.returncode) == ("someone else wrote at the same time\n", 0)
    finally:
        release.set()
        paused.kill()
    assert table.listed() == table.expected()
    assert bridge.regenerate(table.uri).outcome == "unchanged"


@pytest.mark.waits
def test_a_live_holder_keeps_its_lease_and_the_waiter_publishes_its_own_commit(table_and_proxy):
    (table, slow), caught = table_and_proxy, threading.Event()
    table.add("Oslo")

    def three_terms_late(request, forward):
        if request.path.endswith("/manifest") and request.method == "PUT":
            caught.set()
            time.sleep(6)
        return forward()

    slow.intercept = three_terms_late
    with subprocess.Popen([sys.executable, "-c", ONCE, table.uri], env=slow.variables):
        assert caught.wait(30)
        result = bridge.regenerate(table.add("Lima").uri)
    assert (result.version, result.mode, result.written) == (1, "incremental", 1)


@pytest.mark.waits
def test_a_dead_holders_lease_ends_within_30_seconds(table_and_proxy, tmp_path):
    (table, slow), caught = table_and_proxy, threading.Event()
    table.add("Oslo")
    slow.intercept = lambda request, forward: (caught.set() or time.sleep(3)) if "city=" in request.path else forward()
    with running(
        [CLI, "regenerate", table.uri],
        tmp_path / "log",
        caught.is_set,
        env=slow.variables,
    ):
        pass
    holder = json.loads(open_store(locate(table.uri), {}).read("_delta_bridge/state.json").data)["holder"]
    assert holder["expires"] < time.time() + 25
    assert bridge.regenerate(table.uri).reason == "an earlier run did not finish"
    assert table.listed() == table.expected()
