"""Keep Delta Lake tables queryable through symlink manifests or Iceberg metadata.

The public interface is `__all__`, `bridge.airflow` and `bridge.aws_lambda`. Every other module is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from bridge.api import (
    ddl,
    gc,
    history,
    load_config,
    prune,
    regenerate,
    register,
    status,
    unregister,
    verify,
    watch,
)
from bridge.commands.result import Result, Verification
from bridge.errors import BridgeError, CatalogError, LogError, PostCommitError, Refused, StorageError, UsageError
from bridge.hook import post_commit

if TYPE_CHECKING:
    from bridge.commands.gc import Collection
    from bridge.commands.history import HistoryEntry
    from bridge.commands.status.status import Status
    from bridge.commands.unregister import Removal
    from bridge.config.lake import Config
else:
    # These names are loaded only when asked for, since a hook imports this package after every commit.
    _HOMES = {
        "Collection": "commands.gc",
        "Config": "config.lake",
        "HistoryEntry": "commands.history",
        "Removal": "commands.unregister",
        "Status": "commands.status.status",
    }

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'bridge' has no attribute {name!r}")
        return getattr(import_module(f"bridge.{_HOMES[name]}"), name)


__version__ = "0.2.0"

__all__ = [
    "BridgeError",
    "CatalogError",
    "Collection",
    "Config",
    "HistoryEntry",
    "LogError",
    "PostCommitError",
    "Refused",
    "Removal",
    "Result",
    "Status",
    "StorageError",
    "UsageError",
    "Verification",
    "ddl",
    "gc",
    "history",
    "load_config",
    "post_commit",
    "prune",
    "regenerate",
    "register",
    "status",
    "unregister",
    "verify",
    "watch",
]
