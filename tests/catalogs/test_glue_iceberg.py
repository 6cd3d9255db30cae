"""What Glue holds for an Iceberg table, and what its owner is told."""

import boto3

import bridge
from harness.actions import field, metadata, protocol, struct_of


def test_the_columns_have_the_types_of_the_metadata(table, aws):
    columns = {"a": "byte", "b": "short", "c": struct_of(field("d", {"type": "array", "elementType": "byte"}))}
    bridge.regenerate(table.commit(protocol(), metadata(columns)).uri, format="iceberg", name="a.b", catalog="glue")
    found = boto3.client("glue").get_table(DatabaseName="a", Name="b")["Table"]["StorageDescriptor"]["Columns"]
    assert [column["Type"] for column in found] == ["int", "int", "struct<d:array<int>>"]
