"""List a table's commits, and show which of them is published."""

from dataclasses import dataclass

from bridge.commands.context import open_context
from bridge.config.options import Options
from bridge.delta.history import Commit, describe_commits
from bridge.errors import UsageError


@dataclass(frozen=True, kw_only=True)
class HistoryEntry(Commit):
    published: bool


def history_of(options: Options, limit: int | None) -> list[HistoryEntry]:
    """Return the table's commits, newest first."""
    if limit is not None and limit < 1:
        raise UsageError("--limit must be at least 1.")
    with open_context(options.without_catalog()) as context:
        publication, published = context.publication, context.state.published
    listing = publication.log.full_listing()
    published_version = published.version if published and listing.holds(published.position) else None
    commits = describe_commits(publication.log, listing, sorted(listing.commits, reverse=True)[:limit])
    return [HistoryEntry(**vars(commit), published=commit.version == published_version) for commit in commits]
