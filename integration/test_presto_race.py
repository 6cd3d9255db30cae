"""Presto 0.284 mixes up the files of concurrent queries, unless it has the setting in docs/engines/presto.md."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import bridge
from harness.properties import EXHAUSTIVE
from harness.tables import Table

FILES = 40
# The queries share the settings of Hadoop's default file system, which is local. So only local tables are known to mix.
QUERIES = {"local": 72, "s3": 18} if EXHAUSTIVE else {"local": 72}


@pytest.mark.parametrize(("place", "queries"), QUERIES.items())
def test_no_answer_is_wrong(presto, bucket, tmp_path, name, place, queries):
    """The race needs the server's first query to be on S3, and the harness's own first query is."""
    root = tmp_path if place == "local" else bucket
    rows = {letter: [[letter, number, number % 4] for number in range(FILES)] for letter in "ab"}
    for letter in rows:
        table = Table(f"{root}/{letter}")
        for start in range(0, FILES, 4):
            table.write({"t": [letter] * 4, "id": range(start, start + 4), "p": range(4)}, partition_by=["p"])
        bridge.regenerate(table.uri, name=f"{name}_{letter}", catalog="glue", engine="presto")

    def is_right(letter):
        return sorted(presto.query(f"SELECT t, id, p FROM hive.{name}_{letter}")) == rows[letter]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(is_right, "ab" * (queries // 2))).count(False) == 0
