"""Choose the format of a publication."""

from msgspec.structs import replace

from bridge.config.options import Options
from bridge.formats.format import Format
from bridge.formats.iceberg.format import IcebergFormat
from bridge.formats.symlink.format import SymlinkFormat
from bridge.formats.symlink.layout import MANIFESTS
from bridge.publication.publication import Publication
from bridge.publication.state import State
from bridge.publication.state_file import StateFile
from bridge.storage.store import ABSENT, Store

FORMATS: dict[str, Format] = {"symlink": SymlinkFormat(), "iceberg": IcebergFormat()}


def open_publication(options: Options) -> tuple[Publication, StateFile, State]:
    """Open a publication and read its state. With no `format` given, the output's files decide which it is."""
    publication, state_file, state = _open_as(options, options.format or "symlink")
    if (
        not (options.format or options.default_format)
        and state.tag == ABSENT
        and _holds_only_iceberg(publication.output)
    ):
        return _open_as(options, "iceberg")
    return publication, state_file, state


def _open_as(options: Options, name: str) -> tuple[Publication, StateFile, State]:
    format = FORMATS[name]
    publication = Publication.open(
        replace(options, format=name, **format.fixed_options), format.state_layout.tmp_folder
    )
    state_file = StateFile(publication.output, format.state_layout)
    return publication, state_file, state_file.read()


def _holds_only_iceberg(output: Store) -> bool:
    return IcebergFormat.is_in(output) and not output.walk(MANIFESTS)
