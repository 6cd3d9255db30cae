"""After any commits of a faulty writer, PyIceberg finds the rows that were written: under any filter, tag and time."""

import datetime as dt
import json
import operator
import os
import random
import shutil
import time
import uuid
from collections import Counter
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg import expressions

import bridge
from harness import iceberg
from harness.actions import add, deletion_vector, mapped, metadata, protocol, remove
from harness.properties import SEED, tries

START = dt.datetime(2024, 1, 1, tzinfo=dt.UTC)
LONG_TEXT = "y" * 5000
MAP = {"type": "map", "keyType": "string", "valueType": "long", "valueContainsNull": True}
ODD_NAMES = ["value", "a b", "Key", "é", "1st", "c1", "c2", "c3"]
TYPES = {
    "long": (pa.int64(), [-(2**40), -1, 0, 1, 2, 2**40]),
    "string": (pa.string(), ["a", "b", "é", "z" * 40 + "a", "z" * 40 + "b", "😀", LONG_TEXT]),
    "timestamp": (pa.timestamp("us", "UTC"), [START + dt.timedelta(microseconds=n) for n in (0, 1, 999, 1500, 10**9)]),
    "date": (pa.date32(), [dt.date(1500, 1, 1), dt.date(1969, 12, 31), dt.date(2024, 2, 29)]),
    "decimal(5,2)": (pa.decimal128(5, 2), [Decimal(text) for text in ("-1.29", "0.07", "1.28", "655.36")]),
}
FILTERS = {
    expressions.EqualTo: operator.eq,
    expressions.LessThan: operator.lt,
    expressions.LessThanOrEqual: operator.le,
    expressions.GreaterThan: operator.gt,
    expressions.GreaterThanOrEqual: operator.ge,
}


class Writer:
    """Commits with column mapping and deletion vectors, and with the faults in statistics that real writers have."""

    def __init__(self, table, chance):
        self.table, self.chance, self.numbers = table, chance, iter(range(1, 10**6))
        self.clock = int(time.time()) - 10**6
        self.recreate()

    def recreate(self):
        shutil.rmtree(self.table.path / "_delta_log", ignore_errors=True)
        self.id, self.past, self.files = str(uuid.UUID(int=next(self.numbers))), [], {}
        self.times, self.rows, self.deleted = [], {}, {}
        self.columns = [self.column(f"c{n}", kind) for n, kind in enumerate(TYPES)]
        self.chance.choice(self.columns[2:])["physical"] = "value"
        self.partition_by = self.chance.sample(self.columns[:2], self.chance.randrange(3))
        self.commit(self.new_files())

    def column(self, name, kind):
        number = next(self.numbers)
        return {"name": name, "kind": kind, "physical": f"col-{number}", "id": number}

    def commit(self, files):
        fields = [mapped(c["name"], c["kind"], c["physical"], c["id"]) for c in self.columns]
        fields.append(mapped("map", MAP, "map", 10**6))
        names = {column["id"]: column["name"] for column in self.columns}
        settings = {"delta.columnMapping.mode": "name", "delta.columnMapping.maxColumnId": str(10**6)}
        head = metadata(fields, [names[column["id"]] for column in self.partition_by], settings, id=self.id)
        gone = [
            remove(path, deletionVector=old.get("deletionVector"), deletionTimestamp=0)
            for path, old in self.files.items()
            if files.get(path) != old
        ]
        new = [{"add": body} for path, body in files.items() if self.files.get(path) != body]
        self.table.commit(protocol("columnMapping", "deletionVectors"), head, *gone, *new)
        self.clock += 10
        os.utime(self.table.path / f"_delta_log/{len(self.past):020}.json", (self.clock, self.clock))
        self.times.append(self.clock)
        self.files = files
        self.past.append((self.columns, self.partition_by, files))

    def new_files(self):
        files = [self.new_file() for _ in range(self.chance.randint(1, 3))]
        return {body["path"]: body for body in files}

    def new_file(self):
        keys = {column["id"] for column in self.partition_by}
        values = {c["physical"]: self.chance.choice([None, *TYPES[c["kind"]][1][1:3]]) for c in self.partition_by}
        statistics = {"numRecords": 3, "minValues": {}, "maxValues": {}, "nullCount": {}}
        fields, arrays, has_ids = [], [], self.chance.random() < 0.5
        written = {column["id"]: 3 * [values[column["physical"]]] for column in self.partition_by}
        for column in (column for column in self.columns if column["id"] not in keys):
            (kind, choices), name = TYPES[column["kind"]], column["physical"]
            rows = written[column["id"]] = self.chance.choices([None, *self.chance.sample(choices, 2)], k=3)
            fields.append(pa.field(name, kind, metadata={"PARQUET:field_id": str(column["id"])} if has_ids else None))
            arrays.append(pa.array(rows, kind))
            for key, value in zip(("nullCount", "minValues", "maxValues"), self.statistics(name, rows), strict=True):
                statistics[key][name] = value
        file = self.table.path / f"{self.chance.getrandbits(64):x}.parquet"
        file.parent.mkdir(exist_ok=True)
        settings = {"row_group_size": 2, "use_deprecated_int96_timestamps": self.chance.random() < 0.3}
        pq.write_table(pa.table(arrays, pa.schema(fields)), file, store_schema=False, **settings)
        self.rows[file.name] = written
        texts = {name: None if value is None else str(value) for name, value in values.items()}
        stats = json.dumps(statistics, ensure_ascii=False) if self.chance.random() < 0.9 else '{"numRecords":3}'
        return add(file.name, texts, size=file.stat().st_size, stats=stats)["add"]

    def statistics(self, name, rows):
        """Return the NULL count, the minimum and the maximum to log."""
        nulls = self.chance.choice([0, 3]) if name == "value" else rows.count(None)  # It is the map's count.
        groups = [group for group in (rows[:2], rows[2:]) if LONG_TEXT not in group]  # pyarrow gives those no bounds.
        present = [value for group in groups for value in group if value is not None]
        if not present:
            return nulls, None, None
        low, high = cut(min(present)), cut(max(present), True)
        return self.chance.choice([(3, low, high), (nulls, high, low), *8 * [(nulls, low, high)]])

    def rows_at(self, version):
        """Return the rows that were written and not deleted, by the columns' ids."""
        rows = []
        for path, body in self.past[version][2].items():
            deleted = self.deleted.get(json.dumps(body.get("deletionVector")), ())
            rows += [
                {n: values[row] for n, values in self.rows[path].items()} for row in range(3) if row not in deleted
            ]
        return rows

    def append(self):
        self.commit(self.files | self.new_files())

    def delete_files(self):
        self.commit({path: body for path, body in self.files.items() if self.chance.random() < 0.7})

    def delete_rows(self):
        files = dict(self.files)
        for path in self.chance.sample(sorted(files), min(2, len(files))):
            rows, storage = self.chance.sample(range(3), self.chance.randint(1, 3)), self.chance.choice("iu")
            files[path] = files[path] | {"deletionVector": deletion_vector(self.table.path, rows, storage)}
            self.deleted[json.dumps(files[path]["deletionVector"])] = rows
        self.commit(files)

    def rename(self):
        old = self.chance.choice(self.columns)
        taken = {column["name"].lower() for column in self.columns}
        name = self.chance.choice([name for name in ODD_NAMES if name.lower() not in taken])
        self.columns = [c | {"name": name} if c is old else c for c in self.columns]
        self.commit(self.files)

    def drop_and_add_again(self):
        old = self.chance.choice(self.columns[2:])
        self.columns = [
            *(column for column in self.columns if column is not old),
            self.column(old["name"], old["kind"]),
        ]
        self.commit(self.files)

    def repartition(self):
        self.partition_by = self.chance.sample(self.columns[:2], self.chance.randrange(3))
        self.commit(self.new_files())

    def restore(self):
        self.columns, self.partition_by, files = self.chance.choice(self.past)
        self.commit(files)

    def checkpoint(self):
        self.table.delta.create_checkpoint()


def cut(value, is_maximum=False):
    if isinstance(value, dt.datetime):
        return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    if isinstance(value, str) and len(value) > 32:
        return value[:32] + ("\x7f" if is_maximum else "")
    return float(value) if isinstance(value, Decimal) else str(value) if isinstance(value, dt.date) else value


def assert_same_rows(table, writer, chance, version):
    tag, columns, rows = f"v{version}", writer.past[version][0], writer.rows_at(version)

    def read(**settings):
        found = iceberg.scan(table, tag, **settings).to_arrow().to_pylist()
        return Counter(tuple(row[column["name"]] for column in columns) for row in found)

    def written(matches):
        return Counter(tuple(row.get(column["id"]) for column in columns) for row in rows if matches(row))

    assert read() == written(lambda row: True)
    for column in chance.sample(columns, 3):
        name, number = column["name"], column["id"]
        (expression, compare), value = chance.choice(list(FILTERS.items())), chance.choice(TYPES[column["kind"]][1])
        if name not in [current["name"] for current in writer.columns]:
            continue  # PyIceberg looks up a filter's column in the current schema, and fails.
        expected = written(lambda row, n=number, c=compare, v=value: row.get(n) is not None and c(row[n], v))
        assert read(row_filter=expression(name, value)) == expected, (expression, column, value)
        expected = written(lambda row, n=number: row.get(n) is None)
        assert read(row_filter=expressions.IsNull(name)) == expected, column


def assert_each_moment_has_its_version_or_none(table, writer):
    published = iceberg.table_at(f"file://{iceberg.metadata_path(table)}")
    for version, seconds in enumerate(writer.times):
        snapshot = published.snapshot_as_of_timestamp(1000 * (seconds + 5))
        if snapshot or version == len(writer.times) - 1:
            assert snapshot == published.snapshot_by_name(f"v{version}")


def has_reused_a_name(writer, versions):
    owners = {(column["name"].lower(), column["id"]) for version in versions for column in writer.past[version][0]}
    return len(owners) > len(dict(owners))


@pytest.mark.parametrize("number", range(tries(4)))
def test_any_history(table, number):
    chance = random.Random(f"{SEED}-{number}")
    writer = Writer(table, chance)
    changes = [writer.append, writer.delete_files, writer.delete_rows] * 2
    changes += [writer.rename, writer.drop_and_add_again, writer.repartition, writer.restore, writer.checkpoint]
    modes, published = set(), set()
    for turn in range(14):
        if turn == 10:
            writer.recreate()
            published.clear()
        for change in chance.choices(changes, k=chance.choice([1, 1, 2])):
            change()
        if chance.random() < 0.1:
            (table.path / "_delta_bridge/iceberg.json").unlink(missing_ok=True)
        result = bridge.regenerate(table.uri, format="iceberg")
        modes.add(result.mode)
        published.add(result.version)
        if "snapshots_dropped" in result.warning_codes:
            assert has_reused_a_name(writer, published), result.warnings
            published = {version for version in published if f"v{version}" in iceberg.tags(table)}
        assert iceberg.tags(table) == sorted(f"v{version}" for version in published)
        assert_each_moment_has_its_version_or_none(table, writer)
        for version in {result.version, chance.choice(sorted(published))}:
            assert_same_rows(table, writer, chance, version)
        assert bridge.verify(table.uri, files=True).problems == ()
    assert modes == {"full", "incremental"}
