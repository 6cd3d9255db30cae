"""The DDL for Spark and DuckDB. sqlglot and DuckDB say what its names and texts mean."""

import duckdb
import sqlglot
from sqlglot.tokens import TokenType

import bridge
from harness import iceberg

URL = "s3://lake/it's \\ here"
NAME = """it's.a"b`c"""


def ddl(table, engine):
    options = {"format": "iceberg", "engine": engine, "read_as": URL}
    bridge.regenerate(table.uri, **options)
    return bridge.ddl(table.uri, name=NAME, **options)


def test_spark_registers_the_current_metadata_file(events):
    call = ddl(events, "spark").partition("CALL system.register_table")[2]
    name, file = [token.text for token in sqlglot.tokenize(call, "spark") if token.token_type == TokenType.STRING]
    assert [part.name for part in sqlglot.to_table(name, dialect="spark").parts] == NAME.split(".")
    assert file == f"{URL}/_delta_bridge/iceberg/metadata/{iceberg.metadata_path(events).name}"


def test_duckdbs_view_scans_the_folder_that_has_the_version_hint(events):
    database = duckdb.connect(config={"autoload_known_extensions": False, "autoinstall_known_extensions": False})
    sql = ddl(events, "duckdb").replace("iceberg_scan(", "scanned(")
    database.execute("CREATE MACRO scanned(url) AS TABLE SELECT url")
    database.execute(sql)
    assert database.sql("""FROM "it's"."a""b`c" """).fetchall() == [(f"{URL}/_delta_bridge/iceberg",)]
