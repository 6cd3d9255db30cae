"""Which tables an S3 event notification is about. The queue reader and the Lambda handler share this."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote_plus

from bridge.config import Config
from bridge.errors import BridgeError
from bridge.options import Options
from bridge.storage.location import Location

_COMMIT = re.compile(r"(.*)/_delta_log/[0-9]{20}\.json", re.DOTALL)


def tables_in(event: str | Mapping[str, Any], config: Config) -> list[Options]:
    """The configured tables to which an event reports a commit. Its order and its count do not matter."""
    try:
        places = {
            Location("s3", bucket, match[1])
            for bucket, key in _objects(event)
            if (match := _COMMIT.fullmatch(f"/{key}"))
        }
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
        raise BridgeError(
            "A message is no S3 event.", "Give the queue a dead-letter queue to collect such ones."
        ) from None
    return [options for place in sorted(places) for options in config.options_for(place)]


def _objects(message: Any) -> Iterator[tuple[str, str]]:
    event = json.loads(message) if isinstance(message, str) else message
    if event.get("Event") == "s3:TestEvent":
        return
    if "Message" in event:  # Wrapped by SNS.
        yield from _objects(event["Message"])
    elif "detail-type" in event:
        if event["detail-type"] == "Object Created":
            bucket, key = event["detail"]["bucket"]["name"], event["detail"]["object"]["key"]
            # EventBridge's documentation does not say whether keys are encoded. A needless sync is harmless.
            yield from ((bucket, key), (bucket, unquote_plus(key)))
    else:
        for record in event["Records"]:
            if "Sns" in record:
                yield from _objects(record["Sns"])
            elif "ObjectCreated" in record["eventName"]:
                yield record["s3"]["bucket"]["name"], unquote_plus(record["s3"]["object"]["key"])
