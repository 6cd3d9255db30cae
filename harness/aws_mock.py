"""moto, made as strict as Glue, and holding our calls to what `policy` grants. Run as a module, with a port."""

import gc
import io
import json
import logging
import re
import sys
import urllib.request
from functools import cache

import botocore.session
from moto.core.exceptions import JsonRESTError
from moto.glue import utils as glue_filters
from moto.glue.responses import GlueResponse
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug import Response

from harness.policies import action_of, our_actions
from harness.wsgi import serve

GLUE = botocore.session.get_session().get_service_model("glue")


def violations(value, shape):
    """Of the patterns and limits in the API's model. boto3 itself checks only the lower limits."""
    if shape.type_name == "structure":
        parts = [(member, shape.members[name]) for name, member in value.items() if name in shape.members]
    elif shape.type_name == "list":
        parts = [(item, shape.member) for item in value]
    elif shape.type_name == "map":
        parts = [*((key, shape.key) for key in value), *((item, shape.value) for item in value.values())]
    else:
        parts = []
    for part, part_shape in parts:
        yield from violations(part, part_shape)

    if isinstance(value, str | list | dict):
        size = len(value.encode() if shape.name == "CommentString" else value)  # Glue's guide says bytes.
        if not shape.metadata.get("min", 0) <= size <= shape.metadata.get("max", size):
            yield f"A {shape.name} has the length {size}."
    if isinstance(value, str) and "pattern" in shape.metadata and not pattern_of(shape).fullmatch(value):
        yield f"A {shape.name} does not match {shape.metadata['pattern']}."


@cache
def pattern_of(shape):
    return re.compile(shape.metadata["pattern"].replace(r"\uD800\uDC00-\uDBFF\uDFFF", r"\U00010000-\U0010FFFF"))


class Strict:
    """`GET /harness/calls` gives the Glue operations that others than we have asked for since the last time.

    After `GET /harness/announce?PORT`, each such call waits for the reply to a GET on that port. No port ends that.
    """

    def __init__(self, application):
        self.application, self.calls, self.allowed = application, set(), our_actions()
        self.listener = ""

    def __call__(self, request, start_response):
        return (self.own_reply(request) or self.application)(request, start_response)

    def own_reply(self, request):
        if request["PATH_INFO"] == "/harness/calls":
            calls, self.calls = sorted(self.calls), set()
            return Response(json.dumps(calls))
        if request["PATH_INFO"] == "/harness/announce":
            self.listener = request["QUERY_STRING"]
            return Response()
        target, _, operation = request.get("HTTP_X_AMZ_TARGET", "").partition(".")
        service = {"AWSGlue": "glue", "AmazonSQS": "sqs"}.get(target)
        if service and "delta-bridge" in request.get("HTTP_USER_AGENT", ""):
            if action_of(service, operation) not in self.allowed:
                return error("AccessDeniedException", f"`policy` does not allow {operation}.")
        elif service:
            self.calls.add(f"{service}:{operation}")
            if port := self.listener:
                urllib.request.urlopen(f"http://127.0.0.1:{port}/{operation}").close()
        if service == "glue":
            body = request["wsgi.input"].read(int(request["CONTENT_LENGTH"]))
            request["wsgi.input"] = io.BytesIO(body)
            if fault := next(violations(json.loads(body), input_shape(operation)), None):
                return error("ValidationException", fault)
        return None


@cache
def input_shape(operation):
    return GLUE.operation_model(operation).input_shape


def error(code, message):
    return Response(json.dumps({"__type": code, "Message": message}), 400)


def with_same_version(self, original=GlueResponse.update_table):
    table = self.glue_backend.get_table(self._get_param("DatabaseName"), self._get_param("TableInput")["Name"])
    if self._get_param("VersionId") not in (None, table.as_dict()["VersionId"]):
        raise JsonRESTError("ConcurrentModificationException", "Update table failed due to concurrent modifications.")
    return original(self)


def with_unprocessed_keys(self, original=GlueResponse.batch_get_partition):
    reply = original(self)
    reply.result["UnprocessedKeys"] = []  # Trino crashes without it.
    return reply


def with_any_length(kind, value, original=glue_filters._cast):
    return original(kind.partition("(")[0], value)


def no_statistics(self):
    return json.dumps({"ColumnStatisticsList": [], "Errors": []})


if __name__ == "__main__":
    glue_filters._cast = with_any_length
    GlueResponse.update_table = with_same_version
    GlueResponse.batch_get_partition = with_unprocessed_keys
    GlueResponse.get_column_statistics_for_table = GlueResponse.get_column_statistics_for_partition = no_statistics
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    gc.set_threshold(50_000)
    dispatcher = DomainDispatcherApplication(create_backend_app)
    # For each request, moto would list its own package on disk, twice.
    dispatcher.get_backend_for_host = cache(dispatcher.get_backend_for_host)
    serve(Strict(dispatcher), int(sys.argv[1]))
