"""After any commits, PyIceberg finds `deltalake`'s rows through our metadata: under any filter, and at every tag."""

import datetime as dt
import json
import random
import shutil
import uuid
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from pyiceberg import expressions

import bridge
from harness import iceberg
from harness.actions import add, deletion_vector, mapped, metadata, protocol, remove
from harness.properties import SEED, tries
from harness.values import from_arrow

START = dt.datetime(2024, 1, 1, tzinfo=dt.UTC)
TYPES = {
    "long": (pa.int64(), [-(2**40), -1, 0, 1, 2, 2**40]),
    "string": (pa.string(), ["a", "b", "é", "z" * 40 + "a", "z" * 40 + "b", "😀"]),
    "timestamp": (pa.timestamp("us", "UTC"), [START + dt.timedelta(microseconds=n) for n in (0, 1, 999, 1500, 10**9)]),
    "date": (pa.date32(), [dt.date(1500, 1, 1), dt.date(1969, 12, 31), dt.date(2024, 2, 29)]),
    "decimal(5,2)": (pa.decimal128(5, 2), [Decimal(text) for text in ("-1.29", "0.07", "1.28", "655.36")]),
}
FILTERS = {
    expressions.EqualTo: pc.equal,
    expressions.LessThan: pc.less,
    expressions.LessThanOrEqual: pc.less_equal,
    expressions.GreaterThan: pc.greater,
    expressions.GreaterThanOrEqual: pc.greater_equal,
}


class Writer:
    """Commits as Spark does what `deltalake` cannot: column mapping, deletion vectors, and statistics cut short."""

    def __init__(self, table, chance):
        self.table, self.chance, self.numbers = table, chance, iter(range(1, 10**6))
        self.recreate()

    def recreate(self):
        shutil.rmtree(self.table.path / "_delta_log", ignore_errors=True)
        self.id, self.past, self.files = str(uuid.UUID(int=next(self.numbers))), [], {}
        self.columns = [self.column(f"c{n}", kind) for n, kind in enumerate(TYPES)]
        self.partition_by = self.chance.sample(self.columns[:2], self.chance.randrange(3))
        self.commit(self.new_files())

    def column(self, name, kind):
        number = next(self.numbers)
        return {"name": name, "kind": kind, "physical": f"col-{number}", "id": number}

    def commit(self, files):
        fields = [mapped(c["name"], c["kind"], c["physical"], c["id"]) for c in self.columns]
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
        for column in (column for column in self.columns if column["id"] not in keys):
            (kind, choices), name = TYPES[column["kind"]], column["physical"]
            rows = self.chance.choices([None, *self.chance.sample(choices, 2)], k=3)
            fields.append(pa.field(name, kind, metadata={"PARQUET:field_id": str(column["id"])} if has_ids else None))
            arrays.append(pa.array(rows, kind))
            present = [value for value in rows if value is not None]
            statistics["nullCount"][name] = 3 - len(present)
            if present:
                statistics["minValues"][name], statistics["maxValues"][name] = (
                    cut(min(present)),
                    cut(max(present), True),
                )
        file = self.table.path / f"{self.chance.getrandbits(64):x}.parquet"
        file.parent.mkdir(exist_ok=True)
        pq.write_table(pa.table(arrays, pa.schema(fields)), file, store_schema=False)
        texts = {name: None if value is None else str(value) for name, value in values.items()}
        stats = json.dumps(statistics, ensure_ascii=False) if self.chance.random() < 0.9 else '{"numRecords":3}'
        return add(file.name, texts, size=file.stat().st_size, stats=stats)["add"]

    def append(self):
        self.commit(self.files | self.new_files())

    def delete_files(self):
        self.commit({path: body for path, body in self.files.items() if self.chance.random() < 0.7})

    def delete_rows(self):
        files = dict(self.files)
        for path in self.chance.sample(sorted(files), min(2, len(files))):
            rows, storage = self.chance.sample(range(3), self.chance.randint(1, 3)), self.chance.choice("iu")
            files[path] = files[path] | {"deletionVector": deletion_vector(self.table.path, rows, storage)}
        self.commit(files)

    def rename(self):
        old = self.chance.choice(self.columns)
        self.columns = [c | {"name": f"r{next(self.numbers)}"} if c is old else c for c in self.columns]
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
    data, tag = table.read(version), f"v{version}"
    assert iceberg.rows(table, tag) == from_arrow(data)
    # PyIceberg looks up a filter's column in the current schema, whichever snapshot it reads.
    columns = [column for column in writer.past[version][0] if column in writer.columns]
    plain = pa.Table.from_pylist(data.to_pylist(), iceberg.scan(table, tag).projection().as_arrow())
    for column in chance.sample(columns, min(2, len(columns))):
        name, (kind, choices) = column["name"], TYPES[column["kind"]]
        (expression, compare), value = chance.choice(list(FILTERS.items())), chance.choice(choices)
        wanted = data.cast(pa.schema(f.with_type(kind) if f.name == name else f for f in data.schema))[name]
        for row_filter, mask in (
            (expression(name, value), compare(wanted, pa.scalar(value, kind))),
            (expressions.IsNull(name), wanted.is_null()),
        ):
            assert iceberg.rows(table, tag, row_filter=row_filter) == from_arrow(plain.filter(mask)), row_filter


@pytest.mark.parametrize("number", range(tries(4)))
def test_any_history(table, number):
    chance = random.Random(f"{SEED}-{number}")
    writer = Writer(table, chance)
    changes = [writer.append, writer.delete_files, writer.delete_rows] * 2
    changes += [writer.rename, writer.drop_and_add_again, writer.repartition, writer.restore, writer.checkpoint]
    modes, published = set(), set()
    for turn in range(18):
        if turn == 12:
            writer.recreate()
            published.clear()
        for change in chance.choices(changes, k=chance.randint(1, 2)):
            change()
        if chance.random() < 0.1:
            (table.path / "_delta_bridge/iceberg.json").unlink(missing_ok=True)
        result = bridge.regenerate(table.uri, format="iceberg")
        modes.add(result.mode)
        published.add(result.version)
        assert iceberg.tags(table) == sorted(f"v{version}" for version in published)
        assert (
            iceberg.metadata_of(table)["refs"]["main"]["snapshot-id"]
            == iceberg.scan(table, f"v{result.version}").snapshot_id
        )
        for version in {result.version, chance.choice(sorted(published))}:
            assert_same_rows(table, writer, chance, version)
        assert bridge.verify(table.uri).problems == ()
    assert modes == {"full", "incremental"}
