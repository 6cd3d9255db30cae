import os
import shutil
import tarfile
import uuid

import boto3
import pytest

from harness import servers
from harness.duckdb_reader import DuckDB
from harness.engines import engine as start_engine
from harness.processes import free_port, lasting_port
from harness.spark_reader import spark as start_spark
from harness.tables import azure_container
from harness.values import from_arrow


@pytest.fixture(scope="session")
def metastore_port():
    return free_port()


@pytest.fixture(scope="session")
def metastore(tmp_path_factory, metastore_port):
    with servers.hive_metastore(tmp_path_factory.mktemp("metastore"), metastore_port) as url:
        yield url


@pytest.fixture(scope="session")
def serve_port():
    """Trino and Spark look for `delta-bridge serve` here."""
    return lasting_port()


@pytest.fixture(scope="session")
def trino(tmp_path_factory, moto, metastore_port, serve_port):
    with start_engine("trino", tmp_path_factory.mktemp("trino"), moto, metastore_port, serve_port=serve_port) as client:
        yield client


@pytest.fixture(scope="session")
def presto(tmp_path_factory, moto, metastore_port):
    with start_engine("presto", tmp_path_factory.mktemp("presto"), moto, metastore_port) as client:
        yield client


@pytest.fixture(scope="session")
def spark(tmp_path_factory, serve_port):
    with start_spark(tmp_path_factory.mktemp("spark"), serve_port) as reader:
        yield reader


@pytest.fixture(scope="session")
def duckdb(tmp_path_factory):
    return DuckDB(tmp_path_factory.mktemp("duckdb"))


@pytest.fixture
def readers(spark, duckdb):
    return spark, duckdb


@pytest.fixture
def agree(trino, presto):
    """Assert that both engines return the values that `deltalake` reads."""

    def check(table, name, catalog="hive", without=(), digits=6):
        data = table.read().drop_columns(list(without))
        for engine in (trino, presto):
            expected = from_arrow(data, min(digits, engine.digits))
            assert engine.rows(f"{catalog}.{name}", data.schema) == expected, engine.name

    return check


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with servers.minio(tmp_path_factory.mktemp("minio")) as url:
        yield url


@pytest.fixture
def minio_bucket(minio, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", minio)
    name = f"lake-{uuid.uuid4().hex[:12]}"
    boto3.client("s3").create_bucket(Bucket=name)
    return f"s3://{name}"


@pytest.fixture(scope="session")
def azurite(tmp_path_factory):
    with servers.azurite(tmp_path_factory.mktemp("azurite")) as variables:
        yield variables


@pytest.fixture
def azure_bucket(azurite, monkeypatch):
    for variable, value in azurite.items():
        monkeypatch.setenv(variable, value)
    name = f"lake-{uuid.uuid4().hex[:12]}"
    azure_container(name).create_container()
    return f"abfs://{name}"


@pytest.fixture(scope="session")
def corpus(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    with tarfile.open(shared / "corpus/tables.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def copy_of_corpus(corpus, tmp_path):
    """Give the public tables with nothing published. Their files are hard links, so add files but change none."""
    ignored = shutil.ignore_patterns("_symlink_format_manifest", "_delta_bridge")
    return shutil.copytree(corpus, tmp_path / "corpus", copy_function=os.link, ignore=ignored)
