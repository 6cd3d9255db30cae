"""Stand-ins for the APIs of Athena, Redshift and Trino, as a proxy's `intercept`. `run` gives a query's rows.

Each query is unfinished for the first `polls` times that it is asked after, and its rows come in pages of two.
"""

import json
import re
from urllib.parse import parse_qsl

import botocore.session
import sqlglot
from sqlglot import exp

from harness.policies import our_actions
from harness.proxy import Reply

PAGE = 2


class ApiError(Exception):
    """Its arguments are the code and the message."""


class QueryApi:
    def __init__(self, run, polls=1):
        self.run, self.polls = run, polls
        self.queries, self.cancelled = [], []
        self.model = botocore.session.get_session().get_service_model(self.service)

    def __call__(self, request, forward):
        operation, arguments = self.route(request)
        assert f"{self.service}:{operation}" in our_actions()
        try:
            return Reply(200, json.dumps(getattr(self, operation)(**arguments)).encode())
        except ApiError as error:
            return Reply(400, json.dumps({"__type": error.args[0], "Message": error.args[1]}).encode())

    def route(self, request):
        """By a header or by the path, as the installed botocore's model of the API has it."""
        arguments, (path, _, query) = json.loads(request.body or "{}"), request.path.partition("?")
        if request.operation:
            return request.operation, arguments
        for name in filter(lambda name: hasattr(self, name), self.model.operation_names):
            http = self.model.operation_model(name).http
            found = re.fullmatch(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", http["requestUri"]), path)
            if found and http["method"] == request.method:
                return name, arguments | found.groupdict() | dict(parse_qsl(query))
        raise AssertionError(request.path)

    def start(self, run):
        query = {"polls": self.polls}
        try:
            query["rows"] = run()
        except Exception as error:
            query["error"] = str(error)
        self.queries.append(query)
        return str(len(self.queries) - 1)

    def ask_after(self, number):
        """None while it runs."""
        query = self.queries[int(number)]
        query["polls"] -= 1
        return query if query["polls"] < 0 else None

    def page(self, number, token, first_rows=()):
        query, start = self.queries[int(number)], int(token)
        if query["polls"] >= 0 or query.get("rows") is None:
            raise ApiError("InvalidRequestException", "The query has no result.")
        rows = [*first_rows, *query["rows"]]
        return rows[start : start + PAGE], {"NextToken": str(start + PAGE)} if start + PAGE < len(rows) else {}


class Athena(QueryApi):
    service = "athena"

    def StartQueryExecution(self, QueryString, WorkGroup, ClientRequestToken, ResultReuseConfiguration):
        if WorkGroup != "primary":
            raise ApiError("InvalidRequestException", "WorkGroup is not found.")
        return {"QueryExecutionId": self.start(lambda: self.run(QueryString))}

    def GetQueryExecution(self, QueryExecutionId):
        query = self.ask_after(QueryExecutionId)
        status = {"State": "QUEUED" if query is None else "SUCCEEDED"}
        if query and "error" in query:
            status = {"State": "FAILED", "StateChangeReason": query["error"]}
        return {"QueryExecution": {"Status": status}}

    def GetQueryResults(self, QueryExecutionId, NextToken=0):
        def cell(value):
            return {} if value is None else {"VarCharValue": value if isinstance(value, str) else json.dumps(value)}

        rows, more = self.page(QueryExecutionId, NextToken, first_rows=[["_col0"]])
        return {"ResultSet": {"Rows": [{"Data": list(map(cell, row))} for row in rows]}} | more

    def StopQueryExecution(self, QueryExecutionId):
        self.cancelled.append(QueryExecutionId)
        return {}


class Redshift(QueryApi):
    """It has the workgroup `serverless` and the cluster `cluster`, each with the database `dev`."""

    service = "redshift-data"

    def __init__(self, run, polls=1):
        super().__init__(run, polls)
        self.schemas = set()
        self.longest_text = 65_535  # For an Iceberg table it is 16,384.

    def ExecuteStatement(self, Sql, Database, ClientToken, WorkgroupName=None, ClusterIdentifier=None):
        if (WorkgroupName, ClusterIdentifier) not in (("serverless", None), (None, "cluster")):
            raise ApiError("ValidationException", f"{WorkgroupName or ClusterIdentifier} was not found.")
        return {"Id": self.start(lambda: self.execute(Sql, Database))}

    def execute(self, sql, database):
        if database != "dev":
            raise ValueError(f'FATAL: database "{database}" does not exist')
        if schema := re.match(r'CREATE EXTERNAL SCHEMA IF NOT EXISTS "(\w+)" FROM DATA CATALOG DATABASE \'\1\'', sql):
            return self.schemas.add(schema[1])
        if schema := re.fullmatch(r'DROP SCHEMA IF EXISTS "(\w+)"', sql):
            return self.schemas.discard(schema[1])
        sql, _, joined = sql.partition(" LEFT JOIN ")  # Spectrum joins a table with one of its arrays or maps.
        query = sqlglot.parse_one(sql, "redshift")
        for table in query.find_all(exp.Table):
            if table.db not in self.schemas:
                raise ValueError(f'ERROR: schema "{table.db}" does not exist')
        if joined:
            column, alias = re.fullmatch(r"(\S+) AS (\w+) ON true", joined).groups()
            parts = f"{alias}(key, value)" if f"{alias}.value" in sql else f"elements({alias})"
            return self.run(f"{query.sql('trino')} LEFT JOIN UNNEST({column}) AS {parts} ON true")
        return self.run(query.sql("trino"))

    def DescribeStatement(self, Id):
        query = self.ask_after(Id)
        if query and "error" in query:
            return {"Id": Id, "Status": "FAILED", "Error": query["error"], "HasResultSet": False}
        has_rows = bool(query) and query["rows"] is not None
        return {"Id": Id, "Status": "FINISHED" if query else "STARTED", "HasResultSet": has_rows}

    def GetStatementResult(self, Id, NextToken=0):
        def field(value):
            if isinstance(value, str):
                value = value.encode()[: self.longest_text].decode(errors="ignore")
            kind = {bool: "booleanValue", int: "longValue", float: "doubleValue", str: "stringValue"}.get(type(value))
            return {kind: value} if kind else {"isNull": True}

        rows, more = self.page(Id, NextToken)
        return {"Records": [list(map(field, row)) for row in rows]} | more

    def CancelStatement(self, Id):
        self.cancelled.append(Id)
        return {"Status": True}


class Coordinator:
    """It answers at once, with `rows` or an `error`. It takes the headers of one of its `protocols`, but not of two."""

    def __init__(self, protocols, rows=(), error=None):
        self.protocols, self.rows, self.error = protocols, rows, error

    def __call__(self, request, forward):
        if sum(f"X-{protocol}-User" in request.headers for protocol in self.protocols) != 1:
            return Reply(400, b"One kind of header must name the user.")
        reply = {"id": "query_1", "infoUri": "", "stats": {}}
        if self.error:
            reply["error"] = {"errorType": "USER_ERROR"} | self.error
        else:
            column = {"name": "c", "type": "varchar", "typeSignature": {"rawType": "varchar", "arguments": []}}
            reply |= {"columns": [column] * len(self.rows[0]), "data": self.rows}
        return Reply(200, json.dumps(reply).encode())
