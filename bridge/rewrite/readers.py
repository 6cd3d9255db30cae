"""What a format tells the `Rewriter`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from bridge.engines.partitions import PartitionFolders
from bridge.engines.path_rules import PathRule
from bridge.rewrite.tasks import ReadSchema

if TYPE_CHECKING:
    from bridge.engines.profiles import Engine


class Readers(Struct, frozen=True, kw_only=True):
    """The engines that read a publication, and how its format leads them to a file's rows."""

    engines: "Sequence[Engine]"
    schema: ReadSchema
    needs_every_footer: bool
    """The schema alone shows that some files may be misread."""
    path_rule: PathRule
    """The paths that the format itself cannot hold."""
    folders: PartitionFolders
    copies_folder: str
    apply_deletion_vectors: bool = False
