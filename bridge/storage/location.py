"""Turn paths and URLs into one canonical form."""

import os
import re
from contextlib import suppress
from urllib.parse import unquote

from msgspec import Struct

from bridge.errors import UsageError

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):(?://([^/]*)|(?=/))(.*)", re.DOTALL)
_SAME_AS = {"s3a": "s3", "s3n": "s3"}


class Location(Struct, frozen=True, kw_only=True):
    """Holds a decoded URL. `path` is empty or starts with a slash, and never ends with one."""

    scheme: str
    host: str
    path: str

    def __str__(self) -> str:
        return f"{self.scheme}://{self.host}{self.path}"

    def with_path(self, path: str) -> "Location":
        return Location(scheme=self.scheme, host=self.host, path=path)

    def child(self, key: str) -> "Location":
        return self.with_path(f"{self.path}/{key}")

    def parent(self) -> "Location":
        return self.with_path(self.path.rpartition("/")[0])

    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def shares_bucket(self, other: "Location") -> bool:
        """Tell whether both locations lie in one bucket, or both on the local disk."""
        return self.scheme == other.scheme and self.host == other.host

    def is_same_folder(self, url: str) -> bool:
        """Tell whether a URL names this very folder, even by another path, such as through a symbolic link."""
        other = split_url(url)
        if other == self:
            return True
        with suppress(OSError, ValueError):
            return (
                other is not None and other.scheme == self.scheme == "file" and os.path.samefile(other.path, self.path)
            )
        return False

    def key_of(self, other: "Location") -> str | None:
        """Return the path of `other` below this location: empty if they are the same, and None if it is outside."""
        if self.shares_bucket(other) and f"{other.path}/".startswith(f"{self.path}/"):
            return other.path[len(self.path) + 1 :]
        return None


def split_url(url: str) -> Location | None:
    """Take a decoded URL apart. Returns None if it has no scheme."""
    match = _URL.fullmatch(url)
    if not match:
        return None
    scheme, host = match[1].lower(), match[2] or ""
    if scheme == "file" and host == "localhost":
        host = ""
    return Location(scheme=_SAME_AS.get(scheme, scheme), host=host, path=match[3].rstrip("/"))


def locate(typed: "str | os.PathLike[str]", base: str = "") -> Location:
    """Parse a path or a URL as a user gives it. A relative path starts from `base`."""
    text = os.fspath(typed)
    if not text.strip():
        raise UsageError("A location is empty.", "Give a path, or a URL such as s3://bucket/table.")
    url = split_url(text)
    if url is None:
        path = os.path.abspath(os.path.join(base, os.path.expanduser(text)))
        return Location(scheme="file", host="", path=path.rstrip("/"))
    if re.search(r":.*@", url.host) or (url.scheme not in ("s3", "file") and "?" in text):
        raise UsageError(
            f"A {url.scheme}:// location holds a password or token, which would end up in manifests.",
            "Pass credentials in storage_options or the environment.",
        )
    if url.scheme in ("s3", "gs") and not url.host:
        raise UsageError(f"{text} names no bucket.", f"Write it like {url.scheme}://bucket/table, with two slashes.")
    if url.scheme == "file":
        if url.host:
            raise UsageError(f"{text} names a host.", "A local URL has three slashes: file:///path/to/table.")
        return locate(unquote(url.path) or "/")
    return url
