"""Name partitions as Hive and the engines do: with a folder `column=value` for each partition column."""

from collections.abc import Collection
from urllib.parse import unquote

from bridge.delta.actions import PartitionValues
from bridge.delta.schema import Field
from bridge.delta.table_configuration import TableConfiguration
from bridge.engines.partition_values import canonical_value, is_finer_than_milliseconds
from bridge.errors import Refused

NULL = "__HIVE_DEFAULT_PARTITION__"
MAX_NAME_BYTES = 255  # File systems allow no more.
MAX_FOLDER_BYTES = 768  # S3 allows 1,024 for the whole key.

_ESCAPED = "".join(map(chr, range(0x20))) + "\"#'*/:=?\\\x7f{[]^%"
_ESCAPES = {ord(character): f"%{ord(character):02X}" for character in _ESCAPED}


class PartitionFolders:
    """This class names each partition's folder as Spark would. A skipped partition column gets no level of its own.

    A table with no levels has one folder, whose name is the empty string.
    """

    def __init__(self, configuration: TableConfiguration, skipped: Collection[str]) -> None:
        self._fields = configuration.without(skipped).partition_fields
        self._keys = [field.physical.lower() for field in self._fields]
        self._known: dict[tuple[str | None, ...], str] = {}
        self._suggested: dict[str, str | None] = {}
        self.partitioned = bool(self._fields)
        self.finer_than_milliseconds: set[str] = set()
        """These timestamp columns have had a value finer than milliseconds so far."""

    def of(self, partition_values: PartitionValues) -> str:
        """Return a partition's folder. Refuse a value that engines would misread."""
        values = tuple(map(partition_values.get, self._keys))
        if values not in self._known:
            self._known[values] = self._name(values)
        return self._known[values]

    def suggested_by(self, path: str) -> str | None:
        """Return the folder that a data file's path suggests, if any. Only its `partition_values` can be trusted."""
        directory = path.rpartition("/")[0]
        if directory not in self._suggested:
            self._suggested[directory] = self._parse_directory(directory)
        return self._suggested[directory]

    def _parse_directory(self, directory: str) -> str | None:
        values: dict[str, str | None] = {}
        for name in directory.split("/"):
            column, equals, value = name.partition("=")
            if equals:
                values.setdefault(unquote(column).lower(), None if value == NULL else unquote(value))
        try:
            return self.of(values) if values.keys() >= set(self._keys) else None
        except Refused:
            return None

    def _folder_value(self, field: Field, value: str | None) -> str:
        if not value:
            return NULL
        if value in (NULL, "\\N"):
            cause = f"The partition column {field.name!r} holds the text {value}, which engines turn into NULL."
            raise Refused(cause, _remedy(field), code="partition_value")
        return self.checked(field, value)

    def checked(self, field: Field, value: str) -> str:
        """Return the value in a form that engines parse. Refuse a value that does not fit its column's type."""
        canonical = canonical_value(field.type, value)
        if canonical is None:
            cause = f"The partition column {field.name!r} holds {value[:80]!r}, which is no {field.type}."
            raise Refused(cause, _remedy(field), code="partition_value")
        if field.type in ("timestamp", "timestamp_ntz") and is_finer_than_milliseconds(canonical):
            self.finer_than_milliseconds.add(field.name)
        return canonical

    def _name(self, values: tuple[str | None, ...]) -> str:
        names = [
            f"{_escape(field.name)}={_escape(self._folder_value(field, value))}"
            for field, value in zip(self._fields, values, strict=True)
        ]
        folder = "/".join(names)
        if len(folder.encode()) > MAX_FOLDER_BYTES or any(len(name.encode()) > MAX_NAME_BYTES for name in names):
            raise Refused(
                f"The partition {folder[:60]}... is past our limit: {MAX_NAME_BYTES} bytes for each column=value,"
                f" and {MAX_FOLDER_BYTES} for all of them.",
                "Shorten the value, or leave the column out with --skip-column.",
                code="past_limit",
            )
        return folder


def folder_values(folder: str) -> tuple[str, ...]:
    """Return a partition's values as a catalog holds them."""
    return tuple(unquote(name.partition("=")[2]) for name in folder.split("/") if name)


def _remedy(field: Field) -> str:
    return f"Change that value in the table, or pass --skip-column {field.name}."


def _escape(text: str) -> str:
    return text.translate(_ESCAPES)
