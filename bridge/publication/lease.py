"""Let only one run at a time write to an output."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from msgspec.structs import replace

from bridge.errors import StorageError
from bridge.publication.state import PublishedVersion, State
from bridge.publication.state_file import StateFile
from bridge.storage.store import Conflict
from bridge.threads import waiting_for

logger = logging.getLogger(__name__)

TERM = 20.0
"""A lease holds for this many seconds unless it is renewed."""


class Lease:
    """Gives the right to write to an output.

    1. While the lease is held the state says dirty, so the successor of a run that dies makes a full run.
    2. Every write of the state is conditional, so a holder that was replaced cannot record anything.
    3. Where the store has an OS lock, that lock decides who holds the lease. Elsewhere the lease is renewed in the
       background, and passes to the next run once it has gone `TERM` without a renewal.
    """

    def __init__(self, file: StateFile, os_locked: bool) -> None:
        self._file = file
        self._os_locked = os_locked
        self._name = f"{os.uname().nodename}:{os.getpid()}:{os.urandom(4).hex()}"
        self._mutex = threading.RLock()
        self._ended = threading.Event()
        self._renewed = 0.0
        self._has_written = False
        self._held = State()
        self.found = State()
        """Keeps the state as it was when we took the lease."""

    def guard(self) -> None:
        """Raise Conflict if the lease has passed to someone else. Call this before each write."""
        self._has_written = True
        self._renew(after=TERM / 2)

    def amend(self, published: PublishedVersion) -> None:
        """Record something now that must be known even if the run then fails."""
        with self._mutex:
            self.found = replace(self.found, published=published)
            self._write(replace(self._held, published=published))

    def commit(self, published: PublishedVersion) -> None:
        """Record that the output is now exactly this, and let go."""
        self._end(replace(self.found, published=published, dirty=False))

    def release(self, published: PublishedVersion | None) -> None:
        """Record a version and let go, leaving a clean output clean and a dirty output dirty."""
        state = replace(self.found, published=published)
        if self._held.holder == self._name or state != self.found:
            self._end(state)
        self._ended.set()

    def erase(self) -> None:
        """Delete the state, and so let go."""
        self.guard()
        with self._mutex:
            self._file.store.delete([self._file.layout.key])
            self._ended.set()

    def _acquire(self, seen: State, mark_dirty: bool) -> None:
        state = self._file.read(seen) if self._os_locked else seen
        if self._os_locked and not mark_dirty:
            self.found = self._held = state
            return
        waiting_since = time.monotonic()
        while state.holder != self._name:  # If we are the holder, our write took effect although its reply was lost.
            if self._is_free(state, waiting_since):
                self.found = state
                self._renewed = time.monotonic()
                with suppress(Conflict):
                    state = self._file.write(self._claimed(state))
                    break
            logger.debug("Waiting for the lease of %s, held by %s", self._file.location, state.holder or "another run")
            time.sleep(min(0.05 + (time.monotonic() - waiting_since) / 4, TERM / 20))
            previous, state = state, self._file.read(state)
            if state.serial != previous.serial:
                waiting_since = time.monotonic()
        self._held = state
        logger.debug("Took the lease of %s", self._file.location)

    def _is_free(self, state: State, unchanged_since: float) -> bool:
        if self._os_locked or not state.holder:  # Under an OS lock, any other holder is dead.
            return True
        # The second test uses only our own clock, in case the holder's clock is wrong.
        return time.time() > state.expires or time.monotonic() > unchanged_since + TERM

    def _claimed(self, state: State) -> State:
        return replace(state, dirty=True, holder=self._name, expires=time.time() + TERM)

    def _renew(self, after: float) -> None:
        if self._os_locked or time.monotonic() <= self._renewed + after:
            return
        with self._mutex:
            now = time.monotonic()
            if not self._ended.is_set() and now > self._renewed + after:  # Another thread may have done it.
                self._write(self._claimed(self._held))
                self._renewed = now

    def _keep_alive(self) -> None:
        while not self._ended.wait(TERM / 4):
            with suppress(StorageError):  # `guard` meets the same error, on the thread that can act on it.
                self._renew(after=0)

    def _end(self, state: State) -> None:
        with self._mutex:
            self._write(replace(state, holder="", expires=0.0))
            self._ended.set()

    def _write(self, state: State) -> None:
        try:
            self._held = self._file.write(replace(state, tag=self._held.tag))
        except Conflict:
            current = self._file.read()
            if current.holder != self._name:
                raise
            # An earlier write of ours took effect, though its reply was lost.
            self._held = self._file.write(replace(state, tag=current.tag))

    def _abandon(self) -> None:
        try:
            if not self._ended.is_set() and self._held.holder == self._name:
                self._end(replace(self.found, dirty=self.found.dirty or self._has_written))
        except Conflict:
            if self._has_written:  # We may have written over our successor's work, so the caller must repair it.
                raise
        except StorageError:
            pass  # The lease runs out by itself, and the error that brought us here says more.
        finally:
            self._ended.set()


@contextmanager
def hold(file: StateFile, seen: State, *, mark_dirty: bool = True) -> Iterator[Lease]:
    """Wait for the lease. `seen` is the state as last read, which spares a request if it still stands.

    Without `mark_dirty`, a lease on local disk is taken with no write, so it can be had when the disk is full.
    """
    with file.store.lock(file.layout.lock_key) as os_locked:
        lease = Lease(file, os_locked)
        try:
            with nullcontext() if os_locked else waiting_for(f"another run to let go of the lease in {file.location}"):
                lease._acquire(seen, mark_dirty)
            if not os_locked:
                threading.Thread(target=lease._keep_alive, daemon=True).start()
            yield lease
        finally:
            lease._abandon()
