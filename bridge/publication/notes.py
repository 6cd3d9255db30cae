"""Define what a state notes beside the published version: what went wrong, and what may still read its files."""

import time
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

_MOST_ERRORS = 16
_MOST_PERIODS = 100
_SHORTEST_PERIOD = 60.0
"""A name that was behind for fewer seconds than this is not worth a note. Every second name of an output would be."""
_PERIODS_KEPT_FOR = 7 * 86400.0

NameKey = tuple[str, str]
"""A key identifies a name, by its catalog's address and its DB.TABLE."""


class StoredError(Struct, frozen=True, kw_only=True):
    """Records why the last sync failed or was refused."""

    code: str
    cause: str
    time: float
    is_refusal: bool
    name: NameKey | None = None
    """Gives the name that the error is about, unless it is about the whole output."""
    needs_full_run: bool = False
    """The refusal came from a full run, and an incremental run would overlook its cause."""
    needs_every_footer: bool = False


class UnsettledName(Struct, frozen=True, kw_only=True):
    """Records that a run began to update a name and did not finish. Its catalog table may or may not have changed."""

    key: NameKey
    since: float


class Retirement(Struct, frozen=True, kw_only=True):
    """Records when `--switch-format` took the last name from a format, and what the format then held."""

    since: float
    files: int
    size: int


class Notes(Struct, frozen=True, kw_only=True):
    errors: tuple[StoredError, ...] = ()
    is_torn: bool = False
    """A run stopped when it had changed some manifests, so queries see a mix of two versions."""
    unsettled: tuple[UnsettledName, ...] = ()
    has_lost_names: bool = False
    """An earlier state was lost or damaged, so a catalog may have names for this output that we do not know."""
    late_periods: tuple[tuple[float, float], ...] = ()
    """In each of these periods, from and until, some name went on serving the version of the period's start."""
    retirement: Retirement | None = None
    has_outlived_other_format: bool = False
    """A purge that gave no format took the other one. If it is run again, it must not take this one."""
    is_only_served: bool = False
    """Only `serve` has wanted this format, with none given. Other runs choose their format as if it were not there."""

    def errors_of(self, names: Sequence[NameKey]) -> list[StoredError]:
        """Return the errors about the whole output, or about one of these names."""
        return [error for error in self.errors if error.name is None or error.name in names]

    def with_error(self, error: StoredError) -> "Notes":
        others = [earlier for earlier in self.errors if earlier.name != error.name]
        return replace(self, errors=(error, *others)[:_MOST_ERRORS])

    def is_unsettled(self, name: NameKey | None) -> bool:
        return any(unsettled.key == name for unsettled in self.unsettled)

    def before_a_run(self, name: NameKey | None) -> "Notes":
        """Return what must be on record before a run publishes, in case it does not finish."""
        unsettled = self.unsettled
        if name and not self.is_unsettled(name):
            unsettled = (*unsettled, UnsettledName(key=name, since=time.time()))
        return replace(self, unsettled=unsettled, retirement=None)

    def after_a_loss(self) -> "Notes":
        """Return the notes of an output whose state was lost. Until now, some name may have served any version."""
        return replace(self, has_lost_names=True, late_periods=((0.0, time.time()),))

    def after_a_sync(self) -> "Notes":
        """Return the notes once the output is exact. An error about another name stays until that name is synced."""
        others = [error for error in self.errors if error.name]
        errors = tuple(replace(error, needs_full_run=False, needs_every_footer=False) for error in others)
        return replace(self, errors=errors, is_torn=False, retirement=None)

    def with_settled(self, name: NameKey, behind_since: float | None, retention: float) -> "Notes":
        """Return the notes once a name has caught up or is gone. `behind_since` is when it fell behind, if it did."""
        now = time.time()
        starts = [earlier.since for earlier in self.unsettled if earlier.key == name]
        start = min([*starts, now if behind_since is None else behind_since])
        periods = list(self.late_periods)
        if now - start > _SHORTEST_PERIOD:
            periods = [period for period in periods if now - period[1] < max(retention, _PERIODS_KEPT_FOR)]
            periods.append((start, now))
        if len(periods) > _MOST_PERIODS:
            periods[:2] = [(min(periods[0][0], periods[1][0]), periods[1][1])]
        return replace(
            self,
            errors=tuple(error for error in self.errors if error.name != name),
            unsettled=tuple(earlier for earlier in self.unsettled if earlier.key != name),
            late_periods=tuple(periods),
        )
