"""The profiles of Spark and DuckDB, held to the real readers: we refuse just what they get wrong, filtered or not."""

import math
from functools import cache, partial

import pyarrow as pa
import pytest
from msgspec.structs import replace

import bridge
from bridge.engines.iceberg_profiles import ICEBERG_ENGINES
from harness import file_matrix
from harness.actions import add, delete_rows, field, metadata, protocol, struct_of
from harness.file_matrix import GROUPS, MISREAD, TYPES, rows_of, table_of, wrong_cases
from harness.iceberg import folder_of
from harness.iceberg_cases import LONG, LONGS, MAPPED, NAME_MODE, PARTITIONS, column, write
from harness.iceberg_readers import Filter, filters_on
from harness.legacy_lists import FORMS, write_legacy_list
from harness.properties import EXHAUSTIVE
from harness.tables import Table

EVERY_COMPARISON = ("=", "<>", "<", ">")


def publish(table, output, **options):
    """Return the Iceberg table's folder."""
    output = Table(table.path / output)
    bridge.regenerate(table.uri, format="iceberg", output=output.uri, **options)
    return folder_of(output)


def publish_unchecked(table):
    """Show what the readers do when nothing protects them."""
    nothing = frozenset()
    trusting = replace(
        ICEBERG_ENGINES["spark"],
        misreads=nothing,
        misreads_at_top=nothing,
        hidden_columns=nothing,
        misread_partition_floats={},
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(ICEBERG_ENGINES, "spark", trusting)
        return publish(table, "unchecked", engine="spark")


def accepts(table, reader):
    return file_matrix.accepts(table, format="iceberg", engine=reader.name)


def filters_on_x(data, comparisons=("=",)):
    """Filter by `x`, or by its first field if it is a struct."""
    kind = data["x"].type
    if pa.types.is_struct(kind):
        return filters_on(data, ("x", kind[0].name), comparisons)
    return [] if pa.types.is_nested(kind) else filters_on(data, ("x",), comparisons)


def faults(readers, folder, data, filters):
    return {reader.name: fault for reader in readers if (fault := reader.fault(reader.table(folder), data, filters))}


def check(readers, table, data, filters):
    """Assert that the table is refused for just the readers that get it wrong, and that copies mend it."""
    found = faults(readers, publish_unchecked(table), data, filters)
    refused = [reader for reader in readers if not accepts(table, reader)]
    assert [reader.name for reader in refused] == list(found), found
    for reader in refused:
        copies = publish(table, reader.name, engine=reader.name, rewrite=True)
        assert faults([reader], copies, data, filters) == {}


@pytest.mark.parametrize("group", GROUPS.values(), ids=GROUPS)
def test_readers_misread_just_the_files_in_the_stored_verdicts_and_no_copy(readers, tmp_path, group):
    """`tests/engines/test_file_verdicts.py` shows that we refuse just those files."""

    @cache
    def as_they_are(titles):
        return publish_unchecked(table_of(titles, tmp_path))

    @cache
    def as_copies(titles):
        return publish(table_of(titles, tmp_path), "copies", engine=["spark", "duckdb"], rewrite=True, files=True)

    def reads_rightly(reader, published, titles):
        data = rows_of(titles)
        if EXHAUSTIVE:
            filters = filters_on_x(data, EVERY_COMPARISON)
        else:
            filters = {filters_on_x(rows_of([title]))[0] for title in titles}
        return not faults([reader], published(titles), data, filters)

    for reader in readers:
        misread = MISREAD["iceberg"][reader.name].intersection(group)
        assert wrong_cases(group, partial(reads_rightly, reader, as_they_are), misread) == misread, reader.name
        assert wrong_cases(sorted(misread), partial(reads_rightly, reader, as_copies)) == set(), reader.name


@pytest.mark.parametrize(("fields", "schema", "row", "value"), MAPPED.values(), ids=MAPPED)
def test_column_mapping(readers, table, fields, schema, row, value):
    file = write(table, "f.parquet", schema, [row])
    table.commit(protocol("columnMapping"), metadata(fields, configuration=NAME_MODE), file)
    data = pa.table({"x": pa.array([value], None if value else LONG)})
    check(readers, table, data, filters_on_x(data))


def test_a_struct_with_none_of_the_tables_fields(readers, table):
    file = write(table, "f.parquet", [column("x", pa.struct({"gone": LONG}))], [{"x": {"gone": 1}}])
    table.commit(protocol(), metadata({"x": struct_of(field("y", "long"))}), file)
    data = pa.table({"x": pa.array([{"y": None}], pa.struct({"y": LONG}))})
    check(readers, table, data, filters_on_x(data))


def test_a_column_in_another_case(readers, table):
    table.commit(protocol(), metadata({"x": "long"}), write(table, "f.parquet", [column("X", LONG)], [{"X": 7}]))
    data = pa.table({"x": [7]})
    check(readers, table, data, filters_on_x(data))


def test_two_columns_whose_names_differ_only_in_case(readers, table):
    twins, rows = [column("X", LONG), column("x", LONG)], [{"X": 8, "x": 7}]
    files = write(table, "1.parquet", twins, rows), write(table, "2.parquet", twins[::-1], rows)
    table.commit(protocol(), metadata({"x": "long"}), *files)
    data = pa.table({"x": [7, 7]})
    check(readers, table, data, filters_on_x(data))


def test_integers_that_duckdb_wrote_in_a_column_of_longs(readers, duckdb, table):
    """Unlike pyarrow, DuckDB marks an integer of 32 bits as one."""
    table.commit(protocol(), metadata({"x": "long"}))
    file = table.path / "f.parquet"
    duckdb.run(f"COPY (SELECT 7 AS x) TO {duckdb.text(str(file))}")
    table.commit(add(file.name, size=file.stat().st_size))
    data = pa.table({"x": [7]})
    check(readers, table, data, filters_on_x(data))


@pytest.mark.parametrize("with_ids", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_an_array_in_sparks_legacy_format(readers, table, form, with_ids):
    table.commit(protocol(), metadata({"x": LONGS}))
    file = table.path / "f.parquet"
    write_legacy_list(file, form, with_ids=with_ids)
    table.commit(add(file.name, size=file.stat().st_size))
    check(readers, table, pa.table({"x": [[7, 8]]}), [])


def test_deletion_vectors(readers, table):
    table.write({"x": [1, 2, 3, 4], "p": ["a", "a", "a", "b"]}, partition_by=["p"])
    (file,) = [file for file in table.adds() if file["partitionValues"] == {"p": "a"}]
    delete_rows(table, file, [1])
    folder, data = publish(table, "output", engine=["spark", "duckdb"]), pa.table({"x": [1, 3, 4], "p": list("aab")})
    assert faults(readers, folder, data, [Filter(("x",), "=", 2), *filters_on(data, ("p",))]) == {}
    assert [reader.run(f"SELECT count(*) FROM {reader.table(folder)}") for reader in readers] == [[[3]], [[3]]]


def partitioned(table, kind, logged, meant):
    """Give each partition value a file, and return the table's rows."""
    files = [write(table, f"{n}.parquet", [column("id", LONG)], [{"id": n}]) for n in range(len(logged))]
    for file, value in zip(files, logged, strict=True):
        file["add"]["partitionValues"] = {"x": value}
    table.commit(protocol("timestampNtz"), metadata({"id": "long", "x": kind}, ["x"]), *files)
    return pa.table({"id": range(len(logged)), "x": pa.array(meant, TYPES[kind][1])})


@pytest.mark.parametrize(("kind", "logged", "meant"), PARTITIONS)
def test_partition_values_of_each_type_beside_null(readers, table, kind, logged, meant):
    data = partitioned(table, kind, [logged, None], [meant, None])
    check(readers, table, data, filters_on_x(data, EVERY_COMPARISON if EXHAUSTIVE else ("=",)))


FLOATS = ["float", "double"] if EXHAUSTIVE else ["double"]


@pytest.mark.parametrize("kind", FLOATS)
def test_infinity_and_zero_as_partition_values(readers, table, kind):
    logged = ["Infinity", "-Infinity", "0.0"]
    data = partitioned(table, kind, logged, map(float, logged))
    check(readers, table, data, filters_on_x(data, EVERY_COMPARISON))


@pytest.mark.parametrize("kind", FLOATS)
@pytest.mark.parametrize(("odd", "sought", "loses_it"), [("NaN", math.nan, "duckdb"), ("-0.0", 0.0, "spark")])
def test_nan_and_negative_zero_as_partition_values(readers, table, kind, odd, sought, loses_it):
    data = partitioned(table, kind, [odd, "1.5"], [float(odd), 1.5])
    folder = publish_unchecked(table)
    assert faults(readers, folder, data, [Filter(("x",), each, 1.5) for each in EVERY_COMPARISON]) == {}
    assert list(faults(readers, folder, data, [Filter(("x",), "=", sought)])) == [loses_it]
    assert [reader.name for reader in readers if not accepts(table, reader)] == [loses_it]


HIDDEN_IN_SPARK = ["_file", "_pos", "_partition", "_spec_id", "_deleted", "_row_id", "_last_updated_sequence_number"]
HARMLESS = ["_FILE", "_metadata", "filename", "file_row_number", "file_index", "rowid"]


@pytest.mark.parametrize("names", [*([name] for name in HIDDEN_IN_SPARK), HARMLESS], ids=" ".join)
def test_a_column_with_a_hidden_columns_name_is_refused_just_if_it_is_misread(readers, table, names):
    """A reader needs its own hidden columns to apply a delete file."""
    table.write({"id": [1, 2, 3], **dict.fromkeys(names, (70, 80, 90))})
    delete_rows(table, table.adds()[0], [1])
    data = pa.table({"id": [1, 3], **dict.fromkeys(names, (70, 90))})
    found = faults(readers, publish_unchecked(table), data, [Filter((name,), "=", 90) for name in names])
    assert [reader.name for reader in readers if not accepts(table, reader)] == list(found), found


def test_odd_names_and_paths(readers, table):
    members = dict.fromkeys(["Mixed_1", "1st", "a b", "a.b", "é", "a-b", "a:b@", "a(b)", "😀"], 7)
    data = pa.table({"a,b ": [1], "x": [members], "1 p.é": ["_#?%+:[*"]})
    table.write(data, partition_by=["1 p.é"])
    folder = publish(table, "output", engine=["spark", "duckdb"])
    assert faults(readers, folder, data, [*filters_on(data, ("1 p.é",)), *filters_on(data, ("x", "a.b"))]) == {}
