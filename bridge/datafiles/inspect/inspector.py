"""Open data files' footers, and decide whether the engines would misread each file."""

import logging
import threading
from collections.abc import Container, Mapping, Sequence
from functools import partial

from msgspec import Struct, structs
from msgspec.structs import replace

from bridge.datafiles.copy.names import describe_adapted_columns, describe_field_ids
from bridge.datafiles.inspect.columns import fields_in
from bridge.datafiles.inspect.traits import TraitFinder
from bridge.datafiles.parquet.reader import DataFileReader, open_data_file
from bridge.datafiles.readers import Readers
from bridge.delta.actions import DataFile
from bridge.delta.missing_files import missing_file_warning
from bridge.delta.paths import resolve_path
from bridge.delta.schema import FieldPath
from bridge.delta.statistics import FileStatistics
from bridge.delta.update import Snapshot, TableUpdate
from bridge.engines.file_traits import Trait
from bridge.errors import Notice
from bridge.publication.publication import Publication
from bridge.storage.store import NoSuchFile
from bridge.threads import each

logger = logging.getLogger(__name__)

_FILES_WHOSE_VALUES_ARE_SAMPLED = 8


class Finding(Struct, frozen=True, kw_only=True):
    fault: str | None = None
    """Completes the sentence "These files ..."."""
    columns: str = ""
    """Describes the columns of the copy that corrects the fault. The copy's name depends on them."""
    rebase: bool = False
    """Says whether the copy must leave Spark's legacy calendar."""
    misread: bool = False
    """Says whether the fault is one that only some files of a table have, and that its log does not hint at."""
    warnings: Mapping[Trait | None, Notice] = {}
    """Holds each warning under its trait, so that a run gives it only once."""
    corrected: DataFile | None = None
    """Replaces the log's record if its size or rows are wrong. Engines that go by field ids trust those figures."""
    extra_fields: tuple[tuple[FieldPath, int | None], ...] = ()
    """Lists, for those engines, the file's fields that may be missing from the name mapping, with their ids."""


class Inspector:
    def __init__(self, publication: Publication, update: TableUpdate, readers: Readers) -> None:
        schema, engines = readers.schema, readers.engines
        self._note_footer = readers.note_footer
        self._publication = publication
        self._update = update
        self._schema = schema
        self._engines = engines
        self._traits = {trait for e in engines for trait in e.misreads | e.misreads_at_top | e.cuts}
        self._traits.update(*({*engine.doubts, *engine.cautions} for engine in engines))
        self._matches_columns = schema.ids is None and schema.may_differ()
        self._log_statistics: dict[str, str | None] | None = None
        self._reading_statistics = threading.Lock()

    def inspect(self, files: Sequence[DataFile]) -> dict[str, Finding]:
        """Return the finding for each file, by its path."""
        logger.debug("Reading the footers of %d files", len(files))
        step = max(1, len(files) // _FILES_WHOSE_VALUES_ARE_SAMPLED)
        sampled = {file.path for file in files[::step]} if isinstance(self._update, Snapshot) else set()
        paths = {file.path for file in files}
        findings = each(
            lambda file: self._inspect(file, paths, file.path in sampled), files, self._publication.table.workers
        )
        return {file.path: finding for file, finding in zip(files, findings, strict=True)}

    def _inspect(self, file: DataFile, paths: set[str], may_sample_values: bool) -> Finding:
        options = self._publication.options
        location = resolve_path(file.path, options.table)
        try:
            with open_data_file(location, options.storage_options) as reader:
                traits, at_top = {}, set()
                if self._traits:
                    statistics = partial(self._statistics_of, file, paths)
                    finder = TraitFinder(reader, statistics, self._traits, may_sample_values=may_sample_values)
                    traits, at_top = finder.find(self._schema), finder.at_top
                finding = self._finding_for(reader, traits, at_top)
                if self._schema.ids is not None:
                    finding = _with_footer_facts(finding, file, reader, self._schema.ids)
                if self._note_footer:
                    self._note_footer(finding.corrected or file, reader.footer)
                return finding
        except NoSuchFile:
            if self._matches_columns:
                raise
            return Finding(warnings={None: missing_file_warning(location, options.table)})

    def _finding_for(self, reader: DataFileReader, traits: dict[Trait, str], at_top: set[Trait]) -> Finding:
        misread = None
        warnings: dict[Trait | None, Notice] = {}
        for trait, column in traits.items():
            what = f"{trait.value} (in {column!r})"
            for engine in self._engines:
                if trait in engine.misreads | (engine.misreads_at_top & at_top):
                    misread = misread or f"{what}, which {engine.name_in_sentence} cannot read rightly"
                elif trait in engine.doubts and self._publication.options.rewrite:
                    misread = misread or f"{what}, {engine.doubts[trait]}"
                elif trait in engine.doubts:
                    text = f"Data files {what}, {engine.doubts[trait]}. --rewrite would publish corrected copies."
                    warnings.setdefault(trait, Notice(code="engine_limit", text=text))
                elif trait in engine.cuts:
                    text = f"Data files {what}, which {engine.title} cuts short."
                    warnings.setdefault(trait, Notice(code=trait.code_when_cut, text=text))
                elif trait in engine.cautions:
                    text = f"Data files {what}{engine.cautions[trait]}"
                    warnings.setdefault(trait, Notice(code="engine_limit", text=text))
        if not (misread or self._matches_columns):
            return Finding(warnings=warnings)
        if misread and not self._publication.options.rewrite and not self._matches_columns:
            return Finding(fault=misread, misread=True)

        from bridge.datafiles.copy.schema_adapter import SchemaAdapter

        adapter = SchemaAdapter(self._schema, reader.arrow_schema)
        fault = misread
        if self._matches_columns and (adapter.renames or adapter.casts):
            fault = "hold columns under other names" if adapter.renames else "hold a narrower type"
            fault += " than the table, so engines would misread them"
        rebase = Trait.LEGACY_CALENDAR in traits
        columns = describe_adapted_columns(adapter.schema, adapter.sources, rebased=rebase) if fault else ""
        if self._schema.ids is not None:
            columns += describe_field_ids(adapter.schema)
        return Finding(fault=fault, columns=columns, rebase=rebase, misread=bool(misread), warnings=warnings)

    def _statistics_of(self, file: DataFile, paths: set[str]) -> FileStatistics:
        """Return a file's statistics. They are most of a log and few files need them, so they are read on demand."""
        with self._reading_statistics:
            if self._log_statistics is None:
                files = self._update.with_statistics().files()
                self._log_statistics = {each.path: each.statistics for each in files if each.path in paths}
        return FileStatistics(self._log_statistics.get(file.path))


def _with_footer_facts(
    finding: Finding, file: DataFile, reader: DataFileReader, known: Container[FieldPath]
) -> Finding:
    corrected = structs.replace(file, size=reader.size)
    if FileStatistics(file.statistics).rows not in (None, reader.footer.rows):
        corrected = structs.replace(corrected, statistics=None)
    is_wrong = corrected != file and (file.size is not None or corrected.statistics != file.statistics)
    return replace(
        finding,
        misread=finding.misread or is_wrong,
        corrected=corrected if is_wrong else None,
        extra_fields=tuple((path, number) for path, number in fields_in(reader.footer.root) if path not in known),
    )
