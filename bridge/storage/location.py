"""One spelling for each place."""

import os
import re
from typing import NamedTuple
from urllib.parse import unquote

from bridge.errors import UsageError

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):(?://([^/]*)|(?=/))(.*)", re.DOTALL)
_SAME_AS = {"s3a": "s3", "s3n": "s3"}


class Location(NamedTuple):
    """A decoded URL. `path` is empty or starts with a slash, and never ends with one."""

    scheme: str
    host: str
    path: str

    def __str__(self) -> str:
        return f"{self.scheme}://{self.host}{self.path}"

    def child(self, key: str) -> "Location":
        return self._replace(path=f"{self.path}/{key}")

    def parent(self) -> "Location":
        return self._replace(path=self.path.rpartition("/")[0])

    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def key_of(self, other: "Location") -> str | None:
        """The path of `other` below this place: empty if they are the same, None if it lies outside."""
        if other[:2] == self[:2] and f"{other.path}/".startswith(f"{self.path}/"):
            return other.path[len(self.path) + 1 :]
        return None


def split_url(url: str) -> Location | None:
    """Take apart a decoded URL. None if it has no scheme."""
    if not (match := _URL.fullmatch(url)):
        return None
    scheme = match[1].lower()
    host = "" if (scheme, match[2]) == ("file", "localhost") else match[2] or ""
    return Location(_SAME_AS.get(scheme, scheme), host, match[3].rstrip("/"))


def locate(typed: "str | os.PathLike[str]", base: str = "") -> Location:
    """A path or URL as a user gives it. A relative path starts from `base`."""
    text = os.fspath(typed)
    if not text.strip():
        raise UsageError("A location is empty.", "Give a path, or a URL such as s3://bucket/table.")
    url = split_url(text)
    if url is None:
        return Location("file", "", os.path.abspath(os.path.join(base, os.path.expanduser(text))).rstrip("/"))
    if re.search(r":.*@", url.host) or (url.scheme not in ("s3", "file") and "?" in text):
        raise UsageError(
            f"A {url.scheme}:// location holds a password or token, which would end up in manifests.",
            "Pass credentials in storage_options or the environment.",
        )
    if url.scheme == "file":
        if url.host:
            raise UsageError(f"{text} names a host.", "A local URL has three slashes: file:///path/to/table.")
        return locate(unquote(url.path) or "/")
    return url
