"""Quote names and text for each engine's SQL."""

import re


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
