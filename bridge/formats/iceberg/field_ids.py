"""Give each field an id, by its path in the data files. The metadata's name mapping is our only record of them."""

import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from itertools import count
from typing import Any

from bridge.delta.schema import Field, FieldPath, Struct, lowered, members_of
from bridge.errors import Refused

_FIRST_SPARE = 100_001
"""Delta's column mapping never gets this far. Ids from here on go to extra fields and parts of arrays and maps."""
_LAST = 2**31 - 201  # Iceberg reserves the higher ids.
_ALIAS = re.compile(r"^delta-bridge-hidden-[0-9]+-")


class FieldIds:
    """Keeps each path's id for good, even after its column is dropped: readers fail on a field that is not mapped."""

    def __init__(self, name_mapping: Sequence[Mapping[str, Any]], *, may_adopt_zero: bool) -> None:
        self._lowest = 0 if may_adopt_zero else 1
        self.by_path: dict[FieldPath, int] = {}
        """Gives the id of each path. Paths are in lower case."""
        self._names: dict[FieldPath, set[str]] = {}
        self._taken: set[int] = set()
        self.renumbered = False
        """Says whether Delta's own ids have overruled some of ours, as when column mapping is turned on."""
        self._load(name_mapping, ())

    def assign(self, fields: Sequence[Field], peek: Callable[[], Mapping[FieldPath, int | None]]) -> None:
        """Give every field an id: Delta's, else its present id, else its id in the file from `peek`, else any."""
        every_field = list(_walk(fields, (), is_part=False))
        of_delta = {lowered(path): field.id for path, field, _ in every_field if field.id is not None}
        numbers = set(of_delta.values())
        for path, number in self.by_path.items():
            self.renumbered |= of_delta[path] != number if path in of_delta else number in numbers
        if self.renumbered:
            self.by_path = {path: n for path, n in self.by_path.items() if n >= _FIRST_SPARE and n not in numbers}
        self.by_path |= of_delta
        self._taken = set(self.by_path.values())

        new = [(lowered(path), is_part) for path, _, is_part in every_field if lowered(path) not in self.by_path]
        carried = {lowered(path): number for path, number in peek().items()} if new else {}
        for path, _ in new:
            self._adopt(path, carried.get(path))
        self._taken |= {number for number in carried.values() if number is not None}
        usual, spare = self._free_from(1), self._free_from(_FIRST_SPARE)
        for path, is_part in new:
            if path not in self.by_path:
                self.by_path[path] = next(spare if is_part else usual)
        self._taken = set(self.by_path.values())
        for path, _, _ in every_field:
            self._names.setdefault(lowered(path), set()).add(path[-1])

    def add_extra_fields(self, found: Mapping[FieldPath, int | None]) -> None:
        """Map the fields that data files hold beyond the table's, or name in another case, with the ids they carry."""
        for path, number in sorted(found.items()):
            if lowered(path) not in self.by_path:
                self._adopt(lowered(path), number)
        spare = self._free_from(_FIRST_SPARE)
        for path in sorted(found):
            if lowered(path) not in self.by_path:
                self.by_path[lowered(path)] = next(spare)
            self._names.setdefault(lowered(path), set()).add(path[-1])

    def hidden(self, served: Container[int]) -> set[int]:
        """Return the ids that the name mapping must hide, because a field in use has the same name with dots.

        Readers index the mapping by such names, and fail if it has both a column `a.b` and a field `b` in `a`.
        """
        owners: dict[str, FieldPath] = {}
        hidden = set()
        for path, number in sorted(self.by_path.items(), key=lambda item: (item[1] not in served, item[0])):
            name = ".".join(path)
            if owners.setdefault(name, path) == path:
                continue
            if number in served:
                raise Refused(
                    f"Two fields have the name {name!r} in the data files, and Iceberg cannot tell them apart.",
                    "Leave one of their columns out with --skip-column.",
                    code="unsupported_column",
                )
            hidden.add(number)
        return hidden

    def name_mapping(self, hidden: Container[int]) -> list[dict[str, Any]]:
        """Return the mapping as JSON values. A hidden field keeps its id, under names that no file has."""
        members: dict[FieldPath, list[dict[str, Any]]] = {}
        for path in sorted(self.by_path, key=lambda path: (-len(path), self.by_path[path])):
            number = self.by_path[path]
            alias = f"delta-bridge-hidden-{number}-" if number in hidden else ""
            mapped = {"field-id": number, "names": [alias + name for name in sorted(self._names[path])]}
            if path in members:
                mapped["fields"] = members[path]
            members.setdefault(path[:-1], []).append(mapped)
        return members.get((), [])

    def _load(self, mapping: Sequence[Mapping[str, Any]], parent: FieldPath) -> None:
        for mapped in mapping:
            names = [_ALIAS.sub("", name) for name in mapped["names"]]
            path = (*parent, names[0].lower())
            self.by_path[path] = mapped["field-id"]
            self._names[path] = set(names)
            self._load(mapped.get("fields", ()), path)

    def _adopt(self, path: FieldPath, number: int | None) -> None:
        if number is not None and self._lowest <= number <= _LAST and number not in self._taken:
            self.by_path[path] = number
            self._taken.add(number)

    def _free_from(self, first: int) -> Iterator[int]:
        for number in count(first):
            if number not in self._taken:
                self._taken.add(number)
                yield number


def _walk(fields: Sequence[Field], parent: FieldPath, *, is_part: bool) -> Iterator[tuple[FieldPath, Field, bool]]:
    """Yield fields in the order in which Delta numbers them, and tell whether each is part of an array or a map."""
    for field in fields:
        path = (*parent, field.physical)
        yield path, field, is_part
        yield from _walk(members_of(field.type), path, is_part=not isinstance(field.type, Struct))
