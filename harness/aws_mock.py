"""moto, corrected where it differs from Glue. Run as a module, with a port."""

import json
import logging
import sys

from moto.core.exceptions import JsonRESTError
from moto.glue.responses import GlueResponse
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import run_simple

BATCH_LIMITS = {
    "batch_create_partition": ("PartitionInputList", 100),
    "batch_update_partition": ("Entries", 100),
    "batch_delete_partition": ("PartitionsToDelete", 25),
}


def before(operation, check):
    original = getattr(GlueResponse, operation)

    def checked(self):
        check(self)
        return original(self)

    setattr(GlueResponse, operation, checked)


def within(field, limit):
    def check(self):
        if len(self._get_param(field)) > limit:
            raise JsonRESTError("ValidationException", f"{field} holds more than {limit} items")

    return check


def same_version(self):
    table = self.glue_backend.get_table(self._get_param("DatabaseName"), self._get_param("TableInput")["Name"])
    if self._get_param("VersionId") not in (None, table.as_dict()["VersionId"]):
        raise JsonRESTError("ConcurrentModificationException", "Update table failed due to concurrent modifications.")


def with_unprocessed_keys(self, original=GlueResponse.batch_get_partition):
    reply = original(self)
    reply.result["UnprocessedKeys"] = []  # Trino crashes without it.
    return reply


def no_statistics(self):
    return json.dumps({"ColumnStatisticsList": [], "Errors": []})


if __name__ == "__main__":
    for name, (field, limit) in BATCH_LIMITS.items():
        before(name, within(field, limit))
    before("update_table", same_version)
    GlueResponse.batch_get_partition = with_unprocessed_keys
    GlueResponse.get_column_statistics_for_table = GlueResponse.get_column_statistics_for_partition = no_statistics
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    run_simple("127.0.0.1", int(sys.argv[1]), DomainDispatcherApplication(create_backend_app), threaded=True)
