"""A tiny Delta table, which remembers what `deltalake` read at each of its versions."""

import json
import os
from collections import Counter

from harness.actions import delete_rows
from harness.memory_metastore import as_row
from harness.tables import MANIFESTS, Table

COLUMNS = ("id", "city", "kind", "email")
OUR_FOLDERS = ("_delta_bridge", MANIFESTS)
ROWS_IN_A_CITY = 3


class History:
    """A history writes to a table, and knows the rows of each version."""

    def __init__(self, folder):
        self.table = Table(folder)
        self._versions = []
        self._rows_made = 0
        self._written = {}
        """This has the path of each file that `write` made, with the row that its vector deletes, if any."""
        self.write(["Oslo", "Lima"], partition_by=["city"], configuration={"delta.enableDeletionVectors": "true"})

    def write(self, cities, **options):
        cities = list(cities) * ROWS_IN_A_CITY
        ids = range(self._rows_made, self._rows_made + len(cities))
        self._rows_made += len(ids)
        emails = [f"{number}@example.com" for number in ids]
        self.table.write({"id": ids, "city": cities, "kind": ["k"] * len(ids), "email": emails}, **options)
        commit = max(self.table.path.glob("_delta_log/*.json"))
        actions = map(json.loads, commit.read_bytes().splitlines())
        self._written |= {action["add"]["path"]: None for action in actions if "add" in action}
        self._record()

    def delete(self, whole_city):
        """Delete the oldest row, or every row of its city, with `deltalake`'s DELETE."""
        if self._versions[-1]:
            oldest = min(self._versions[-1], key=lambda row: row["id"])
            self.table.delta.delete(f"city = '{oldest['city']}'" if whole_city else f"id = {oldest['id']}")
            self._record()

    def delete_by_vector(self, row):
        """Give the newest file a vector that deletes just this row, which brings back any row deleted before."""
        # PyIceberg cannot apply deletes to the string views in a file that DELETE has rewritten.
        adds = [add for add in self.table.adds() if add["path"] in self._written]
        if adds:
            newest = max(adds, key=lambda add: json.loads(add["stats"])["minValues"]["id"])
            if self._written[newest["path"]] != row:  # A commit must not add and remove the same vector.
                self._written[newest["path"]] = row
                delete_rows(self.table, newest, [row], "i")
                self._record()

    def vacuum(self):
        self.table.delta.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False, full=True)

    def is_latest(self, answer):
        return answer.rows == _project(self._versions[-1], answer.columns)

    def is_any_version(self, answer):
        return any(answer.rows == _project(rows, answer.columns) for rows in self._versions)

    def _record(self):
        self._versions.append(self.table.read().to_pylist())


def _project(rows, columns):
    return Counter(as_row({column: row[column] for column in columns}) for row in rows)


def list_files(folder):
    """Return Delta's files and ours. Each is a dict from a path to a value that changes when the file does."""
    deltas, ours = {}, {}

    def add(item, files):
        if item.is_dir():
            for child in os.scandir(item.path):
                add(child, files)
        else:
            stat = item.stat()
            files[item.path] = (stat.st_ino, stat.st_mtime_ns, stat.st_size)

    for item in os.scandir(folder):
        add(item, ours if item.name in OUR_FOLDERS else deltas)
    return deltas, ours
