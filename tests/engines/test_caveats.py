"""What a vendor's manual rules out is refused, and what it leaves open is a warning."""

import pytest

import bridge
from harness.actions import add, field, metadata, protocol, struct_of

ARRAY = {"type": "array", "elementType": "long"}
MAP = {"type": "map", "keyType": "string", "valueType": "long"}


@pytest.mark.parametrize(
    ("options", "kind", "warning"),
    [
        ({"engine": "snowflake"}, ARRAY, "drop NULLs from arrays"),
        ({"engine": "snowflake"}, struct_of(field("m", MAP)), "lists of pairs"),
        ({"engine": "snowflake"}, struct_of(field("at", "timestamp")), "session's zone"),
        ({"engine": "snowflake"}, MAP, None),
        ({"engine": "snowflake", "format": "iceberg"}, ARRAY, None),
        ({"engine": "redshift"}, ARRAY | {"elementType": MAP}, "directly in another"),
        ({"engine": "redshift"}, ARRAY | {"elementType": struct_of(field("a", ARRAY))}, None),
        ({"engine": "redshift", "view": True}, ARRAY, "may reject a view"),
    ],
)
def test_nested_types(table, options, kind, warning):
    table.commit(protocol(), metadata({"id": "long"}))
    assert bridge.regenerate(table.uri, read_as="s3://lake/t", rewrite=True, **options).warnings == ()
    warnings = bridge.regenerate(table.commit(metadata({"id": "long", "x": kind})).uri).warnings
    assert [warning in text for text in warnings if "'x'" in text] == ([True] if warning else [])


def test_redshift_and_an_output_elsewhere(s3_table, bucket):
    result = bridge.regenerate(s3_table.add("Oslo").uri, engine="redshift", output=f"{bucket}/out")
    assert "--output is elsewhere" in result.warnings[0]


@pytest.mark.parametrize("engine", ["athena", "redshift"])
@pytest.mark.parametrize(("url", "warns"), [("s3://lake/t", False), ("s3a://lake/t", True), ("", True)])
def test_ddl_for_a_location_that_is_not_s3(events, cli, engine, url, warns):
    run = cli("ddl", events.uri, "--engine", engine, "--name", "a.b", "--read-as", url)
    assert ("--read-as" in run.err) == warns


def test_ddl_for_two_spellings_of_one_moment(table, cli):
    files = (add(f"{n}.parquet", {"at": f"2026-01-01 00:00:00{end}"}) for n, end in enumerate(["", ".000000"]))
    table.commit(protocol(), metadata({"id": "long", "at": "timestamp"}, ["at"]), *files)
    assert "spell one value" in cli("ddl", table.uri, "--engine", "trino", "--name", "a.b").err


def test_ddl_for_a_partition_that_hive_can_neither_name_nor_find(table, cli):
    table.write({"id": [1, 2], "a": ["x/y", "z"], "b": [None, 1]}, partition_by=["a", "b"])
    assert "both a NULL and a special" in cli("ddl", table.uri, "--engine", "trino", "--name", "a.b").err


def test_redshifts_views_of_two_databases_have_two_names(table):
    options = {"engine": "redshift", "view": True, "read_as": "s3://lake/t"}
    table.add("Oslo", configuration={"delta.columnMapping.mode": "name"})
    for database in ("prod", "staging"):
        assert f'VIEW "{database}_views"."events" AS' in bridge.ddl(table.uri, name=f"{database}.events", **options)


def test_a_change_of_type_that_is_no_widening_is_refused(table):
    changes = {"delta.typeChanges": [{"fromType": "string", "toType": "timestamp_ntz"}]}
    table.commit(protocol("typeWidening"), metadata([field("id", "long"), field("x", "timestamp_ntz", changes)]))
    with pytest.raises(bridge.Refused, match="not a type widening"):
        bridge.regenerate(table.uri)
    assert bridge.regenerate(table.uri, skip_column="x").outcome == "updated"


@pytest.mark.parametrize("format", ["symlink", "iceberg"])
def test_a_geometry_can_be_skipped(table, format):
    table.commit(protocol("geospatial"), metadata({"id": "long", "place": "geometry(OGC:CRS84)"}))
    with pytest.raises(bridge.Refused, match="place"):
        bridge.regenerate(table.uri, engine="trino", format=format)
    assert bridge.regenerate(table.uri, engine="trino", format=format, skip_column="place").outcome == "updated"


def test_a_table_whose_writers_have_moved(table):
    features = {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": ["redirectWriterOnly-preview"]}
    table.commit({"protocol": features}, metadata({"id": "long"}))
    assert bridge.regenerate(table.uri).warning_codes == ("table_redirected",)


IN_A_CATALOG = {"name": "a.b", "catalog": "thrift://memory"}


@pytest.mark.parametrize("options", [{}, {"atomic": True}, {"view": True}], ids=str)
@pytest.mark.parametrize("scheme", ["s3a", "s3n"])
def test_partitions_that_athena_would_pass_over_are_not_registered(events, memory, scheme, options):
    with pytest.raises(bridge.Refused, match="only partitions at s3://"):
        bridge.regenerate(events.uri, engine="athena", read_as=f"{scheme}://lake/t", **IN_A_CATALOG, **options)
    assert not memory.tables
    assert bridge.regenerate(events.uri, engine="athena", read_as=f"{scheme}://lake/t").warnings == ()


@pytest.mark.parametrize(
    ("engine", "format", "partition_by"),
    [
        ("athena", "symlink", []),
        ("athena", "iceberg", ["p"]),
        ("redshift", "symlink", ["p"]),
        ("redshift", "iceberg", []),
    ],
)
@pytest.mark.parametrize("scheme", ["s3", "s3a"])
def test_any_other_s3a_location_brings_one_warning(table, memory, engine, format, partition_by, scheme):
    def warns():
        table.write({"id": [1], "p": ["a"]}, partition_by=partition_by)
        result = bridge.regenerate(
            table.uri, engine=engine, format=format, read_as=f"{scheme}://lake/t", **IN_A_CATALOG
        )
        return "only s3:// locations" in " ".join(result.warnings)

    assert [warns(), warns()] == [scheme == "s3a", False]


@pytest.mark.parametrize(("column", "value", "warns"), [("_a", None, True), ("_a", "y", False), ("a_", None, False)])
def test_ddl_for_a_null_partition_that_msck_repair_skips(table, cli, column, value, warns):
    table.write({"id": [1, 2], column: ["x", "x"], "b": ["x", value]}, partition_by=[column, "b"])
    run = cli("ddl", table.uri, "--engine", "athena", "--name", "a.b", "--read-as", "s3://lake/t")
    assert (run.status, "MSCK REPAIR skips" in run.err) == (0, warns)
