"""These profiles say how the engines read an Iceberg table. docs/iceberg.md says which engines were run."""

import re

from msgspec.structs import replace

from bridge.engines.file_traits import NO_ENGINE_READS, Trait
from bridge.engines.path_rules import PathRule
from bridge.engines.profiles import ENGINES, HIVE, TRINO, Engine

ANY_PATH = PathRule(description="any path")

# The specification lets a file hold a narrower integer, a float for a double, and a decimal of fewer digits.
_AGAINST_THE_SPECIFICATION = NO_ENGINE_READS | {
    Trait.FOREIGN_IDS, Trait.DECIMAL_SCALE, Trait.WIDER_INTEGER, Trait.LARGE_UNSIGNED, Trait.NANOSECONDS,
    Trait.TWIN_NAMES,
}  # fmt: skip
# integration/test_iceberg_files.py checks the lists for Trino and Presto against the real engines.
_TRINO_MISREADS = ENGINES["trino"].misreads | {Trait.FOREIGN_IDS}
_TRINO_MISREADS_UNDER_A_FILTER = frozenset({Trait.FLOAT_AS_DOUBLE, Trait.DECIMAL_SCALE, Trait.DECIMAL_WIDTH})
_PRESTO_MISREADS = (ENGINES["presto"].misreads - {Trait.WIDER_INTEGER, Trait.NULL_TYPE}) | {
    Trait.FOREIGN_IDS, Trait.NO_IDS, Trait.RENAMED_MEMBERS,
}  # fmt: skip
# integration/test_spark_and_duckdb_files.py checks the next three lists against the real readers.
_SPARK_MISREADS = (NO_ENGINE_READS - {Trait.NULL_TYPE}) | {
    Trait.BROTLI, Trait.FOREIGN_IDS, Trait.MILLISECONDS, Trait.NANOSECONDS, Trait.NO_MEMBERS, Trait.PARTS_WITHOUT_IDS,
    Trait.TEXT_OR_BINARY, Trait.TWIN_NAMES, Trait.UNSIGNED, Trait.WIDER_INTEGER,
}  # fmt: skip
# Spark reads with other code, its vectorized reader, when a query names no nested column.
_SPARK_MISREADS_WHEN_VECTORIZED = frozenset({
    Trait.BYTE_STREAM_SPLIT, Trait.DECIMAL_SCALE, Trait.DELTA_BYTE_ARRAY, Trait.MARKED_INTEGER_AS_LONG,
    Trait.NULL_TYPE, Trait.NULL_TYPE_FOR_INTEGERS, Trait.PLAIN_FIXED_LENGTH_BINARY, Trait.RLE_BOOLEANS,
})  # fmt: skip
_DUCKDB_MISREADS = frozenset({
    Trait.FOREIGN_IDS, Trait.LEGACY_CALENDAR, Trait.LEGACY_LIST, Trait.OTHER_LIST_NAME, Trait.OTHER_TYPE,
    Trait.PARTS_WITHOUT_IDS, Trait.SPLIT_NON_FLOATS, Trait.TEXT_OR_BINARY, Trait.TWIN_NAMES,
})  # fmt: skip
_TRINO_MISREAD_FLOATS = dict.fromkeys(("inf", "-inf"), "would show as 0.0")
_TRINO_HIDDEN_COLUMNS = frozenset({"$path", "$file_modified_time"})
_SPARK_HIDDEN_COLUMNS = frozenset(
    {"_deleted", "_file", "_last_updated_sequence_number", "_partition", "_pos", "_row_id", "_spec_id"}
)
_MAY_BE_MISREAD = (Trait.MILLISECONDS, Trait.PARTS_WITHOUT_IDS)

_ANY_READER = Engine(
    title="An Iceberg reader",
    dialect=HIVE,
    statements=(),
    member_name=bool,
    table_name=r"[^\x00-\x1f]+",
    path_rule=ANY_PATH,
    misreads=_AGAINST_THE_SPECIFICATION,
    applies_delete_files=True,
)
SPECIFICATION = replace(
    _ANY_READER,
    doubts={
        **dict.fromkeys(_SPARK_MISREADS_WHEN_VECTORIZED, "on which Iceberg's Java reader, as in Spark, can fail"),
        **dict.fromkeys(_SPARK_MISREADS, "which Iceberg's Java reader, as in Spark, cannot read rightly"),
        **dict.fromkeys(_DUCKDB_MISREADS, "which DuckDB cannot read rightly"),
        **dict.fromkeys(_SPARK_MISREADS & _DUCKDB_MISREADS, "which neither Spark nor DuckDB can read rightly"),
        Trait.MILLISECONDS: "which Iceberg's Java reader, as in Spark, misreads",
        Trait.PARTS_WITHOUT_IDS: "which DuckDB reads as NULL, and on which Iceberg's Java reader fails",
    },
)
"""This profile stands in when no engine is named. What it misreads is refused, whatever its doubts say."""
CAUTIONS_FOR_TRINO = {Trait.COARSE_TIMESTAMPS: ". For Trino or Athena, name it with --engine."}
CAUTIONS_FOR_OTHERS = {
    trait: f", {doubt}. If you use that reader, name it with --engine." for trait, doubt in SPECIFICATION.doubts.items()
}


def _undocumented(name: str, *traits: Trait) -> dict[Trait, str]:
    return dict.fromkeys(traits, f"which {ENGINES[name].title} is not known to read rightly")


def _for_iceberg(name: str, *statements: str) -> Engine:
    """Return an engine's profile under Iceberg, where columns go by id and files by full URL, so any name works."""
    return replace(
        ENGINES[name],
        statements=statements,
        path_rule=ANY_PATH,
        reach="anywhere",
        one_folder=False,
        member_name=bool,
        hidden_columns=frozenset(),
        misreads=_AGAINST_THE_SPECIFICATION,
        cuts_partition_microseconds=Trait.MICROSECONDS in ENGINES[name].cuts,
        applies_delete_files=True,
    )


ICEBERG_ENGINES = {
    "athena": replace(
        _for_iceberg("athena", "iceberg"),
        misreads=_TRINO_MISREADS - {Trait.LZ4_RAW, Trait.BROTLI, Trait.BYTE_STREAM_SPLIT},  # Athena is built on Trino.
        doubts=_undocumented("athena", *_MAY_BE_MISREAD),
        hidden_columns=_TRINO_HIDDEN_COLUMNS,
        misread_partition_floats=_TRINO_MISREAD_FLOATS,
        misreads_at_top=_TRINO_MISREADS_UNDER_A_FILTER,
        wants_zoneless_timestamps=True,
    ),
    "trino": replace(
        _for_iceberg("trino", "iceberg"),
        misreads=_TRINO_MISREADS,
        hidden_columns=_TRINO_HIDDEN_COLUMNS,
        misread_partition_floats=_TRINO_MISREAD_FLOATS,
        misreads_at_top=_TRINO_MISREADS_UNDER_A_FILTER,
        wants_zoneless_timestamps=True,
    ),
    "presto": replace(
        _for_iceberg("presto", "iceberg"),
        misreads=_PRESTO_MISREADS,
        member_name=re.compile(r"[A-Za-z_][A-Za-z0-9_:@]*").fullmatch,
        applies_delete_files=False,
        wants_zoneless_timestamps=True,
        misread_partition_types=frozenset({"timestamp", "timestamp_ntz"}),
    ),
    "redshift": replace(
        _for_iceberg("redshift", "iceberg"),
        hidden_columns=ENGINES["redshift"].hidden_columns,
        cuts=frozenset({Trait.TEXT_OVER_16_KB, Trait.LONG_BINARY}),
        doubts=_undocumented("redshift", *_MAY_BE_MISREAD),
    ),
    "snowflake": replace(
        _for_iceberg("snowflake", "iceberg_schema", "iceberg_table", "iceberg_refresh"),
        reach="bucket",
        misreads=_AGAINST_THE_SPECIFICATION | {Trait.UNSIGNED, Trait.LEGACY_LIST},
        doubts=_undocumented("snowflake", *_MAY_BE_MISREAD, Trait.WITHOUT_IDS, Trait.OTHER_ELEMENT_NAME),
        max_members=1000,
        takes_field_id_zero=False,
    ),
    "spark": replace(
        _ANY_READER,
        title="Spark",
        statements=("iceberg",),
        misreads=_SPARK_MISREADS,
        misreads_at_top=_SPARK_MISREADS_WHEN_VECTORIZED,
        hidden_columns=_SPARK_HIDDEN_COLUMNS,
        hides_in_any_case=False,
        misread_partition_floats={"-0.0": "would miss under a filter for 0.0"},
    ),
    "duckdb": replace(
        _ANY_READER,
        title="DuckDB",
        dialect=TRINO,
        statements=("iceberg",),
        misreads=_DUCKDB_MISREADS,
        misread_partition_floats={"nan": "would miss under a filter for NaN"},
    ),
}
