"""The example DAG, under the oldest Airflow that we allow and under the newest."""

import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import boto3
import pytest

import bridge
from harness.processes import KEY, ROOT, SECRET, running, wait_until
from harness.tables import Table

pytestmark = pytest.mark.xdist_group("airflow")

# Airflow takes long to import, so one process makes its database, and then runs a DAG for each line that names the DAG
# and a task to report on.
RUN_DAGS = """
import gc; gc.set_threshold(50_000)
from airflow.utils.db import upgradedb; upgradedb()
import json, sys, airflow_dag
from airflow.models import xcom
from airflow.utils.session import create_session

for line in sys.stdin:
    dag, task = line.split()
    run = getattr(airflow_dag, dag).test()
    with create_session() as session:
        model = getattr(xcom, "XComModel", None) or xcom.BaseXCom
        results = {row.map_index: row.value for row in session.query(model).filter_by(run_id=run.run_id, task_id=task)}
    tasks = sorted((t for t in run.get_task_instances() if t.task_id == task), key=lambda t: t.map_index)
    report = [run.state, [[t.state, t.try_number, results.get(t.map_index)] for t in tasks]]
    print("\\nREPORT", json.dumps(report), flush=True)
"""


@pytest.fixture(scope="module", params=["oldest", "newest"])
def airflow_variables(request, tmp_path_factory):
    """Its Python is the first on the PATH."""
    home, programs = tmp_path_factory.mktemp("airflow"), Path(sys.executable).parent
    if request.param == "oldest":
        extra = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]["airflow"]
        oldest = [requirement.partition(",")[0].replace(">=", "==") for requirement in extra]
        # The environment is kept inside ours, since Python takes long to compile Airflow afresh.
        uv, environment = programs / "uv", Path(sys.prefix, "oldest-airflow")
        subprocess.run([uv, "venv", "--allow-existing", "--python", sys.executable, environment], check=True)
        install = [uv, "pip", "install", "--exact", "--reinstall-package", "delta-bridge", "--python", environment]
        subprocess.run([*install, ROOT, *oldest], check=True)
        programs = environment / "bin"
    return {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "examples"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "PYTHONPATH": str(ROOT / "examples"),
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
    }


@pytest.fixture(scope="module")
def run_the_dag(airflow_variables, moto):
    """Only the Airflow connection knows the keys, and where AWS is."""
    connection = {
        "conn_type": "aws",
        "login": KEY,
        "password": SECRET,
        "extra": {"endpoint_url": moto, "region_name": "us-east-1"},
    }
    variables = os.environ | airflow_variables | {"AWS_ENDPOINT_URL": "http://127.0.0.1:9"}
    del variables["AWS_ACCESS_KEY_ID"], variables["AWS_SECRET_ACCESS_KEY"]
    variables["AIRFLOW_CONN_AWS_DEFAULT"] = json.dumps(connection)
    file = Path(variables["AIRFLOW_HOME"], "bridge.toml")
    variables["AIRFLOW_VAR_DELTA_BRIDGE_CONFIG"] = str(file)
    command, log = ["python", "-u", "-c", RUN_DAGS], file.with_name("output.log")

    def run(config, dag="hourly", task="follow.publish"):
        file.write_text(f'[defaults]\ncatalog = "glue"\n{config}')
        earlier = len(log.read_text())
        print(dag, task, file=process.stdin, flush=True)

        def report():
            output = log.read_text()[earlier:]
            assert process.poll() is None, output[-3000:]
            return re.search(r"REPORT (.*)\n", output)

        found = wait_until(report, timeout=240, pause=0.2)
        assert SECRET not in log.read_text()
        return json.loads(found[1])

    with running(command, log, env=variables, stdin=subprocess.PIPE, text=True) as process:
        yield run


def test_the_example_dags(run_the_dag, bucket, name):
    tables, database = [Table(f"{bucket}/{n}").add("Oslo", "Lima") for n in range(2)], name.split(".")[0]
    bridge.regenerate(tables[1].uri)  # It has manifests, but no entry in Glue.
    config = f'[[discover]]\nlocation = "{bucket}"\nname = "{database}.t{{table}}"\nretain = 0'
    state, tasks = run_the_dag(config)
    assert (state, [task[:2] for task in tasks]) == ("success", [["success", 1]] * 2)
    assert [(task[2]["outcome"], task[2]["written"]) for task in tasks] == [("updated", 2), ("updated", 0)]
    assert len(boto3.client("glue").get_tables(DatabaseName=database)["TableList"]) == 2

    s3, copy = boto3.client("s3"), f"0/_delta_bridge/copies/{'0' * 16}/{'0' * 24}-{'0' * 12}-{'0' * 12}.parquet"
    for key in ("0/_symlink_format_manifest/city=Oslo/manifest", copy):
        s3.put_object(Bucket=bucket[5:], Key=key, Body="wrong\n")
    state, tasks = run_the_dag(config, "daily", "repair")
    assert (state, [task[2]["written"] for task in tasks]) == ("success", [1, 0])
    assert [table.listed() for table in tables] == [table.expected() for table in tables]
    assert "Contents" not in s3.list_objects_v2(Bucket=bucket[5:], Prefix=copy)


def test_a_refusal_fails_without_retries_and_a_mistyped_path_fails_too(run_the_dag, s3_table, name):
    s3_table.add("\\N")
    config = "".join(f'[[tables]]\nlocation = "{s3_table.uri}{typo}"\nname = "{name}{typo}"\n' for typo in ("", "x"))
    state, tasks = run_the_dag(config)
    assert (state, tasks[0], tasks[1][0]) == ("failed", ["failed", 1, None], "upstream_failed")


def test_the_sensor_waits_for_a_new_version_in_reschedule_mode(events, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path / "airflow"))
    from bridge.airflow import DeltaVersionSensor

    unpublished, past_one = (DeltaVersionSensor(task_id="wait", table=events.uri, after=after) for after in (None, "1"))
    bridge.regenerate(events.uri)
    answers = []
    for _ in range(3):
        answers.append((unpublished.poke({}).is_done, past_one.poke({}).is_done))
        events.add("Rome")
    assert (answers, unpublished.mode) == ([(False, False), (True, False), (True, True)], "reschedule")
