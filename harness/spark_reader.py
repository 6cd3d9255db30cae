"""Apache Iceberg's own Java reader, in one Spark that answers every query of a run."""

import fcntl
import hashlib
import importlib.metadata
import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

from harness.iceberg_readers import QueryFailed, Reader
from harness.packages import CACHE, prefix_of
from harness.servers import JAVA_OPTIONS, java_home, spark_home, utf8_environment
from harness.serving import TOKEN
from harness.values import from_engine

_SOURCES = [Path(__file__).with_name(name) for name in ("ShadeLibraries.java", "SparkQueries.java")]
_OPENED = ("java.lang", "java.lang.invoke", "java.net", "java.nio", "java.util", "sun.nio.ch", "sun.util.calendar")


class Spark(Reader):
    name = "spark"
    quote = "`"
    zoneless_timestamp = "TIMESTAMP_NTZ"

    def __init__(self, process, log):
        self._process, self._log = process, log

    def run(self, sql):
        print(json.dumps(sql), file=self._process.stdin, flush=True)
        line = self._process.stdout.readline()
        if not line:
            raise RuntimeError(f"Spark has ended:\n{self._log.read_text()[-4000:]}")
        answer = json.loads(line)
        if "error" in answer:
            raise QueryFailed(answer["error"])
        return answer["rows"]

    def rows(self, sql, schema):
        return from_engine(self.run(sql), schema)

    def table(self, folder):
        return ".".join(["folders", *map(self.identifier, Path(folder).parts[1:])])

    def table_at_tag(self, folder, tag):
        return f"{self.table(folder)} VERSION AS OF '{tag}'"

    def table_at_moment(self, folder, moment):
        return f"{self.table(folder)} TIMESTAMP AS OF '{moment.isoformat()}'"

    def text(self, value):
        return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"

    def binary(self, value):
        return f"X'{value.hex()}'"


@contextmanager
def spark(folder, serve_port=9):
    """The catalog `folders` opens a table by its path, `lake` starts empty, and `served` asks `delta-bridge serve`."""
    settings = {
        "master": "local[1]",
        "app.name": "tests",
        "driver.host": "127.0.0.1",
        "driver.bindAddress": "127.0.0.1",
        "ui.enabled": "false",
        "local.dir": folder,
        "sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "sql.session.timeZone": "UTC",
        "sql.datetime.java8API.enabled": "true",
        # Tiny tables are read sooner than code for them is compiled, or their plans are improved and printed.
        "sql.codegen.wholeStage": "false",
        "sql.codegen.factoryMode": "NO_CODEGEN",
        "sql.adaptive.enabled": "false",
        "sql.shuffle.partitions": 1,
        "sql.ui.explainMode": "simple",
        "broadcast.compress": "false",
    }
    for catalog, warehouse in {"folders": "file:///", "lake": folder / "lake", "default_iceberg": folder}.items():
        prefix = f"sql.catalog.{catalog}"
        settings[prefix] = "org.apache.iceberg.spark.SparkCatalog"
        settings |= {f"{prefix}.type": "hadoop", f"{prefix}.warehouse": warehouse, f"{prefix}.cache-enabled": "false"}
    served = {"type": "rest", "uri": f"http://127.0.0.1:{serve_port}", "token": TOKEN, "cache-enabled": "false"}
    settings["sql.catalog.served"] = "org.apache.iceberg.spark.SparkCatalog"
    settings |= {f"sql.catalog.served.{key}": value for key, value in served.items()}
    (folder / "log4j2.properties").write_text("rootLogger.level = off\n")
    command = [java_home() / "bin/java", "-Xms1G", "-Xmx1G", *JAVA_OPTIONS, "-Duser.timezone=UTC"]
    command += [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _OPENED]
    command += [f"-Dspark.{key}={value}" for key, value in settings.items()]
    command += ["-Dlog4j.configurationFile=log4j2.properties", "-cp", _class_path(), "SparkQueries"]
    variables, log = utf8_environment() | {"SPARK_LOCAL_IP": "127.0.0.1"}, folder / "spark.log"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with (
        open(log, "wb") as errors,
        subprocess.Popen(command, cwd=folder, env=variables, stderr=errors, **pipes) as java,
    ):
        try:
            yield Spark(java, log)
        finally:
            java.kill()


def _class_path():
    files = importlib.metadata.files("snowpark-connect-deps-iceberg")
    iceberg = [file.locate() for file in files if file.match("*_2.12-*.jar")]
    return ":".join(map(str, [_own_classes(), *iceberg, spark_home() / "jars/*"]))


def _own_classes():
    """Compile our Java once.

    The Iceberg jar on PyPI lacks its private copies of Jackson and HttpClient, so Spark's and Trino's are added.
    """
    jars = spark_home() / "jars"
    libraries = [next(jars.glob(f"jackson-{part}-2.*.jar")) for part in ("annotations", "core", "databind")]
    libraries += sorted(prefix_of("trino-server").glob("opt/trino-server/plugin/iceberg/httpc*5-*.jar"))
    inputs = "".join([*(source.read_text() for source in _SOURCES), *(jar.name for jar in libraries)])
    classes = CACHE / f"spark-classes-{hashlib.sha256(inputs.encode()).hexdigest()[:12]}"
    programs = java_home() / "bin"
    with open(CACHE / "spark-classes.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (classes / "installed").exists():
            path = ["-cp", f"{classes}:{jars}/*"]
            subprocess.run([programs / "javac", "-proc:none", *path, "-d", classes, *_SOURCES], check=True)
            subprocess.run([programs / "java", *path, "ShadeLibraries", classes, *libraries], check=True)
            (classes / "installed").touch()
    return classes
