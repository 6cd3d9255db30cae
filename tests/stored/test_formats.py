"""The exact form of what we store. A failure here means that users' files would no longer be understood.

Keys may be added. To change anything else, see "Compatibility" in CONTRIBUTING.md.
"""

import base64
import json
import shutil
import time
import zlib

import boto3
import pytest

import bridge
from harness.actions import add, metadata, protocol

HEAD = [protocol(), metadata({"id": "long", "City": "string"}, ["City"], description="Events")]
TABLE_ID = HEAD[1]["metaData"]["id"]
MANIFEST = b"s3://lake/t/a.parquet\n"
SUMMARY = f"1:{len(MANIFEST)}:{zlib.crc32(MANIFEST):08x}"


@pytest.fixture
def oslo(table):
    return table.commit(*HEAD, add("a.parquet", {"City": "Oslo"}))


def glue_table(name):
    database, table = name.split(".")
    return boto3.client("glue").get_table(DatabaseName=database, Name=table)["Table"]


def test_the_state(oslo):
    bridge.regenerate(oslo.uri, read_as="s3://lake/t", engine="trino", rewrite=True)
    state = json.loads((oslo.path / "_delta_bridge/state.json").read_text())
    commit = (oslo.path / f"_delta_log/{0:020}.json").stat()
    assert (state["format"], state["dirty"], state["holder"], len(state["serial"])) == (1, False, None, 16)
    assert state["checksum"] == zlib.crc32(json.dumps(state["published"]).encode())
    assert state["published"] == {
        "table": oslo.url,
        "version": 0,
        "anchor": f"{commit.st_ino}-{commit.st_mtime_ns}-{commit.st_size}/{commit.st_mtime}",
        "protocol": {"minReaderVersion": 1, "minWriterVersion": 2},
        "metadata": {
            "id": TABLE_ID,
            "description": "Events",
            "schemaString": HEAD[1]["metaData"]["schemaString"],
            "partitionColumns": ["City"],
            "configuration": {"delta.columnMapping.mode": "none"},
        },
        "serving": {
            "read_as": "s3://lake/t", "engine": ["trino"], "skip_column": [], "rewrite": True, "view": False,
            "atomic": False,
        },
        "registered": "",
        "manifests": {"City=Oslo": SUMMARY},
        "retired": {},
    }  # fmt: skip


def test_the_fingerprint_of_a_commit_on_s3(s3_table, bucket):
    bridge.regenerate(s3_table.add("Oslo").uri)
    client = boto3.client("s3")
    commit = client.head_object(Bucket=bucket[5:], Key=f"table/_delta_log/{0:020}.json")
    state = json.load(client.get_object(Bucket=bucket[5:], Key="table/_delta_bridge/state.json")["Body"])
    assert state["published"]["anchor"] == f"{commit['ETag'][1:-1]}/{commit['LastModified'].timestamp()}"


def later_parameters(table):
    """Those that the first release did not have."""
    written = max(table.path.glob("_delta_log/*.json")).stat().st_mtime
    return {
        "delta_bridge.table": table.url,
        "delta_bridge.committed_at": time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime(written)),
        "delta_bridge.copied_comments.0": f"{zlib.crc32(b':Events'):08x}",
    }


def test_the_parameters_of_a_table(oslo, aws, name):
    bridge.regenerate(oslo.uri, read_as="s3a://lake/t", name=name, catalog="glue")
    assert glue_table(name)["Parameters"] == {
        **later_parameters(oslo),
        "numFiles": "1",
        "totalSize": "1",
        "EXTERNAL": "TRUE",
        "comment": "Events",
        "delta_bridge.output": "s3a://lake/t",
        "delta_bridge.table_id": TABLE_ID,
        "delta_bridge.version": "0",
    }


def test_the_sides_and_the_view_of_an_atomic_table(oslo, aws, name):
    options = {"read_as": "s3://lake/t", "name": name, "catalog": "glue", "atomic": True, "grace": 0}
    bridge.regenerate(oslo.uri, **options)
    bridge.regenerate(oslo.commit(add("b.parquet", {"City": "Lima"})).uri, **options)
    ours = oslo.path / "_delta_bridge"
    assert json.loads((ours / "a.json").read_text()) == {"version": 0, "manifests": {"City=Oslo": SUMMARY}}
    assert json.loads((ours / "b.json").read_text())["version"] == 1
    assert [(ours / side / "City=Oslo/manifest").read_bytes() for side in "ab"] == [MANIFEST, MANIFEST]
    assert glue_table(f"{name}__b")["StorageDescriptor"]["Location"] == "s3://lake/t/_delta_bridge/b"

    view = glue_table(name)
    assert float(view["Parameters"].pop("delta_bridge.switched")) > 1e9
    assert view["Parameters"] == {
        **later_parameters(oslo),
        "delta_bridge.comment": "Events",
        "presto_view": "true",
        "comment": "Presto View",
        "delta_bridge.output": "s3://lake/t",
        "delta_bridge.table_id": TABLE_ID,
        "delta_bridge.version": "1",
        "delta_bridge.side": "b",
    }
    database = name.partition(".")[0]
    assert json.loads(base64.b64decode(view["ViewOriginalText"].split()[3])) == {
        "originalSql": f'SELECT "id" AS "id", "city" AS "city" FROM "{database}"."events__b"',
        "catalog": "hive",
        "runAsInvoker": True,
        "schema": database,
        "columns": [{"name": "id", "type": "bigint"}, {"name": "city", "type": "varchar"}],
        "comment": "Events",
    }


def test_what_the_state_has_beside_the_first_releases_keys(oslo, memory):
    options = {"name": "d.t", "catalog": "thrift://memory", "view_catalog": "lakehouse", "grace": 5, "retain": "1h"}
    bridge.regenerate(oslo.uri, output=oslo.path / "out", **options)
    state = json.loads((oslo.path / "out/_delta_bridge/state.json").read_text())
    assert state["extension_checksum"] == zlib.crc32(json.dumps(state["extension"]).encode())
    assert state["extension"] == {
        "output": f"{oslo.url}/out",
        "options": {"retain": 3600},
        "pinned": False,
        "checks": 1,
        "missing_file": "a.parquet",
        "has_misread_files": False,
        "format_state": {"scattered": ["City=Oslo"], "volumes": {"City=Oslo": [None, 1]}, "volumes_version": 0},
        "registrations": [
            {
                "name": "d.t", "catalog": "thrift://memory", "version": 0, "behind": False, "read_as": "",
                "options": {
                    "atomic": False, "grace": 5, "view_catalog": "lakehouse", "storage_integration": "",
                    "external_volume": "", "volume_url": "", "catalog_integration": "",
                },
                "uses_sides": False, "follows_files": False, "uses_templates": False, "columns": {"id": "long"},
                "partition_columns": ["city string"], "metadata_file": "", "behind_since": 0, "leftovers_since": 0,
            }
        ],
    }  # fmt: skip


@pytest.mark.parametrize("full", [False, True])
def test_keys_of_a_later_release_are_kept(oslo, memory, full):
    def places(state):
        registration = state["extension"]["registrations"][0]
        published = state["published"]
        return state, published, published["serving"], state["extension"], registration, registration["options"]

    options, file = {"name": "d.t", "catalog": "thrift://memory"}, oslo.path / "_delta_bridge/state.json"
    bridge.regenerate(oslo.uri, read_as="s3://lake/t", **options)
    state = json.loads(file.read_text())
    for place in places(state):
        place["later"] = [1]
    state["published"]["serving"]["scheduler"] = "tcp://127.0.0.1:9"
    for checksum, part in (("checksum", "published"), ("extension_checksum", "extension")):
        state[checksum] = zlib.crc32(json.dumps(state[part]).encode())
    file.write_text(json.dumps(state))

    result = bridge.regenerate(oslo.commit(add("b.parquet", {"City": "Lima"})).uri, full=full, **options)
    assert (result.written, result.warning_codes, result.mode == "full") == (1, ("data_file_missing",), full)
    assert [place["later"] for place in places(json.loads(file.read_text()))] == [[1]] * 6


def test_the_options_that_a_table_keeps_are_one_text_in_numbered_pieces(table, aws, name):
    columns = [f"column_{number:03}" for number in range(300)]
    table.commit(protocol(), metadata(dict.fromkeys(["id", *columns], "long")))
    options = {"name": name, "catalog": "glue"}
    bridge.regenerate(table.uri, skip_column=columns, engine="trino", **options)
    text = json.dumps({"skip_column": columns, "engine": ["trino"]})
    pieces = {"delta_bridge.options.0": text[:3600], "delta_bridge.options.1": text[3600:]}
    assert {key: value for key, value in glue_table(name)["Parameters"].items() if ".options." in key} == pieces

    shutil.rmtree(table.path / "_delta_bridge")
    bridge.regenerate(table.uri, **options)
    assert [column["Name"] for column in glue_table(name)["StorageDescriptor"]["Columns"]] == ["id"]


def test_the_parameters_of_a_table_that_is_held_back(oslo, aws, name):
    options = {"name": name, "catalog": "glue"}
    bridge.regenerate(oslo.uri, **options)
    with pytest.raises(bridge.Refused) as refusal:
        bridge.regenerate(oslo.commit(protocol("fromTheFuture")).uri, **options)
    assert {key: value for key, value in glue_table(name)["Parameters"].items() if ".stale" in key} == {
        "delta_bridge.stale": f"Later commits are refused. {refusal.value.cause}",
        "delta_bridge.stale_code": "unknown_protocol",
    }
