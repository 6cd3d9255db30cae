"""These profiles say how the engines differ, as data. The pages under docs/engines give the source of each rule."""

import re
from collections.abc import Callable, Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from bridge.engines.file_traits import NO_ENGINE_READS, Trait
from bridge.engines.path_rules import PathRule

_HIVE_TYPES = {
    "boolean": "boolean", "byte": "tinyint", "short": "smallint", "integer": "int", "long": "bigint",
    "float": "float", "double": "double", "decimal": "decimal", "string": "string", "binary": "binary",
    "date": "date", "timestamp": "timestamp", "timestamp_ntz": "timestamp",
}  # fmt: skip


def backticked(name: str) -> str:
    return "`" + name.lower().replace("`", "``") + "`"


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def lower_quoted(name: str) -> str:
    return quoted(name.lower())


def upper_quoted(name: str) -> str:
    """Quote a name in upper case. Snowflake upper-cases a bare name, so a query finds this one without quotes."""
    return quoted(name.upper())


def standard_literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def backslash_literal(text: str) -> str:
    """Quote a text for Redshift and Snowflake, where a backslash escapes."""
    return standard_literal(text.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r"))


def hive_literal(text: str) -> str:
    """Quote a text for Hive and Spark, which read '' as two texts, and expand ${...} before they parse."""
    for plain, escaped in (("\\", "\\\\"), ("'", "\\'"), ("\n", "\\n"), ("\r", "\\r"), ("${", "$\\{")):
        text = text.replace(plain, escaped)
    return f"'{text}'"


def catalog_comment(text: str) -> str:
    """Cut a comment to what Glue takes: one line, of 255 characters by its API's model and 255 bytes by its guide."""
    return re.sub("[\x00-\x1f\ufffe\uffff]+", " ", text).encode()[:255].decode(errors="ignore")


class Dialect(Struct, frozen=True, kw_only=True):
    """A dialect says how to write SQL. A nested type's format takes its parts, and `member` takes a name and a type."""

    identifier: Callable[[str], str]
    literal: Callable[[str], str]
    types: Mapping[str, str]
    struct: str = "struct<{}>"
    member: str = "{}:{}"
    array: str = "array<{}>"
    map: str = "map<{},{}>"


HIVE = Dialect(identifier=backticked, literal=hive_literal, types=_HIVE_TYPES)
METASTORE = replace(HIVE, identifier=str.lower)
TRINO = Dialect(
    identifier=lower_quoted,
    literal=standard_literal,
    types=_HIVE_TYPES | {"integer": "integer", "float": "real", "string": "varchar", "binary": "varbinary"},
    struct="row({})",
    member="{} {}",
    array="array({})",
    map="map({},{})",
)
TRINO_MICROSECONDS = replace(TRINO, types={**TRINO.types, "timestamp": "timestamp(6)", "timestamp_ntz": "timestamp(6)"})
"""This dialect is for views that only Trino reads. The other engines know no finer timestamps than milliseconds."""
REDSHIFT = Dialect(
    identifier=lower_quoted,
    literal=backslash_literal,
    # Spectrum cuts longer text without an error, so text gets the widest type there is.
    types=_HIVE_TYPES
    | {"byte": "smallint", "float": "real", "double": "double precision"}
    | {"string": "varchar(65535)", "binary": "varbyte(16777216)"},
)
SNOWFLAKE = Dialect(
    identifier=upper_quoted,
    literal=backslash_literal,
    types=_HIVE_TYPES | {"string": "varchar", "timestamp": "timestamp_ntz", "timestamp_ntz": "timestamp_ntz"},
    struct="object",
    array="array",
    map="object",
)
_UNKNOWN_TO_HADOOP = frozenset(
    {"az", "azure", "dbfs", "ftp", "gcs", "http", "https", "lakefs", "local", "memory", "sftp"}
)
"""These schemes belong to fsspec, delta-rs and Databricks. An engine may have a file system for any other."""
_PLAIN_NAME = re.compile(r"(?a)\w+")
_S3 = frozenset({"s3", "s3a", "s3n"})
_ANY_NAME = r"(?!.*\$\{)[^\x00-\x1f]+"  # Hive and Spark expand ${...} even in quotes.

# integration/test_file_matrix.py checks these two lists against the real engines.
_TRINO_MISREADS = NO_ENGINE_READS | {
    Trait.LZ4_RAW, Trait.BROTLI, Trait.BYTE_STREAM_SPLIT, Trait.LARGE_UNSIGNED, Trait.TWIN_NAMES, Trait.NO_MEMBERS,
}  # fmt: skip
_PRESTO_MISREADS = _TRINO_MISREADS | {
    Trait.NANOSECONDS, Trait.WIDER_INTEGER, Trait.FLOAT_AS_DOUBLE, Trait.DECIMAL_SCALE, Trait.DECIMAL_WIDTH,
    Trait.SHORT_DECIMAL_BYTES, Trait.FIXED_LENGTH_BINARY,
}  # fmt: skip
# Spectrum's manual asks for the file's type to be the column's.
_REDSHIFT_MISREADS = NO_ENGINE_READS | {
    Trait.NARROWER_INTEGER, Trait.WIDER_INTEGER, Trait.FLOAT_AS_DOUBLE, Trait.DECIMAL_SCALE,
}  # fmt: skip

_HIDDEN_FILES = PathRule(description="a name that starts with _ or .", first_characters="_.")


class Engine(Struct, frozen=True, kw_only=True):
    title: str
    dialect: Dialect
    statements: tuple[str, ...]
    """`ddl` renders these templates, in order."""
    # Hive keeps column names in a comma-separated list, trims them, and expands ${...} even in quotes.
    column_name: str = r"(?!\s|.*\$\{|.*\s$)[^,\x00-\x1f]+"
    member_name: Callable[[str], object] = _PLAIN_NAME.fullmatch
    """This tells whether the engine reads a struct that has a field of a given name."""
    table_name: str = r"(?a)\w+"
    name_bytes: int = 255
    hidden_columns: frozenset[str] = frozenset()
    """The engine adds these columns to every table, and fails on a table that has one of its own."""
    hides_in_any_case: bool = True
    """If this is false, a column clashes with a hidden one only if their names have the same case."""
    max_columns: int | None = None
    max_members: int | None = None
    """A nested column may have this many fields and parts, at all depths together."""
    path_rule: PathRule = _HIDDEN_FILES
    reach: str = "anywhere"
    """Data files may lie `anywhere`, in the manifests' `bucket`, or in the `table`'s folder."""
    one_folder: bool = False
    """A manifest must list at least one file, and all of them from one folder."""
    only_schemes: frozenset[str] | None = None
    never_schemes: frozenset[str] = frozenset()
    misreads: frozenset[Trait] = NO_ENGINE_READS
    """A file with one of these traits fails a query, or gives wrong values."""
    misreads_at_top: frozenset[Trait] = frozenset()
    """The engine misreads these traits too, but not within a struct, an array or a map."""
    cuts: frozenset[Trait] = frozenset()
    """With these traits the engine only cuts values short, which no copy can prevent."""
    cuts_partition_microseconds: bool = False
    reads_binary_when_partitioned: bool = True
    reads_presto_views: bool = True
    catalog_types: tuple[tuple[str, str], ...] = ()
    """A catalog table must have these types in place of Hive's usual ones, for the engine to read values intact."""
    cautions: Mapping[Trait, str] = {}
    """Only an engine that was not named trips over these traits. Each brings a warning that ends with this text."""
    doubts: Mapping[Trait, str] = {}
    """A file with one of these traits is copied if that is allowed. Otherwise a warning ends with this clause."""
    applies_delete_files: bool = False
    wants_zoneless_timestamps: bool = False
    """Under Iceberg, the engine needs Delta's `timestamp` to be declared with no zone."""
    misread_partition_types: frozenset[str] = frozenset()
    misread_partition_floats: Mapping[str, str] = {}
    """Under Iceberg, this says what the engine does wrong with a partition value, by the `repr` of that float."""
    takes_field_id_zero: bool = True

    @property
    def name_in_sentence(self) -> str:
        return self.title.replace("An ", "an ")

    @property
    def reads_narrower_integers(self) -> bool:
        return Trait.NARROWER_INTEGER not in self.misreads

    def reaches(self, scheme: str) -> bool:
        return scheme not in self.never_schemes and (self.only_schemes is None or scheme in self.only_schemes)


def _hive_type_parser_takes(name: str) -> bool:
    """Tell whether Trino takes a field's name. It parses the lower-case name as Hive does, by UTF-16 units."""
    return bool(name) and all(
        (letter.isalpha() or letter.isdecimal() or letter in "_.$ ") and ord(letter) <= 0xFFFF
        for letter in name.lower()
    )


_HIVE_HIDDEN_COLUMNS = frozenset({"$path", "$file_size", "$file_modified_time"})
_HIVE_STATEMENTS = ("database", "table", "partitions", "null_partitions", "view")

ENGINES = {
    "athena": Engine(
        title="Athena",
        hidden_columns=_HIVE_HIDDEN_COLUMNS,
        dialect=HIVE,
        statements=_HIVE_STATEMENTS,
        only_schemes=_S3,
        misreads=NO_ENGINE_READS | {Trait.LARGE_UNSIGNED, Trait.TWIN_NAMES, Trait.NO_MEMBERS},  # It is built on Trino.
        cuts=frozenset({Trait.MICROSECONDS}),
        cuts_partition_microseconds=True,
    ),
    "trino": Engine(
        title="Trino",
        hidden_columns=_HIVE_HIDDEN_COLUMNS,
        dialect=HIVE,
        statements=_HIVE_STATEMENTS,
        member_name=_hive_type_parser_takes,
        table_name=_ANY_NAME,
        never_schemes=_UNKNOWN_TO_HADOOP,
        misreads=_TRINO_MISREADS,
        cuts_partition_microseconds=True,
    ),
    "presto": Engine(
        title="Presto",
        hidden_columns=_HIVE_HIDDEN_COLUMNS,
        dialect=HIVE,
        statements=_HIVE_STATEMENTS,
        member_name=re.compile(r"(?a)(?!\d)\w+").fullmatch,
        table_name=_ANY_NAME,
        never_schemes=_UNKNOWN_TO_HADOOP,
        misreads=_PRESTO_MISREADS,
        cuts=frozenset({Trait.MICROSECONDS}),
        cuts_partition_microseconds=True,
        path_rule=PathRule(
            description="one of :?[*{ in their path, or a name that starts with _ or .",
            characters=":?[*{",
            first_characters="_.",
        ),
        reach="bucket",
    ),
    "redshift": Engine(
        title="Redshift Spectrum",
        dialect=REDSHIFT,
        statements=("schema", "table", "partitions", "view_schema", "view"),
        hidden_columns=frozenset({"$path", "$size", "$spectrum_oid"}),
        name_bytes=127,
        max_columns=1598,
        path_rule=PathRule(
            description="a name that starts with _, . or #, or ends with ~",
            first_characters="_.#",
            forbidden_suffix="~",
        ),
        reach="bucket",
        one_folder=True,
        only_schemes=_S3,
        misreads=_REDSHIFT_MISREADS,
        cuts=frozenset({Trait.LONG_TEXT}),
        reads_binary_when_partitioned=False,
        reads_presto_views=False,
        catalog_types=(("string", "varchar(65535)"), ("byte", "smallint")),
    ),
    "snowflake": Engine(
        title="Snowflake",
        dialect=SNOWFLAKE,
        statements=(
            "schema", "data_stage", "manifest_stage", "data", "manifests", "view", "refresh_data", "refresh_manifests",
        ),
        column_name=r"[^\x00-\x1f]+",
        member_name=bool,
        table_name=r"[^\x00-\x1f]+",
        path_rule=PathRule(description="a name that does not end in .parquet", required_suffix=".parquet"),
        reach="table",
        # Nanoseconds may come as integers, which the view takes for microseconds.
        misreads=NO_ENGINE_READS | {Trait.NANOSECONDS},
    ),
}  # fmt: skip


def metastore_dialect(engines: Iterable[str]) -> Dialect:
    types = dict(_HIVE_TYPES)
    for name in engines:
        types.update(ENGINES[name].catalog_types)
    return replace(METASTORE, types=types)
