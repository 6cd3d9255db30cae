"""The Iceberg table that an update calls for: its ids, its schema, and the way from Delta's files to its entries."""

import json
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from bridge.config.options import Options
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
from bridge.engines.iceberg_profiles import ANY_PATH, ICEBERG_ENGINES, SPECIFICATION
from bridge.engines.partitions import PartitionFolders
from bridge.engines.profiles import Engine
from bridge.errors import LogError, Notice, StorageError
from bridge.formats.iceberg.entries import EntryEncoder
from bridge.formats.iceberg.field_ids import FieldIds
from bridge.formats.iceberg.layout import COPIES
from bridge.formats.iceberg.metadata import NAME_MAPPING, Metadata
from bridge.formats.iceberg.partitions import PartitionColumn, Partitions
from bridge.formats.iceberg.schema import iceberg_fields, types_by_id
from bridge.publication.publication import Publication
from bridge.threads import each

_INTEGERS = ("byte", "short", "integer", "long")


class IcebergTable:
    """`previous` is the latest metadata of the same Delta table. Refuses whatever the configuration rules out."""

    def __init__(self, publication: Publication, update: TableUpdate, previous: Metadata | None) -> None:
        options, configuration = publication.options, update.configuration
        self.publication, self.update = publication, update
        self.engines = _profiles(options)
        for engine in self.engines:
            check_iceberg_columns(served_columns(configuration, options), engine)
        served = configuration.without(options.skip_column)

        self.ids = FieldIds(json.loads(previous.document["properties"][NAME_MAPPING]) if previous else ())
        self.ids.assign(configuration.fields, self._peek)
        ids = dict(self.ids.by_path)
        zoneless = any(engine.wants_zoneless_timestamps for engine in self.engines)
        self.fields = iceberg_fields(served.fields, ids, zoneless=zoneless)
        types = types_by_id(self.fields)

        # Only their partition's number tells files apart, so the folder of each is the same.
        folders = PartitionFolders(configuration, [field.name.lower() for field in configuration.partition_fields])
        sources = {field: ids[lowered((field.physical,))] for field in served.partition_fields}
        columns = [PartitionColumn(field=field, source_id=n, type=types[n]) for field, n in sources.items()]
        self.partitions = Partitions(columns, folders)

        schema = ReadSchema(
            fields=served.data_fields,
            mapping=configuration.mapping,
            physical_names=False,
            narrower_integers=True,
            ids={path: number for path, number in ids.items() if number in types},
        )
        self.readers = Readers(
            engines=self.engines,
            schema=schema,
            needs_every_footer=_needs_every_footer(schema, self.engines),
            path_rule=ANY_PATH,
            folders=folders,
            copies_folder=COPIES,
            apply_deletion_vectors=all(engine.applies_delete_files for engine in self.engines),
        )
        self.resolver = FileResolver(publication, update, self.readers)
        self.encoder = EntryEncoder(schema.fields, ids, types, self.partitions, self._measure)

    def finish(self) -> list[Notice]:
        """Once every file has been through the rewriter."""
        warnings = self.resolver.finish()
        self.ids.add_extra_fields(self.resolver.extra_fields)
        return warnings

    def _peek(self) -> Mapping[FieldPath, int | None]:
        """The ids that one file carries, the newest if we can tell. A fault in it is left for the sample to find."""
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

    def _measure(self, files: Sequence[DataFile]) -> list[tuple[int, int]]:
        options = self.publication.options

        def measure(file: DataFile) -> tuple[int, int]:
            with open_data_file(resolve_path(file.path, options.table), options.storage_options) as reader:
                return reader.rows, reader.size

        return each(measure, files, self.publication.table.workers)


def _profiles(options: Options) -> list[Engine]:
    if options.engine:
        return [ICEBERG_ENGINES[name] for name in options.engine]
    return [replace(SPECIFICATION, cautions=frozenset({Trait.COARSE_TIMESTAMPS})) if options.catalog else SPECIFICATION]


def _needs_every_footer(schema: ReadSchema, engines: Sequence[Engine]) -> bool:
    fields = [*schema.fields, *(member for field in schema.fields for member in nested_fields(field.type))]
    if any(widening.new not in _INTEGERS for field in fields for widening in field.widenings):
        return True
    return bool(schema.renamed()) and any(Trait.NO_IDS in engine.misreads for engine in engines)
