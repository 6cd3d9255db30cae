"""Keep many tables registered in Glue: for each one, wait for a new version and publish it.

The Airflow variable `delta_bridge_tables` lists them: [{"table": "s3://lake/events", "name": "lake.events"}]
"""

from datetime import datetime, timedelta

from airflow.sdk import Variable, dag, task, task_group

from bridge.airflow import DeltaBridgeOperator, DeltaVersionSensor


@dag(schedule="@hourly", start_date=datetime(2026, 1, 1), catchup=False, max_active_runs=1)
def delta_bridge():
    @task
    def tables():
        return Variable.get("delta_bridge_tables", deserialize_json=True)

    @task_group
    def follow(table, name):
        wait = DeltaVersionSensor(
            task_id="wait",
            table=table,
            aws_conn_id="aws_default",
            poke_interval=60,
            timeout=timedelta(minutes=55),
            soft_fail=True,
        )
        wait >> DeltaBridgeOperator(
            task_id="publish", table=table, name=name, catalog="glue", aws_conn_id="aws_default", retries=2
        )

    follow.expand_kwargs(tables())


example = delta_bridge()
