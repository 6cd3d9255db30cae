"""Let time pass without waiting for it."""

import time

from msgspec.structs import replace

from bridge.storage.local import LocalStore
from harness.life.delta_table import OUR_FOLDERS

# A file's time comes from a clock that ticks at least this often.
_TICK = 0.011
_real_time = time.time


class Clock:
    """A clock moves `time.time` forward, and with it the times of the files that Delta Bridge writes afterwards.

    A file's time is shifted when the store reports it, and not on the disk. So a file is young even to the command
    that has just written it, as `gc` needs, and its tag does not change.
    """

    def __init__(self, patch):
        self._jumps = []
        real_stat = LocalStore.stat

        def stat(store, key):
            info = real_stat(store, key)
            if info and self._jumps and key.startswith(OUR_FOLDERS):
                return replace(info, modified=self._shifted(info.modified))
            return info

        patch.setattr(LocalStore, "stat", stat)
        patch.setattr(time, "time", self.now)

    def now(self):
        return self._shifted(_real_time())

    def advance(self, seconds):
        self._jumps.append((_real_time(), seconds))
        time.sleep(_TICK)

    def _shifted(self, moment):
        return moment + sum(seconds for jumped_at, seconds in self._jumps if jumped_at < moment)
