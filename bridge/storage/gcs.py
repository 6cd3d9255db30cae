"""Reach a prefix in a bucket of Google Cloud Storage."""

import json
import os
from collections.abc import Mapping
from typing import Any

import obstore.store
from obstore.exceptions import PreconditionError

from bridge.storage.clients import shared
from bridge.storage.location import Location
from bridge.storage.object_store import CLIENT_SETTINGS, ObjectStore

_KEYS = {"service_account", "service_account_key", "application_credentials", "base_url", "skip_signature"}
_ALIASES = {"service_account_path": "service_account"}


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
        return obstore.store.GCSStore(self.root.host, **config, **CLIENT_SETTINGS)

    def _condition(self, path: str, tag: str) -> Mapping[str, str]:
        """Look up the file's generation. A conditional write on GCS needs it, and a listing does not give it."""
        meta = self._bucket.head(path)
        if str(meta["e_tag"]).strip('"') != tag:
            raise PreconditionError(path)
        return {"e_tag": meta["e_tag"], "version": meta["version"]}
