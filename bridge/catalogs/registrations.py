"""An output may be registered under several names. A run updates the name that it is given, and checks the others."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from bridge.catalogs.catalog import (
    Catalog,
    CatalogTable,
    IcebergDefinition,
    Ownership,
    SymlinkDefinition,
    TableDefinition,
)
from bridge.catalogs.metastore.specs import default_view_catalog
from bridge.config.options import KEPT_IN_CATALOG, REMEMBERED_BY_NAME, Options
from bridge.delta.schema import Array, DataType, Map, Struct
from bridge.engines.caveats import caveats_of_location, check_partition_locations, optimizers_warning
from bridge.engines.columns import check_columns, check_name, served_columns
from bridge.engines.iceberg_profiles import ICEBERG_ENGINES
from bridge.engines.profiles import ENGINES
from bridge.engines.relation import IcebergRelation, Relation
from bridge.errors import Notice, Refused
from bridge.publication.plan import Phase, Step
from bridge.publication.publication import Publication
from bridge.publication.state import PublishedVersion, Registration


def find_registration(
    publication: Publication, read_back: Callable[[], CatalogTable | None], before: PublishedVersion | None
) -> tuple[Publication, Registration | None]:
    """Return the publication with its name's remembered options, and the state's record of that name in this catalog.

    What the state does not know is read back from the catalog table.
    """
    options = publication.options
    known = before.registrations if before and publication.continues(before) else ()
    namesakes = [registration for registration in known if registration.name == str(options.name)]
    if not options.catalog:
        return publication.with_defaults(namesakes[-1].options if namesakes else {}), None
    for registration in namesakes:
        if registration.catalog == options.catalog_address:
            return publication.with_defaults(registration.options), registration

    recorded = read_back()
    if recorded is None or recorded.format != options.format:
        return publication, None
    # The state lacks this name at this address, but may have it at another address of the same catalog, or at none.
    own = None
    for registration in namesakes:
        same_kind = registration.catalog.partition("://")[0] in ("", options.catalog_kind)
        if same_kind and ownership_of(publication, registration).owns(recorded.output):
            own = registration
    remembered = {**recorded.options, **(own.options if own else {})}
    if remembered.get("view_catalog") == default_view_catalog(before.options.get("engine", ()) if before else ()):
        del remembered["view_catalog"]  # It equals the default, so do not remember it: it should follow the engine.
    if recorded.uses_templates:
        _check_templates(options)
    return publication.with_defaults(remembered), own


def ownership_of(
    publication: Publication, registration: Registration | None, published: PublishedVersion | None = None
) -> Ownership:
    output = publication.options.output
    ownership = Ownership(
        output=publication.url(output),
        other_urls=(
            str(output),
            publication.url(output, registration.read_as if registration else None),
            publication.url(output, publication.former_read_as),
        ),
    )
    if published is None:
        return ownership
    served = published.configuration.without(publication.options.skip_column)
    return replace(
        ownership,
        fields=(*served.data_fields, *served.partition_fields),
        table_id=published.configuration.id,
        version=published.version,
        table=published.table,
        committed_at=datetime.fromtimestamp(int(published.position.written_at), UTC).isoformat(),
        pinned=published.pinned,
        kept_options={key: value for key, value in publication.options.select(KEPT_IN_CATALOG).items() if value},
    )


def check_relation(relation: Relation | IcebergRelation, engines: Sequence[str]) -> None:
    for engine in engines:
        check_name(relation.name, ICEBERG_ENGINES[engine])
        if isinstance(relation, Relation):
            check_columns(relation.columns, ENGINES[engine])


def plan_registration(
    publication: Publication,
    catalog: Catalog,
    definition: TableDefinition,
    published: PublishedVersion,
    own: Registration | None,
    *,
    was_interrupted: bool,
) -> tuple[list[Step], Registration]:
    """Return the steps that bring the named catalog to a version, and the registration that records the result."""
    options = publication.options
    check_relation(definition.relation, [*options.engine, catalog.engine])
    if isinstance(definition, SymlinkDefinition) and options.catalog_kind != "snowflake":
        check_partition_locations(definition.relation)
    if own and own.uses_templates:
        _check_templates(options)
    atomic = isinstance(definition, SymlinkDefinition) and definition.atomic
    for other in published.registrations:
        if atomic and other.uses_slots and other is not own:
            raise Refused(
                f"The atomic sides of {options.output} serve {other}, and two names cannot share them.",
                "Pass --no-atomic or another --output, or unregister that name first.",
                code="sides_taken",
            )

    ownership = replace(ownership_of(publication, own, published), was_interrupted=was_interrupted)
    steps = catalog.plan(definition, ownership, options)
    if own and own.uses_slots and not atomic:
        steps += plan_retirement(definition)
    registration = Registration(
        name=str(options.name),
        catalog=options.catalog_address,
        version=published.version,
        options=options.select(REMEMBERED_BY_NAME),
        read_as=options.read_as,
        uses_slots=atomic,
        follows_files=atomic or catalog.follows_files,
        uses_templates=catalog.renders_templates and bool(options.templates),
        columns=_columns_read(published, options),
        partition_columns=_partition_columns(published, options),
        leftovers_since=own.leftovers_since if own else 0.0,
        unknown_keys=own.unknown_keys if own else {},
    )
    if isinstance(definition, IcebergDefinition):  # Its metadata file holds the columns, so it never misreads files.
        metadata_file = definition.relation.metadata_file
        registration = replace(registration, columns={}, partition_columns=(), metadata_file=metadata_file)
    return steps, registration


def warnings_of(definition: TableDefinition, options: Options, *, is_new: bool, is_full_run: bool) -> list[Notice]:
    """Return the warnings of a registration. Those that hold at every commit are not repeated at every commit."""
    warnings = list(definition.warnings)
    if is_new or is_full_run:
        warnings += caveats_of_location(definition.relation)
    if is_new and isinstance(definition, IcebergDefinition) and options.catalog_kind == "glue":
        warnings.append(optimizers_warning(definition.relation, options.catalog_id))
    return warnings


def plan_retirement(definition: TableDefinition) -> list[Step]:
    """Plan to retire the slots that no view reads any more. Queries may still read them, so `gc` deletes them later."""
    assert isinstance(definition, SymlinkDefinition)
    return [
        Step(phase=Phase.RETIRE, action="upkeep", changes=(f"retire side {letter}",), run=slot.retire, drift=False)
        for letter, slot in definition.slots.items()
    ]


def carry_over(registration: Registration, options: Options, before: PublishedVersion) -> Registration:
    """Return the registration of a name that this run does not update, with whatever the run can add to it."""
    if registration.columns is None:
        earlier = replace(options, **before.options)
        registration = replace(
            registration, columns=_columns_read(before, earlier), partition_columns=_partition_columns(before, earlier)
        )
    if not options.catalog and (options.name is None or str(options.name) == registration.name):
        given = options.select(tuple(options.given.intersection(REMEMBERED_BY_NAME)))
        registration = replace(registration, options={**registration.options, **given})
    return registration


def refuse_if_misread(registration: Registration, options: Options, after: PublishedVersion) -> None:
    """Refuse to publish files that a name which is not updated would misread. An atomic name reads its own slot."""
    if registration.metadata_file:
        return
    if registration.uses_slots or registration.key in options.siblings:
        return
    fault = None
    # A skipped column is still in the files, unless they are copies that hold just the served columns.
    keeps_skipped = not (options.rewrite and after.configuration.mapping != "none")
    readable = _columns_read(after, replace(options, skip_column=()) if keeps_skipped else options)
    for column, kind in (registration.columns or {}).items():
        if column not in readable:
            fault = f"it would show NULL for {column!r}, which the files no longer hold"
        elif readable[column] != kind:
            fault = f"it reads {column!r} as {kind}, and the files now hold {readable[column]}"
    if registration.partition_columns != _partition_columns(after, options):
        fault = "its partition columns are no longer the table's, so it would lose its rows"
    if fault:
        raise Refused(
            f"This run would leave {registration} wrong: {fault}.",
            f"Run with --name {registration.name} and its --catalog, or unregister it.",
            code="would_leave_wrong",
        )


def _check_templates(options: Options) -> None:
    if "templates" not in options.given:
        raise Refused(
            f"{options.name} was made with --templates, and this run would replace it using our own templates.",
            "Pass --templates again, or --templates '' to go back to ours.",
            code="templates_needed",
        )


def _partition_columns(published: PublishedVersion, options: Options) -> tuple[str, ...]:
    columns = served_columns(published.configuration, options).partition
    return tuple(f"{column.name.lower()} {column.type}" for column in columns)


def _columns_read(published: PublishedVersion, options: Options) -> Mapping[str, str]:
    """Return the type of every primitive column and nested field that a catalog table reads, by its path."""
    found: dict[str, str] = {}

    def collect(path: str, kind: DataType) -> None:
        if isinstance(kind, Struct):
            for field in kind.fields:
                collect(f"{path}.{field.name}", field.type)
        elif isinstance(kind, Array):
            collect(f"{path}[]", kind.element)
        elif isinstance(kind, Map):
            collect(f"{path}[key]", kind.key)
            collect(f"{path}[value]", kind.value)
        else:
            found[path.lower()] = kind.removesuffix("_ntz")  # Catalogs have one type for both timestamps.

    for column in served_columns(published.configuration, options).data:
        collect(column.stored, column.type)
    return found
