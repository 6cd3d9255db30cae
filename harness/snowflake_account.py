"""A stand-in for a connection to Snowflake: the objects of one schema. A `Warehouse` gives them data."""

import re

import sqlglot
from snowflake import connector

KINDS = {
    "VIEW": "OBJECTS",
    "EXTERNAL TABLE": "EXTERNAL TABLES",
    "STAGE": "STAGES",
    "ICEBERG TABLE": "OBJECTS",
    "TABLE": "OBJECTS",
}


class Account:
    """It is its own cursor. Each change is recorded with what `observe` returns at the time."""

    def __init__(self, warehouse=None, observe=lambda: None):
        self.warehouse, self.observe = warehouse, observe
        self.objects, self.statements = {}, []
        self.schemas, self.integrations, self.kinds, self.sent = set(), {}, {}, []
        self.column_comments, self.iceberg_tables = {}, set()
        self.has_compute = True  # The connection names a warehouse that can run.

    def connect(self, connection_name):
        if connection_name != "prod":
            raise connector.Error(f"Invalid connection_name '{connection_name}'")
        return self

    def cursor(self, kind=None):
        return self

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    close = __exit__

    def fetchall(self):
        return self.rows

    def execute(self, sql, timeout=None):
        sql, self.rows = re.sub(r"(?m)^--.*\n", "", sql), []
        if sql.startswith("SELECT"):
            self.rows = list(zip(*(column.to_pylist() for column in self.warehouse.query(sql).columns), strict=True))
        elif sql.startswith(("SHOW", "DESCRIBE")):
            self.rows = self.show(sql)
        elif schema := re.match(r'CREATE SCHEMA IF NOT EXISTS "(.*)"', sql):
            assert schema[1] not in self.schemas, "the role may lack the right to create a schema"
            self.schemas.add(schema[1])
        elif schema := re.fullmatch(r'DROP SCHEMA IF EXISTS "(.*)" RESTRICT', sql):
            assert not self.objects
            self.schemas.discard(schema[1])
        elif (table := re.match(r'(?:COMMENT ON|ALTER) TABLE "\w+"."(\w+)"', sql)) and table[1] in self.iceberg_tables:
            raise connector.ProgrammingError(f"{table[1]} takes only ALTER ICEBERG TABLE commands.", errno=91367)
        elif sql.startswith("CREATE OR REPLACE ICEBERG") and not self.has_compute:
            raise connector.ProgrammingError("No active warehouse selected in the current session.", errno=606)
        else:
            self.change(sql)
        return self

    def show(self, sql):
        if sql == "SHOW SCHEMAS IN DATABASE":
            return [{"name": schema} for schema in self.schemas]
        if table := re.match("DESCRIBE TABLE (.*)", sql):
            return [{"name": name} for name in self.warehouse.query(f"SELECT * FROM {table[1]} LIMIT 0").column_names]
        if sql.startswith("DESCRIBE VIEW"):
            return [{"name": name, "comment": comment} for name, comment in self.column_comments.items()]
        shown, like, schema = re.fullmatch(r"SHOW (.*?) (?:LIKE '(.*)' IN SCHEMA \"(.*)\"|IN DATABASE)", sql).groups()
        if schema and schema not in self.schemas:
            raise connector.ProgrammingError(errno=2003)
        pattern = (like or "%").upper().replace("_", ".").replace("%", ".*")
        return [
            {"name": name, "comment": comment, "storage_integration": self.integrations.get(name)}
            | {"kind": self.kinds.get(name), "schema_name": min(self.schemas)}
            for (kind, name), comment in self.objects.items()
            if kind == shown and re.fullmatch(pattern, name)
        ]

    def change(self, sql):
        statement = rf'(CREATE|COMMENT|DROP|ALTER)(?: OR REPLACE| ON)? ({"|".join(KINDS)}) .*?"\w+"."(\w+)"'
        verb, kind, name = re.match(statement, sql).groups()
        if verb == "ALTER" and " SET COMMENT = " in sql:
            verb = "COMMENT"
        self.statements.append((f"{verb} {name}", self.observe()))
        self.sent.append(sql)
        self.kinds[name] = kind.split()[-1]
        if (verb, kind) == ("CREATE", "VIEW"):
            self.column_comments = dict(re.findall(r'"(\w+)" COMMENT \'(.*)\'', sql))
        if (verb, kind) == ("CREATE", "STAGE"):
            self.integrations[name] = next(iter(re.findall(r'STORAGE_INTEGRATION = "(.*)"', sql)), None)
        if (verb, kind) == ("CREATE", "ICEBERG TABLE"):
            self.iceberg_tables.add(name)
        if verb == "DROP":
            self.iceberg_tables.discard(name)
            del self.objects[KINDS[kind], name]
        elif verb != "ALTER":
            comment = re.search(r"(?:COMMENT =|IS) ('.*?')(?:;| AS|$)", sql)
            self.objects[KINDS[kind], name] = sqlglot.parse_one(comment[1], "snowflake").this if comment else ""
        if self.warehouse and verb != "COMMENT":
            self.warehouse.define(verb, kind, name, sql)

    def taken(self):
        taken, self.statements = self.statements, []
        return taken
