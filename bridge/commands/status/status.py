"""This module defines a table's status, and fills in the part that costs just a state and a listing."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from msgspec import Struct

from bridge.catalogs.catalog import CatalogTable
from bridge.config.options import Options
from bridge.datafiles.copy.names import list_copies
from bridge.delta.history import describe_commits
from bridge.delta.log_segment import LogListing
from bridge.errors import BridgeError, LogError, Notice, Refused
from bridge.formats.registry import FORMATS
from bridge.publication.publication import Publication
from bridge.publication.state import PublishedVersion

Condition = Literal["current", "behind", "refused", "failed", "broken", "orphan"]
WORST_FIRST: tuple[Condition, ...] = ("broken", "failed", "refused", "orphan", "behind", "current")


class Health(Struct, frozen=True, kw_only=True):
    """Gives a name's state, and why it is not current."""

    state: Condition = "current"
    cause: str | None = None
    code: str | None = None
    failed_at: float | None = None
    """Says when a sync met the error, if it comes from the state's record and was not met just now."""

    @classmethod
    def of_error(cls, error: BridgeError, *, is_damage: bool = False) -> "Health":
        state: Condition = "refused" if isinstance(error, Refused) else "failed"
        if is_damage or error.code == "foreign_commit":
            state = "broken"
        return cls(state=state, cause=f"{error.cause} {error.remedy}".strip(), code=error.code)


def worst(findings: Iterable[Health]) -> Health:
    """Return the worst finding, or the first of several that are equally bad."""
    return min(findings, key=lambda finding: WORST_FIRST.index(finding.state), default=Health())


class Copies(Struct, frozen=True, kw_only=True):
    count: int = 0
    size: int = 0
    unused_since: float | None = None
    """The oldest copy that is not published fell out of use at this time. It may hold rows that have been deleted."""

    @property
    def unused_seconds(self) -> float:
        return round(max(time.time() - self.unused_since, 0.0), 3) if self.unused_since else 0.0


def count_copies(publication: Publication, published: PublishedVersion | None) -> Copies:
    """Count the table's copies. That costs a listing, unless the table has never had any."""
    if published is None or not (published.options.get("rewrite") or published.retired):
        return Copies()
    sizes = list_copies(publication.output, FORMATS[publication.options.format].copies_folder)
    since = [since for key, since in published.retired.items() if key in sizes]
    return Copies(count=len(sizes), size=sum(sizes.values()), unused_since=min(since, default=None))


@dataclass(frozen=True, kw_only=True)
class Status:
    """A status says how one table stands. A field that is not known is None."""

    table: str
    name: str | None = None
    format: str | None = None
    state: Condition
    cause: str | None = None
    """This says why the table is not current."""
    code: str | None = None
    """This is the code of the refusal or the failure."""
    failed_at: float | None = None
    """A sync met that error at this time, in seconds since 1970, and left it in the state."""
    version: int | None = None
    """This is the table's latest version."""
    published: int | None = None
    pinned: bool = False
    lag_commits: int | None = None
    lag_seconds: float | None = None
    """The oldest commit that is not published has this age."""
    files: int | None = None
    partitions: int | None = None
    catalog_version: int | None = None
    metadata_location: str | None = None
    copies: int = 0
    copy_bytes: int = 0
    unused_copy_seconds: float = 0.0
    """The oldest unused copy, which may hold deleted rows, has been out of use for this long."""
    retired_format: str | None = None
    """The output still holds the files of this format, which `--switch-format` retired."""
    retired_bytes: int = 0
    warnings: tuple[str, ...] = ()
    warning_codes: tuple[str, ...] = ()

    @classmethod
    def of(cls, options: Options, state: Condition, cause: str | None = None) -> "Status":
        name = str(options.name) if options.name else None
        return cls(table=str(options.table), name=name, format=options.target[1], state=state, cause=cause)

    def with_catalog_table(self, recorded: CatalogTable | None) -> "Status":
        return replace(self, catalog_version=recorded.version if recorded else None)

    @property
    def health(self) -> Health:
        return Health(state=self.state, cause=self.cause, code=self.code, failed_at=self.failed_at)

    def with_health(self, health: Health) -> "Status":
        return replace(self, state=health.state, cause=health.cause, code=health.code, failed_at=health.failed_at)

    def with_error(self, error: BridgeError) -> "Status":
        return self.with_health(Health.of_error(error))

    def warned(self, warnings: Sequence[Notice]) -> "Status":
        texts = tuple(warning.text for warning in warnings)
        codes = tuple(warning.code for warning in warnings)
        return replace(self, warnings=self.warnings + texts, warning_codes=self.warning_codes + codes)


def describe_published(
    publication: Publication, published: PublishedVersion | None, listing: LogListing, wanted: int | None = None
) -> Status:
    """Return the status of the published version, with the state "current".

    `listing` starts at the published version or before. `wanted` is the version that the table is to be pinned to.
    """
    status = replace(Status.of(publication.options, "current"), version=listing.latest)
    if published is None:
        return status
    format = FORMATS[publication.options.format]
    copies = count_copies(publication, published)
    counts = format.count_files(published)
    pinned = publication.options.pinned or published.pinned
    if not pinned:
        target = listing.latest
    elif wanted is not None:
        target = wanted
    else:
        target = published.version
    lag = max(target - published.version, 0)
    return replace(
        status,
        published=published.version,
        pinned=pinned,
        lag_commits=lag,
        lag_seconds=_age_of_next_commit(publication, listing, published) if lag else 0.0,
        files=counts.total,
        partitions=None if counts.by_partition is None else len(counts.by_partition.keys() - {""}),
        metadata_location=format.metadata_location(publication.with_defaults(published.options), published),
        copies=copies.count,
        copy_bytes=copies.size,
        unused_copy_seconds=copies.unused_seconds,
    )


def _age_of_next_commit(publication: Publication, listing: LogListing, published: PublishedVersion) -> float:
    later = sorted(version for version in listing.commits if version > published.version)
    if not later:
        return 0.0
    try:
        committed = next(iter(describe_commits(publication.log, listing, later[:1]))).time.timestamp()
    except LogError:
        committed = listing.commits[later[0]].modified
    return round(max(time.time() - committed, 0.0), 3)
