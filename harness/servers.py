"""moto, MinIO, Azurite and the Hive metastore. Each keeps its files and its log in `folder`."""

import base64
import importlib.util
import os
import subprocess
import sys
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.packages import prefix_of
from harness.processes import KEY, ROOT, SECRET, free_port, listening, running

JAVA_OPTIONS = [
    # Our JVMs live for minutes on few cores, where an optimising compiler costs more than it saves.
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
    "-XX:MetaspaceSize=512M",  # Below this size, loading classes never forces a full collection.
    "-XX:-UsePerfData",
    "-XX:+IgnoreUnrecognizedVMOptions",
    "-XX:+UseTransparentHugePages",  # Only Linux knows this one.
]


@contextmanager
def moto(folder):
    port = free_port()
    command, variables = [sys.executable, "-m", "harness.aws_mock", port], {"MOTO_DISABLE_GLOBAL_CORS": "true"}
    with running(command, folder / "moto.log", lambda: listening(port), cwd=ROOT, env=os.environ | variables):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def minio(folder):
    url = f"http://127.0.0.1:{free_port()}"
    command = [prefix_of("minio-server") / "bin/minio", "server", "--quiet", "--address", url.removeprefix("http://")]
    command += ["--console-address", f"127.0.0.1:{free_port()}", "--certs-dir", folder / "certs", folder / "minio"]
    settings = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}

    def ready():
        with suppress(OSError):
            return urllib.request.urlopen(f"{url}/minio/health/cluster").status == 200

    with running(command, folder / "minio.log", ready, env=os.environ | settings):
        yield url


@contextmanager
def azurite(folder):
    """Yields the settings of its one account, as environment variables."""
    prefix, port, key = prefix_of("azurite"), free_port(), base64.b64encode(SECRET.encode()).decode()
    command = [prefix / "bin/node", prefix / "bin/azurite-blob", "--blobHost", "127.0.0.1", "--blobPort", port]
    command += ["--disableTelemetry", "--inMemoryPersistence", "--skipApiVersionCheck", "--silent"]
    variables, endpoint = os.environ | {"AZURITE_ACCOUNTS": f"dummy:{key}"}, f"http://127.0.0.1:{port}/dummy"
    with running(command, folder / "azurite.log", lambda: listening(port), cwd=folder, env=variables):
        yield {
            "AZURE_STORAGE_ACCOUNT_NAME": "dummy",
            "AZURE_STORAGE_ACCOUNT_KEY": key,
            "AZURE_STORAGE_ENDPOINT": endpoint,
            "AZURE_ALLOW_HTTP": "true",
            "AZURE_STORAGE_CONNECTION_STRING": f"AccountName=dummy;AccountKey={key};BlobEndpoint={endpoint}",
        }


def java_home():
    """Java 17, which comes with Trino."""
    return prefix_of("trino-server") / "lib/jvm"


def spark_home():
    return Path(importlib.util.find_spec("pyspark").origin).parent


def spark_sql(folder, script, *settings):
    """Run a script in Spark SQL, and fail if Spark does. Each setting is a `key=value`."""
    (folder / "script.sql").write_text(script)
    settings = [*settings, "spark.ui.enabled=false", "spark.driver.host=127.0.0.1"]
    command = [spark_home() / "bin/spark-sql", "--master", "local[1]", "-f", "script.sql"]
    command += ["--driver-java-options", " ".join(["-Xms512M", *JAVA_OPTIONS]), *(f"--conf={s}" for s in settings)]
    variables = {"JAVA_HOME": str(java_home()), "SPARK_HOME": str(spark_home()), "SPARK_LOCAL_IP": "127.0.0.1"}
    run = subprocess.run(command, cwd=folder, env=utf8_environment() | variables, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-3000:]


@contextmanager
def hive_metastore(folder, port, *, with_locks=False):
    """It has no S3 jars, so its tables are local."""
    settings = {
        "javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
        "datanucleus.schema.autoCreateAll": "true",
        "datanucleus.connectionPoolingType": "DBCP",
        "hive.metastore.schema.verification": "false",
        "hive.metastore.try.direct.sql": "false",
        "hive.in.test": str(with_locks).lower(),  # It then makes the tables that locks need.
        "hive.metastore.warehouse.dir": (folder / "warehouse").as_uri(),
    }
    command = [*hive_java(folder, settings), ROOT / "harness/LoopbackMetastore.java", port]
    with running(command, folder / "metastore.log", lambda: listening(port), cwd=folder, env=utf8_environment()):
        yield f"thrift://127.0.0.1:{port}"


def hive_java(folder, settings):
    """The command for Java with Hive 2.3's jars, which Spark brings."""
    properties = "".join(f"<property><name>{k}</name><value>{v}</value></property>" for k, v in settings.items())
    (folder / "hive-site.xml").write_text(f"<configuration>{properties}</configuration>")
    (folder / "log4j2.properties").write_text("rootLogger.level = error\n")
    jars = ":".join(map(str, sorted(spark_home().glob("jars/*.jar"))))
    command = [java_home() / "bin/java", "-Xmx512M", "-Xms256M", *JAVA_OPTIONS, "-cp", f"{folder}:{jars}"]
    return [*command, f"-Dlog4j.configurationFile={folder}/log4j2.properties"]


def utf8_environment():
    """Java takes the encoding of file names from the locale."""
    return os.environ | {"LC_ALL": "C.UTF-8"}
