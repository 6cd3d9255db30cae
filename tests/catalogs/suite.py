"""One set of tests for every metastore. A subclass supplies the `metastore` fixture."""

from dataclasses import replace

import pytest

from bridge import CatalogError
from bridge.catalogs.metastore.metastore import ColumnSpec, ConcurrentUpdate, PartitionSpec, TableSpec
from bridge.catalogs.metastore.specs import same_place
from harness.memory_metastore import name_of

ID, CITY = ColumnSpec(name="id", type="bigint", comment="the key"), ColumnSpec(name="city", type="string")
VIEW = TableSpec(columns=(ID, CITY), view_text="/* Presto View: e30= */", parameters={"presto_view": "true"})


def assert_holds(metastore, name, spec):
    """A metastore may add parameters of its own, and respell a location."""
    existing = metastore.get(name)
    assert spec.parameters.items() <= existing.spec.parameters.items()
    assert same_place(existing.spec.location, spec.location)
    assert replace(existing.spec, parameters=spec.parameters, location=spec.location) == spec
    assert existing.is_symlink == (not spec.view_text and spec.format == "symlink")


class MetastoreSuite:
    @pytest.fixture
    def entry(self, name):
        return name_of(name)

    @pytest.fixture
    def spec(self, tmp_path):
        parameters = {"EXTERNAL": "TRUE", "owner": "finance"}
        return TableSpec(columns=(ID,), partition_columns=(CITY,), location=tmp_path.as_uri(), parameters=parameters)

    def test_what_is_absent_is_no_error(self, metastore, entry):
        metastore.drop(entry)
        assert metastore.get(entry) is None

    def test_a_table_and_a_view_come_back_as_they_were_made(self, metastore, entry, spec):
        metastore.create(entry, spec)
        metastore.create(entry.suffixed("view"), VIEW)
        assert_holds(metastore, entry, spec)
        assert_holds(metastore, entry.suffixed("view"), VIEW)
        with pytest.raises(CatalogError):
            metastore.create(entry, spec)

    def test_an_update_changes_columns_and_parameters_and_keeps_partitions(self, metastore, entry, spec):
        metastore.create(entry, spec)
        metastore.add_partitions(entry, {("Oslo",): PartitionSpec(location=f"{spec.location}/Oslo")})
        for kind in ("struct<a:int>", "struct<a:int,b:string>"):
            changed = replace(spec, columns=(ID, ColumnSpec(name="s", type=kind)), parameters={"EXTERNAL": "TRUE"})
            metastore.update(entry, changed, metastore.get(entry))
            assert_holds(metastore, entry, changed)
        assert "owner" not in metastore.get(entry).spec.parameters
        assert list(metastore.partitions(entry)) == [("Oslo",)]

    def test_each_change_of_partitions_can_be_repeated(self, metastore, entry, spec):
        def places():
            partitions = metastore.partitions(entry)
            assert all(partition.follows_table for partition in partitions.values())
            return {key: partition.location.rpartition("/")[2] for key, partition in partitions.items()}

        metastore.create(entry, spec)
        odd = ("São Paulo/SP=1",)
        for place in ("first", "second"):
            metastore.add_partitions(
                entry, dict.fromkeys([("Oslo",), odd], PartitionSpec(location=f"{spec.location}/{place}"))
            )
        assert places() == {("Oslo",): "first", odd: "first"}
        for _ in range(2):
            metastore.update_partitions(entry, {odd: PartitionSpec(location=f"{spec.location}/moved")})
            metastore.drop_partitions(entry, [("Oslo",)])
        assert places() == {odd: "moved"}

    def test_a_table_becomes_a_view_and_a_table_again_with_no_partition_and_every_file(
        self, metastore, entry, spec, tmp_path
    ):
        (tmp_path / "Oslo").mkdir()
        (tmp_path / "Oslo/manifest").touch()
        metastore.create(entry, spec)
        metastore.add_partitions(entry, {("Oslo",): PartitionSpec(location=f"{spec.location}/Oslo")})
        for replacement in (VIEW, spec):
            existing = metastore.get(entry)
            metastore.drop(entry)
            metastore.create(entry, replacement, replacing=existing)
            assert_holds(metastore, entry, replacement)
        assert metastore.partitions(entry) == {}
        assert (tmp_path / "Oslo/manifest").exists()

    def test_an_iceberg_pointer_moves_only_from_where_it_was_seen(self, metastore, entry, tmp_path):
        def pointing_at(number, *columns):
            pointer = {"table_type": "ICEBERG", "metadata_location": f"{tmp_path.as_uri()}/v{number}.metadata.json"}
            return TableSpec(columns=columns, location=tmp_path.as_uri(), parameters={"EXTERNAL": "TRUE", **pointer})

        metastore.create(entry, pointing_at(1, ID))
        first = metastore.get(entry)
        metastore.update(entry, pointing_at(2, CITY, ID), first)
        with pytest.raises(ConcurrentUpdate):
            metastore.update(entry, pointing_at(3, ID), first)
        assert_holds(metastore, entry, pointing_at(2, CITY, ID))

    def test_an_update_of_partitions_keeps_our_counts_and_adds_one_that_is_absent(self, metastore, entry, spec):
        def counted(city, rows):
            counts = {"numRows": str(rows), "numFiles": "7", "totalSize": "1000"}
            return {(city,): PartitionSpec(location=f"{spec.location}/{city}", parameters=counts)}

        metastore.create(entry, spec)
        metastore.add_partitions(entry, counted("Oslo", 1) | counted("Bern", 4))
        metastore.update_partitions(entry, counted("Oslo", 2) | counted("Lima", 3))
        found = metastore.partitions(entry)
        for key, wanted in (counted("Oslo", 2) | counted("Lima", 3) | counted("Bern", 4)).items():
            assert wanted.parameters.items() <= found[key].parameters.items()

    def test_tables_and_views_are_listed(self, metastore, entry, spec):
        metastore.create(entry, spec)
        metastore.create(entry.suffixed("view"), VIEW)
        assert entry.database in metastore.databases()
        assert metastore.list_tables("absent") == {}
        listed = metastore.list_tables(entry.database)
        assert listed == {name: metastore.get(name).spec for name in (entry, entry.suffixed("view"))}
