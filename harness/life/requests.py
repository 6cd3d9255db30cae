"""Fail any one request to the local store or to the metastore."""

from contextlib import contextmanager
from dataclasses import dataclass

from bridge import CatalogError, StorageError
from bridge.storage.local import LocalStore
from harness.faults import CALLS, Killed

_STORE_WRITES = ("write", "write_together", "create", "delete")
_BATCHES = ("write_together", "delete")
_CATALOG_READS = ("get", "databases", "list_tables", "partitions")


@dataclass(frozen=True)
class Fault:
    """A fault strikes one request of a command. If it `kills`, no later request takes effect either."""

    kind: str
    """This is `store read`, `store write`, `catalog read` or `catalog write`."""
    number: int
    """The command's first request of that kind has the number 1."""
    after: bool
    """The request takes effect before it fails."""
    kills: bool

    def __str__(self):
        return f"{'killed' if self.kills else 'fails'} {'after' if self.after else 'before'} {self.kind} {self.number}"


class Requests:
    """Every request that Delta Bridge makes passes through here."""

    def __init__(self, patch):
        self._fault = None
        self._count = 0
        self.struck = None
        """This names the request that the latest fault struck, or is None if the command made too few."""
        patch.setattr(LocalStore, "workers", 1)
        for name in CALLS:
            kind = "store write" if name in _STORE_WRITES else "store read"
            call = self.guarded(getattr(LocalStore, name), name, kind)
            patch.setattr(LocalStore, name, _one_by_one(call) if name in _BATCHES else call)

    @contextmanager
    def failing(self, fault):
        self._fault, self._count, self.struck = fault, 0, None
        try:
            yield
        finally:
            self._fault = None

    def guarded(self, function, name, kind):
        """Return the function, changed to fail when the fault is due."""

        def request(*arguments, **keywords):
            fault = self._fault
            if fault and self.struck and fault.kills:
                raise Killed
            if fault is None or fault.kind != kind:
                return function(*arguments, **keywords)
            self._count += 1
            if self._count != fault.number:
                return function(*arguments, **keywords)
            try:
                if fault.after:
                    function(*arguments, **keywords)
            finally:
                self.struck = name
            if fault.kills:
                raise Killed
            raise (StorageError if kind.startswith("store") else CatalogError)("This request was made to fail.")

        return request


def _one_by_one(call):
    """Return the call, changed to make one request for each file, so that a fault can stop it half way."""

    def calls(store, files):
        for file in files:
            call(store, [file])

    return calls


class FallibleMetastore:
    """Delta Bridge reaches the metastore through this, while the checks reach it directly."""

    def __init__(self, metastore, requests):
        self._metastore = metastore
        self._requests = requests

    def __getattr__(self, name):
        found = getattr(self._metastore, name)
        if name == "close" or not callable(found):
            return found
        return self._requests.guarded(found, name, "catalog read" if name in _CATALOG_READS else "catalog write")
