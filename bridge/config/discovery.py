"""Discover the tables below a prefix."""

import re
from collections.abc import Container, Mapping
from fnmatch import fnmatchcase
from typing import Any

from msgspec import Struct

from bridge.config.options import Options, parse_options
from bridge.errors import UsageError
from bridge.storage.location import Location
from bridge.storage.registry import open_store
from bridge.threads import each

_MAX_DEPTH = 4
TEMPLATED = ("name", "output", "read_as")


class Discovery(Struct, frozen=True, kw_only=True):
    """A `[[discover]]` section finds the tables below a prefix, and gives each its options.

    In `name`, `output` and `read_as`, `{table}` stands for a table's path below the prefix. If the option also has
    `{database}`, that is the path's first folder, and `{table}` is the rest.
    """

    prefix: Location
    given: Mapping[str, Any]
    exclude: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"Discovery({self.prefix})"  # storage_options may hold secrets

    def with_given(self, **given: Any) -> "Discovery":
        return Discovery(prefix=self.prefix, given={**self.given, **given}, exclude=self.exclude)

    def path_of(self, table: Location) -> str | None:
        """Return a table's path below the prefix, or None if it lies outside, too deep, or in a hidden folder."""
        path = self.prefix.key_of(table)
        if path is None or path.count("/") >= _MAX_DEPTH or not all(map(_may_hold_tables, path.split("/"))):
            return None
        return path

    def excludes(self, path: str) -> bool:
        """Tell whether a path is excluded. A glob that matches a folder excludes everything below it."""
        names = path.split("/")
        folders = ["/".join(names[: depth + 1]) for depth in range(len(names))]
        globs = [*self.exclude, *(glob.removeprefix("**/") for glob in self.exclude)]
        return any(fnmatchcase(folder, glob) for folder in folders for glob in globs)

    def given_for(self, path: str, own: Container[str]) -> dict[str, Any]:
        """Return the options for the table at this path, except for the keys of which it has its `own`."""
        given = {key: value for key, value in self.given.items() if key not in own}
        for key in given.keys() & set(TEMPLATED):
            template = given[key].path if key == "output" else given[key]
            filled = self._fill(template, path, is_name=key == "name")
            given[key] = given[key].with_path(filled) if key == "output" else filled
        return given

    def options_for(self, path: str) -> Options:
        table = self.prefix.child(path) if path else self.prefix
        return parse_options(table, self.given_for(path, ()), configured=True)

    def table_of_output(self, url: str) -> Location | None:
        """Return the table that this section would publish at an output, given the output's URL as engines see it."""
        template = str(self.given.get("output") or self.given.get("read_as") or self.prefix.child("{table}"))
        pattern = re.escape(template)
        for field in ("database", "table"):
            pattern = pattern.replace(re.escape(f"{{{field}}}"), f"(?P<{field}>.+?)", 1)
        match = re.fullmatch(pattern, url)
        if not match:
            return None
        parts = [match.groupdict().get(field) for field in ("database", "table")]
        return self.prefix.child("/".join(filter(None, parts)))

    def paths(self) -> list[str]:
        """Return the paths of the tables that exist now and are not excluded. An excluded folder is not even listed."""
        store = open_store(self.prefix, self.given.get("storage_options", {}))
        found = []
        level = [""]
        for _ in range(_MAX_DEPTH + 1):
            listed = dict(zip(level, each(store.folders, level, store.workers), strict=True))
            found += [folder for folder, inside in listed.items() if "_delta_log" in inside]
            level = [
                f"{folder}/{name}".lstrip("/")
                for folder, inside in listed.items()
                for name in inside
                if "_delta_log" not in inside and _may_hold_tables(name)
            ]
            level = [path for path in level if not self.excludes(path)]
        return found

    def _fill(self, template: str, path: str, *, is_name: bool) -> str:
        values = {"table": path or self.prefix.name()}
        if "{database}" in template:
            values["database"], _, values["table"] = path.partition("/")
            if not values["table"]:
                raise UsageError(
                    f"The table {self.prefix.child(path)} lies in no folder that could be its {{database}}.",
                    "Exclude it, or give it a name in [[tables]].",
                )
        if is_name:
            values = {field: re.sub(r"\W", "_", value, flags=re.ASCII) for field, value in values.items()}
        return re.sub(r"\{(database|table)\}", lambda field: values[field[1]], template)


def _may_hold_tables(name: str) -> bool:
    return not name.startswith(("_", ".")) and "=" not in name
