"""DuckDB with its `iceberg` extension. It loads extensions from installed packages, and never fetches one."""

import importlib.metadata

import duckdb

from harness.iceberg_readers import QueryFailed, Reader
from harness.values import from_arrow


class DuckDB(Reader):
    name = "duckdb"
    quote = '"'
    zoneless_timestamp = "TIMESTAMP"

    def __init__(self, folder):
        self._folder = folder
        self._database = self._connect()

    def _connect(self):
        offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        database = duckdb.connect(config={**offline, "extension_directory": str(self._folder), "threads": 1})
        for extension in ("avro", "httpfs", "iceberg"):
            files = importlib.metadata.files(f"duckdb-extension-{extension}")
            (file,) = [file.locate() for file in files if file.suffix == ".duckdb_extension"]
            database.execute(f"LOAD {self.text(str(file))}")  # DuckDB checks that its makers signed the file.
        return database.execute("SET TimeZone = 'UTC'")

    def _arrow(self, sql):
        try:
            return self._database.execute(sql).to_arrow_table()
        except (duckdb.Error, OSError) as error:
            if isinstance(error, duckdb.InternalException | duckdb.FatalException):  # It would answer nothing more.
                self._database = self._connect()
            raise QueryFailed(str(error)) from error

    def run(self, sql):
        return [list(row.values()) for row in self._arrow(sql).to_pylist()]

    def rows(self, sql, schema):
        return from_arrow(self._arrow(sql))

    def table(self, folder):
        return f"iceberg_scan({self.text(str(folder))})"

    def table_at_snapshot(self, folder, snapshot_id):
        return f"iceberg_scan({self.text(str(folder))}, snapshot_from_id = {snapshot_id})"

    def table_at_moment(self, folder, moment):
        moment = moment.replace(tzinfo=None).isoformat(" ")
        return f"iceberg_scan({self.text(str(folder))}, snapshot_from_timestamp = TIMESTAMP '{moment}')"

    def text(self, value):
        return "'" + value.replace("'", "''") + "'"

    def binary(self, value):
        return f"from_hex('{value.hex()}')"
