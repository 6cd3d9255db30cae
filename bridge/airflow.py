"""This module provides an operator and a sensor for Airflow."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from bridge.commands.gc import collect_garbage
from bridge.commands.result import Attempt, try_each
from bridge.commands.status.health import status_of
from bridge.commands.sync import Depth, sync
from bridge.config.keywords import Keywords
from bridge.config.options import Options, TableArgument, parse_options
from bridge.config.toml import read_config
from bridge.delta.log import DeltaLog
from bridge.errors import BridgeError, Refused, UsageError, extra

with extra("airflow"):
    import airflow

_RELEASE = tuple(map(int, airflow.__version__.split(".")[:2]))
if TYPE_CHECKING or _RELEASE >= (3, 0):
    from airflow.sdk import BaseOperator
    from airflow.sdk.bases.sensor import BaseSensorOperator, PokeReturnValue
else:
    from airflow.models.baseoperator import BaseOperator
    from airflow.sensors.base import BaseSensorOperator, PokeReturnValue
if TYPE_CHECKING or _RELEASE >= (3, 2):
    from airflow.sdk.exceptions import AirflowFailException
else:
    from airflow.exceptions import AirflowFailException

__all__ = ["DeltaBridgeOperator", "DeltaVersionSensor", "connection_options"]

_TABLE_FIELDS = ("table", "name", "catalog", "config", "options", "aws_conn_id")


class _OnOneTable:
    """This mixin finds a task's table. With a `config`, `table` is a location or a name there, and arguments win."""

    table: str
    name: str | None
    catalog: str | None
    config: str | None
    options: Keywords | None
    aws_conn_id: str | None

    def _table_configs(self) -> list[Options]:
        named = {key: getattr(self, key) for key in ("name", "catalog") if getattr(self, key)}
        given = {**(self.options or {}), **named}
        connection = connection_options(self.aws_conn_id) if self.aws_conn_id else {}
        tables: list[TableArgument] = [self.table]
        if self.config:
            config = read_config(self.config, {}, may_be_empty=True)
            tables = list(config.with_storage_defaults(connection).select([self.table]))
        table_configs = [parse_options(table, given) for table in tables]
        return [
            replace(options, storage_options={**connection, **options.storage_options}) for options in table_configs
        ]


class DeltaBridgeOperator(BaseOperator, _OnOneTable):
    """Regenerate one table. The result goes to XCom. A refusal fails the task at once: a retry would not help.

    `options` takes any other table option. `aws_conn_id` is used for S3 and Glue; without it, the standard chain is.
    `gc` deletes our unused files after the sync.
    """

    template_fields: Sequence[str] = _TABLE_FIELDS

    def __init__(
        self,
        *,
        table: str,
        name: str | None = None,
        catalog: str | None = None,
        config: str | None = None,
        options: Keywords | None = None,
        full: bool = False,
        gc: bool = False,
        aws_conn_id: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.table = table
        self.name = name
        self.catalog = catalog
        self.config = config
        self.options = options
        self.full = full
        self.gc = gc
        self.aws_conn_id = aws_conn_id

    def execute(self, context: Any) -> dict[str, Any]:
        """Sync every table config that the table has, and return the first result."""
        try:
            table_configs = self._table_configs()
        except UsageError as error:
            raise AirflowFailException(str(error)) from error
        failures: list[Attempt] = []
        depth = Depth.asked_for(full=self.full)
        synced = try_each(partial(sync, depth=depth), table_configs, failures.append, catch=BridgeError)
        if self.gc:
            try_each(collect_garbage, table_configs, failures.append, catch=BridgeError)
        for result, _ in synced:
            for warning in result.warnings:
                self.log.warning("%s", warning)
        first_error = failures[0].error if failures else None
        if isinstance(first_error, Refused | UsageError):
            raise AirflowFailException(str(first_error)) from first_error
        if first_error:
            raise first_error
        result, _ = synced[0]
        return Attempt.of(result).fields() | {"warnings": list(result.warnings)}


class DeltaVersionSensor(BaseSensorOperator, _OnOneTable):
    """Wait for a version later than `after`, or by default until the table is not current. The version goes to XCom.

    A table is not current if a commit is not published, or its catalog is behind. A path with no table is an error,
    even under `soft_fail`. The sensor runs in `reschedule` mode, so it holds no worker between pokes.
    """

    template_fields: Sequence[str] = (*_TABLE_FIELDS, "after")

    def __init__(
        self,
        *,
        table: str,
        after: int | str | None = None,
        name: str | None = None,
        catalog: str | None = None,
        config: str | None = None,
        options: Keywords | None = None,
        aws_conn_id: str | None = None,
        mode: str = "reschedule",
        **kwargs: Any,
    ) -> None:
        super().__init__(mode=mode, **kwargs)
        self.table = table
        self.after = after
        self.name = name
        self.catalog = catalog
        self.config = config
        self.options = options
        self.aws_conn_id = aws_conn_id

    def poke(self, context: Any) -> PokeReturnValue:
        table_configs = self._table_configs()
        if self.after is None:
            found = [status_of(options) for options in table_configs]
            return PokeReturnValue(any(status.state != "current" for status in found), found[0].version)
        latest = DeltaLog.open(table_configs[0].table, table_configs[0].storage_options).latest(max(int(self.after), 0))
        return PokeReturnValue(latest > int(self.after), latest)


def connection_options(aws_conn_id: str) -> dict[str, Any]:
    """Return an Airflow connection to AWS as `storage_options` for the Python functions."""
    with extra("airflow"):
        from airflow.providers.amazon.aws.hooks.base_aws import AwsBaseHook

    hook = AwsBaseHook(aws_conn_id=aws_conn_id, client_type="s3")
    keys = hook.get_credentials()
    return {
        "access_key_id": keys.access_key,
        "secret_access_key": keys.secret_key,
        "session_token": keys.token,
        "region": hook.region_name,
        "endpoint": hook.conn_config.get_service_endpoint_url("s3"),
        "glue_endpoint": hook.conn_config.get_service_endpoint_url("glue"),
    }
