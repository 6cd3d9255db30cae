"""Let only one run at a time write to an output."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress

from msgspec.structs import replace

from bridge.errors import StorageError
from bridge.publication.notes import Notes
from bridge.publication.state import PublishedVersion, State
from bridge.publication.state_file import StateFile
from bridge.storage.store import ABSENT, Conflict
from bridge.threads import waiting_for

logger = logging.getLogger(__name__)

TERM = 20.0
"""A lease holds for this many seconds unless it is renewed."""

Intent = Callable[[Notes], Notes]
"""An intent returns the notes that must stand while a run holds the lease, and stay if the run dies."""


class Lease:
    """Gives the right to write to an output.

    1. While the lease is held the state says dirty, so the successor of a run that dies makes a full run.
    2. Every write of the state is conditional, so a holder that was replaced cannot record anything.
    3. Where the store has an OS lock, that lock decides who holds the lease. Elsewhere the lease is renewed in the
       background, and passes to the next run once it has gone `TERM` without a renewal.
    """

    def __init__(self, file: StateFile, os_locked: bool, intent: Intent) -> None:
        self._intent = intent
        self._file = file
        self._os_locked = os_locked
        self._name = f"{os.uname().nodename}:{os.getpid()}:{os.urandom(4).hex()}"
        self._mutex = threading.RLock()
        self._ended = threading.Event()
        self._renewed = 0.0
        self._has_written = False
        self._is_torn = False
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

    def note_torn(self) -> None:
        """Say that the run is about to fail, and leaves queries a mix of two versions."""
        self._is_torn = True

    def commit(self, published: PublishedVersion, notes: Notes) -> None:
        """Record that the output is now exactly this, and let go."""
        self._end(replace(self.found, published=published, notes=notes, dirty=False))

    def release(self, published: PublishedVersion | None, notes: Notes) -> None:
        """Record a version and let go, leaving a clean output clean and a dirty output dirty."""
        state = replace(self.found, published=published, notes=notes)
        if self.has_marked_dirty or state != self.found:
            self._end(state)
        self._ended.set()

    def erase(self) -> None:
        """Delete the state, and so let go."""
        self.guard()
        with self._mutex:
            self._file.store.delete([self._file.layout.key])
            self._ended.set()

    @property
    def has_marked_dirty(self) -> bool:
        return self._held.holder == self._name

    def _acquire(self, seen: State, *, has_files: bool, even_if_full: bool) -> None:
        state = self._file.read(seen) if self._os_locked else seen
        try:
            self._claim(state, has_files)
        except StorageError as error:
            if not (even_if_full and self._os_locked):
                raise
            self._held = self._file.read()
            logger.info("Going on under the lock alone. %s", error.cause)

    def _claim(self, state: State, has_files: bool) -> None:
        waiting_since = time.monotonic()
        while state.holder != self._name:  # If we are the holder, our write took effect although its reply was lost.
            if self._is_free(state, waiting_since):
                self.found = state
                if has_files and state.tag == ABSENT:
                    self.found = replace(state, notes=Notes().after_a_loss())
                self._renewed = time.monotonic()
                with suppress(Conflict):
                    state = self._file.write(self._claimed(replace(state, notes=self._intent(self.found.notes))))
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
            if not self._ended.is_set() and self.has_marked_dirty:
                notes = replace(self._held.notes, is_torn=self._is_torn or self._held.notes.is_torn)
                self._end(replace(self.found, dirty=True, notes=notes) if self._has_written else self.found)
        except Conflict:
            if self._has_written:  # We may have written over our successor's work, so the caller must repair it.
                raise
        except StorageError:
            pass  # The lease runs out by itself, and the error that brought us here says more.
        finally:
            self._ended.set()


@contextmanager
def hold(
    file: StateFile,
    seen: State,
    *,
    intent: Intent = lambda notes: notes,
    has_files: bool = False,
    even_if_full: bool = False,
) -> Iterator[Lease]:
    """Wait for the lease. `seen` is the state as last read, which spares a request if it still stands.

    If the output `has_files` of this format but no state, the new state notes that an earlier one was lost. With
    `even_if_full`, an OS lock is enough when the state cannot be written.
    """
    with file.store.lock(file.layout.lock_key) as os_locked:
        lease = Lease(file, os_locked, intent)
        try:
            with nullcontext() if os_locked else waiting_for(f"another run to let go of the lease in {file.location}"):
                lease._acquire(seen, has_files=has_files, even_if_full=even_if_full)
            if not os_locked:
                threading.Thread(target=lease._keep_alive, daemon=True).start()
            yield lease
        finally:
            lease._abandon()


@contextmanager
def hold_to_delete(file: StateFile, seen: State) -> Iterator[Lease]:
    """Hold the lease for deleting, which must work on a full disk too. A holder that loses it leaves the output dirty.

    One of its deletes may have arrived late, and taken a file that the next holder had put back in use.
    """
    try:
        with hold(file, seen, has_files=True, even_if_full=True) as lease:
            yield lease
    except Conflict:
        with hold(file, file.read(), has_files=True) as lease:
            lease.guard()
        raise


def add_note(file: StateFile, change: Callable[[State], Notes | None]) -> None:
    """Change the notes of an existing state, without waiting for the lease. A run that holds it knows better."""
    with file.store.lock(file.layout.lock_key) as os_locked, suppress(Conflict):
        state = file.read()
        is_held = not os_locked and state.holder and state.expires > time.time()
        if state.serial and not is_held and (notes := change(state)):
            file.write(replace(state, notes=notes))
