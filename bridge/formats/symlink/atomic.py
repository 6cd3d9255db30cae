"""Keep the two slots of an `atomic` table. Each mirrors the manifests, and queries use one while the other changes.

Beside each slot lies its index, which says what the slot and its catalog table hold. The index is absent while they
change. Once no view needs the slot, the index says since when, so that `gc` can delete the slot.
"""

import json
import time
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from bridge.catalogs.catalog import Baseline
from bridge.formats.symlink.layout import is_manifest, manifest_key, read_manifests
from bridge.formats.symlink.manifest import Manifest
from bridge.publication.plan import Runner
from bridge.publication.publication import Publication
from bridge.publication.state import PublishedVersion
from bridge.storage.store import OWN_FOLDER, Conflict, Store
from bridge.threads import each


class Slot:
    """Brings one slot to the version `wanted`. Without `trust_index`, it reads the slot's manifests."""

    def __init__(self, publication: Publication, letter: str, wanted: PublishedVersion, *, trust_index: bool) -> None:
        self._store = publication.output
        self._root, self._index_key = slot_root(letter), index_key(letter)
        self._letter = letter
        self._trust_index = trust_index
        self._wanted: Mapping[str, str] = dict(wanted.format_state["manifests"].items())
        self._wanted_index = {"version": wanted.version, "manifests": self._wanted}
        self.url = publication.url(publication.options.output.child(self._root))

    def baseline(self) -> Baseline | None:
        if not (self._trust_index and self._index):
            return None
        return Baseline.between(self._index["version"], self._index["manifests"], self._wanted)

    def is_current(self) -> bool:
        return self._checksums == self._wanted

    def is_recorded(self) -> bool:
        return self.is_current() and self._index == self._wanted_index

    def differs_from_index(self) -> bool:
        return not self._trust_index and self._index is not None and self._index["manifests"] != self._checksums

    def refresh(self, runner: Runner) -> None:
        def copy(folder: str) -> None:
            blob = self._store.read(manifest_key(folder))
            if not blob or Manifest.read(blob.data).checksum() != self._wanted[folder]:
                raise Conflict(f"The manifest of {folder or 'the table'} was changed by someone else.")
            runner.guard()
            self._store.write(manifest_key(folder, self._root), blob.data)

        held = self._checksums
        self.forget(runner)
        each(copy, [f for f, checksum in self._wanted.items() if held.get(f) != checksum], self._store.workers)
        runner.delete(self._store, [manifest_key(folder, self._root) for folder in held if folder not in self._wanted])

    def record(self, runner: Runner) -> None:
        self._store.write(self._index_key, json.dumps(self._wanted_index).encode())

    def forget(self, runner: Runner) -> None:
        runner.delete(self._store, [self._index_key])

    def retire(self, runner: Runner) -> None:
        self._store.write(self._index_key, json.dumps({"retired": time.time()}).encode())

    @cached_property
    def _index(self) -> dict[str, Any] | None:
        index = read_index(self._store, self._letter)
        is_complete = isinstance(index.get("version"), int) and isinstance(index.get("manifests"), dict)
        return index if is_complete else None

    @cached_property
    def _checksums(self) -> Mapping[str, str]:
        """Return the checksums of the manifests that the slot held when the plan was made."""
        if self._trust_index and self._index:
            # One manifest shows whether the folder was deleted. The view would then serve no rows, and give no error.
            first = next(iter(self._index["manifests"]), None)
            if first is None or self._store.stat(manifest_key(first, self._root)):
                return dict(self._index["manifests"])
        return {folder: manifest.checksum() for folder, manifest in read_manifests(self._store, self._root).items()}


def slot_root(letter: str) -> str:
    return f"{OWN_FOLDER}/{letter}"


def expired_files(store: Store, letter: str, cutoff: float) -> list[str]:
    """List a slot's manifests and then its index, if the slot was retired before `cutoff`."""
    retired = read_index(store, letter).get("retired")
    if not isinstance(retired, float) or retired > cutoff:
        return []
    return [*(info.key for info in store.walk(slot_root(letter)) if is_manifest(info.key)), index_key(letter)]


def index_key(letter: str) -> str:
    return f"{slot_root(letter)}.json"


def read_index(store: Store, letter: str) -> dict[str, Any]:
    """Return a slot's index, or an empty one if it is absent or damaged."""
    blob = store.read(index_key(letter))
    try:
        index = json.loads(blob.data) if blob else None
    except (RecursionError, ValueError):
        return {}
    return index if isinstance(index, dict) else {}
