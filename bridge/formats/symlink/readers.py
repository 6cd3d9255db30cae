"""Describe how engines read the files in a manifest: they take every row, and find each column by its name."""

from msgspec.structs import replace

from bridge.datafiles.readers import Readers, ReadSchema
from bridge.datafiles.resolver import REWRITE, FileResolver
from bridge.delta.table_configuration import TableConfiguration
from bridge.delta.update import TableUpdate
from bridge.engines.partitions import PartitionFolders
from bridge.errors import Notice, Refused, UsageError
from bridge.formats.symlink.layout import COPIES, LINE_BREAKS
from bridge.publication.publication import Publication


def open_resolver(publication: Publication, update: TableUpdate) -> FileResolver:
    """Return the resolver for an update. Refuses whatever the table's configuration alone rules out."""
    options = publication.options
    readers = _readers(publication, update.configuration)
    renamed = readers.schema.renamed()
    if renamed and not options.rewrite:
        view_would_do = not replace(readers.schema, physical_names=True).renamed()
        raise Refused(
            f"The table has column mapping: {renamed[0].name!r} is {renamed[0].physical!r} in its files,"
            " so engines would read it as NULL.",
            "Pass --view to serve it through a view, or --rewrite for copies." if view_would_do else REWRITE,
            code="column_mapping",
        )
    resolver = FileResolver(publication, update, readers)
    if readers.engines:
        from bridge.engines.columns import check_columns, served_columns

        for engine in readers.engines:
            check_columns(served_columns(update.configuration, options), engine)
    return resolver


def caveats(publication: Publication, configuration: TableConfiguration) -> list[Notice]:
    if not publication.options.engine:
        return []
    from bridge.engines.caveats import caveats_of_columns
    from bridge.engines.columns import served_columns

    return list(caveats_of_columns(served_columns(configuration, publication.options), publication.options))


def same_layout(publication: Publication, one: TableConfiguration, other: TableConfiguration) -> bool:
    """Tell whether every file has the same folder and the same URL under both configurations."""

    def signature(configuration: TableConfiguration) -> object:
        readers = _readers(publication, configuration)
        partitioning = [(field.name, field.physical, field.type) for field in configuration.partition_fields]
        names_copies = readers.needs_every_footer or any(
            engine.one_folder or publication.opens_every_footer for engine in readers.engines
        )
        return configuration.id, partitioning, readers.schema if names_copies else None

    return signature(one) == signature(other)


def _readers(publication: Publication, configuration: TableConfiguration) -> Readers:
    options, engines = publication.options, []
    if publication.readers:
        from bridge.engines.profiles import ENGINES

        if unfit := [name for name in publication.readers if name not in ENGINES]:
            raise UsageError(f"The engine {unfit[0]} reads only the Iceberg format.", "Pass --format iceberg.")
        engines = [ENGINES[name] for name in publication.readers]
    schema = ReadSchema(
        fields=configuration.without(options.skip_column).data_fields,
        mapping=configuration.mapping,
        physical_names=options.view,
        narrower_integers=all(engine.reads_narrower_integers for engine in engines),
    )
    return Readers(
        engines=engines,
        schema=schema,
        needs_every_footer=schema.may_differ(),
        path_rule=LINE_BREAKS,
        folders=PartitionFolders(configuration, options.skip_column),
        copies_folder=COPIES,
    )
