"""A metastore in memory, and an engine that reads from it, for tests that must be quick.

`tests/catalogs/suite.py` holds this metastore to the same behaviour as Glue and Hive.
"""

import base64
import json
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq

from bridge.catalogs.metastore.metastore import ConcurrentUpdate, ExistingPartition, ExistingTable
from bridge.config.parsers import Name
from bridge.errors import CatalogError


class MemoryMetastore:
    workers = 1
    alters_freely = True
    """By default an update can change anything, as in Glue. Set this to False for the rules of a Hive metastore."""

    def __init__(self):
        self.tables, self._partitions = {}, {}

    def get(self, name):
        spec = self.tables.get(name)
        return spec and ExistingTable(spec=spec, is_symlink=not spec.view_text and spec.format == "symlink", raw=spec)

    def databases(self):
        return sorted({name.database for name in list(self.tables)})

    def list_tables(self, database):
        return {name: spec for name, spec in list(self.tables.items()) if name.database == database}

    def create(self, name, spec, replacing=None):
        if name in self.tables:
            raise CatalogError(f"{name} exists.")
        self.tables[name], self._partitions[name] = replace(spec), {}

    def update(self, name, spec, existing):
        self._must_exist(name)
        if self.tables[name] is not existing.raw:
            raise ConcurrentUpdate(f"{name} was changed by someone else.")
        if not self.alters_freely and _shape(spec) != _shape(existing.spec):
            raise CatalogError("partition keys can not be changed.")
        self.tables[name] = replace(spec)

    def drop(self, name):
        self.tables.pop(name, None)
        self._partitions.pop(name, None)

    def drop_database(self, database):
        assert all(name.database != database for name in self.tables)

    def partitions(self, name):
        self._must_exist(name)
        return {
            key: ExistingPartition(**vars(spec), follows_table=True) for key, spec in self._partitions[name].items()
        }

    def add_partitions(self, name, specs):
        self._must_fit(name, specs)
        self._partitions[name] = {**specs, **self._partitions[name]}

    def update_partitions(self, name, specs):
        self._must_fit(name, specs)
        self._partitions[name].update(specs)

    def drop_partitions(self, name, partitions):
        self._must_fit(name, partitions)
        for key in partitions:
            self._partitions[name].pop(key, None)

    def close(self):
        pass

    def _must_exist(self, name):
        if name not in self.tables:
            raise CatalogError(f"{name} does not exist.")

    def _must_fit(self, name, keys):
        self._must_exist(name)
        if any(len(key) != len(self.tables[name].partition_columns) for key in keys):
            raise CatalogError("The number of partition keys do not match the number of partition values.")

    def spec(self, name):
        """None if there is no such entry. `name` is DB.TABLE."""
        return self.tables.get(name_of(name))

    def view(self, name):
        return json.loads(base64.b64decode(self.spec(name).view_text.split()[3]))

    def rows(self, name, local=lambda url: Path(url.removeprefix("file://"))):
        """What an engine would return: each row as a set of column names and values, the values as text."""
        spec = self.spec(name)
        if spec.view_text:
            selected, _, source = self.view(name)["originalSql"].partition(" FROM ")
            aliases = dict(re.findall(r'"([^"]*)" AS "([^"]*)"', selected))
            rows = self.rows(source.replace('"', ""), local).elements()
            return Counter(frozenset((aliases[column], value) for column, value in row) for row in rows)
        keys = [column.name for column in spec.partition_columns]
        rows = Counter()
        for values, place in self._partitions[name_of(name)].items() if keys else [((), spec)]:
            partition = {k: None if v == "__HIVE_DEFAULT_PARTITION__" else v for k, v in zip(keys, values, strict=True)}
            # As in Trino: a missing manifest gives no rows, and those in subfolders count too.
            for manifest in local(place.location).rglob("manifest"):
                for line in manifest.read_text().splitlines():
                    for row in pq.ParquetFile(local(line)).read().to_pylist():
                        rows[as_row({column.name: row.get(column.name) for column in spec.columns} | partition)] += 1
        return rows


def _shape(spec):
    return spec.kind, [(column.name, column.type) for column in spec.partition_columns]


def name_of(text):
    database, table = text.split(".")
    return Name(database=database, table=table)


def as_row(values):
    return frozenset((column, None if value is None else str(value)) for column, value in values.items())


def rows_of(table, without=()):
    """What `deltalake` reads, in the form of `MemoryMetastore.rows`."""
    return Counter(map(as_row, table.read().drop_columns(list(without)).to_pylist()))
