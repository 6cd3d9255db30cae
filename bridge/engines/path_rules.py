"""A path rule says which data files an engine cannot read because of their path alone."""

import re
from collections.abc import Container
from typing import TYPE_CHECKING

from msgspec import Struct

if TYPE_CHECKING:
    from bridge.delta.file_batch import ArrowArray


class PathRule(Struct, frozen=True, kw_only=True):
    description: str
    """This text completes "These files have ..."."""
    characters: str = ""
    """These characters are not allowed anywhere in the path."""
    first_characters: str = ""
    """These characters are not allowed at the start of the file's own name."""
    forbidden_suffix: str = ""
    required_suffix: str = ""

    def rejects(self, path: str) -> bool:
        for character in self.characters:
            if character in path:
                return True
        name = path.rpartition("/")[2]
        if name and name[0] in self.first_characters:
            return True
        if self.forbidden_suffix and name.endswith(self.forbidden_suffix):
            return True
        return not name.endswith(self.required_suffix)

    def suspects(self, paths: "ArrowArray", present: Container[str]) -> "list[ArrowArray]":
        """Return masks that together cover every path that `rejects` would. `present` has the characters that occur."""
        import pyarrow.compute as pc

        masks = [pc.match_substring(paths, pattern=sign) for sign in self.characters if sign in present]
        if self.first_characters:
            name = f"(^|/)[{re.escape(self.first_characters)}][^/]*$"
            masks.append(pc.match_substring_regex(paths, pattern=name))
        if self.forbidden_suffix:
            masks.append(pc.ends_with(paths, pattern=self.forbidden_suffix))
        if self.required_suffix:
            masks.append(pc.invert(pc.ends_with(paths, pattern=self.required_suffix)))
        return masks
