"""Where manifests live, and what one looks like: sorted URLs, one a line."""

import zlib
from collections.abc import Iterable
from typing import NamedTuple

from bridge.storage.store import Content

MANIFESTS = "_symlink_format_manifest"


class Manifest(NamedTuple):
    content: Content
    files: int

    @classmethod
    def of(cls, lines: Iterable[bytes]) -> "Manifest":
        ordered = sorted(dict.fromkeys(lines))  # Unlike a set, this keeps the sorted stretches that make sorting quick.
        return cls(b"\n".join([*ordered, b""]), len(ordered))

    @classmethod
    def read(cls, content: bytes) -> "Manifest":
        return cls(content, content.count(b"\n"))

    def lines(self) -> list[bytes]:
        return bytes(self.content).splitlines()

    def summary(self) -> str:
        """What the state keeps of a manifest: enough to count its files, and to notice an edit."""
        return f"{self.files}:{len(self.content)}:{zlib.crc32(self.content):08x}"


def files_in(summary: str) -> int:
    return int(summary.partition(":")[0])


def manifest_key(folder: str, root: str = MANIFESTS) -> str:
    return f"{root}/{folder}/manifest" if folder else f"{root}/manifest"


def folder_of(key: str, root: str = MANIFESTS) -> str:
    """The partition folder of any file below `root`."""
    return key[len(root) + 1 :].rpartition("/")[0]


def is_manifest(key: str) -> bool:
    return key.endswith("/manifest")
