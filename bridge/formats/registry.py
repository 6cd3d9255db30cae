"""Open an output in one of the formats."""

from msgspec import Struct
from msgspec.structs import replace

from bridge.config.options import Options
from bridge.formats.format import Format
from bridge.formats.iceberg.format import IcebergFormat
from bridge.formats.symlink.format import SymlinkFormat
from bridge.publication.publication import Publication
from bridge.publication.state import State
from bridge.publication.state_file import StateFile
from bridge.storage.store import ABSENT

FORMATS: dict[str, Format] = {"symlink": SymlinkFormat(), "iceberg": IcebergFormat()}


class OpenFormat(Struct, frozen=True, kw_only=True):
    """Holds one format of an output, with its state."""

    publication: Publication
    """This publication has only the options that were given, and none that are remembered."""
    format: Format
    state_file: StateFile
    state: State
    """This is the state as it was when the format was opened."""

    @property
    def format_name(self) -> str:
        return self.publication.options.format

    def is_in_use(self) -> bool:
        """Tell whether the output holds this format, and it is not retired."""
        if self.state.tag == ABSENT:
            return self.format.has_files(self.publication.output)
        return self.state.notes.retirement is None

    def is_of_same_table(self) -> bool:
        """Tell whether this format is that of the run's table. Two tables may each have one format in one output."""
        published = self.state.published
        return published is None or self.publication.options.table.is_same_folder(published.table)


def open_format(options: Options, name: str) -> OpenFormat:
    format = FORMATS[name]
    options = replace(options, format=name, **format.fixed_options)
    publication = Publication.open(options, format.state_layout.tmp_folder)
    state_file = StateFile(publication.output, format.state_layout)
    return OpenFormat(publication=publication, format=format, state_file=state_file, state=state_file.read())
