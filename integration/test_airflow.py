"""The example DAG, under the oldest Airflow that we allow and under the newest."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import boto3
import pytest

import bridge
from harness.processes import KEY, ROOT, SECRET
from harness.tables import Table

pytestmark = pytest.mark.xdist_group("airflow")

RUN_THE_DAG = """
import json, sys, airflow_dag
from airflow.models import xcom
from airflow.utils.session import create_session

dag, task = sys.argv[1:]
run = getattr(airflow_dag, dag).test()
with create_session() as session:
    rows = session.query(getattr(xcom, "XComModel", None) or xcom.BaseXCom).filter_by(run_id=run.run_id, task_id=task)
    results = {row.map_index: row.value for row in rows}
tasks = sorted((t for t in run.get_task_instances() if t.task_id == task), key=lambda t: t.map_index)
print("\\nREPORT", json.dumps([run.state, [[t.state, t.try_number, results.get(t.map_index)] for t in tasks]]))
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
    variables = {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "examples"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "PYTHONPATH": str(ROOT / "examples"),
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
    }
    subprocess.run(["airflow", "db", "migrate"], env=os.environ | variables, check=True, capture_output=True)
    return variables


def run_the_dag(variables, aws, config, dag="hourly", task="follow.publish"):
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
    file = Path(variables["AIRFLOW_HOME"], "bridge.toml")
    file.write_text(f'[defaults]\ncatalog = "glue"\n{config}')
    variables["AIRFLOW_VAR_DELTA_BRIDGE_CONFIG"] = str(file)
    run = subprocess.run(
        ["python", "-c", RUN_THE_DAG, dag, task], env=variables, capture_output=True, text=True, timeout=240
    )
    assert "REPORT" in run.stdout, run.stdout[-3000:] + run.stderr[-3000:]
    assert SECRET not in run.stdout + run.stderr
    return json.loads(run.stdout.partition("REPORT")[2].splitlines()[0])


def test_the_example_dags(airflow_variables, aws, bucket, name):
    tables, database = [Table(f"{bucket}/{n}").add("Oslo", "Lima") for n in range(2)], name.split(".")[0]
    bridge.regenerate(tables[1].uri)  # It has manifests, but no entry in Glue.
    config = f'[[discover]]\nlocation = "{bucket}"\nname = "{database}.t{{table}}"\nretain = 0'
    state, tasks = run_the_dag(airflow_variables, aws, config)
    assert (state, [task[:2] for task in tasks]) == ("success", [["success", 1]] * 2)
    assert [(task[2]["outcome"], task[2]["written"]) for task in tasks] == [("updated", 2), ("updated", 0)]
    assert len(boto3.client("glue").get_tables(DatabaseName=database)["TableList"]) == 2

    s3, copy = boto3.client("s3"), f"0/_delta_bridge/copies/{'0' * 16}/{'0' * 24}-{'0' * 12}-{'0' * 12}.parquet"
    for key in ("0/_symlink_format_manifest/city=Oslo/manifest", copy):
        s3.put_object(Bucket=bucket[5:], Key=key, Body="wrong\n")
    state, tasks = run_the_dag(airflow_variables, aws, config, "daily", "repair")
    assert (state, [task[2]["written"] for task in tasks]) == ("success", [1, 0])
    assert [table.listed() for table in tables] == [table.expected() for table in tables]
    assert "Contents" not in s3.list_objects_v2(Bucket=bucket[5:], Prefix=copy)


def test_a_refusal_fails_without_retries_and_a_mistyped_path_fails_too(airflow_variables, aws, s3_table, name):
    s3_table.add("\\N")
    config = "".join(f'[[tables]]\nlocation = "{s3_table.uri}{typo}"\nname = "{name}{typo}"\n' for typo in ("", "x"))
    state, tasks = run_the_dag(airflow_variables, aws, config)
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
