"""Names, ids and partition values that some reader cannot take: each is refused by name, or made harmless."""

import json
import math
import struct

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bridge
from harness import iceberg
from harness.actions import add, field, mapped, metadata, protocol, struct_of

MAPPED = {"delta.columnMapping.mode": "name"}
ON_S3 = {"read_as": "s3://lake/t"}


def publish(table, **options):
    return bridge.regenerate(table.uri, format="iceberg", **options)


def dotted_names(mapping, parent=""):
    """As Iceberg's Java library indexes a name mapping."""
    for one in mapping:
        for name in one["names"]:
            yield parent + name
            yield from dotted_names(one.get("fields", ()), f"{parent}{name}.")


def mapped_names(table):
    return list(dotted_names(json.loads(iceberg.metadata_of(table)["properties"]["schema.name-mapping.default"])))


def test_a_dotted_column_and_a_struct_may_take_turns(table):
    flat, nested = {"id": [1], "geo.lat": [5]}, {"id": [2], "geo": [{"lat": 6}]}
    for version, data in enumerate([flat, nested, flat, nested]):
        result = publish(table.write(data, "overwrite", schema_mode="overwrite"))
        assert mapped_names(table).count("geo.lat") == 1
        assert iceberg.scan(table).to_arrow().to_pydict() == data
        assert iceberg.tags(table) == [f"v{version}"], "an old tag would read NULL for the hidden field"
        assert result.warning_codes == (("snapshots_dropped",) if version else ())
    assert publish(table.write(nested)).warning_codes == ()


@pytest.mark.parametrize(
    ("other", "name"), [({"a": [{"b": 1}]}, "a.b"), ({"A": [[1]]}, "a.element"), ({"a": [{"B": 1}]}, "a.b")]
)
def test_two_fields_with_one_dotted_name_are_refused_until_one_is_skipped(table, other, name):
    table.write(other | {name: [2]})
    with pytest.raises(bridge.Refused, match=f"the name '{name}' would stand for two fields"):
        publish(table)
    publish(table, skip_column=name)
    assert [one.lower() for one in mapped_names(table)].count(name) == 1


def test_two_fields_with_one_name_in_the_files_are_refused(table):
    fields = [mapped("a", struct_of(mapped("b", "long", "b", 2)), "a", 1), mapped("renamed", "long", "a.b", 3)]
    with pytest.raises(bridge.Refused, match=r"Two fields have the name 'a\.b' in the data files"):
        publish(table.commit(protocol("columnMapping"), metadata(fields, [], MAPPED)))


@pytest.mark.parametrize("format_name", ["iceberg", "symlink"])
@pytest.mark.parametrize("name", ["$path", "$File_Modified_Time"])
def test_a_column_named_like_a_hidden_one_is_refused(table, name, format_name):
    table.write({"id": [1], name: ["x"]})
    with pytest.raises(bridge.Refused, match="the engine has a hidden column of that name"):
        bridge.regenerate(table.uri, format=format_name, engine="trino")
    assert bridge.regenerate(table.uri, format=format_name, engine="trino", skip_column=name).outcome == "updated"


def test_partition_columns_with_one_name_in_avro_are_refused(table):
    table.commit(protocol(), metadata({"id": "long", "a-b": "long", "a_x2Db": "long"}, ["a-b", "a_x2Db"]))
    with pytest.raises(bridge.Refused, match="'a-b' and 'a_x2Db' would get the same name"):
        publish(table)


@pytest.mark.parametrize("value", [math.inf, -math.inf])
def test_an_infinite_partition_value_is_refused_for_the_engines_that_show_it_as_zero(table, tmp_path, value):
    publish(table.write({"id": [1], "cap": [2.5]}, partition_by=["cap"]), engine="trino")
    table.write({"id": [2], "cap": [value]})
    with pytest.raises(bridge.Refused, match=r"'cap' holds '-?inf', which Trino would show as 0\.0") as refusal:
        publish(table)
    assert (refusal.value.code, iceberg.ids(table)) == ("partition_value", [1])
    assert publish(table, engine=[]).warning_codes == ("engine_limit",)
    assert publish(table, engine="spark").warning_codes == ()
    assert iceberg.rows(table) == table.rows()


def test_a_float_partition_has_a_summary_that_rules_nothing_out(table):
    """Redshift cannot parse a manifest list with no summaries, and null bounds would mean that all values are NULL."""
    publish(table.write({"id": [1, 2], "p": [0.5, math.nan], "q": [3, 4]}, partition_by=["p", "q"]))
    (manifest,) = iceberg.manifests_of(table)
    assert [tuple(summary.values()) for summary in manifest["partitions"]] == [
        (True, True, struct.pack("<d", -math.inf), struct.pack("<d", math.inf)),
        (False, False, struct.pack("<q", 3), struct.pack("<q", 4)),
    ]
    assert (iceberg.ids(table, row_filter="p = 0.5"), iceberg.ids(table, row_filter="p IS NAN")) == ([1], [2])


def test_snowflake_never_gets_the_field_id_zero(table, tmp_path):
    table.commit(protocol(), metadata([field("id", "long")]))
    schema = pa.schema([pa.field("id", pa.int64(), metadata={"PARQUET:field_id": "0"})])
    pq.write_table(pa.table([[7]], schema), table.path / "a.parquet")
    table.commit(add("a.parquet", size=(table.path / "a.parquet").stat().st_size))
    publish(table, **ON_S3)
    with pytest.raises(bridge.Refused, match="'id' has the field id 0, which Snowflake rejects"):
        publish(table, engine="snowflake", **ON_S3)
    assert publish(table, engine="snowflake", rewrite=True, output=table.path / "other", **ON_S3).copies == 1
    assert iceberg.metadata_of(type(table)(table.path / "other"))["schemas"][0]["fields"][0]["id"] == 1
