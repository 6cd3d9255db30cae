"""Find the copies that no manifest names, and the slots that no view reads."""

import re
import time

from bridge.catalogs.catalog import SLOTS
from bridge.datafiles.copy.names import COPY_NAME, list_copies
from bridge.formats.format import Garbage
from bridge.formats.symlink.atomic import expired_files, index_key, read_index, slot_root
from bridge.formats.symlink.layout import COPIES, MANIFESTS, is_manifest, read_manifests
from bridge.publication.state import PublishedVersion, State
from bridge.storage.store import Store


def find_garbage(output: Store, state: State, retention: float) -> Garbage:
    """Find the unused files. A copy that the state does not know to be unused starts to age now."""
    now = time.time()
    retired = state.published.retired if state.published else {}
    roots, expired = [MANIFESTS], []
    for letter in SLOTS:
        files = expired_files(output, letter, now - retention)
        expired += files
        if not files and not _is_idle(output, letter, state):
            roots.append(slot_root(letter))
    unused = list_copies(output, COPIES)
    for root in roots:
        if not unused:
            break
        for manifest in read_manifests(output, root).values():
            for key in re.findall(f"{COPIES}/{COPY_NAME}", bytes(manifest.content).decode(errors="replace")):
                unused.pop(key, None)
    since = {key: retired.get(key, now) for key in sorted(unused)}
    return Garbage(
        files={key: unused[key] for key in since if now - since[key] >= retention},
        other_files=tuple(expired),
        waiting={key: since[key] for key in since if now - since[key] < retention},
    )


def own_files(output: Store) -> dict[str, int]:
    roots = [MANIFESTS, *map(slot_root, SLOTS)]
    manifests = [info for root in roots for info in output.walk(root) if is_manifest(info.key)]
    indexes = filter(None, map(output.stat, map(index_key, SLOTS)))
    return {info.key: info.size for info in (*manifests, *indexes)} | list_copies(output, COPIES)


def has_outdated_slot(output: Store, published: PublishedVersion, retention: float) -> bool:
    """Tell whether a slot has held a past version while the other has been in use for all of `retention`."""
    written = [info.modified for info in map(output.stat, map(index_key, SLOTS)) if info]
    if retention and max(written, default=0.0) > time.time() - retention:
        return False
    for letter in SLOTS:
        index = read_index(output, letter)
        is_outdated = index.get("manifests") != published.format_state["manifests"] and "retired" not in index
        if is_outdated and (index or output.walk(slot_root(letter))):
            return True
    return False


def _is_idle(output: Store, letter: str, state: State) -> bool:
    """Tell whether the view has left this slot. It is refreshed before its next use, so it keeps no copy alive."""
    published = state.published
    if state.dirty or published is None:
        return False
    is_switched = any(name.uses_slots and not name.behind for name in published.registrations)
    held = read_index(output, letter).get("manifests")
    return is_switched and held is not None and held != published.format_state["manifests"]
