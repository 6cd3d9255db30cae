"""The state as JSON. Every key is spelt here, so that no change to our own types can change the format.

The first release of format 1 takes an unknown key in `published` for damage, and ignores one at the top. So what
was added since lies in `extension`, and a hook and a watcher of different releases can share an output.
"""

import json
import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeVar

from isal import isal_zlib
from msgspec.structs import replace

from bridge.config.options import OPTIONS, REMEMBERED_BY_NAME, REMEMBERED_BY_OUTPUT
from bridge.delta.log_segment import LogPosition
from bridge.delta.table_configuration import parse_configuration
from bridge.errors import Malformed, Refused, UsageError
from bridge.publication.state import PublishedVersion, Registration, State
from bridge.publication.text_map import TextMap
from bridge.storage.store import Store

FORMAT = 1

T = TypeVar("T")

_STAND_IN = os.urandom(16).hex()
"""It takes the place of the manifests' checksums, while the rest is parsed or spelt."""

_LATER_OPTIONS = ("retain",)
_REGISTRATION_KEYS = (
    "name", "catalog", "version", "behind", "options", "read_as", "uses_sides", "follows_files", "uses_templates",
    "columns", "partition_columns", "metadata_file",
)  # fmt: skip

logger = logging.getLogger(__name__)


class NewerFormat(Exception):
    """Its message is the format's number."""


def decode(data: bytes, tag: str, format_keys: Mapping[str, type]) -> State:
    """Raises `Malformed` if it is damaged."""
    try:
        document = _loads(data)
    except (RecursionError, ValueError):
        raise Malformed("it is no JSON") from None
    if _get(document, "format", int) > FORMAT:
        raise NewerFormat(document["format"])
    published, extension = document.get("published"), document.get("extension")
    if document.get("checksum") != _checksum(published):
        raise Malformed("its checksum is wrong")
    if extension is not None and document.get("extension_checksum") != _checksum(extension):
        raise Malformed("its extension's checksum is wrong")
    if not _get(document, "serial", str).isascii():
        raise Malformed("its serial is not ASCII")
    holder = document.get("holder")
    if holder and not abs(_get(holder, "expires", float)) < 2**63:
        raise Malformed("its lease never ends")
    version = _decode_published(published, extension or {}) if published else None
    for key, kind in format_keys.items():
        if version:
            _get(version.format_state, key, kind)
    return State(
        published=version,
        dirty=_get(document, "dirty", bool),
        holder=_get(holder, "name", str) if holder else "",
        expires=_get(holder, "expires", float) if holder else 0.0,
        serial=_get(document, "serial", str),
        tag=tag,
        document=document,
    )


def encode(state: State) -> bytes:
    published, extension = None, state.document.get("extension")
    if state.published:
        published = _encode_published(state.published, state.document.get("published") or {})
        extension = _encode_extension(state.published, extension or {})
    document = {
        **state.document,
        "format": FORMAT,
        "serial": state.serial,
        "dirty": state.dirty,
        "holder": {"name": state.holder, "expires": state.expires} if state.holder else None,
        "checksum": _checksum(published),
        "published": published,
        "extension_checksum": _checksum(extension),
        "extension": extension,
    }
    return _dumps(document) + b"\n"


def _loads(data: bytes) -> Any:
    """The manifests' checksums are left unparsed, if they lie as we write them."""
    before, _, rest = data.partition(b'"manifests": {')
    members, found, after = rest.rpartition(b'}, "retired": ')
    if found:
        with suppress(KeyError, TypeError, ValueError):
            document = json.loads(b'%b"manifests": "%b", "retired": %b' % (before, _STAND_IN.encode(), after))
            if document["published"]["manifests"] == _STAND_IN:
                document["published"]["manifests"] = TextMap(b"{%b}" % members)
                return document
    return json.loads(data)


def _dumps(value: object) -> bytes:
    """As `json.dumps`, of a value with at most one TextMap in it."""
    texts = []

    def stand_in(checksums: TextMap) -> str:
        texts.append(checksums.text)
        return _STAND_IN

    data = json.dumps(value, default=stand_in).encode()
    return data.replace(f'"{_STAND_IN}"'.encode(), texts[0]) if texts else data


def _decode_published(published: Any, extension: Any) -> PublishedVersion:
    raw_options = {**_get(published, "serving", dict), **_get(extension, "options", dict, {})}
    options = _decode_options(raw_options, REMEMBERED_BY_OUTPUT)
    position = LogPosition(version=_get(published, "version", int), fingerprint=_get(published, "anchor", str))
    configuration = parse_configuration(_get(published, "protocol", dict), _get(published, "metadata", dict))

    registrations = tuple(map(_decode_registration, _get(extension, "registrations", list, [])))
    last_name = _get(published, "registered", str)
    if last_name and "registrations" not in extension:
        atomic = options.get("atomic", False)
        only_known = Registration(
            name=last_name,
            catalog="",
            version=position.version,
            options={"atomic": atomic},
            read_as=options.get("read_as", ""),
            uses_slots=atomic,
            follows_files=atomic,
        )
        registrations = (only_known,)
    format_state = dict(_get(extension, "format_state", dict, {}))
    if "manifests" in published:
        checksums = published["manifests"]
        is_text = isinstance(checksums, TextMap)
        format_state["manifests"] = checksums if is_text else TextMap.of(_get(published, "manifests", dict))
    return PublishedVersion(
        table=_get(published, "table", str),
        output=_get(extension, "output", str, ""),
        position=position,
        pinned=_get(extension, "pinned", bool, False),
        has_misread_files=_get(extension, "has_misread_files", bool, False),
        configuration=configuration,
        options=options,
        registrations=registrations,
        retired=_values_of(_get(published, "retired", dict), float),
        format_state=format_state,
    )


def _encode_published(published: PublishedVersion, earlier: Mapping[str, Any]) -> dict[str, Any]:
    serving = {key: value for key, value in published.options.items() if key not in _LATER_OPTIONS}
    manifests = {key: value for key, value in published.format_state.items() if key == "manifests"}
    return {
        **earlier,
        "table": published.table,
        "version": published.position.version,
        "anchor": published.position.fingerprint,
        "protocol": published.configuration.protocol,
        "metadata": published.configuration.metadata,
        "serving": {**earlier.get("serving", {}), **serving},
        "registered": published.registrations[-1].name if published.registrations else "",
        **manifests,
        "retired": published.retired,
    }


def _encode_extension(published: PublishedVersion, earlier: Mapping[str, Any]) -> dict[str, Any]:
    options = {key: value for key, value in earlier.get("options", {}).items() if key not in _LATER_OPTIONS}
    options |= {key: value for key, value in published.options.items() if key in _LATER_OPTIONS}
    return {
        **earlier,
        "options": options,
        "output": published.output,
        "pinned": published.pinned,
        "has_misread_files": published.has_misread_files,
        "registrations": [_encode_registration(registration) for registration in published.registrations],
        "format_state": {key: value for key, value in published.format_state.items() if key != "manifests"},
    }


def _decode_registration(raw: Any) -> Registration:
    options = _get(raw, "options", dict)
    unknown_keys = {key: value for key, value in raw.items() if key not in _REGISTRATION_KEYS}
    unknown_options = {key: value for key, value in options.items() if key not in REMEMBERED_BY_NAME}
    if unknown_options:
        unknown_keys["options"] = unknown_options
    return Registration(
        name=_get(raw, "name", str),
        catalog=_get(raw, "catalog", str),
        version=_get(raw, "version", int),
        behind=_get(raw, "behind", bool),
        options=_decode_options(options, REMEMBERED_BY_NAME),
        read_as=_get(raw, "read_as", str),
        uses_slots=_get(raw, "uses_sides", bool),
        follows_files=_get(raw, "follows_files", bool),
        uses_templates=_get(raw, "uses_templates", bool),
        columns=None if raw.get("columns") is None else _values_of(_get(raw, "columns", dict), str),
        partition_columns=tuple(map(str, _get(raw, "partition_columns", list))),
        metadata_file=_get(raw, "metadata_file", str, ""),
        unknown_keys=unknown_keys,
    )


def _encode_registration(registration: Registration) -> dict[str, Any]:
    return {
        **registration.unknown_keys,
        "name": registration.name,
        "catalog": registration.catalog,
        "version": registration.version,
        "behind": registration.behind,
        "options": {**registration.unknown_keys.get("options", {}), **registration.options},
        "read_as": registration.read_as,
        "uses_sides": registration.uses_slots,
        "follows_files": registration.follows_files,
        "uses_templates": registration.uses_templates,
        "columns": registration.columns,
        "partition_columns": registration.partition_columns,
        "metadata_file": registration.metadata_file,
    }


def _decode_options(raw: Mapping[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    """Only these keys are taken, whatever else the file holds."""
    options = {}
    for key in filter(raw.__contains__, keys):
        try:
            parsed = OPTIONS[key].parse(raw[key])
        except (TypeError, UsageError):
            raise Malformed(f"its {key} is not valid") from None
        # Text was stored as parsed, and a URL must not be decoded a second time.
        options[key] = raw[key] if isinstance(parsed, str) else parsed
    return options


def _get(container: Any, key: str, kind: type[T], default: T | None = None) -> T:
    value = container.get(key, default) if isinstance(container, dict) else None
    if not _is(value, kind):
        raise Malformed(f"its {key} is missing or has the wrong type")
    return value  # type: ignore[return-value]


def _values_of(mapping: dict[str, Any], kind: type[T]) -> dict[str, T]:
    if not all(_is(value, kind) for value in mapping.values()):
        raise Malformed("a value has the wrong type")
    return mapping


def _is(value: object, kind: type) -> bool:
    return isinstance(value, kind) or (kind is float and isinstance(value, int))


def _checksum(value: object) -> int:
    return isal_zlib.crc32(_dumps(value))


class StateFile:
    def __init__(self, store: Store, key: str, format_keys: Mapping[str, type]) -> None:
        """`format_keys` are those that its format's own part must have."""
        self._format_keys = format_keys
        self.store = store
        self.location = store.root.child(key)
        self.key = key

    def read(self, known: State | None = None) -> State:
        """An empty state if the file is absent or damaged. `known` spares the decoding if nothing has changed."""
        blob = self.store.read(self.key)
        if blob is None:
            return State()
        if known and known.serial and known.tag == blob.tag and known.serial.encode() in blob.data:
            return known
        try:
            return decode(blob.data, blob.tag, self._format_keys)
        except NewerFormat as number:
            raise Refused(
                f"{self.location} was written by a newer Delta Bridge (format {number}).",
                "Upgrade this one.",
                code="newer_state",
            ) from None
        except Malformed as error:
            logger.info("The state %s is damaged: %s", self.location, error)
            return State(tag=blob.tag)

    def write(self, state: State) -> State:
        """Replace the state that has `state.tag`, or raise Conflict."""
        state = replace(state, serial=os.urandom(8).hex())
        return replace(state, tag=self.store.write(self.key, encode(state), expect=state.tag))
