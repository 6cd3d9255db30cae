"""What Glue holds for an Iceberg table, and what its owner is told."""

import re
import shlex

import boto3
from botocore.validate import validate_parameters

import bridge
from harness.actions import field, metadata, protocol, struct_of


def test_the_columns_have_the_types_of_the_metadata(table, aws):
    columns = {"a": "byte", "b": "short", "c": struct_of(field("d", {"type": "array", "elementType": "byte"}))}
    bridge.regenerate(table.commit(protocol(), metadata(columns)).uri, format="iceberg", name="a.b", catalog="glue")
    found = boto3.client("glue").get_table(DatabaseName="a", Name="b")["Table"]["StorageDescriptor"]["Columns"]
    assert [column["Type"] for column in found] == ["int", "int", "struct<d:array<int>>"]


def test_the_first_registration_gives_the_commands_that_switch_off_the_optimizers(events, aws):
    options = {"format": "iceberg", "name": "a.b", "catalog": "glue", "catalog_id": "123456789012"}
    (warning,) = [text for text in bridge.regenerate(events.uri, **options).warnings if "optimizers" in text]
    command, *other_types = map(shlex.split, re.findall("`(.*?)`", warning))
    assert command[:3] == ["aws", "glue", "update-table-optimizer"]

    call = {flag.title().replace("-", ""): value for flag, value in zip(command[3::2], command[4::2], strict=True)}
    assert call.pop("TableOptimizerConfiguration") == "roleArn=ROLE_ARN,enabled=false"
    assert (call["CatalogId"], call["DatabaseName"], call["TableName"]) == ("123456789012", "a", "b")
    shape = boto3.client("glue").meta.service_model.operation_model("UpdateTableOptimizer").input_shape
    settings = {"roleArn": "arn:aws:iam::123456789012:role/x", "enabled": False}
    validate_parameters(call | {"TableOptimizerConfiguration": settings}, shape)
    assert {call["Type"], *(words[1] for words in other_types)} == set(shape.members["Type"].enum)
    assert bridge.regenerate(events.add("Rome").uri, **options).warnings == ()
