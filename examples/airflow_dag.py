"""Keep the tables of a bridge.toml published. The Airflow variable `delta_bridge_config` has its path.

`delta_bridge` waits for each table to fall behind, and publishes it. `delta_bridge_daily` repairs drift with a full
run, deletes our unused files, and fails if the catalog has an orphan or a table has no name.

The first publishes each table at most once an hour. To follow every commit, run the watcher.
"""

from datetime import datetime, timedelta

try:
    from airflow.sdk import Variable, dag, task, task_group
except ImportError:  # Airflow 2
    from airflow.decorators import dag, task, task_group
    from airflow.models import Variable

import bridge
from bridge.airflow import DeltaBridgeOperator, DeltaVersionSensor, connection_options

CONNECTION = "aws_default"
SHARED = {"config": "{{ var.value.delta_bridge_config }}", "aws_conn_id": CONNECTION}
SETTINGS = {"start_date": datetime(2026, 1, 1), "catchup": False, "max_active_runs": 1}


def load_config():
    return bridge.load_config(Variable.get("delta_bridge_config"), storage_options=connection_options(CONNECTION))


@task
def tables():
    return sorted({str(entry.table) for entry in load_config()})


@task(trigger_rule="all_done")
def check():
    troubles = [
        f"{row.name or row.table}: {row.cause}"
        for row in bridge.status(load_config())
        if row.state not in ("current", "behind")
    ]
    if troubles:
        raise RuntimeError("\n".join(troubles))


@dag(schedule="@hourly", **SETTINGS)
def delta_bridge():
    @task_group
    def follow(table):
        wait = DeltaVersionSensor(
            task_id="wait", table=table, poke_interval=60, timeout=timedelta(minutes=55), soft_fail=True, **SHARED
        )
        wait >> DeltaBridgeOperator(task_id="publish", table=table, retries=2, **SHARED)

    follow.expand(table=tables())


@dag(schedule="@daily", **SETTINGS)
def delta_bridge_daily():
    repair = DeltaBridgeOperator.partial(task_id="repair", full=True, gc=True, retries=2, **SHARED)
    repair.expand(table=tables()) >> check()


hourly = delta_bridge()
daily = delta_bridge_daily()
