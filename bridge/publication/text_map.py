"""Keep a large JSON object as text, so that one commit need not parse a record for every partition."""

import json
from collections.abc import Collection, ItemsView, Iterator, KeysView, Mapping
from functools import cached_property

_MOST_SEARCHES = 64
"""After this many lookups, parsing the map is cheaper than searching its text."""


class TextMap(Mapping[str, str]):
    """Wraps the output of `json.dumps`. No key or value may hold a quotation mark, and no key a colon."""

    def __init__(self, text: bytes) -> None:
        self.text = text
        self._searches = 0

    @classmethod
    def of(cls, values: Mapping[str, str]) -> "TextMap":
        return cls(json.dumps(values).encode())

    def __getitem__(self, key: str) -> str:
        self._searches += 1
        if self._searches > _MOST_SEARCHES:
            return self._parsed[key]
        place = _find(self.text, key)
        if place is None:
            raise KeyError(key)
        return str(json.loads(b"{%b}" % self.text[place])[key])

    def __iter__(self) -> Iterator[str]:
        """Yield the keys. The first is found without parsing the map."""
        if self.text != b"{}":
            yield json.loads(self.text[1 : self.text.find(b'"', 2) + 1])
            yield from list(self._parsed)[1:]

    def __len__(self) -> int:
        return len(self._parsed)

    def __eq__(self, other: object) -> bool:
        return (isinstance(other, TextMap) and self.text == other.text) or super().__eq__(other)

    def keys(self) -> KeysView[str]:
        return self._parsed.keys()

    def items(self) -> ItemsView[str, str]:
        return self._parsed.items()

    def edited(self, values: Mapping[str, str], without: Collection[str]) -> "TextMap":
        """Return a changed copy. An existing key keeps its place, and a new key goes last."""
        if len(values) + len(without) > _MOST_SEARCHES:
            gone = set(without)
            return TextMap.of({key: value for key, value in {**self._parsed, **values}.items() if key not in gone})
        text = self.text
        for key in (*values, *without):
            place = _find(text, key)
            member = json.dumps({key: values[key]}).encode()[1:-1] if key in values else b""
            # Keep what comes before the member and what comes after it, with no brace or comma.
            start, end = (place.start, place.stop) if place else (len(text) + 1, len(text))
            parts = (memoryview(text)[1 : max(start - 2, 1)], member, memoryview(text)[end + 2 : -1])
            text = b"{%b}" % b", ".join(filter(None, parts))
        return TextMap(text)

    @cached_property
    def _parsed(self) -> dict[str, str]:
        return {key: str(value) for key, value in json.loads(self.text).items()}


def _find(text: bytes, key: str) -> slice | None:
    """Return where the member `"key": "value"` lies in the text."""
    opening = json.dumps(key).encode() + b': "'
    start = text.find(opening)
    return None if start < 0 else slice(start, text.index(b'"', start + len(opening)) + 1)
