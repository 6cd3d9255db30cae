"""Wake the watcher from an SQS queue of S3 events."""

import math
import queue
import re
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from bridge.commands.result import Attempt
from bridge.errors import BridgeError
from bridge.storage.aws import aws_client, aws_errors, aws_settings
from bridge.watcher.events import outputs_in
from bridge.watcher.watcher import Watcher

_RETRY_AFTER = 5.0
_BATCH = 10
"""SQS takes at most so many messages in one call."""
_DELETERS = 2
_FILL_A_BATCH_WITHIN = 0.2
_BACKLOG_AFTER = 2.0
"""The queue has a backlog once its replies have been full for so many seconds."""
_POLL_EVERY = 5.0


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
        self._handled: queue.SimpleQueue[str] = queue.SimpleQueue()
        """This holds the receipts of the messages to delete. A table's thread must not wait for the queue."""
        self._full_since = math.inf
        self._last_poll = -math.inf

    @property
    def _client(self) -> Any:
        return aws_client("sqs", self._settings)

    def start(self) -> None:
        for work in (self._read, self._keep_hidden, *[self._delete] * _DELETERS):
            threading.Thread(target=work, daemon=True).start()

    def _keep_hidden(self) -> None:
        """Keep the pending messages hidden, or a long sync would send its own message to the dead-letter queue."""
        while not self._watcher.stopping:
            time.sleep(min(self._visibility / 6, 1))
            cutoff = time.monotonic() - self._visibility / 3
            due = [receipt for receipt, hidden_at in self._pending.copy().items() if hidden_at <= cutoff]
            for start in range(0, len(due), _BATCH):
                if receipts := [receipt for receipt in due[start : start + _BATCH] if receipt in self._pending]:
                    self._hide(receipts)

    def _hide(self, receipts: Sequence[str]) -> None:
        operation = self._client.change_message_visibility_batch
        errors = self._in_a_batch(operation, "keep a message hidden", receipts, VisibilityTimeout=self._visibility)
        with self._mutex:
            for receipt in filter(self._pending.__contains__, receipts):
                self._pending[receipt] = time.monotonic()
                if receipt in errors:  # The queue will deliver it again.
                    del self._pending[receipt]
                    self._complain(errors[receipt])

    def _read(self) -> None:
        while not self._watcher.stopping:
            try:
                with aws_errors(BridgeError, "read the queue"):
                    reply = self._client.receive_message(
                        QueueUrl=self._url, MaxNumberOfMessages=_BATCH, WaitTimeSeconds=20
                    )
            except BridgeError as error:
                self._complain(error)
                time.sleep(_RETRY_AFTER)
                continue
            messages = reply.get("Messages", ())
            for message in messages:
                try:
                    self._handle(message)
                except Exception as error:
                    self._complain(error)
            self._poll_during_a_backlog(is_full=len(messages) > _BATCH // 2)

    def _poll_during_a_backlog(self, *, is_full: bool) -> None:
        """A new commit's event may wait behind a day of older ones. So during a backlog, look at every table."""
        now = time.monotonic()
        self._full_since = min(self._full_since, now) if is_full else math.inf
        if now > max(self._full_since + _BACKLOG_AFTER, self._last_poll + _POLL_EVERY):
            self._last_poll = now
            for table in self._watcher.watched.tables.values():
                table.request_sync(lambda succeeded: None)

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
                self._handled.put(receipt)

        if not outputs:
            self._handled.put(receipt)
            return
        self._pending[receipt] = time.monotonic()
        for output in outputs.values():
            self._watcher.request_sync(output, on_polled)

    def _delete(self) -> None:
        while True:
            receipts, deadline = [self._handled.get()], time.monotonic() + _FILL_A_BATCH_WITHIN
            with suppress(queue.Empty):
                while len(receipts) < _BATCH:
                    receipts.append(self._handled.get(timeout=max(deadline - time.monotonic(), 0)))
            for error in self._in_a_batch(self._client.delete_message_batch, "delete a message", receipts).values():
                self._complain(error)

    def _in_a_batch(
        self, operation: Callable[..., Any], doing: str, receipts: Sequence[str], **more: Any
    ) -> dict[str, BridgeError]:
        """Make one call for several messages, and return the error of each that failed."""
        entries = [{"Id": str(number), "ReceiptHandle": receipt, **more} for number, receipt in enumerate(receipts)]
        try:
            with aws_errors(BridgeError, doing):
                failed = operation(QueueUrl=self._url, Entries=entries).get("Failed", ())
        except BridgeError as error:
            return dict.fromkeys(receipts, error)
        return {receipts[int(one["Id"])]: BridgeError(f"Cannot {doing}: {one['Code']}.") for one in failed}

    def _complain(self, error: Exception) -> None:
        if self._complaint != str(error):
            self._complaint = str(error)
            self._report(Attempt.failure(self._url, error))
