"""A comment that we copied from the Delta table follows that table, and a comment that a person set stays.

To distinguish them, a catalog table keeps a digest of each comment that we copied. A comment's key is its column's
name in lower case, or the empty string for the table's own comment.
"""

import zlib
from collections.abc import Iterable, Mapping


def digests(comments: Mapping[str, str]) -> list[str]:
    return sorted(f"{zlib.crc32(f'{name}:{text}'.encode()):08x}" for name, text in comments.items() if text)


def merged_comments(
    wanted: Mapping[str, str], found: Iterable[Mapping[str, str]], copied: Iterable[str]
) -> dict[str, str]:
    """Return the `wanted` comments, with those that a person set in their place.

    `found` has the comments of each place where the catalog table keeps some. `copied` has the recorded digests.
    """
    ours = set(copied)
    merged = dict(wanted)
    for place in found:
        for name, text in place.items():
            if text and name in wanted and text != wanted[name] and not ours.issuperset(digests({name: text})):
                merged[name] = text
    return merged
