"""Reach a prefix in a container of Azure Blob Storage or ADLS Gen2."""

import os
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import obstore.store

from bridge.storage.clients import shared
from bridge.storage.location import Location
from bridge.storage.object_store import CLIENT_SETTINGS, ObjectStore

_CREDENTIALS = {
    "account_key",
    "sas_key",
    "token",
    "client_id",
    "federated_token_file",
    "use_azure_cli",
    "skip_signature",
}
_KEYS = _CREDENTIALS | {
    "account_name", "client_secret", "tenant_id", "authority_host", "endpoint", "use_emulator", "use_fabric_endpoint",
    "connection_string",
}  # fmt: skip
# These are the names that adlfs, deltalake and connection strings use.
_ALIASES = {
    "sas_token": "sas_key", "anon": "skip_signature", "access_key": "account_key", "bearer_token": "token",
    "accountname": "account_name", "accountkey": "account_key", "blobendpoint": "endpoint",
    "sharedaccesssignature": "sas_key", "usedevelopmentstorage": "use_emulator",
}  # fmt: skip
_DENIED = "These credentials lack the permission. Grant it, or publish elsewhere with --output."


def azure_settings(storage_options: Mapping[str, Any]) -> dict[str, str] | None:
    """Return the options under obstore's names, or None if one of them is known only to fsspec."""
    settings = {_canonical_key(key): value for key, value in storage_options.items() if value is not None}
    settings.pop("allow_http", None)
    if not settings.keys() <= _KEYS:
        return None
    if not settings.keys() & _CREDENTIALS:
        settings.setdefault("connection_string", os.getenv("AZURE_STORAGE_CONNECTION_STRING", ""))
    parts = dict(part.partition("=")[::2] for part in settings.pop("connection_string", "").split(";"))
    settings = {_canonical_key(key): value for key, value in parts.items() if _canonical_key(key) in _KEYS} | settings
    if "EndpointSuffix" in parts and "account_name" in settings:
        settings.setdefault("endpoint", f"https://{settings['account_name']}.blob.{parts['EndpointSuffix']}")
    return {
        key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in settings.items() if value
    }


def _canonical_key(typed: str) -> str:
    key = typed.strip().lower().removeprefix("azure_").removeprefix("storage_")
    return _ALIASES.get(key, key)


class AzureStore(ObjectStore):
    service = "Azure"
    remedies: Mapping[str, str] = {
        "ContainerNotFound": "Check the container's name, and the account's.",
        "AuthenticationFailed": "Check the account key or the SAS token, and when it expires.",
        **dict.fromkeys(("AccessDenied", "AuthorizationFailure", "AuthorizationPermissionMismatch"), _DENIED),
    }

    def __init__(self, root: Location, settings: Mapping[str, str]) -> None:
        self._settings = settings
        super().__init__(root)

    def _connect(self) -> Any:
        return shared(f"azure://{self.root.host}", self._settings, self._new_client)

    def _new_client(self) -> Any:
        container, _, host = self.root.host.partition("@")
        config: dict[str, Any] = dict(self._settings)
        if host:
            account, _, domain = host.partition(".")
            config["account_name"] = account
            if domain and "use_emulator" not in config:
                config.setdefault("endpoint", f"https://{account}.blob.{domain.partition('.')[2]}")
        in_environment = {_canonical_key(name) for name in os.environ if name.startswith("AZURE_")}
        has_credentials = (config.keys() | in_environment) & {*_CREDENTIALS, "use_emulator"}
        if not has_credentials and find_spec("azure") and find_spec("azure.identity"):
            from obstore.auth.azure import AzureCredentialProvider

            config["credential_provider"] = AzureCredentialProvider()  # This tries every source, as adlfs does.
        return obstore.store.AzureStore(container, **config, **CLIENT_SETTINGS)
