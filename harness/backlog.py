"""A stand-in for an SQS queue with a long backlog. moto's own slows down with the square of its length."""

import hashlib
import json
import threading
import time
from collections import Counter, deque

from harness.proxy import Reply


class Backlog:
    """This is an `intercept` for the proxy. It answers in 20 ms, and gives the oldest messages first."""

    def __init__(self):
        self.waiting, self.calls, self.deleted = deque(), Counter(), 0
        self._mutex = threading.Lock()

    def send(self, table, version=0, times=1):
        bucket, _, path = table.uri.removeprefix("s3://").partition("/")
        place = {"bucket": {"name": bucket}, "object": {"key": f"{path}/_delta_log/{version:020}.json"}}
        self.waiting += [json.dumps({"Records": [{"eventName": "ObjectCreated:Put", "s3": place}]})] * times

    def __call__(self, request, forward):
        if not request.operation:
            return forward()
        time.sleep(0.02)
        with self._mutex:
            self.calls[request.operation] += 1
            reply = {"Attributes": {"VisibilityTimeout": "30"}}
            if request.operation == "ReceiveMessage":
                reply = {"Messages": [self._take() for _ in range(min(10, len(self.waiting)))]}
            elif request.operation == "DeleteMessageBatch":
                self.deleted += len(request.json()["Entries"])
        return Reply(200, json.dumps(reply).encode())

    def _take(self):
        body, handle = self.waiting.popleft(), f"{len(self.waiting)}-{time.monotonic()}"
        digest = hashlib.md5(body.encode()).hexdigest()
        return {"MessageId": handle, "ReceiptHandle": handle, "Body": body, "MD5OfBody": digest}
