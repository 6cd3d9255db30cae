"""Decide for each of the table's files whether engines get the file itself, a corrected copy, or a refusal."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from bridge.datafiles.copy.names import copy_key, describe_table_columns
from bridge.datafiles.path_checks import PathChecks
from bridge.datafiles.readers import CopyTask, Readers
from bridge.delta.actions import DataFile
from bridge.delta.paths import is_url, resolve_path
from bridge.delta.schema import FieldPath
from bridge.delta.update import Changes, NeedsEveryFooter, TableUpdate
from bridge.errors import Notice, Refused
from bridge.publication.publication import Publication

if TYPE_CHECKING:
    from bridge.datafiles.inspect.inspector import Finding
    from bridge.delta.file_batch import FileBatch

logger = logging.getLogger(__name__)

REWRITE = "Pass --rewrite to publish corrected copies."
_REWRITE_ALL = (
    "Pass --rewrite to publish corrected copies. `regenerate --rewrite --files` is sure to find every such file."
)

T = TypeVar("T")

SAMPLE_SIZE = 64
_NEWEST_COMMITS = 16
_ENDINGS = (".snappy.parquet", ".zstd.parquet", "-0.parquet", ".parquet", "")


class ServedFile(Struct, frozen=True, kw_only=True):
    source: DataFile
    folder: str
    """Names the folder of the file's partition."""
    url: str
    """Says where engines find the file's rows."""
    copy: CopyTask | None = None


class FileResolver:
    """Decides how the files of one update are served to the readers of one format. It only reads.

    Pass every file through `screen` or `resolve`, and then call `finish`.
    """

    def __init__(self, publication: Publication, update: TableUpdate, readers: Readers) -> None:
        """Refuse a table or an output that lies where the readers cannot reach it."""
        self._publication = publication
        self._update = update
        self._configuration = update.configuration
        self._readers = readers
        self._engines, self._schema, self.folders = readers.engines, readers.schema, readers.folders
        self._output_url = publication.url(publication.options.output)
        self.table_url = publication.url(publication.options.table)
        self.one_folder_engine = next((engine for engine in self._engines if engine.one_folder), None)
        self.inspects_every_file = readers.needs_every_footer or (
            bool(self._engines) and publication.opens_every_footer
        )
        self._candidates: list[DataFile] = []
        self._warnings: dict[object, Notice] = {}
        self.found_misread_files = False
        """Says whether a file has a fault that the log does not hint at. A sample will then not do next time."""
        self.extra_fields: dict[FieldPath, int | None] = {}
        """Holds the opened files' fields that the table lacks, with their ids, for readers that go by ids."""

        rule = readers.path_rule
        if rule.rejects(self.table_url) or rule.rejects(self._output_url):
            raise Refused(f"All files here would have {rule.description}.", "Move the table.", code="unreadable_path")
        self._paths = PathChecks(rule, self._engines, table_url=self.table_url, output_url=self._output_url)
        self._paths.check_scheme()
        self._schema.check_widenings()

    def screen(self, batch: "FileBatch") -> "tuple[FileBatch, list[DataFile]]":
        """Split a batch into the files that are surely served as they are, and the rest, which need `resolve`."""
        import pyarrow as pa
        import pyarrow.compute as pc

        if self.inspects_every_file:
            return batch.split(pa.repeat(True, len(batch)))
        have_vectors = pc.is_valid(batch.vector_codes)
        plain, others = batch.split(pc.or_(have_vectors, self._paths.suspects(batch.paths)))
        if self._engines:
            self._candidates.extend(_candidates_in(plain))
        return plain, others

    def resolve(self, files: Sequence[DataFile]) -> list[ServedFile]:
        """Decide how each file is served. Refuses if a file needs a copy and the options allow none."""
        findings = self._inspect(files) if self.inspects_every_file else {}
        self._candidates.extend(files)
        served = []
        faults: dict[str, list[DataFile]] = {}
        for file in files:
            url = self.url_of(file)
            finding = findings.get(file.path)
            if finding and finding.corrected:
                file = finding.corrected
            if file.deleted_rows and not self._readers.apply_deletion_vectors:
                fault: str | None = "have deletion vectors"
            else:
                fault = (finding.fault if finding else None) or self._paths.fault(url)
            if fault:
                faults.setdefault(fault, []).append(file)
                served.append(self._as_copy(file, finding))
            else:
                served.append(ServedFile(source=file, folder=self.folders.of(file.partition_values), url=url))
        for fault, faulty in faults.items():
            self._allow_copies(fault, faulty)
        return served

    def finish(self) -> list[Notice]:
        """Check a sample of the footers, unless all were checked. Returns warnings, or raises `NeedsEveryFooter`."""
        if self._engines and not self.inspects_every_file:
            # A file with an unreadable path is copied anyway, and may lie where we cannot look.
            sample = choose_sample(self._update, self._candidates)
            for path, finding in self._inspect([f for f in sample if not self._paths.fault(self.url_of(f))]).items():
                if finding.fault:
                    raise NeedsEveryFooter(f"data files such as {path!r} {finding.fault}")
                if finding.corrected:
                    raise NeedsEveryFooter(f"the log is wrong on the size or the rows of {path!r}")
        return [*self._warnings.values(), *self._omissions()]

    def gather(self, files: Sequence[DataFile]) -> list[ServedFile]:
        """Serve as copies the files whose only fault is their folder. Each partition's copies share a folder."""
        assert self.one_folder_engine
        if files:
            fault = f"are in a partition that spans folders, which {self.one_folder_engine.title} cannot read"
            self._allow_copies(fault, files)
        return [self._as_copy(replace(file, deletion_vector=None), None) for file in files]

    def empty_file(self, folder: str) -> CopyTask:
        self._check_place_of_copies()
        key = self._key_of_copy(folder, None, describe_table_columns(self._schema.fields))
        return CopyTask(key=key, source=None, schema=self._schema)

    def url_of(self, file: DataFile) -> str:
        """Return the URL at which engines find the file itself."""
        if is_url(file.path):
            return self._publication.url(resolve_path(file.path, self._publication.options.table))
        return f"{self.table_url}/{file.path}"

    def url_of_copy(self, key: str) -> str:
        return f"{self._output_url}/{key}"

    def _omissions(self) -> Iterator[Notice]:
        """Warn of what queries will lack although no footer shows it."""
        rounding = [engine.title for engine in self._engines if engine.cuts_partition_microseconds]
        if rounding:
            for name in sorted(self.folders.finer_than_milliseconds):
                text = (
                    f"The partition column {name!r} has values finer than milliseconds, which {rounding[0]} cuts off."
                )
                yield Notice(code="cuts_microseconds", text=text)
        if "redirectWriterOnly-preview" in self._configuration.protocol.get("writerFeatures", ()):
            yield Notice(code="table_redirected", text="The table's writers may have moved to another location.")
        skipped = self._publication.options.skip_column
        void = [name for name in self._configuration.void_fields if name.lower() not in skipped]
        if void:
            text = f"Columns of the type void are always NULL, and are left out: {', '.join(map(repr, void))}."
            yield Notice(code="void_column", text=text)
        with_default = [field.name for field in self._schema.fields if field.has_default_for_old_files]
        if with_default:
            text = f"Where a data file lacks {with_default[0]!r}, engines show NULL, and Spark shows a stored default."
            yield Notice(code="column_default", text=text)

    def _inspect(self, files: Sequence[DataFile]) -> "Mapping[str, Finding]":
        if not files:
            return {}
        from bridge.datafiles.inspect.inspector import Inspector

        findings = Inspector(self._publication, self._update, self._readers).inspect(files)
        for finding in findings.values():
            self.found_misread_files |= finding.misread
            self.extra_fields.update(finding.extra_fields)
            for trait, warning in finding.warnings.items():
                self._warnings.setdefault(trait, warning)
        return findings

    def _as_copy(self, file: DataFile, finding: "Finding | None") -> ServedFile:
        folder = self.folders.of(file.partition_values)
        columns = finding.columns if finding else ""
        key = self._key_of_copy(folder, file, columns)
        task = CopyTask(
            key=key, source=file, schema=self._schema if columns else None, rebase=bool(finding and finding.rebase)
        )
        return ServedFile(source=file, folder=folder, url=self.url_of_copy(key), copy=task)

    def _key_of_copy(self, folder: str, file: DataFile | None, columns: str) -> str:
        return copy_key(self._configuration.id, folder, file, columns, self._readers.copies_folder)

    def _allow_copies(self, fault: str, files: Sequence[DataFile]) -> None:
        deleted_rows = sum(file.deleted_rows for file in files)
        if deleted_rows and not self._readers.apply_deletion_vectors:
            fault += f", so {self._engine_without_deletes()} would show {deleted_rows:,} deleted rows"
        finding = f"Data files ({len(files):,}, such as {min(file.path for file in files)!r}) {fault}."
        if not self._publication.options.rewrite:
            raise Refused(
                finding,
                _REWRITE_ALL if self._publication.opens_every_footer and self.found_misread_files else REWRITE,
                code="needs_rewrite",
            )
        logger.debug("Serving copies. %s", finding)
        self._check_place_of_copies()

    def _engine_without_deletes(self) -> str:
        """Name, for a message, the reader that ignores deletion vectors."""
        if self._schema.ids is None:
            return "engines"
        return next(engine.title for engine in self._engines if not engine.applies_delete_files)

    def _check_place_of_copies(self) -> None:
        fault = self._paths.fault(self.url_of_copy(f"{self._readers.copies_folder}/copy.parquet"))
        if fault:
            raise Refused(
                f"Copies in {self._output_url} would {fault}.", "Choose another --output.", code="unreadable_path"
            )


def _candidates_in(batch: "FileBatch") -> Iterator[DataFile]:
    """Yield a spread of the batch's files, and also the first file with each kind of ending."""
    import pyarrow.compute as pc

    rows = set(spread(range(len(batch)), SAMPLE_SIZE))
    others = None
    for ending in _ENDINGS:
        matches = pc.ends_with(batch.paths, ending)
        rows.add(pc.index(matches if others is None else pc.and_(matches, others), True).as_py())
        others = pc.invert(matches) if others is None else pc.and_not(others, matches)
        if not others.true_count:
            break
    return batch.take(sorted(rows - {-1})).files()


def choose_sample(update: TableUpdate, candidates: Sequence[DataFile]) -> list[DataFile]:
    """Choose one file of each new commit. For a snapshot, take the newest commits and a spread of the candidates.

    One commit's files come from one writer, sorted paths go through the partitions, and the end of a file's name
    hints at its writer.
    """
    replay = update.replay
    of_commits = {}
    for paths in replay.added_by_commit:
        live = next((path for path in paths if path in replay.added), None)
        if live:
            of_commits[live] = replay.added[live]
    if isinstance(update, Changes):
        return list(of_commits.values())
    newest = dict(list(of_commits.items())[-_NEWEST_COMMITS:])
    others = sorted((file for file in candidates if file.path not in newest), key=lambda file: file.path)
    of_endings = {next(filter(file.path.endswith, _ENDINGS), ""): file for file in others}
    sample = newest | {file.path: file for file in of_endings.values()}
    others = [file for file in others if file.path not in sample]
    return [*sample.values(), *spread(others, SAMPLE_SIZE - len(sample))]


def spread(items: Sequence[T], count: int) -> list[T]:
    """Pick at most `count` items, evenly spaced from the first to the last."""
    if len(items) <= count:
        return list(items)
    return [items[position * (len(items) - 1) // (count - 1)] for position in range(count)]
