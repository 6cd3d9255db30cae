"""Child processes on loopback, which end with the block that started them."""

import os
import random
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).parent.parent
CLI = str(Path(sys.executable).with_name("delta-bridge"))
KEY, SECRET = "dummy-access-key", "dummy-secret-key"


def aws_environment(endpoint):
    """Dummy keys, and no way to a real account."""
    return {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ALLOW_HTTP": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


def isolate_from_aws(endpoint="http://127.0.0.1:9"):
    for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_"))]:
        del os.environ[name]
    os.environ.update(aws_environment(endpoint))
    # Google's and Azure's clients would ask a metadata service for a token.
    os.environ.update(dict.fromkeys(("GCE_METADATA_HOST", "GCE_METADATA_IP", "GCE_METADATA_ROOT"), "127.0.0.1:9"))
    os.environ["IDENTITY_ENDPOINT"] = "http://127.0.0.1:9"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def lasting_port():
    """A free port that the system never picks by itself, so that it stays free between one server and the next."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", random.SystemRandom().randrange(20000, 32000)))
            return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition, timeout=60, pause=0.05):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Still waiting after {timeout} s for {condition}")
        time.sleep(pause)
    return result


@contextmanager
def running(command, log, ready=lambda: True, **options):
    with open(log, "ab") as output:
        process = subprocess.Popen([str(word) for word in command], stdout=output, stderr=output, **options)

    def started():
        if process.poll():
            raise RuntimeError(f"{command[0]} ended early:\n{Path(log).read_text()[-4000:]}")
        return ready()

    try:
        wait_until(started, timeout=300, pause=0.1)
        yield process
    finally:
        process.kill()
        process.wait()
