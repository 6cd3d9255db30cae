"""Find the tables that an S3 event notification is about, for the queue reader and the Lambda handler."""

import json
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote_plus

from bridge.config.lake import Config
from bridge.config.options import Options, Target
from bridge.config.outputs import Output, find_collisions
from bridge.delta.log import DeltaLog, parse_commit_location
from bridge.errors import BridgeError
from bridge.storage.location import Location


def outputs_in(event: str | Mapping[str, Any], config: Config) -> dict[Target, Output]:
    """Return the outputs of each table with a commit in the event, whatever the commits' order."""
    try:
        objects = list(_objects(event))
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
        remedy = "Give the queue a dead-letter queue to collect such ones."
        raise BridgeError("A message is no S3 event.", remedy, code="bad_event") from None
    outputs: dict[Target, Output] = {}
    for bucket, keys in objects:
        for key in keys:
            commit = parse_commit_location(Location(scheme="s3", host=bucket, path=f"/{key}"))
            table_configs = config.options_for(commit[0]) if commit else []
            if not (commit and table_configs):
                continue
            table, version = commit
            if len(keys) == 1 or DeltaLog.open(table, table_configs[0].storage_options).has_commit(version):
                _check_name_is_free(table_configs[0], config)
                outputs |= {output.target: output for output in config.outputs_for(table)}
    return outputs


def _check_name_is_free(options: Options, config: Config) -> None:
    """Raise if `adopt` would take another table's name. Only a search shows that. Without it, the catalog refuses."""
    if options.adopt and options not in config.tables:
        for colliding, error in find_collisions(config.search().tables):
            if colliding.table == options.table:
                raise error


def _objects(message: Any) -> Iterator[tuple[str, set[str]]]:
    """Yield each new object's bucket, and the possible forms of its key."""
    event = json.loads(message) if isinstance(message, str) else message
    if isinstance(event, list):  # EventBridge Pipes sends a list.
        for item in event:
            yield from _objects(item if "detail-type" in item else {"Records": [item]})
    elif event.get("Event") == "s3:TestEvent":
        return
    elif "Message" in event:  # SNS wraps the event.
        yield from _objects(event["Message"])
    elif "detail-type" in event:
        yield from _objects_of_eventbridge(event["detail-type"], event["detail"])
    else:
        for record in event["Records"]:
            if "Sns" in record:
                yield from _objects(record["Sns"])
            elif "ObjectCreated" in record["eventName"]:
                yield record["s3"]["bucket"]["name"], {unquote_plus(record["s3"]["object"]["key"])}


def _objects_of_eventbridge(kind: str, detail: Mapping[str, Any]) -> Iterator[tuple[str, set[str]]]:
    """Yield an EventBridge event's object. AWS does not say whether its key is encoded, so yield both forms."""
    if kind == "Object Created":
        key = detail["object"]["key"]
        yield detail["bucket"]["name"], {key, unquote_plus(key)}
    elif kind == "AWS API Call via CloudTrail" and detail["eventSource"] == "s3.amazonaws.com":
        if detail["eventName"] in ("PutObject", "CopyObject", "CompleteMultipartUpload"):
            yield detail["requestParameters"]["bucketName"], {detail["requestParameters"]["key"]}
    elif not kind.startswith("Object "):  # Other object events, such as Object Deleted, are no commits.
        raise ValueError(kind)
