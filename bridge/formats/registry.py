"""The format of a publication."""

from msgspec.structs import replace

from bridge.config.options import Options
from bridge.formats.format import Format
from bridge.formats.iceberg.format import IcebergFormat
from bridge.formats.symlink.format import SymlinkFormat
from bridge.formats.symlink.layout import MANIFESTS
from bridge.publication.publication import Publication
from bridge.publication.state import State
from bridge.publication.state_file import StateFile
from bridge.storage.store import ABSENT

FORMATS: dict[str, Format] = {"symlink": SymlinkFormat(), "iceberg": IcebergFormat()}


def open_publication(options: Options) -> tuple[Publication, StateFile, State]:
    """The publication, with its `format` settled, the file that holds its state, and what that says now."""
    publication = Publication.open(options)
    name = options.format or "symlink"
    state_file = _state_file(publication, name)
    state = state_file.read()
    if not options.format and state.tag == ABSENT and _holds_only_iceberg(publication):
        name = "iceberg"
        state_file = _state_file(publication, name)
        state = state_file.read()
    options = replace(options, format=name, **FORMATS[name].fixed_options)
    return replace(publication, options=options), state_file, state


def _state_file(publication: Publication, name: str) -> StateFile:
    return StateFile(publication.output, FORMATS[name].state_key, FORMATS[name].state_fields)


def _holds_only_iceberg(publication: Publication) -> bool:
    return IcebergFormat.is_in(publication.output) and not publication.output.walk(MANIFESTS)
