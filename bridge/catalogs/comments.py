"""A comment that we copied from the Delta table follows it, and one that a person set stays.

To tell them apart, an entry keeps a digest of each that we copied. A comment is known by its column's name in lower
case, and the table's own by the empty name.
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
