"""The state's file. It holds the lease too, so that one conditional write guards both."""

import logging
import os
from collections.abc import Mapping

from msgspec.structs import replace

from bridge.errors import Malformed, Refused
from bridge.state.codec import NewerFormat, decode, encode
from bridge.state.state import State
from bridge.storage.store import Store

logger = logging.getLogger(__name__)


class StateFile:
    def __init__(self, store: Store, key: str, format_keys: Mapping[str, type]) -> None:
        """`format_keys` are those that its format's own part must have."""
        self._format_keys = format_keys
        self.store = store
        self.location = store.root.child(key)
        self.key = key

    def read(self, known: State | None = None) -> State:
        """An empty state if the file is absent or damaged. `known` spares the decoding if nothing has changed."""
        blob = self.store.read(self.key)
        if blob is None:
            return State()
        if known and known.serial and known.tag == blob.tag and known.serial.encode() in blob.data:
            return known
        try:
            return decode(blob.data, blob.tag, self._format_keys)
        except NewerFormat as number:
            raise Refused(
                f"{self.location} was written by a newer Delta Bridge (format {number}).",
                "Upgrade this one.",
                code="newer_state",
            ) from None
        except Malformed as error:
            logger.info("The state %s is damaged: %s", self.location, error)
            return State(tag=blob.tag)

    def write(self, state: State) -> State:
        """Replace the state that has `state.tag`, or raise Conflict."""
        state = replace(state, serial=os.urandom(8).hex())
        return replace(state, tag=self.store.write(self.key, encode(state), expect=state.tag))
