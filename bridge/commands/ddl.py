"""Write the SQL that defines a table in an engine."""

from msgspec.structs import replace

from bridge.catalogs.registrations import check_relation
from bridge.commands.context import open_context
from bridge.commands.sync import Depth, make_plan
from bridge.config.options import Options
from bridge.config.parsers import ENGINE_NAMES
from bridge.engines.caveats import caveats_of_ddl, caveats_of_location
from bridge.engines.relation import Relation
from bridge.engines.templates import OWNER, render
from bridge.errors import Notice, Refused, UsageError


def ddl_of(options: Options) -> tuple[str, list[Notice]]:
    """Return the SQL, and the warnings that go with it."""
    if options.catalog_kind == "snowflake":
        options = replace(options, engine=options.engine or ("snowflake",), given=options.given | {"engine"})
    with open_context(options.without_catalog()) as context:
        state = context.state
        options = context.with_remembered_options(state.published)[0].options
        if len(options.engine) != 1:
            raise UsageError("ddl writes for one engine.", f"Pass --engine with one of: {', '.join(ENGINE_NAMES)}.")
        if not options.name:
            raise UsageError("ddl needs a name for the table.", "Add --name DB.TABLE.")
        if options.atomic:
            remedy = "Use `register`, or pass --no-atomic."
            raise UsageError("An atomic table's view changes with every commit.", remedy)
        plan = make_plan(context, state, Depth(full_because="its partitions are needed"), to_report=True)
        published = plan.published
        warnings = list(plan.warnings)
        if options.format == "iceberg" and plan.steps and plan.wrong_partitions:
            published = state.published or published  # The SQL should name a metadata file that exists.
            warnings.append(Notice(code="drift", text="Run `regenerate --format iceberg`, and then `ddl` again."))
        relation = context.format.table_definition(plan.publication, published, None).relation
        try:
            context.check_other_names(plan)
        except Refused as refusal:
            warnings.append(refusal.as_warning())
    check_relation(relation, options.engine)
    if isinstance(relation, Relation):
        warnings += caveats_of_ddl(relation, options.engine[0])
    else:
        warnings += caveats_of_location(relation)
    statements = render(options.engine[0], relation, options, {OWNER: plan.publication.url(options.output)})
    return "\n\n".join(sql for _, sql in statements) + "\n", warnings
