"""Wake the watcher from an SQS queue of S3 events."""

import re
import threading
import time
from collections.abc import Callable
from typing import Any

from bridge.commands.result import Attempt
from bridge.errors import BridgeError
from bridge.storage.aws import aws_client, aws_errors, aws_settings
from bridge.watcher.events import outputs_in
from bridge.watcher.watcher import Watcher

_RETRY_AFTER = 5.0


class QueueReader:
    """This reader keeps a message hidden until every table that it names is synced, and then deletes it.

    If a sync fails, the queue delivers the message again.
    """

    def __init__(self, url: str, watcher: Watcher, report: Callable[[Attempt], None]) -> None:
        self._url = url.rstrip("/")
        self._watcher = watcher
        self._report = report
        self._complaint = ""
        self._mutex = threading.Lock()
        region = re.search(r"//sqs\.([a-z0-9-]+)\.amazonaws\.", url)
        self._settings = aws_settings({"region": region[1] if region else None})
        with aws_errors(BridgeError, f"read the queue {url}"):
            reply = self._client.get_queue_attributes(QueueUrl=self._url, AttributeNames=["VisibilityTimeout"])
        self._visibility = max(int(reply["Attributes"]["VisibilityTimeout"]), 1)
        self._pending: dict[str, float] = {}
        """This holds the time when each pending message was last hidden, by its receipt."""

    @property
    def _client(self) -> Any:
        return aws_client("sqs", self._settings)

    def start(self) -> None:
        for work in (self._read, self._keep_hidden):
            threading.Thread(target=work, daemon=True).start()

    def _keep_hidden(self) -> None:
        """Keep the pending messages hidden, or a long sync would send its own message to the dead-letter queue."""
        while not self._watcher.stopping:
            time.sleep(min(self._visibility / 6, 1))
            for receipt, hidden_at in self._pending.copy().items():
                if time.monotonic() < hidden_at + self._visibility / 3:
                    continue
                try:
                    with aws_errors(BridgeError, "keep a message hidden"):
                        self._client.change_message_visibility(
                            QueueUrl=self._url, ReceiptHandle=receipt, VisibilityTimeout=self._visibility
                        )
                except BridgeError as error:
                    if self._pending.pop(receipt, None):
                        self._complain(error)
                with self._mutex:
                    if receipt in self._pending:
                        self._pending[receipt] = time.monotonic()

    def _read(self) -> None:
        while not self._watcher.stopping:
            try:
                with aws_errors(BridgeError, "read the queue"):
                    reply = self._client.receive_message(QueueUrl=self._url, MaxNumberOfMessages=10, WaitTimeSeconds=20)
            except BridgeError as error:
                self._complain(error)
                time.sleep(_RETRY_AFTER)
                continue
            for message in reply.get("Messages", ()):
                try:
                    self._handle(message)
                except Exception as error:
                    self._complain(error)

    def _handle(self, message: Any) -> None:
        outputs = outputs_in(message["Body"], self._watcher.watched.config)
        receipt = message["ReceiptHandle"]
        outcomes = []

        def on_polled(succeeded: bool) -> None:
            with self._mutex:
                outcomes.append(succeeded)
                if len(outcomes) < len(outputs):
                    return
                self._pending.pop(receipt, None)
            if all(outcomes):
                self._delete(message)

        if not outputs:
            self._delete(message)
            return
        self._pending[receipt] = time.monotonic()
        for output in outputs.values():
            self._watcher.request_sync(output, on_polled)

    def _delete(self, message: Any) -> None:
        try:
            with aws_errors(BridgeError, "delete a message"):
                self._client.delete_message(QueueUrl=self._url, ReceiptHandle=message["ReceiptHandle"])
        except BridgeError as error:
            self._complain(error)

    def _complain(self, error: Exception) -> None:
        if self._complaint != str(error):
            self._complaint = str(error)
            self._report(Attempt.failure(self._url, error))
