"""A wait is announced, and a mute service ends the run. Each takes a minute: all run at once."""

import fcntl
import json
import socket
import subprocess

import pytest

from harness.processes import CLI


@pytest.mark.waits
def test_mute_services_and_a_held_lock(events):
    def start(*words):
        return subprocess.Popen([CLI, *words, "--json"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    (events.path / "_delta_bridge").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as mute, open(events.path / "_delta_bridge/lock", "ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        address = f"127.0.0.1:{mute.getsockname()[1]}"
        register = ["register", events.uri, "--name", "d.t"]
        runs = {
            "s3://lake": start("regenerate", "s3://lake/t", "--storage-options", f"endpoint=http://{address}"),
            "Glue": start(*register, "--storage-options", f"glue_endpoint=http://{address}"),
            "the metastore": start(*register, "--catalog", f"thrift://{address}"),
            "the engine": start("verify", events.uri, "--name", "d.t", "--trino", address),
        }
        locked_out = start("regenerate", events.uri)
        try:
            assert "lock" in locked_out.stderr.readline()
            lock.close()
            assert locked_out.wait(120) == 0
            for service, run in runs.items():
                out, err = run.communicate(timeout=120)
                assert (run.returncode, json.loads(out)["outcome"]) == (1, "failed")
                assert any(line.startswith("Waiting for") and service in line for line in err.splitlines()), err
        finally:
            for run in (*runs.values(), locked_out):
                run.kill()
