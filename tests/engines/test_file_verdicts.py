"""We refuse just the files that the real readers misread, by the verdicts in `harness/file_verdicts.toml`."""

import pytest

import bridge
from harness.file_matrix import CASES, MISREAD, accepts


@pytest.mark.parametrize("title", CASES)
def test_a_file_is_refused_just_if_the_engine_misreads_it(table, title):
    CASES[title].write(table)
    readers = [(format, engine) for format in MISREAD for engine in MISREAD[format]]
    refused = [(format, engine) for format, engine in readers if not accepts(table, format=format, engine=engine)]
    assert refused == [(format, engine) for format, engine in readers if title in MISREAD[format][engine]]


@pytest.mark.parametrize("title", sorted(MISREAD["iceberg"]["spark"] | MISREAD["iceberg"]["duckdb"]))
def test_with_no_engine_a_file_that_spark_or_duckdb_misreads_is_refused_or_warned_of(table, title):
    CASES[title].write(table)
    try:
        codes = bridge.regenerate(table.uri, format="iceberg", dry_run=True).warning_codes
    except bridge.Refused as refusal:
        codes = [refusal.code]
    assert set(codes) in ({"engine_limit"}, {"needs_rewrite"})


def test_every_verdict_names_a_case():
    titles = {title for readers in MISREAD.values() for titles in readers.values() for title in titles}
    assert titles - CASES.keys() == set()
