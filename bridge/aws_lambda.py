"""Handle S3 events in AWS Lambda. The tables are in the file that BRIDGE_CONFIG names, or in bridge.toml."""

import json
import os
from collections.abc import Mapping
from functools import partial
from typing import Any

from bridge.commands.result import Attempt, try_each
from bridge.commands.sync import Depth, sync
from bridge.config.options import Target
from bridge.config.outputs import Output, gather_the_rest
from bridge.config.toml import read_config
from bridge.errors import BridgeError
from bridge.threads import each
from bridge.watcher.events import outputs_in

__all__ = ["handler"]


def handler(event: Any, context: object = None) -> dict[str, list[dict[str, str]]]:
    """Sync each table once. From SQS, return the messages to deliver again; from any other source, raise.

    A scheduled event gives every table a full run.
    """
    config = read_config(os.getenv("BRIDGE_CONFIG", "bridge.toml"), {})
    records = event if isinstance(event, list) else event.get("Records", ())
    if not records and isinstance(event, Mapping) and event.get("detail-type") == "Scheduled Event":
        lake = config.search()
        everything, collisions = gather_the_rest(lake.tables, lake.unselected)
        failures = [*lake.failures, *collisions]
        for place, failure in failures:
            _log(Attempt.failure(place, failure))
        if not all(each(partial(_sync_output, full=True), everything, 4)) or failures:
            raise BridgeError("Some tables were not synced. The lines above say why.")
        return {"batchItemFailures": []}
    queued = {r["messageId"]: r["body"] for r in records if r.get("eventSource") == "aws:sqs"}
    outputs_of: dict[str, dict[Target, Output]] = {}
    for message, body in (queued or {"": event}).items():
        try:
            outputs_of[message] = outputs_in(body, config)
        except BridgeError as error:
            _log(Attempt.failure(f"message {message}", error))
    distinct = {target: output for outputs in outputs_of.values() for target, output in outputs.items()}
    succeeded = dict(zip(distinct, each(_sync_output, distinct.values(), 4), strict=True))
    done = {message for message, outputs in outputs_of.items() if all(succeeded[target] for target in outputs)}
    if not queued and not done:
        raise BridgeError("The event was not handled. The lines above say why.")
    return {"batchItemFailures": [{"itemIdentifier": message} for message in queued if message not in done]}


def _sync_output(output: Output, *, full: bool = False) -> bool:
    """Sync every table config of one output, and tell whether they all succeeded."""
    synced = try_each(lambda options: _log(Attempt.of(sync(options, Depth.asked_for(full=full))[0])), output, _log)
    return len(synced) == len(output.table_configs)


def _log(attempt: Attempt) -> None:
    print(json.dumps(attempt.fields()) + "\n", end="", flush=True)
