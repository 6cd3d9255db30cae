"""Application default credentials that obstore cannot read. One server on loopback gives tokens and is the bucket."""

import json
import sys

import pytest

import bridge
from bridge.storage.location import locate
from bridge.storage.registry import open_store
from harness.proxy import Reply, proxy

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture
def google(tmp_path, monkeypatch):
    def answer(request, forward):
        if request.path == "/token":
            server.tokens += 1
            token = {"access_token": f"token-{server.tokens}", "expires_in": server.lifetime, "token_type": "Bearer"}
            return Reply(200, json.dumps(token).encode())
        if request.path == "/refused":
            return Reply(400, json.dumps({"error": "invalid_grant"}).encode())
        headers = (("ETag", '"1"'), ("Last-Modified", "Thu, 01 Jan 2026 00:00:00 GMT"))
        return Reply(200, request.headers["Authorization"].encode(), headers)

    with proxy("127.0.0.1:9") as server:
        server.intercept, server.tokens, server.lifetime = answer, 0, 3600
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS", raising=False)
        for variable in ("GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"):
            monkeypatch.setenv(variable, server.url.removeprefix("http://"))
        yield server


def federation(google, file, **changes):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.with_name("subject").write_text("dummy")
    credentials = {
        "type": "external_account",
        "audience": "dummy",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": f"{google.url}/token",
        "credential_source": {"file": str(file.with_name("subject"))},
    }
    file.write_text(json.dumps(credentials | changes))
    return str(file)


def store_of(google, **options):
    """Each of its files holds the header that it was asked for with."""
    return open_store(locate("gs://lake/events"), {"base_url": google.url, **options})


@pytest.mark.parametrize("place", ["option", "variable", "gcloud"])
def test_federated_credentials_are_found(google, tmp_path, monkeypatch, place):
    folder = tmp_path / (".config/gcloud" if place == "gcloud" else "keys")
    file = federation(google, folder / "application_default_credentials.json")
    if place == "variable":
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", file)
    store = store_of(google, **({"token": file} if place == "option" else {}))
    assert [store.read(key).data for key in "ab"] == [b"Bearer token-1"] * 2


def test_a_token_that_runs_out_is_renewed(google, tmp_path):
    google.lifetime = 1
    assert store_of(google, token=federation(google, tmp_path / "adc.json")).read("a").data != b"Bearer token-1"


@pytest.mark.parametrize(
    "changes", [{"token_url": "/refused"}, {"type": "unheard_of"}, {"credential_source": {}}], ids=str
)
def test_a_failure_to_sign_in_names_the_file(google, tmp_path, changes):
    if "token_url" in changes:
        changes = {"token_url": google.url + changes["token_url"]}
    with pytest.raises(bridge.StorageError, match=r"Cannot sign in to GCS with .*adc\.json"):
        store_of(google, token=federation(google, tmp_path / "adc.json", **changes))


def test_the_extra_is_named_if_it_is_missing(google, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "google.auth", None)
    with pytest.raises(bridge.BridgeError, match="'gcs' extra"):
        store_of(google, token=federation(google, tmp_path / "adc.json"))
