"""Find out from a file's URL whether an engine could read the file."""

from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING

from bridge.engines.path_rules import PathRule
from bridge.errors import Refused
from bridge.storage.location import split_url

if TYPE_CHECKING:
    from bridge.delta.file_batch import ArrowArray
    from bridge.engines.profiles import Engine


class PathChecks:
    def __init__(self, format_rule: PathRule, engines: "Sequence[Engine]", *, table_url: str, output_url: str) -> None:
        self._format_rule = format_rule
        self._engines = engines
        self._table_url = table_url
        self._output_url = output_url
        self._output = split_url(output_url)

    def check_scheme(self) -> None:
        """Refuse a table or an output that an engine cannot reach. Our own disk may be the engine's too."""
        for url in (self._table_url, self._output_url):
            scheme = url.partition("://")[0]
            for engine in self._engines:
                if scheme != "file" and not engine.reaches(scheme):
                    raise Refused(
                        f"{engine.title} cannot reach {url}.",
                        "Pass the engine's URL for the table as --read-as, and keep the output inside the table.",
                        code="unreachable_scheme",
                    )

    def fault(self, url: str) -> str | None:
        """Return the end of the sentence "These files ...", or None if the engines can read this URL."""
        if self._format_rule.rejects(url):
            return f"have {self._format_rule.description}"
        for engine in self._engines:
            path_in_bucket = url.partition("://")[2].partition("/")[2]
            if engine.path_rule.rejects(path_in_bucket):
                return f"have {engine.path_rule.description}, so {engine.title} cannot read them"
            scheme = url.partition("://")[0]
            is_ours = self._table_url.startswith(f"{scheme}://") or self._output_url.startswith(f"{scheme}://")
            if not is_ours and (scheme == "file" or not engine.reaches(scheme)):
                return f"lie under {scheme}://, which {engine.title} cannot reach"
            if engine.reach == "table" and not url.startswith(f"{self._table_url}/"):
                return f"lie outside the table's folder, so {engine.title} cannot read them"
            if engine.reach == "bucket" and not self._is_in_our_bucket(url):
                return f"lie outside the manifests' bucket, so {engine.title} cannot read them"
        return None

    def suspects(self, paths: "ArrowArray") -> "ArrowArray":
        """Return a mask of the decoded paths that are full URLs, or that may have a fault."""
        import pyarrow as pa
        import pyarrow.compute as pc

        from bridge.delta.file_batch import characters_in

        if self.fault(f"{self._table_url}/part.parquet"):  # The table's own location is at fault.
            return pa.repeat(True, len(paths))
        rules = [self._format_rule, *(engine.path_rule for engine in self._engines)]
        present = characters_in(paths, ":" + "".join(rule.characters for rule in rules))
        masks = [pc.match_substring(paths, pattern="://")] if ":" in present else []
        for rule in rules:
            masks += rule.suspects(paths, present)
        return reduce(pc.or_, masks, pa.repeat(False, len(paths)))

    def _is_in_our_bucket(self, url: str) -> bool:
        file = split_url(url)
        return file is not None and self._output is not None and file.shares_bucket(self._output)
