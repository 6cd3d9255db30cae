"""How the engines differ, as data. The pages under docs/engines give the source of each rule."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from bridge.engines import quoting

_HIVE_TYPES = {
    "boolean": "boolean", "byte": "tinyint", "short": "smallint", "integer": "int", "long": "bigint",
    "float": "float", "double": "double", "decimal": "decimal", "string": "string", "binary": "binary",
    "date": "date", "timestamp": "timestamp", "timestamp_ntz": "timestamp",
}  # fmt: skip


class Dialect(NamedTuple):
    """How SQL spells things. A nested type's format takes its parts; `member` takes a name and a type."""

    identifier: Callable[[str], str]
    literal: Callable[[str], str]
    types: Mapping[str, str]
    struct: str = "struct<{}>"
    member: str = "{}:{}"
    array: str = "array<{}>"
    map: str = "map<{},{}>"


HIVE = Dialect(quoting.backticked, quoting.hive_literal, _HIVE_TYPES)
METASTORE = HIVE._replace(identifier=str.lower)
TRINO = Dialect(
    quoting.lower_quoted,
    quoting.standard_literal,
    _HIVE_TYPES | {"integer": "integer", "float": "real", "string": "varchar", "binary": "varbinary"},
    struct="row({})",
    member="{} {}",
    array="array({})",
    map="map({},{})",
)
REDSHIFT = Dialect(
    quoting.lower_quoted,
    quoting.backslash_literal,
    # Spectrum cuts longer text without an error, so text gets the widest type there is.
    _HIVE_TYPES
    | {"byte": "smallint", "float": "real", "double": "double precision"}
    | {"string": "varchar(65535)", "binary": "varbyte(16777216)"},
)
SNOWFLAKE = Dialect(
    quoting.upper_quoted,
    quoting.backslash_literal,
    _HIVE_TYPES | {"string": "varchar", "timestamp": "timestamp_ntz", "timestamp_ntz": "timestamp_ntz"},
    struct="object",
    array="array",
    map="object",
)


class Engine(NamedTuple):
    title: str
    dialect: Dialect
    statements: tuple[str, ...]
    """The templates that `ddl` renders, in order."""
    # Hive keeps column names in a comma-separated list, trims them, and expands ${...} even in quotes.
    column_name: str = r"(?!\s|.*\$\{|.*\s$)[^,\x00-\x1f]+"
    member_name: str = r"(?a)\w+"
    table_name: str = r"(?a)\w+"
    name_bytes: int = 255
    max_columns: int | None = None
    unreadable_path: str = r"(^|/)[_.][^/]*$"
    """A search that finds the data files which the engine cannot read, for their path alone."""
    unreadable_path_reason: str = "a name that starts with _ or ."
    reach: str = "anywhere"
    """Where data files may lie: `anywhere`, in the manifests' `bucket`, or in the `table`'s folder."""
    one_folder: bool = False
    """A manifest must list at least one file, and all of them from one folder."""
    reads_narrower_integers: bool = True
    reads_binary_when_partitioned: bool = True
    reads_presto_views: bool = True
    catalog_types: tuple[tuple[str, str], ...] = ()
    """Where a metastore's entry must depart from Hive's usual types for this engine to read it whole."""


_HIVE_STATEMENTS = ("database", "table", "partitions", "view")

ENGINES = {
    "athena": Engine("Athena", HIVE, _HIVE_STATEMENTS),
    "trino": Engine("Trino", HIVE, _HIVE_STATEMENTS, member_name=r"(?a)\w+( +\w+)*"),
    "presto": Engine(
        "Presto",
        HIVE,
        _HIVE_STATEMENTS,
        unreadable_path=r"[:?\[*{]|(^|/)[_.][^/]*$",
        unreadable_path_reason="one of :?[*{ in their path, or a name that starts with _ or .",
        reach="bucket",
    ),
    "redshift": Engine(
        "Redshift Spectrum",
        REDSHIFT,
        ("schema", "table", "partitions", "view"),
        name_bytes=127,
        max_columns=1598,
        unreadable_path=r"(^|/)[_.#][^/]*$|~$",
        unreadable_path_reason="a name that starts with _, . or #, or ends with ~",
        reach="bucket",
        one_folder=True,
        reads_narrower_integers=False,
        reads_binary_when_partitioned=False,
        reads_presto_views=False,
        catalog_types=(("string", "varchar(65535)"), ("byte", "smallint")),
    ),
    "snowflake": Engine(
        "Snowflake",
        SNOWFLAKE,
        ("schema", "data_stage", "manifest_stage", "data", "manifests", "view", "refresh_data", "refresh_manifests"),
        column_name=r"[^\x00-\x1f]+",
        member_name=r"(?s).+",
        table_name=r"[^\x00-\x1f]+",
        # "Does not end in .parquet", for Arrow's regular expressions, which cannot look behind.
        unreadable_path=r"(^.{0,7}|[^.].{7}|[^p].{6}|[^a].{5}|[^r].{4}|[^q].{3}|[^u].{2}|[^e].|[^t])$",
        unreadable_path_reason="a name that does not end in .parquet",
        reach="table",
    ),
}


def metastore_dialect(engines: Iterable[str]) -> Dialect:
    return METASTORE._replace(
        types=_HIVE_TYPES | dict(pair for name in engines for pair in ENGINES[name].catalog_types)
    )
