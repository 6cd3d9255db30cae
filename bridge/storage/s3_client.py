"""Make an obstore client with the endpoint, the credentials and the certificates that boto3 would use."""

import logging
import os
import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, NoReturn

import obstore.store

from bridge.errors import StorageError
from bridge.storage.aws import NO_CREDENTIALS, aws_errors, aws_session
from bridge.storage.object_store import CLIENT_SETTINGS

logger = logging.getLogger(__name__)

_PASSED_ON = ("skip_signature", "request_payer", "server_side_encryption", "sse_kms_key_id", "checksum_algorithm")
_PLAIN_VARIABLES = {
    "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_DEFAULT_REGION",
    "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_CA_BUNDLE", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_EC2_METADATA_DISABLED", "AWS_MAX_ATTEMPTS", "AWS_ALLOW_HTTP",
}  # fmt: skip
_USUAL_REGION = re.compile(r"(af|ap|ca|eu|il|me|mx|sa|us)-(central|(north|south)?(east|west)?)-\d")


class _Resolved(Exception):
    """Stops botocore once it has found what we ask for. The message is the answer."""


def connect(bucket: str, given: Mapping[str, str]) -> Any:
    config: dict[str, Any] = {key: given[key] for key in _PASSED_ON if key in given}
    if "sse_kms_key_id" in config:
        config.setdefault("server_side_encryption", "aws:kms")
    is_unsigned = given.get("skip_signature", "").lower() == "true"
    endpoint = given.get("endpoint") or os.getenv("AWS_ENDPOINT_URL_S3") or os.getenv("AWS_ENDPOINT_URL")
    certificates = os.getenv("AWS_CA_BUNDLE")

    if _is_plain(given, endpoint, is_unsigned):
        config |= {"region": given["region"], **({"endpoint": endpoint.rstrip("/")} if endpoint else {})}
    else:
        from botocore.session import Session

        with aws_errors(StorageError, f"reach s3://{bucket}"):
            session = aws_session(given)
            config |= _resolve_endpoint(session, bucket, given)
            certificates = Session(profile=given.get("profile")).get_config_variable("ca_bundle")
            if not is_unsigned:
                config["credential_provider"] = _provider(session, bucket)
    if "access_key_id" in given:
        # Use a provider. Otherwise a session token in the environment would be sent with these keys.
        keys = {key: given.get(key) for key in ("access_key_id", "secret_access_key")}
        config["credential_provider"] = lambda: keys | {"token": given.get("session_token"), "expires_at": None}

    client_options = dict(CLIENT_SETTINGS["client_options"])
    if certificates and not config.get("endpoint", "").startswith("http://"):
        with open(os.path.expanduser(certificates), "rb") as file:
            client_options["root_certificate"] = file.read()
    config |= CLIENT_SETTINGS | {"client_options": client_options}
    return obstore.store.S3Store(bucket, **config)


def region_of_bucket(bucket: str, given: Mapping[str, str]) -> str | None:
    """Return the region that S3 names in its first reply to HeadBucket, even if that reply is a refusal."""
    from botocore.exceptions import BotoCoreError

    def stop(response: Any, **_: Any) -> NoReturn:
        raise _Resolved(response[0].headers.get("x-amz-bucket-region", "") if response else "")

    try:
        client = aws_session(given).client("s3", endpoint_url=given.get("endpoint"))
        client.meta.events.register_first("needs-retry.s3.HeadBucket", stop)
        client.head_bucket(Bucket=bucket)
    except _Resolved as resolved:
        return str(resolved) or None
    except BotoCoreError as error:
        logger.debug("Cannot ask for the region of %s: %s", bucket, type(error).__name__)
    return None


def _is_plain(given: Mapping[str, str], endpoint: str | None, is_unsigned: bool) -> bool:
    """Tell whether the settings can be resolved without botocore, whose import doubles the time of a commit."""
    files = (
        os.getenv("AWS_CONFIG_FILE", "~/.aws/config"),
        os.getenv("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"),
    )
    if any(os.path.isfile(os.path.expanduser(file)) for file in files):
        return False
    for name in os.environ:  # Lambda and ECS set variables of their own, which say nothing of S3.
        if name not in _PLAIN_VARIABLES and re.match(r"AWS_(?!LAMBDA_|XRAY_|EXECUTION_ENV|ACCOUNT_ID$)", name):
            return False
    has_keys = is_unsigned or "access_key_id" in given or "AWS_ACCESS_KEY_ID" in os.environ
    knows_place = "region" in given and bool(endpoint or _USUAL_REGION.fullmatch(given["region"]))
    return has_keys and knows_place and not given.keys() & {"profile", "virtual_hosted_style_request"}


def _resolve_endpoint(session: Any, bucket: str, given: Mapping[str, str]) -> dict[str, Any]:
    """Let botocore build a request for the bucket, and return the settings in its URL. Nothing is sent."""
    from botocore import UNSIGNED
    from botocore.config import Config

    def stop(request: Any, **_: Any) -> NoReturn:
        raise _Resolved(request.url)

    endpoint = given.get("endpoint")
    region = session.region_name or "us-east-1"
    is_virtual = given.get("virtual_hosted_style_request", "").lower() == "true"
    url = endpoint
    if not (is_virtual and endpoint and f"://{bucket}." in endpoint):  # obstore and deltalake take it as given.
        style = {"s3": {"addressing_style": "virtual"}} if is_virtual else {}
        client = session.client("s3", region, endpoint_url=endpoint, config=Config(signature_version=UNSIGNED, **style))
        client.meta.events.register_first("before-send", stop)
        try:
            client.head_object(Bucket=bucket, Key="key")
        except _Resolved as resolved:
            url = str(resolved).removesuffix("/key")
    assert url
    has_bucket_in_path = url.endswith(f"/{bucket}")
    return {
        "region": region,
        "endpoint": url.removesuffix(f"/{bucket}").rstrip("/"),
        "virtual_hosted_style_request": not has_bucket_in_path,
    }


def _provider(session: Any, bucket: str) -> Any:
    if (credentials := session.get_credentials()) is None:
        raise StorageError(
            f"Cannot reach s3://{bucket}: no AWS credentials were found.", NO_CREDENTIALS, code="no_credentials"
        )

    def current() -> dict[str, Any]:
        keys = credentials.get_frozen_credentials()  # boto3 renews them at least ten minutes before they expire.
        expiry = datetime.now(UTC) + timedelta(minutes=9)
        return {
            "access_key_id": keys.access_key,
            "secret_access_key": keys.secret_key,
            "token": keys.token,
            "expires_at": expiry,
        }

    current()  # An expired sign-in should fail here, with boto3's words.
    return current
