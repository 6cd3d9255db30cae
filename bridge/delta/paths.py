"""Decode the paths of data files.

The log holds paths percent-encoded, and relative or absolute as the writer likes. A decoded path has only one form, so
that a `remove` finds its `add`. It is relative if the file lies in the table's folder, and otherwise a full URL. It
holds `://` only if it is a full URL.
"""

import re
from urllib.parse import unquote

from bridge.errors import Malformed
from bridge.storage.location import Location, split_url

_ABSOLUTE = re.compile(r"/|[A-Za-z][A-Za-z0-9+.-]+:/")


def decode_paths(encoded: list[str], root: Location) -> list[str]:
    if encoded and are_plain(min(encoded), "".join(encoded)):
        return encoded
    return [decode_path(path, root) for path in encoded]


def are_plain(lowest: str, joined: str) -> bool:
    """Tell whether paths surely need no decoding. An empty path, or one starting with `.` or `/`, sorts before `0`."""
    return lowest >= "0" and "%" not in joined and ":" not in joined


def decode_path(encoded: str, root: Location) -> str:
    if are_plain(encoded, encoded):
        return encoded
    try:
        path = unquote(encoded, errors="strict")
    except UnicodeDecodeError:
        raise Malformed(f"the path {encoded[:200]!r} is not UTF-8") from None
    if _ABSOLUTE.match(encoded):
        location = split_url(path) or root.with_path(path)
        relative = root.key_of(location)
        return relative if relative and not is_url(relative) else str(location)
    if encoded.startswith("./"):
        path = path[2:]
    if not path:
        raise Malformed("a file has no path")
    return str(root.child(path)) if is_url(path) else path


def is_url(path: str) -> bool:
    return "://" in path


def resolve_path(path: str, root: Location) -> Location:
    """Return the location of the file at a decoded path."""
    location = split_url(path) if is_url(path) else None
    return location or root.child(path)
