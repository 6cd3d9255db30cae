"""Make AWS clients. Settings come from `storage_options` first, and then from the standard chain."""

import logging
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from bridge.errors import BridgeError, UsageError, did_you_mean
from bridge.storage.clients import shared
from bridge.threads import READ_TIMEOUT

logger = logging.getLogger(__name__)

NO_CREDENTIALS = "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or run with a role."

_KEYS = {
    "access_key_id", "secret_access_key", "session_token", "region", "endpoint", "glue_endpoint", "profile",
    "skip_signature", "request_payer", "virtual_hosted_style_request", "server_side_encryption", "sse_kms_key_id",
    "checksum_algorithm",
}  # fmt: skip
# People pass us the options that they already have for deltalake, boto3 or s3fs.
_ALIASES = {
    "key": "access_key_id", "secret": "secret_access_key", "token": "session_token", "endpoint_url": "endpoint",
    "default_region": "region", "region_name": "region", "profile_name": "profile", "anon": "skip_signature",
}  # fmt: skip
_WRITERS_ONLY = {"allow_http", "conditional_put", "copy_if_not_exists", "s3_allow_unsafe_rename", "s3_locking_provider"}


def aws_settings(storage_options: Mapping[str, Any]) -> dict[str, str]:
    settings = {}
    for typed, value in storage_options.items():
        key = _canonical_key(typed)
        if key not in _KEYS | _WRITERS_ONLY:
            raise UsageError(f"Unknown S3 storage option {typed!r}.", did_you_mean(key, _KEYS))
        if key in _KEYS and value is not None:
            settings[key] = str(value)
    if region := settings.get("region") or os.getenv("AWS_REGION") or os.getenv("AWS_DEFAULT_REGION"):
        settings["region"] = region
    return settings


def catalog_settings(catalog_options: Mapping[str, Any]) -> dict[str, str]:
    """Parse a catalog's own options, among which `endpoint` means Glue's endpoint."""
    settings = aws_settings(catalog_options)
    return {**settings, "glue_endpoint": settings["endpoint"]} if "endpoint" in settings else settings


def is_aws_setting(typed: str) -> bool:
    return _canonical_key(typed) in _KEYS


def _canonical_key(typed: str) -> str:
    key = typed.lower().removeprefix("aws_")
    return _ALIASES.get(key, key)


def aws_session(settings: Mapping[str, str]) -> Any:
    import boto3

    return boto3.Session(
        aws_access_key_id=settings.get("access_key_id"),
        aws_secret_access_key=settings.get("secret_access_key"),
        aws_session_token=settings.get("session_token"),
        region_name=settings.get("region"),
        profile_name=settings.get("profile"),
    )


def aws_client(service: str, settings: Mapping[str, str]) -> Any:
    def connect() -> Any:
        from botocore.config import Config

        attempts = int(os.getenv("AWS_MAX_ATTEMPTS", "8"))
        retries = {"mode": "standard", "total_max_attempts": attempts}
        config = Config(retries=retries, connect_timeout=10, read_timeout=READ_TIMEOUT, user_agent_extra="delta-bridge")
        endpoint = settings.get("endpoint" if service == "s3" else f"{service}_endpoint")
        client = aws_session(settings).client(service, endpoint_url=endpoint, config=config)
        client.meta.events.register_first("needs-retry", _before_retry)
        return client

    return shared(service, settings, connect)


def _before_retry(attempts: int, caught_exception: Exception | None, operation: Any, response: Any, **_: Any) -> None:
    """Give up after two timeouts, since each takes long. Other failures, such as throttling, get every try."""
    from botocore.exceptions import ConnectTimeoutError, ReadTimeoutError

    if attempts > 1:
        logger.debug("That was try %d of %s", attempts, operation.name)
        if isinstance(caught_exception, ConnectTimeoutError | ReadTimeoutError):
            raise caught_exception


@contextmanager
def aws_errors(kind: type[BridgeError], doing: str, *, code: str | None = None) -> Iterator[None]:
    from botocore import exceptions

    try:
        yield
    except exceptions.NoCredentialsError as error:
        raise kind(f"Cannot {doing}: no AWS credentials were found.", NO_CREDENTIALS, code="no_credentials") from error
    except exceptions.NoRegionError as error:
        raise kind(f"Cannot {doing}: no AWS region is set.", "Set AWS_REGION.") from error
    except (exceptions.ConnectTimeoutError, exceptions.ReadTimeoutError) as error:
        raise kind(
            f"Cannot {doing}: it does not answer.", "Check the endpoint and the network.", code="no_answer"
        ) from error
    except (exceptions.BotoCoreError, exceptions.ClientError) as error:
        # Some replies go on to quote the signed request, session token included.
        cause = str(error).splitlines()[0]
        remedy = "Check the credentials, their policy and the region."
        if re.search("Throttl|TooManyRequests|SlowDown|RequestLimitExceeded", cause):
            remedy = "AWS is limiting the account's rate of requests. Run again later, or ask AWS for a higher quota."
        raise kind(f"Cannot {doing}: {cause}", remedy, code=code) from None
