"""The example DAG, under real Airflow."""

import json
import os
import subprocess
import sys
from pathlib import Path

import boto3
import pytest

import bridge
from harness.processes import KEY, ROOT, SECRET
from harness.tables import Table

RUN_THE_DAG = """
import json, airflow_dag
from airflow.models.xcom import XComModel
from airflow.utils.session import create_session

run = airflow_dag.example.test()
with create_session() as session:
    rows = session.query(XComModel).filter_by(run_id=run.run_id, task_id="follow.publish")
    results = {row.map_index: row.value for row in rows}
tasks = sorted((t for t in run.get_task_instances() if t.task_id == "follow.publish"), key=lambda t: t.map_index)
print("\\nREPORT", json.dumps([run.state, [[t.state, t.try_number, results.get(t.map_index)] for t in tasks]]))
"""


@pytest.fixture(scope="module")
def airflow_variables(tmp_path_factory):
    variables = {
        "AIRFLOW_HOME": str(tmp_path_factory.mktemp("airflow")),
        "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "examples"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "PYTHONPATH": str(ROOT / "examples"),
    }
    command = [Path(sys.executable).with_name("airflow"), "db", "migrate"]
    subprocess.run(command, env=os.environ | variables, check=True, capture_output=True)
    return variables


def run_the_dag(variables, aws, tables):
    """Only the Airflow connection knows the keys, and where AWS is."""
    connection = {
        "conn_type": "aws",
        "login": KEY,
        "password": SECRET,
        "extra": {"endpoint_url": aws, "region_name": "us-east-1"},
    }
    variables = os.environ | variables | {"AWS_ENDPOINT_URL": "http://127.0.0.1:9"}
    del variables["AWS_ACCESS_KEY_ID"], variables["AWS_SECRET_ACCESS_KEY"]
    variables["AIRFLOW_CONN_AWS_DEFAULT"] = json.dumps(connection)
    variables["AIRFLOW_VAR_DELTA_BRIDGE_TABLES"] = json.dumps(
        [{"table": table.uri, "name": name} for name, table in tables.items()]
    )
    run = subprocess.run(
        [sys.executable, "-c", RUN_THE_DAG], env=variables, capture_output=True, text=True, timeout=240
    )
    assert "REPORT" in run.stdout, run.stdout[-3000:] + run.stderr[-3000:]
    assert SECRET not in run.stdout + run.stderr
    return json.loads(run.stdout.partition("REPORT")[2].splitlines()[0])


def test_the_example_dag(airflow_variables, aws, bucket, name):
    tables = {f"{name}_{n}": Table(f"{bucket}/{n}").add("Oslo", "Lima") for n in range(2)}
    state, tasks = run_the_dag(airflow_variables, aws, tables)
    assert (state, [task[:2] for task in tasks]) == ("success", [["success", 1]] * 2)
    assert [(task[2]["outcome"], task[2]["written"]) for task in tasks] == [("updated", 2)] * 2
    assert [table.listed() for table in tables.values()] == [table.expected() for table in tables.values()]
    assert len(boto3.client("glue").get_tables(DatabaseName=name.split(".")[0])["TableList"]) == 2


def test_a_refusal_fails_without_retries(airflow_variables, aws, s3_table, name):
    assert run_the_dag(airflow_variables, aws, {name: s3_table.add("\\N")}) == ["failed", [["failed", 1, None]]]


def test_the_sensor_waits_for_a_new_version_in_reschedule_mode(airflow_variables, events, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", airflow_variables["AIRFLOW_HOME"])
    from bridge.airflow import DeltaVersionSensor

    unpublished, past_one = (DeltaVersionSensor(task_id="wait", table=events.uri, after=after) for after in (None, "1"))
    bridge.regenerate(events.uri)
    answers = []
    for _ in range(3):
        answers.append((unpublished.poke({}).is_done, past_one.poke({}).is_done))
        events.add("Rome")
    assert (answers, unpublished.mode) == ([(False, False), (True, False), (True, True)], "reschedule")
