"""Read and write the state's file. It holds the lease too, so that one conditional write guards both.

The first release of format 1 takes an unknown key in `published` for damage, and ignores one at the top. So every key
that was added since lies in `extension` or `notes`, and a hook and a watcher of different releases can share an output.
"""

import json
import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

import msgspec
from isal import isal_zlib
from msgspec import Meta, Raw, Struct
from msgspec.structs import replace

from bridge.config.options import OPTIONS, REMEMBERED_BY_NAME, REMEMBERED_BY_OUTPUT
from bridge.delta.log_segment import LogPosition
from bridge.delta.table_configuration import parse_configuration
from bridge.errors import Malformed, Refused, UsageError
from bridge.publication.notes import Notes
from bridge.publication.state import PublishedVersion, Registration, State
from bridge.publication.text_map import TextMap
from bridge.storage.store import Store

logger = logging.getLogger(__name__)

FORMAT = 1

_OPTIONS_IN_EXTENSION = ("retain", "max_snapshots", "statistics")
_REGISTRATION_KEYS = [f.encode_name for f in msgspec.structs.fields(Registration) if f.name != "unknown_keys"]


class StateLayout(Struct, frozen=True, kw_only=True):
    """Says where one format keeps its state. Each has its own lock, so that two formats can run at once."""

    key: str
    lock_key: str
    tmp_folder: str
    fields: Mapping[str, type]
    """Names the keys that `format_state` needs. A `TextMap` is stored in `published`, and the rest in `extension`."""

    @property
    def text_maps(self) -> list[str]:
        return [key for key, kind in self.fields.items() if kind is TextMap]


class _Holder(Struct):
    name: str
    expires: Annotated[float, Meta(gt=-(2.0**63), lt=2.0**63)]


class _Header(Struct):
    serial: Annotated[str, Meta(pattern=r"\A[\x00-\x7f]*\Z")]
    dirty: bool
    holder: _Holder | None = None


class _Published(Struct):
    table: str
    version: int
    anchor: str
    protocol: dict[str, Any]
    metadata: dict[str, Any]
    serving: dict[str, Any]
    registered: str
    retired: dict[str, float]


class _Extension(Struct):
    options: dict[str, Any] = {}
    output: str = ""
    pinned: bool = False
    has_misread_files: bool = False
    registrations: list[dict[str, Any]] | None = None
    format_state: dict[str, Any] = {}
    checks: int = 0
    missing_file: str = ""


class StateFile:
    def __init__(self, store: Store, layout: StateLayout) -> None:
        self.store = store
        self.layout = layout
        self.location = store.root.child(layout.key)

    def read(self, known: State | None = None) -> State:
        """Return the state, or an empty one if the file is absent or damaged. `known` is reused if it still stands."""
        blob = self.store.read(self.layout.key)
        if blob is None:
            return State()
        if known and known.serial and known.tag == blob.tag and known.serial.encode() in blob.data:
            return known
        try:
            return self._decode(blob.data, blob.tag)
        except (Malformed, RecursionError, ValueError, msgspec.ValidationError) as error:
            logger.info("The state %s is damaged: %s", self.location, error)
            return State(tag=blob.tag, notes=Notes().after_a_loss())

    def write(self, state: State) -> State:
        """Replace the state that has `state.tag`, or raise Conflict."""
        state = replace(state, serial=os.urandom(8).hex())
        return replace(state, tag=self.store.write(self.layout.key, _encode(state), expect=state.tag))

    def _decode(self, data: bytes, tag: str) -> State:
        document = msgspec.convert(_loads(data, self.layout), dict)
        if msgspec.convert(document.get("format"), int) > FORMAT:
            cause = f"{self.location} was written by a newer Delta Bridge (format {document['format']})."
            raise Refused(cause, "Upgrade this one.", code="newer_state")
        published, extension = document.get("published"), document.get("extension")
        if document.get("checksum") != isal_zlib.crc32(_dumps(published)):
            raise Malformed("its checksum is wrong")
        if extension is not None and document.get("extension_checksum") != isal_zlib.crc32(_dumps(extension)):
            raise Malformed("its extension's checksum is wrong")
        header = msgspec.convert(document, _Header)
        return State(
            published=_decode_published(published, extension or {}, self.layout) if published else None,
            dirty=header.dirty,
            notes=_decode_notes(document),
            holder=header.holder.name if header.holder else "",
            expires=header.holder.expires if header.holder else 0.0,
            serial=header.serial,
            tag=tag,
            document=document,
        )


def _loads(data: bytes, layout: StateLayout) -> Any:
    """Parse the JSON. If `published` is byte for byte as we wrote it, its text maps are left unparsed."""
    with suppress(KeyError, msgspec.DecodeError):
        members = msgspec.json.decode(data, type=dict[str, Raw])
        document = {key: None if key == "published" else json.loads(bytes(text)) for key, text in members.items()}
        if isal_zlib.crc32(memoryview(members["published"])) == document["checksum"]:
            published = {}
            for key, raw in msgspec.json.decode(members["published"], type=dict[str, Raw]).items():
                text = bytes(raw)
                published[key] = TextMap(text) if key in layout.text_maps and text[:1] == b"{" else json.loads(text)
            return document | {"published": published}
    return json.loads(data)


def _dumps(value: object) -> bytes:
    """Give the very bytes of `json.dumps`, which the checksums depend on. Members may be JSON text already."""
    if isinstance(value, TextMap):
        return value.text
    if isinstance(value, bytes):
        return value
    if isinstance(value, dict) and any(isinstance(member, bytes | TextMap) for member in value.values()):
        return b"{%b}" % b", ".join(b"%b: %b" % (_dumps(key), _dumps(member)) for key, member in value.items())
    return json.dumps(value).encode()


def _encode(state: State) -> bytes:
    published = None
    extension = state.document.get("extension")
    if state.published:
        published = _encode_published(state.published, state.document.get("published") or {})
        extension = _encode_extension(state.published, extension or {})
    published_text, extension_text = _dumps(published), _dumps(extension)
    document = {
        **state.document,
        "format": FORMAT,
        "serial": state.serial,
        "dirty": state.dirty,
        "holder": {"name": state.holder, "expires": state.expires} if state.holder else None,
        "checksum": isal_zlib.crc32(published_text),
        "published": published_text,
        "extension_checksum": isal_zlib.crc32(extension_text),
        "extension": extension_text,
    }
    notes = msgspec.to_builtins(state.notes)
    document |= {"notes_serial": state.serial, "notes_checksum": isal_zlib.crc32(_dumps(notes)), "notes": notes}
    return _dumps(document) + b"\n"


def _decode_notes(document: Mapping[str, Any]) -> Notes:
    if "notes" not in document:
        return Notes()
    if document.get("notes_checksum") != isal_zlib.crc32(_dumps(document["notes"])):
        raise Malformed("its notes' checksum is wrong")
    notes = msgspec.convert(document["notes"], Notes)
    if document.get("notes_serial") == document["serial"]:
        return notes
    # An earlier release has written the state since. It keeps our notes as they were, even if it publishes.
    return replace(notes, errors=(), is_torn=False, retirement=None)


def _decode_published(raw_published: Any, raw_extension: Any, layout: StateLayout) -> PublishedVersion:
    published = msgspec.convert(raw_published, _Published)
    extension = msgspec.convert(raw_extension, _Extension)
    options = _decode_options(published.serving | extension.options, REMEMBERED_BY_OUTPUT)

    registrations = tuple(map(_decode_registration, extension.registrations or ()))
    if published.registered and extension.registrations is None:  # The first release recorded only the last name.
        atomic = options.get("atomic", False)
        only_known = Registration(
            name=published.registered,
            catalog="",
            version=published.version,
            options={"atomic": atomic},
            read_as=options.get("read_as", ""),
            uses_slots=atomic,
            follows_files=atomic,
        )
        registrations = (only_known,)

    format_state = dict(extension.format_state)
    for key in layout.text_maps:
        value = raw_published.get(key)
        format_state[key] = TextMap.of(value) if isinstance(value, dict) else value
    for key, kind in layout.fields.items():
        if not isinstance(format_state.get(key), kind):
            raise Malformed(f"its {key} is missing or has the wrong type")
    return PublishedVersion(
        table=published.table,
        output=extension.output,
        position=LogPosition(version=published.version, fingerprint=published.anchor),
        pinned=extension.pinned,
        has_misread_files=extension.has_misread_files,
        configuration=parse_configuration(published.protocol, published.metadata),
        options=options,
        registrations=registrations,
        retired=published.retired,
        format_state=format_state,
        checks=extension.checks,
        missing_file=extension.missing_file,
    )


def _encode_published(published: PublishedVersion, earlier: Mapping[str, Any]) -> dict[str, Any]:
    serving = {key: value for key, value in published.options.items() if key not in _OPTIONS_IN_EXTENSION}
    return {
        **earlier,
        "table": published.table,
        "version": published.position.version,
        "anchor": published.position.fingerprint,
        "protocol": published.configuration.protocol,
        "metadata": published.configuration.metadata,
        "serving": {**earlier.get("serving", {}), **serving},
        "registered": published.registrations[-1].name if published.registrations else "",
        **{key: value for key, value in published.format_state.items() if isinstance(value, TextMap)},
        "retired": published.retired,
    }


def _encode_extension(published: PublishedVersion, earlier: Mapping[str, Any]) -> dict[str, Any]:
    options = {key: value for key, value in earlier.get("options", {}).items() if key not in _OPTIONS_IN_EXTENSION}
    options |= {key: value for key, value in published.options.items() if key in _OPTIONS_IN_EXTENSION}
    return {
        **earlier,
        "options": options,
        "output": published.output,
        "pinned": published.pinned,
        "checks": published.checks,
        "missing_file": published.missing_file,
        "has_misread_files": published.has_misread_files,
        "registrations": [_encode_registration(registration) for registration in published.registrations],
        "format_state": {key: value for key, value in published.format_state.items() if not isinstance(value, TextMap)},
    }


def _decode_registration(raw: dict[str, Any]) -> Registration:
    stored = msgspec.convert({key: raw[key] for key in _REGISTRATION_KEYS if key in raw}, Registration)
    unknown_keys = {key: value for key, value in raw.items() if key not in _REGISTRATION_KEYS}
    if unknown_options := {key: value for key, value in stored.options.items() if key not in REMEMBERED_BY_NAME}:
        unknown_keys["options"] = unknown_options
    return replace(stored, options=_decode_options(stored.options, REMEMBERED_BY_NAME), unknown_keys=unknown_keys)


def _encode_registration(registration: Registration) -> dict[str, Any]:
    stored = msgspec.to_builtins(registration)
    unknown_keys = stored.pop("unknown_keys")
    return {**unknown_keys, **stored, "options": {**unknown_keys.get("options", {}), **stored["options"]}}


def _decode_options(raw: Mapping[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    """Parse the options with these keys, and ignore any other that the file holds."""
    options = {}
    for key in filter(raw.__contains__, keys):
        try:
            parsed = OPTIONS[key].parse(raw[key])
        except (TypeError, UsageError):
            raise Malformed(f"its {key} is not valid") from None
        # Text was stored as parsed, and a URL must not be decoded a second time.
        options[key] = raw[key] if isinstance(parsed, str) else parsed
    return options
