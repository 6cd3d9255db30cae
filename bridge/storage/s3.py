"""Reach a prefix in an S3 bucket, and adapt to the bucket's answers as boto3 would."""

import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any

from obstore import exceptions

from bridge.errors import StorageError
from bridge.storage.aws import aws_client, aws_errors, aws_settings
from bridge.storage.clients import shared
from bridge.storage.location import Location
from bridge.storage.object_store import ObjectStore
from bridge.storage.s3_client import connect, region_of_bucket

logger = logging.getLogger(__name__)

_REGION = "The bucket is in another region: give it as the storage option region."
_EXPIRED = "The credentials have expired: renew them."
_REMEDIES = {
    "NoSuchBucket": "Check the bucket's name, and AWS_ENDPOINT_URL if you set one.",
    "AccessDenied": "These credentials lack the permission. Grant it, or publish elsewhere with --output.",
    "InvalidAccessKeyId": "Check the access key.",
    "SignatureDoesNotMatch": "Check the secret key.",
    "ExpiredToken": _EXPIRED,
    "TokenRefreshRequired": _EXPIRED,
    "InvalidToken": "Check the session token.",
    "AuthorizationHeaderMalformed": _REGION,
    "PermanentRedirect": _REGION,
    "KMS": "Check the KMS key's state, and that these credentials have kms:Decrypt and kms:GenerateDataKey.",
    "SlowDown": "S3 is throttling requests. Run again.",
}
# A reply to HEAD has no body, so its status is all that there is.
_WRONG_REGION = re.compile(
    r"[Rr]edirect|AuthorizationHeaderMalformed|IllegalLocationConstraint|HEAD .* 400 Bad Request"
)
_NEEDS_CHECKSUM = re.compile(r"Object Lock|MissingContentMD5|Content-M[Dd]5")

_learnt: dict[object, dict[str, str]] = {}
"""Holds the settings that each bucket has turned out to need, by the bucket and the given settings."""


class S3Store(ObjectStore):
    service = "S3"
    remedies = _REMEDIES

    def __init__(self, root: Location, storage_options: Mapping[str, Any]) -> None:
        self._given = aws_settings(storage_options)
        self._learnt = _learnt.setdefault((root.host, *sorted(self._given.items())), {})
        super().__init__(root)

    def delete(self, keys: Sequence[str]) -> None:
        if keys:
            self._call("delete", keys[0], lambda path: self._bucket.delete([self._prefix + key for key in keys]))

    def _connect(self) -> Any:
        settings = self._given | self._learnt
        return shared(f"s3://{self.root.host}", settings, lambda: connect(self.root.host, settings))

    def _list(self, path: str) -> Sequence[Mapping[str, Any]]:
        try:
            return super()._list(path)
        except exceptions.InvalidPathError:
            return self._list_without_odd_keys(path)

    def _list_without_odd_keys(self, path: str) -> list[dict[str, Any]]:
        """List with boto3, since obstore fails for a key with `//` or a control character. We never write those."""
        found = []
        with aws_errors(StorageError, f"list s3://{self.root.host}/{path}"):
            pages = aws_client("s3", self._given | self._learnt).get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=self.root.host, Prefix=f"{path}/".lstrip("/")):
                for item in page.get("Contents", ()):
                    if not re.search(r"//|/\.\.?(/|$)|/$|[\x00-\x1f\x7f]", item["Key"]):
                        meta = {"size": item["Size"], "last_modified": item["LastModified"], "e_tag": item["ETag"]}
                        found.append({"path": item["Key"], **meta})
                    elif item["Size"]:
                        logger.warning("%r is not ours, and engines may read it. Delete it.", item["Key"])
        return found

    def _can_retry(self, message: str) -> bool:
        if _NEEDS_CHECKSUM.search(message):
            self._learnt["checksum_algorithm"] = "SHA256"
        elif _WRONG_REGION.search(message) and (region := self._region_of_bucket()):
            self._learnt["region"] = region
        else:
            return "<Code>RequestTimeout</Code>" in message or super()._can_retry(message)
        logger.debug("Connecting to %s again, with %s", self.root.host, self._learnt)
        self._bucket = self._connect()
        return True

    def _region_of_bucket(self) -> str | None:
        region = region_of_bucket(self.root.host, self._given)
        return None if region == self._given.get("region") else region

    def _explain(self, message: str) -> tuple[str, str]:
        return ("redirected", _REGION) if "redirect" in message else super()._explain(message)
