"""Spare a refused table the runs that could only refuse it again. Each of them may be a full run."""

from bridge.commands.context import open_context
from bridge.config.options import Options
from bridge.errors import BridgeError, Refused

_ABOUT_THE_TABLE = (
    "catalog_managed", "column_mapping", "engine_limit", "needs_rewrite", "partition_value", "past_limit",
    "unknown_protocol", "unreachable_scheme", "unreadable_path", "unsupported_column", "unsupported_view",
)  # fmt: skip
"""These refusals follow from the log and the options alone, since Delta never changes a data file."""


class StandingRefusal:
    """Holds one name's last refusal, which stands for as long as the log and the state are as they were before it."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._refusal: Refused | None = None
        self._seen: object = None
        self._latest = 0

    def raise_if_it_stands(self) -> None:
        """Call this before a sync. It costs a request for the state and one for the log, and none with no refusal."""
        refusal = self._refusal
        if refusal is None:
            return
        with open_context(self._options, trusts_state=True) as context:
            listing = context.publication.log.listing(self._latest)
        before, self._seen = self._seen, (context.state.tag, listing.latest, listing.commits.get(listing.latest))
        self._latest = max(listing.latest, 0)
        if self._seen == before and listing.latest >= 0:
            raise Refused(refusal.cause, refusal.remedy, code=refusal.code)

    def note(self, error: BridgeError | None) -> None:
        """Record how a sync ended."""
        if isinstance(error, Refused) and error.code in _ABOUT_THE_TABLE:
            self._refusal = Refused(error.cause, error.remedy, code=error.code)  # A traceback would hold the snapshot.
        else:
            self._refusal = self._seen = None
