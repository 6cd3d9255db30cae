"""Real Trino and real Presto.

The catalogs `hive` and `iceberg` are Glue and S3 on moto. `hms` and `iceberg_hms` are a Hive metastore.
On Trino, `awsdatacatalog` reads both formats from Glue, as Athena does, and `served` asks `delta-bridge serve`.
"""

import io
import json
import sys
import urllib.request
import uuid
from contextlib import contextmanager, suppress

import boto3
import pyarrow as pa
import pyarrow.parquet as pq
import requests
import trino

from bridge.engines.relation import INPUT_FORMAT, OUTPUT_FORMAT, SERDE
from harness.packages import prefix_of
from harness.processes import KEY, ROOT, SECRET, free_port, running
from harness.servers import JAVA_OPTIONS, utf8_environment
from harness.serving import TOKEN
from harness.values import from_arrow, from_engine

FLAVOURS = {
    "trino": {
        "main": "io.trino.server.TrinoServer",
        "java": "lib/jvm/bin/java",
        "plugin": "hive",
        "server": {"collect-plan-statistics-for-all-queries": "false"},
        "catalog": {"hive.timestamp-precision": "MICROSECONDS"},
        "like athena": {"hive.iceberg-catalog-name": "iceberg", "hive.timestamp-precision": None},
        "iceberg": {"iceberg.register-table-procedure.enabled": "true"},
        "iceberg on glue": {"iceberg.catalog.type": "glue", "hive.metastore": None},
        "digits": 6,
    },
    "presto": {
        "main": "com.facebook.presto.server.PrestoServer",
        "java": "bin/java",
        "plugin": "hive-hadoop2",
        "server": {"discovery-server.enabled": "true"},
        "catalog": {
            "hive.parquet.use-column-names": "true",
            "hive.copy-on-first-write-configuration-enabled": "false",
            "hive.config.resources": ROOT / "harness/presto-site.xml",  # See docs/engines/presto.md.
            "hive.s3.use-instance-credentials": "false",
        },
        "iceberg": {
            "iceberg.catalog.type": "hive",
            "iceberg.enable-parquet-dereference-pushdown": "false",
            "hive.s3.use-instance-credentials": "false",
        },
        "iceberg on glue": {},
        "like athena": {},
        "digits": 3,
    },
}


class Engine:
    def __init__(self, name, port):
        self.name, self.port, self.url = name, port, f"http://127.0.0.1:{port}"
        self.digits = FLAVOURS[name]["digits"]
        """How many digits of a second its timestamps keep."""
        self._http = requests.Session()
        self._http.trust_env = False  # Or it would search the environment for a proxy at every request.

    def _connect(self, catalog=None, session=None):
        headers = {"X-Presto-User": "test", "X-Presto-Time-Zone": "UTC"}
        options = {"http_headers": headers, "legacy_primitive_types": True, "timezone": "UTC", "max_attempts": 1}
        return trino.dbapi.connect(
            "127.0.0.1",
            self.port,
            "test",
            catalog=catalog,
            session_properties=session,
            http_session=self._http,
            **options,
        )

    def query(self, sql, catalog=None, session=None):
        return self._connect(catalog, session).cursor().execute(sql).fetchall()

    def rows(self, table, schema):
        """Every row, in the form that `values.from_arrow` gives."""
        names = ", ".join('"' + name.replace('"', '""') + '"' for name in schema.names)
        return from_engine(self.query(f"SELECT {names} FROM {table}"), schema)

    def splits(self, sql):
        """How many files a query of small ones opens."""
        cursor = self._connect().cursor()
        cursor.execute(sql).fetchall()
        request = urllib.request.Request(f"{self.url}/v1/query/{cursor.query_id}", headers={"X-Trino-User": "test"})
        with urllib.request.urlopen(request) as reply:
            operators = json.load(reply)["queryStats"]["operatorSummaries"]
        return sum(operator["totalDrivers"] for operator in operators if "Scan" in operator["operatorType"])

    def returns(self, table, data):
        """Whether the table has just the rows of an Arrow table. False too if the query fails."""
        try:
            return self.rows(table, data.schema) == from_arrow(data, self.digits)
        except trino.exceptions.TrinoQueryError:
            return False
        except (ArithmeticError, ValueError):  # A value that Python cannot hold, such as the year 54032912.
            return False

    def reads(self, table):
        """An engine answers simpler queries before it can schedule a connector's splits."""
        with suppress(trino.exceptions.Error, trino.exceptions.HttpError, OSError):
            return self.query(f"SELECT id FROM {table}") == [[1]]


def probe_table(aws):
    """A symlink table of one row in Glue and S3, made without Delta Bridge. Returns its name in an engine."""
    session = boto3.Session(KEY, SECRET, region_name="us-east-1")
    s3, glue = (session.client(service, endpoint_url=aws) for service in ("s3", "glue"))
    name, parquet = f"probe{uuid.uuid4().hex}", io.BytesIO()
    pq.write_table(pa.table({"id": [1]}), parquet)
    s3.create_bucket(Bucket=name)
    s3.put_object(Bucket=name, Key="data/one.parquet", Body=parquet.getvalue())
    s3.put_object(Bucket=name, Key="list/manifest", Body=f"s3://{name}/data/one.parquet\n")
    storage = {
        "Columns": [{"Name": "id", "Type": "bigint"}],
        "Location": f"s3://{name}/list",
        "InputFormat": INPUT_FORMAT,
        "OutputFormat": OUTPUT_FORMAT,
        "SerdeInfo": {"SerializationLibrary": SERDE},
        "NumberOfBuckets": -1,
    }
    glue.create_database(DatabaseInput={"Name": name})
    table = {"Name": "probe", "TableType": "EXTERNAL_TABLE", "StorageDescriptor": storage, "PartitionKeys": []}
    glue.create_table(DatabaseName=name, TableInput=table)
    return f"hive.{name}.probe"


@contextmanager
def engine(name, folder, aws, metastore_port=9, *, serve_port=None, more_catalogs=None):
    flavour, prefix, port = FLAVOURS[name], prefix_of(f"{name}-server"), free_port()
    home = prefix / f"opt/{name}-server"
    (folder / "etc/catalog").mkdir(parents=True)
    (folder / "plugin").mkdir()
    more_catalogs = more_catalogs or {}
    others = {settings["connector.name"].replace("_", "-") for settings in more_catalogs.values()}
    for plugin in {flavour["plugin"], "iceberg", *others}:
        (folder / "plugin" / plugin).symlink_to(home / "plugin" / plugin)
    server = {
        "coordinator": "true",
        "node-scheduler.include-coordinator": "true",
        "http-server.http.port": port,
        "discovery.uri": f"http://127.0.0.1:{port}",
        "node.environment": "test",
        "node.id": name,
        "node.bind-ip": "127.0.0.1",
        "node.internal-address": "127.0.0.1",
        "plugin.dir": folder / "plugin",
        # Thousands of tiny queries on two cores.
        "query.min-expire-age": "30s",
        "query.max-history": 10,
        "task.concurrency": 1,
        "task.info.max-age": "10s",  # Five times a second, an engine goes through every task that it remembers.
        "task.cpu-timer-enabled": "false",
        "task.per-operator-cpu-timer-enabled": "false",
        "failure-detector.enabled": "false",
        "http-server.log.enabled": "false",
        "query-results.compression-enabled": "false",
    }
    catalog = {"connector.name": flavour["plugin"], **flavour["catalog"]}
    glue = {
        "hive.metastore": "glue",
        "hive.metastore.glue.region": "us-east-1",
        "hive.metastore.glue.endpoint-url": aws,
        "hive.metastore.glue.aws-access-key": KEY,
        "hive.metastore.glue.aws-secret-key": SECRET,
        "hive.s3.endpoint": aws,
        "hive.s3.path-style-access": "true",
        "hive.s3.ssl.enabled": "false",
        "hive.s3.aws-access-key": KEY,
        "hive.s3.aws-secret-key": SECRET,
        "hive.s3.max-client-retries": 0,
    }
    iceberg = {"connector.name": "iceberg", **flavour["iceberg"]}
    thrift = {"hive.metastore.uri": f"thrift://127.0.0.1:{metastore_port}"}
    files = {
        "config": server | flavour["server"],
        "catalog/hive": catalog | glue,
        "catalog/awsdatacatalog": catalog | glue | flavour["like athena"],
        "catalog/hms": catalog | thrift,
        "catalog/iceberg": iceberg | glue | flavour["iceberg on glue"],
        "catalog/iceberg_hms": iceberg | thrift,
    }
    if serve_port:
        rest = {"uri": f"http://127.0.0.1:{serve_port}", "security": "OAUTH2", "oauth2.credential": f"trino:{TOKEN}"}
        files["catalog/served"] = {"connector.name": "iceberg", "iceberg.catalog.type": "rest"}
        files["catalog/served"] |= {f"iceberg.rest-catalog.{key}": value for key, value in rest.items()}
        files["catalog/served"] |= {key: value for key, value in glue.items() if key.startswith("hive.s3.")}
        files["catalog/served"] |= {"iceberg.remove_orphan_files.min-retention": "0s"}
    files |= {f"catalog/{name}": settings for name, settings in more_catalogs.items()}
    if not flavour["like athena"]:  # Each catalog adds a second or two to the start.
        del files["catalog/awsdatacatalog"]
    for file, settings in files.items():
        lines = [f"{key}={value}\n" for key, value in settings.items() if value is not None]
        (folder / f"etc/{file}.properties").write_text("".join(lines))
    command = [prefix / flavour["java"], "-Xms2G", "-Xmx2G", "-Xmn512M", *JAVA_OPTIONS]
    command += ["-XX:ReservedCodeCacheSize=256M", "-Djdk.attach.allowAttachSelf=true", "-Dconfig=etc/config.properties"]
    command += ["-Duser.timezone=UTC", "-cp", f"{home}/lib/*", flavour["main"]]
    if sys.platform == "linux":
        # An idle Presto wakes every millisecond, which takes a seventh of a core. Let its timers be 10 ms late.
        command = ["sh", "-c", 'echo 10000000 > /proc/self/timerslack_ns; exec "$@"', "sh", *command]
    client, log, probe = Engine(name, port), folder / f"{name}.log", probe_table(aws)

    def ready():
        return b"SERVER STARTED" in log.read_bytes() and client.reads(probe)

    with running(command, log, ready, cwd=folder, env=utf8_environment()):
        yield client
