"""Reach a prefix in a bucket of Google Cloud Storage."""

import json
import os
from collections.abc import Callable, Mapping
from datetime import UTC
from pathlib import Path
from typing import Any

import obstore.store
from obstore.exceptions import PreconditionError

from bridge.errors import StorageError, extra
from bridge.storage.clients import shared
from bridge.storage.location import Location
from bridge.storage.object_store import CLIENT_SETTINGS, ObjectStore

_KEYS = {"service_account", "service_account_key", "application_credentials", "base_url", "skip_signature"}
_ALIASES = {"service_account_path": "service_account"}
_SERVICE_ACCOUNT_VARIABLES = (
    "GOOGLE_SERVICE_ACCOUNT", "GOOGLE_SERVICE_ACCOUNT_PATH", "GOOGLE_SERVICE_ACCOUNT_KEY", "SERVICE_ACCOUNT",
)  # fmt: skip
_GCLOUD_CREDENTIALS = "~/.config/gcloud/application_default_credentials.json"
_TYPES_THAT_OBSTORE_READS = ("service_account", "authorized_user")
_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


def gcs_settings(storage_options: Mapping[str, Any]) -> dict[str, str] | None:
    """Return the options under obstore's names, or None if one of them is known only to fsspec."""
    settings = {
        key.lower().removeprefix("google_"): value for key, value in storage_options.items() if value is not None
    }
    settings = {
        _ALIASES.get(key, key): value for key, value in settings.items() if key not in ("project", "allow_http")
    }
    token = settings.pop("token", "google_default")
    if token == "anon":
        settings["skip_signature"] = True
    elif isinstance(token, dict) and "private_key" in token:
        settings["service_account_key"] = json.dumps(token)
    elif isinstance(token, str) and token.endswith(".json"):
        settings["application_credentials"] = os.path.expanduser(token)
    elif token not in ("google_default", "cloud"):
        return None
    if not settings.keys() <= _KEYS or os.getenv("STORAGE_EMULATOR_HOST"):  # That emulator has only the JSON API.
        return None
    return {key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in settings.items()}


class GcsStore(ObjectStore):
    service = "GCS"
    remedies: Mapping[str, str] = {
        "NoSuchBucket": "Check the bucket's name.",
        "AccessDenied": "These credentials lack the permission. Grant it, or publish elsewhere with --output.",
    }

    def __init__(self, root: Location, settings: Mapping[str, str]) -> None:
        self._settings = settings
        super().__init__(root)

    def _connect(self) -> Any:
        return shared(f"gs://{self.root.host}", self._settings, self._new_client)

    def _new_client(self) -> Any:
        config: dict[str, Any] = dict(self._settings)
        if config.get("skip_signature") == "true":  # For a write, obstore would still go looking for a token.
            config["credential_provider"] = lambda: {"token": "", "expires_at": None}
        elif file := _file_for_google_auth(self._settings):
            config["credential_provider"] = _sign_in(file)
        return obstore.store.GCSStore(self.root.host, **config, **CLIENT_SETTINGS)

    def _condition(self, path: str, tag: str) -> Mapping[str, str]:
        """Look up the file's generation. A conditional write on GCS needs it, and a listing does not give it."""
        meta = self._bucket.head(path)
        if str(meta["e_tag"]).strip('"') != tag:
            raise PreconditionError(path)
        return {"e_tag": meta["e_tag"], "version": meta["version"]}


def _file_for_google_auth(settings: Mapping[str, str]) -> str | None:
    """Return the file of application default credentials, if it is to be used and obstore does not know its type."""
    if settings.keys() & {"service_account", "service_account_key"} or any(map(os.getenv, _SERVICE_ACCOUNT_VARIABLES)):
        return None
    given = settings.get("application_credentials") or os.getenv("GOOGLE_APPLICATION_CREDENTIALS")
    file = given or os.path.expanduser(_GCLOUD_CREDENTIALS)
    try:
        kind = json.loads(Path(file).read_bytes())["type"]
    except (OSError, KeyError, TypeError, ValueError):
        return None  # obstore looks elsewhere, or says what is wrong with the file.
    return None if kind in _TYPES_THAT_OBSTORE_READS else file


def _sign_in(file: str) -> Callable[[], dict[str, Any]]:
    """Sign in through google-auth, and return a function that gives obstore a token that is still valid."""
    with extra("gcs"):
        from google.auth import load_credentials_from_file
        from google.auth.credentials import with_scopes_if_required
        from google.auth.exceptions import GoogleAuthError
        from google.auth.transport.requests import Request

    request = Request()
    try:
        # Given the scopes at once, google-auth would also look up the project, which takes a right of its own.
        unscoped, _ = load_credentials_from_file(file)
        credentials = with_scopes_if_required(unscoped, [_SCOPE])
        credentials.refresh(request)
    except (GoogleAuthError, OSError, TypeError, ValueError) as error:
        # Only the first argument is quoted, and the error is not chained, because a reply can hold a token.
        cause = f"Cannot sign in to GCS with {file}: {str(error.args[0] if error.args else error)[:300]}"
        raise StorageError(cause, "Check that file, and the token that it names.", code="no_credentials") from None

    def token() -> dict[str, Any]:
        if not credentials.valid:
            credentials.refresh(request)
        expires_at = credentials.expiry.replace(tzinfo=UTC) if credentials.expiry else None
        return {"token": credentials.token, "expires_at": expires_at}

    return token
