"""Build the replies of Iceberg's REST specification, and choose the status that each error of ours gets."""

import json
from collections.abc import Mapping

from starlette.responses import Response

from bridge.errors import BridgeError, CatalogError, StorageError
from bridge.serve.catalog import Loaded
from bridge.serve.shared_runs import Unavailable

_JSON = "application/json"
_NO_CACHE = {"Cache-Control": "no-store"}
"""A proxy that kept a reply would serve an old version."""
_TYPES = {
    401: "NotAuthorizedException",
    403: "ForbiddenException",
    404: "NotFoundException",
    500: "InternalServerError",
    503: "ServiceUnavailableException",
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 413: {"Connection": "close"}, 503: {"Retry-After": "2"}}
_NOT_MENDED_BY_WAITING = ("file_missing", "name_taken")


def json_reply(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps(content), status, {**_NO_CACHE, **(headers or {})}, _JSON)


def empty_reply() -> Response:
    return Response(status_code=204, headers=_NO_CACHE)


def table_reply(loaded: Loaded) -> Response:
    """Send the metadata file's own bytes. `config` is where other catalogs vend credentials, and stays empty."""
    location = json.dumps(loaded.metadata_location).encode()
    body = b'{"metadata-location":%b,"metadata":%b,"config":{}}' % (location, loaded.metadata)
    return Response(body, headers=_NO_CACHE, media_type=_JSON)


def error_reply(status: int, message: str, kind: str = "") -> Response:
    error = {"message": message, "type": kind or _TYPES.get(status, "BadRequestException"), "code": status}
    return json_reply({"error": error}, status, _HEADERS.get(status))


def reply_to_failure(error: BridgeError) -> Response:
    """Say why a request failed. Clients try again after a 503, and not after a 400."""
    message = " ".join(filter(None, [error.cause, error.remedy, f"(Delta Bridge: {error.code})"]))
    if error.code == "unexpected":  # Its text is not ours, so it could hold anything.
        return error_reply(500, "Delta Bridge met an unexpected error. The server's log has it.")
    if error.code == "no_table":
        return error_reply(404, message, "NoSuchTableException")
    may_pass = isinstance(error, CatalogError | StorageError | Unavailable) and error.code not in _NOT_MENDED_BY_WAITING
    return error_reply(503 if may_pass else 400, message)
