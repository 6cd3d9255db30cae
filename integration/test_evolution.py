"""The catalog follows the table, over Glue and over a real Hive metastore."""

import pyarrow as pa
import pytest
from trino.exceptions import TrinoQueryError

import bridge
from bridge.publication.plan import Runner, in_order
from harness.servers import spark_sql
from harness.tables import Table


@pytest.fixture(params=["glue", "metastore"])
def place(request, name):
    """A table, our options for it, and the engines' name for its catalog."""
    if request.param == "glue":
        return request.getfixturevalue("s3_table"), {"name": name, "catalog": "glue"}, "hive"
    options = {"name": name, "catalog": request.getfixturevalue("metastore"), "view_catalog": "hms"}
    return request.getfixturevalue("table"), options, "hms"


def test_engines_follow_each_change(place, name, agree):
    table, options, catalog = place

    def published():
        bridge.regenerate(table.uri, **options)
        agree(table, name, catalog)
        assert bridge.verify(table.uri, **options).problems == ()

    table.write({"id": [1, 2], "who": [{"a": 1}, {"a": 2}], "city": ["Oslo", "São Paulo/SP"]}, partition_by=["city"])
    published()
    table.write({"id": [3, 4], "who": [{"a": 3}, None], "city": ["Lima", None]})
    published()
    table.delta.delete("city = 'São Paulo/SP'")
    published()
    table.write({"id": [5], "who": [{"a": 5}], "city": ["Oslo"], "note": ["new column"]}, schema_mode="merge")
    published()
    table.write({"id": [6], "who": [{"a": 6, "b": "new field, old partition"}], "city": ["Oslo"]}, schema_mode="merge")
    published()
    for partition_by in (["id"], [], ["note", "city"]):
        data = table.read()
        table.write(data, mode="overwrite", schema_mode="overwrite", partition_by=partition_by)
        assert table.delta.metadata().partition_columns == partition_by
        published()


def test_a_view_serves_mapped_columns_with_no_copies(place, name, agree, cli):
    table, options, catalog = place
    data = {"Order Id": [1, 2], "at": pa.array([0, 86_400_123_000], pa.timestamp("us", "UTC")), "tags": [["a"], None]}
    table.write(
        data | {"city": ["Oslo", None]}, partition_by=["city"], configuration={"delta.columnMapping.mode": "name"}
    )
    assert bridge.regenerate(table.uri, view=True, **options).copies == 0
    agree(table, name, catalog)
    table.write(data | {"city": ["Lima", "Oslo"]})
    assert bridge.regenerate(table.uri, **options).mode == "incremental"
    agree(table, name, catalog)
    bridge.regenerate(table.uri, view=False, rewrite=True, **options)
    agree(table, name, catalog)


def test_atomic_and_unregister(place, name, agree, cli, trino):
    table, options, catalog = place
    for cities in (["Oslo"], ["Lima"], ["Rome", "Oslo"]):
        table.add(*cities)
        bridge.regenerate(table.uri, atomic=True, grace=0, **options)
        agree(table, name, catalog)
    before = table.listed()
    assert cli("unregister", table.uri, "--name", name, "--catalog", options["catalog"]).status == 0
    assert trino.query(f"SHOW TABLES FROM {catalog}.{name.split('.')[0]}") == []
    assert table.listed() == before


def test_spark_runs_our_ddl_and_register_adopts_it(tmp_path, metastore, trino, presto, name):
    plain = Table(tmp_path / "plain").write({"id": [1], "nested": [{"a": [1.5]}]}, description="it's a \\ ${env:HOME}")
    table = Table(tmp_path / "it's here")
    cities = ["it's", "a\\b", "${env:HOME}", "{{ x }}; --", "é/=", None, *(f"city {n}" for n in range(110))]
    rows = {"id": range(len(cities)), "odd `name`": cities, "who": [{"a": 1}] * len(cities), "City": cities}
    table.write(rows | {"n": [7, None] * (len(cities) // 2)}, partition_by=["City", "n"])
    mapped = Table(tmp_path / "mapped").add("Oslo", configuration={"delta.columnMapping.mode": "name"})
    bridge.regenerate(mapped.uri, view=True)
    physical, _, view = bridge.ddl(mapped.uri, engine="trino", name=f"{name}_3").rpartition("\n\n")
    script = bridge.ddl(table.uri, engine="trino", name=name) + bridge.ddl(plain.uri, engine="presto", name=f"{name}_2")
    for each in (table, plain):
        bridge.regenerate(each.uri)
    spark_sql(tmp_path, script + physical, f"spark.hadoop.hive.metastore.uris={metastore}")
    trino.query(view.strip().removesuffix(";"), catalog="hms")
    for each, its_name in ((table, name), (plain, f"{name}_2"), (mapped, f"{name}_3")):
        assert trino.rows(f"hms.{its_name}", each.read().schema) == each.rows()

    table.write({"id": [-1], "who": [{"a": 2, "b": 3}], "City": ["it's"], "n": [7]}, schema_mode="merge")
    with pytest.raises(bridge.CatalogError, match="--adopt"):
        bridge.regenerate(table.uri, name=name, catalog=metastore)
    bridge.regenerate(table.uri, name=name, catalog=metastore, adopt=True)
    assert trino.rows(f"hms.{name}", table.read().schema) == table.rows()


def test_no_step_of_a_repartition_shows_wrong_rows(place, name, trino, monkeypatch):
    table, options, catalog = place
    table.add("Oslo", "Lima", "Oslo", partition_by=[])
    bridge.regenerate(table.uri, **options)
    run, seen = Runner.run, set()

    def query_after_each(runner, steps):
        for step in in_order(steps):
            run(runner, [step])
            try:
                seen.add(trino.query(f"SELECT count(*) FROM {catalog}.{name}")[0][0])
            except TrinoQueryError as error:
                seen.add(error.error_name)

    monkeypatch.setattr(Runner, "run", query_after_each)
    for partition_by in (["city"], []):
        table.write(table.read(), mode="overwrite", schema_mode="overwrite", partition_by=partition_by)
        bridge.regenerate(table.uri, **options)
    assert seen == {3, "HIVE_TABLE_OFFLINE"}
