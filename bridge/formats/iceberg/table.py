"""Work out the Iceberg table that an update calls for: its field ids, its schema and its partitions."""

import json
from collections.abc import Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from bridge.datafiles.inspect.columns import fields_in
from bridge.datafiles.parquet.reader import open_data_file
from bridge.datafiles.readers import Readers, ReadSchema
from bridge.datafiles.resolver import FileResolver
from bridge.delta.actions import DataFile
from bridge.delta.paths import resolve_path
from bridge.delta.schema import FieldPath, lowered, nested_fields
from bridge.delta.update import Snapshot, TableUpdate
from bridge.engines.columns import check_iceberg_columns, served_columns
from bridge.engines.file_traits import Trait
from bridge.engines.iceberg_profiles import (
    ANY_PATH,
    CAUTIONS_FOR_OTHERS,
    CAUTIONS_FOR_TRINO,
    ICEBERG_ENGINES,
    SPECIFICATION,
)
from bridge.engines.partitions import PartitionFolders
from bridge.engines.profiles import Engine
from bridge.engines.relation import has_zoneless_timestamps
from bridge.errors import LogError, Notice, Refused, StorageError
from bridge.formats.iceberg.entries import EntryEncoder, ManifestEntries
from bridge.formats.iceberg.field_ids import FieldIds
from bridge.formats.iceberg.file_checks import FileChecks
from bridge.formats.iceberg.layout import COPIES
from bridge.formats.iceberg.manifests import ManifestPair, read_entries
from bridge.formats.iceberg.metadata import DOUBTED_COLUMNS, NAME_MAPPING, Metadata
from bridge.formats.iceberg.metrics import metrics_columns
from bridge.formats.iceberg.partitions import PartitionColumn, Partitions
from bridge.formats.iceberg.schema import iceberg_fields, types_by_id
from bridge.formats.iceberg.statistics_check import StatisticsCheck
from bridge.publication.publication import Publication
from bridge.threads import each

_INTEGERS = ("byte", "short", "integer", "long")


class IcebergTable:
    """Builds on `previous`, the latest metadata of the same Delta table. Refuses columns that an engine cannot read."""

    def __init__(self, publication: Publication, update: TableUpdate, previous: Metadata | None) -> None:
        options, configuration = publication.options, update.configuration
        self.publication, self.update = publication, update
        self.engines = _profiles(publication)
        for engine in self.engines:
            check_iceberg_columns(served_columns(configuration, options), engine)
        served = configuration.without(options.skip_column)

        rejects_zero = next((engine for engine in self.engines if not engine.takes_field_id_zero), None)
        name_mapping = json.loads(previous.document["properties"][NAME_MAPPING]) if previous else ()
        self.ids = FieldIds(name_mapping, may_adopt_zero=rejects_zero is None)
        self.ids.assign(configuration.fields, self._peek)
        ids = dict(self.ids.by_path)
        self.fields = iceberg_fields(served.fields, ids, zoneless=has_zoneless_timestamps(options.engine))
        self.types = types = types_by_id(self.fields)
        if rejects_zero and 0 in types:
            name = next(".".join(path) for path, number in ids.items() if number == 0)
            raise Refused(
                f"The column {name!r} has the field id 0, which {rejects_zero.title} rejects.",
                "Leave it out with --skip-column. If the table has no column mapping, a new --output gets new ids.",
                code="unsupported_column",
            )

        # Iceberg has no partition folders, so skipping every partition column puts all copies in one folder.
        folders = PartitionFolders(configuration, [field.name.lower() for field in configuration.partition_fields])
        sources = {field: ids[lowered((field.physical,))] for field in served.partition_fields}
        columns = [PartitionColumn(field=field, source_id=n, type=types[n]) for field, n in sources.items()]
        warns_of_others = publication.may_have_other_readers or not options.engine
        self.partitions = Partitions(columns, folders, self.engines if options.engine else (), warns_of_others)

        schema = ReadSchema(
            fields=served.data_fields,
            mapping=configuration.mapping,
            physical_names=False,
            narrower_integers=True,
            ids={path: number for path, number in ids.items() if number in types},
        )
        self.statistics_source = options.statistics or "log"
        described = metrics_columns(schema.fields, configuration.fields, ids, types)
        has_statistics = self.statistics_source != "none"
        from_footers = self.statistics_source == "footers"
        self.statistics = StatisticsCheck(schema, described, prefers_footers=from_footers)
        self.readers = Readers(
            engines=self.engines,
            schema=schema,
            needs_every_footer=from_footers or _needs_every_footer(schema, self.engines),
            path_rule=ANY_PATH,
            folders=folders,
            copies_folder=COPIES,
            apply_deletion_vectors=all(engine.applies_delete_files for engine in self.engines),
            note_footer=self.statistics.note if has_statistics else None,
        )
        self.resolver = FileResolver(publication, update, self.readers)
        self.encoder = EntryEncoder(
            described if has_statistics else [], self.partitions, partial(_measure, publication)
        )
        doubted = previous.document["properties"].get(DOUBTED_COLUMNS, "") if previous else ""
        self.checks = FileChecks(
            self.resolver,
            self.statistics,
            self.encoder,
            self.ids,
            doubted_before=set(map(int, doubted.split())),
            is_full_run=isinstance(update, Snapshot),
        )

    def warnings(self) -> list[Notice]:
        return [*self.checks.warnings(), *self.partitions.warnings.values()]

    def read_entries(self, pairs: Sequence[ManifestPair]) -> list[ManifestEntries]:
        store = self.publication.output
        return each(partial(read_entries, store), pairs, store.workers)

    def _peek(self) -> Mapping[FieldPath, int | None]:
        """Return the field ids in one data file, the newest if we can tell. The sample reports any fault in it."""
        file = next(reversed(self.update.replay.added.values()), None)
        if file is None and isinstance(self.update, Snapshot):
            batches = (batch for stream in replace(self.update, has_statistics=False).streams() for batch in stream)
            file = next((next(batch.take([0]).files()) for batch in batches), None)
        if file is None:
            return {}
        options = self.publication.options
        try:
            with open_data_file(resolve_path(file.path, options.table), options.storage_options) as reader:
                return dict(fields_in(reader.footer.root))
        except (LogError, StorageError) as error:
            if error.code not in ("data_file_damaged", "file_missing"):
                raise
            return {}


def _measure(publication: Publication, files: Sequence[DataFile]) -> list[tuple[int, int]]:
    def measure(file: DataFile) -> tuple[int, int]:
        location = resolve_path(file.path, publication.options.table)
        with open_data_file(location, publication.options.storage_options) as reader:
            return reader.rows, reader.size

    return each(measure, files, publication.table.workers)


def _profiles(publication: Publication) -> list[Engine]:
    options = publication.options
    if publication.may_have_other_readers:
        return [replace(ICEBERG_ENGINES[name], cautions=CAUTIONS_FOR_OTHERS) for name in options.engine]
    if options.engine:
        return [ICEBERG_ENGINES[name] for name in options.engine]
    return [replace(SPECIFICATION, cautions=CAUTIONS_FOR_TRINO) if options.catalog else SPECIFICATION]


def _needs_every_footer(schema: ReadSchema, engines: Sequence[Engine]) -> bool:
    fields = [*schema.fields, *(member for field in schema.fields for member in nested_fields(field.type))]
    if any(widening.new not in _INTEGERS for field in fields for widening in field.widenings):
        return True
    return bool(schema.renamed()) and any(Trait.NO_IDS in engine.misreads for engine in engines)
