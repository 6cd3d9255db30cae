"""The SQL that we print. After a change, run with REWRITE_EXPECTED=1 and review the files' diff."""

import os
from pathlib import Path

import pytest
import sqlglot
from sqlglot import exp
from sqlglot.tokens import TokenType

import bridge
from harness.actions import add, field, mapped, metadata, protocol, struct_of

DIALECTS = {"athena": "hive", "presto": "hive", "trino": "hive", "redshift": "redshift", "snowflake": "snowflake"}
HOSTILE = 'it\'s "x" `y` \\ {{ 7*7 }}; --'
PRIMITIVES = ["boolean", "byte", "short", "integer", "long", "float", "double", "string", "timestamp", "timestamp_ntz"]
TYPES = {f"a_{kind}": kind for kind in PRIMITIVES} | {
    "a_decimal": "decimal(12,2)",
    "an_array": {"type": "array", "elementType": "string"},
    "a_map": {"type": "map", "keyType": "string", "valueType": "long"},
    "a_struct": struct_of(field("From", "date"), field("n", "byte")),
}
CASES = {
    "types": (
        [
            metadata(TYPES | {"day": "date"}, ["day"]),
            add("day=2026-01-01/a.parquet", {"day": "2026-01-01"}),
            add("x/b.parquet"),
        ],
        {
            "read_as": "s3://lake/events",
            "iam_role": "arn:aws:iam::123456789012:role/spectrum",
            "storage_integration": "lake",
        },
    ),
    "hostile": (
        [
            metadata(
                [field(HOSTILE, "long", {"comment": f"{HOSTILE}\n${{x}}"}), field("p'q", "string")],
                ["p'q"],
                description=HOSTILE,
            ),
            add("a.parquet", {"p'q": HOSTILE}),
        ],
        {"read_as": "s3://lake/it's \\ here"},
    ),
    "view": (
        [
            protocol("columnMapping"),
            metadata(
                [mapped("Order Id", "long", "col-1", 1), mapped("raw", "binary", "col-2", 2)],
                (),
                {"delta.columnMapping.mode": "name"},
            ),
        ],
        {"read_as": "s3://lake/events", "view": True},
    ),
}


def ddl(table, engine, case):
    actions, options = CASES[case]
    table.commit(protocol()).commit(*actions)
    return bridge.ddl(table.uri, engine=engine, name="lake.events", rewrite=engine == "redshift", **options)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("engine", ["athena", "redshift", "snowflake"])
def test_matches_the_expected_file(table, engine, case):
    sql, file = ddl(table, engine, case), Path(__file__).parent / f"expected/{engine}-{case}.sql"
    if os.getenv("REWRITE_EXPECTED"):
        file.write_text(sql)
    assert sql == file.read_text()


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("engine", DIALECTS)
def test_sqlglot_parses_the_statements_that_it_knows(table, engine, case):
    parsed = []
    for statement in ddl(table, engine, case).split("\n\n"):
        dialect = "trino" if DIALECTS[engine] == "hive" and "VIEW" in statement else DIALECTS[engine]
        tokens = sqlglot.tokenize(statement, dialect)
        assert [token for token in tokens if token.token_type == TokenType.SEMICOLON] == [tokens[-1]]
        if not (engine == "redshift" and "CREATE EXTERNAL TABLE" in statement):
            parsed.append(sqlglot.parse_one(statement, dialect))
    known = [tree for tree in parsed if not isinstance(tree, exp.Command)]
    assert known or engine == "redshift"


@pytest.mark.parametrize("engine", DIALECTS)
def test_hostile_text_comes_back_as_one_token(table, engine):
    tokens = sqlglot.tokenize(ddl(table, engine, "hostile"), DIALECTS[engine])
    assert HOSTILE in [token.text.lower() for token in tokens if token.token_type == TokenType.IDENTIFIER]
    assert HOSTILE in [token.text for token in tokens if token.token_type == TokenType.STRING]


def test_partitions_come_in_batches(table):
    table.commit(
        protocol(), metadata({"id": "long", "n": "long"}, ["n"]), *(add(f"f{n}", {"n": str(n)}) for n in range(250))
    )
    statements = bridge.ddl(table.uri, engine="athena", name="lake.events").split("\n\n")
    assert [statement.count("LOCATION") for statement in statements[2:]] == [100, 100, 50]


@pytest.mark.parametrize(
    ("engine", "name", "kind"),
    [
        ("athena", "v", "variant"),
        ("athena", "a,b", "long"),
        ("trino", "s", struct_of(field("a-b", "long"))),
        ("presto", "s", struct_of(field("a b", "long"))),
        ("redshift", "raw", "binary"),
        ("redshift", "$path", "long"),
        ("redshift", "x" * 128, "long"),
        ("snowflake", "v", {"type": "array", "elementType": "variant"}),
    ],
)
def test_a_column_is_refused_by_name_and_can_be_skipped(table, cli, engine, name, kind):
    table.commit(protocol(), metadata({"id": "long", name: kind, "p": "long"}, ["p"]))
    command = ["ddl", table.uri, "--engine", engine, "--name", "lake.events", "--read-as", "s3://lake/t"]
    refused = cli(*command)
    assert (refused.status, refused.out) == (3, "")
    assert repr(name) in refused.err
    served = cli(*command, "--skip-column", name.upper())
    assert (served.status, served.err) == (0, "")
    assert name not in [token.text.lower() for token in sqlglot.tokenize(served.out, DIALECTS[engine])]


def test_a_template_can_be_overridden(events, tmp_path):
    file = tmp_path / "mine/athena/database.sql.j2"
    file.parent.mkdir(parents=True)
    file.write_text("USE {{ relation.name.database | name }};")
    options = {"engine": "athena", "name": "lake.events", "templates": tmp_path / "mine"}
    assert bridge.ddl(events.uri, **options).startswith("USE `lake`;\n\nCREATE EXTERNAL TABLE")
    file.write_text("{{ misspelt }}")
    with pytest.raises(bridge.UsageError, match="misspelt"):
        bridge.ddl(events.uri, **options)


@pytest.mark.parametrize("engine", DIALECTS)
def test_iceberg_matches_the_expected_file(table, engine):
    table.commit(protocol(), metadata({"id": "long"}))
    options = {"format": "iceberg", "engine": engine, "read_as": "s3://lake/it's here"}
    name = bridge.regenerate(table.uri, **options).metadata_location.rpartition("/")[2]
    sql = bridge.ddl(table.uri, name="lake.events", external_volume="it's", catalog_integration="files", **options)
    sql = sql.replace(name, "v1.metadata.json")
    file = Path(__file__).parent / f"expected/{engine}-iceberg.sql"
    if os.getenv("REWRITE_EXPECTED"):
        file.write_text(sql)
    assert sql == file.read_text()
