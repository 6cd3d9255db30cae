"""Plan an incremental run, which costs only what the new commits changed."""

from bisect import bisect_left
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from bridge.datafiles.copy.names import Origin, copy_key
from bridge.delta.actions import DataFile
from bridge.delta.update import Changes, NeedsSnapshot
from bridge.formats.format import Plan
from bridge.formats.iceberg.arrangement import MOST_OVERLAP, drafts_of_entries, drafts_of_files, merge_small, overlap
from bridge.formats.iceberg.commit import hint_steps, snapshot_steps, trimming_steps
from bridge.formats.iceberg.derived_files import DerivedFiles
from bridge.formats.iceberg.entries import urls_of
from bridge.formats.iceberg.layout import COPIES, VERSION_HINT, delete_file_key, metadata_file, number_of_metadata_file
from bridge.formats.iceberg.manifest_list import read_manifest_list
from bridge.formats.iceberg.manifests import DamagedMetadata, Draft, ManifestPair
from bridge.formats.iceberg.metadata import FINGERPRINT, ForeignMetadata, Metadata, read_metadata
from bridge.formats.iceberg.revision import Revision
from bridge.formats.iceberg.table import IcebergTable
from bridge.publication.publication import Publication
from bridge.publication.state import PublishedVersion, retire


class _Search(Struct, frozen=True, kw_only=True):
    """Describes a search for the entry of a file that the commits remove or replace."""

    file: DataFile
    is_removed: bool
    """If this is false, the file was added, and takes the place of any earlier file with its path."""
    is_copy: bool
    start: str
    """Gives the entry's URL. For a copy, it gives the URL up to the hash of the deletion vector."""


def plan_incremental(publication: Publication, changes: Changes, before: PublishedVersion) -> Plan:
    try:
        return _plan(publication, changes, before)
    except (DamagedMetadata, ForeignMetadata) as damage:
        raise NeedsSnapshot(damage.args[0]) from None


def _plan(publication: Publication, changes: Changes, before: PublishedVersion) -> Plan:
    store = publication.output
    previous = _read_base(publication, before)
    hint = store.read(VERSION_HINT)
    if hint is None or hint.data != str(previous.number).encode():
        raise DamagedMetadata("version-hint.text was changed or deleted by someone else")
    if changes.configuration.id != changes.base_configuration.id:
        raise NeedsSnapshot("the table was replaced")
    if previous.is_from_an_earlier_release:
        raise NeedsSnapshot("an earlier release published this table, and checked less")
    if before.pinned:
        raise NeedsSnapshot("a past version was published, and the tags of later versions must be checked")
    table = IcebergTable(publication, changes, previous)
    revision = Revision(table, previous)
    checks_every_footer = table.readers.needs_every_footer or publication.opens_every_footer
    if not revision.can_keep_manifests or (revision.is_redefined() and checks_every_footer):
        raise NeedsSnapshot("the partitioning, the column mapping or a column's type changed")
    pairs = read_manifest_list(store, previous.snapshot)
    if overlap(pairs) > MOST_OVERLAP:
        raise NeedsSnapshot("the manifests are due to be sorted anew")

    added = list(changes.files())
    served = table.checks.run(lambda: (table.resolver.resolve(added), len(added)))
    derived_files = DerivedFiles(table, served, {})
    untouched, thinned, dropped_urls = _take_out(table, changes, pairs)
    kept, merged = merge_small(untouched, table.read_entries)
    drafts = [*thinned, *merged, *drafts_of_files(served, derived_files)]

    number = previous.number + 1
    operation = "append"
    if dropped_urls:  # A reader of changes skips a `replace`, and would else take every compacted row for new.
        operation = "overwrite" if changes.replay.changes_rows else "replace"
    steps = (
        *derived_files.steps(),
        *snapshot_steps(
            table,
            revision,
            previous,
            number,
            kept=kept,
            drafts=drafts,
            operation=operation,
            reuses_files=derived_files.reuses_files,
        ),
        *hint_steps(store, hint, number),
        *trimming_steps(store, number, before),
    )
    output_url = table.resolver.url_of_copy("")
    dropped_copies = {url.removeprefix(output_url) for url in dropped_urls if url.startswith(output_url + COPIES)}
    files = sum(pair.data.files for pair in kept) + sum(draft.files for draft in drafts)
    published = publication.record(
        changes,
        before,
        format_state={"metadata_file": metadata_file(number), "files": files},
        retired=retire(before.retired, {*before.retired, *dropped_copies} - derived_files.copies),
        has_misread_files=before.has_misread_files or table.resolver.found_misread_files,
    )
    warnings = (*table.warnings(), *revision.warnings())
    return Plan(publication=publication, update=changes, steps=steps, published=published, warnings=warnings)


def _read_base(publication: Publication, before: PublishedVersion) -> Metadata:
    name = before.format_state["metadata_file"]
    metadata = read_metadata(publication.output, number_of_metadata_file(name) or 0)
    if metadata is None or metadata.snapshot["summary"][FINGERPRINT] != before.position.fingerprint:
        raise DamagedMetadata(f"{name} was changed or deleted by someone else")
    return metadata


def _take_out(
    table: IcebergTable, changes: Changes, pairs: Sequence[ManifestPair]
) -> tuple[list[ManifestPair], list[Draft], list[str]]:
    """Return the pairs that lose no entry, drafts of what is left of the other pairs, and the URLs that go."""
    searches = _searches_by_pair(table, changes, pairs)
    untouched = [pair for position, pair in enumerate(pairs) if position not in searches]
    drafts, dropped_urls, found = [], [], set()
    for position, entries in zip(searches, table.read_entries([pairs[position] for position in searches]), strict=True):
        urls = urls_of(entries).chunk(0)
        rows = set()
        for search in searches[position]:
            row = bisect_left(urls, search.start.encode(), key=lambda url: url.as_py())
            if row < len(urls) and _is_entry_of(search, entries["data"][row].as_py(), entries["deletes"][row].as_py()):
                rows.add(row)
                found.add(search.file.identity)
        if rows:
            dropped_urls += [urls[row].as_py().decode() for row in rows]
            everything = pa.arange(0, len(urls))
            left = everything.filter(pc.invert(pc.is_in(everything, pa.array(rows))))
            drafts += drafts_of_entries(entries, left, [pairs[position]])
        else:
            untouched.append(pairs[position])
    for identity, file in changes.replay.removed.items():
        if identity not in found:
            raise NeedsSnapshot(f"the removed file {file.path!r} could not be found")
    return untouched, drafts, dropped_urls


def _searches_by_pair(table: IcebergTable, changes: Changes, pairs: Sequence[ManifestPair]) -> dict[int, list[_Search]]:
    files = [(file, True) for file in changes.replay.removed.values()]
    files += [(file, False) for file in changes.possibly_replaced()]
    searches = []
    for file, is_removed in files:
        searches.append(_Search(file=file, is_removed=is_removed, is_copy=False, start=table.resolver.url_of(file)))
        if table.publication.options.rewrite:
            start = table.resolver.url_of_copy(copy_key("", "", file, "", COPIES).rsplit("-", 2)[0])
            searches.append(_Search(file=file, is_removed=is_removed, is_copy=True, start=start))
    searches.sort(key=lambda search: search.start)

    starts = [search.start for search in searches]
    candidates: list[list[int]] = [[] for _ in searches]
    for position, pair in enumerate(pairs):
        first = bisect_left(starts, pair.first)
        if first and pair.first.startswith(starts[first - 1]):
            first -= 1
        for index in range(first, bisect_left(starts, pair.last + "\0")):
            candidates[index].append(position)
    by_pair: dict[int, list[_Search]] = {}
    for search, positions in zip(searches, candidates, strict=True):
        if search.is_removed or changes.is_worth_a_search(search.file, len(positions)):
            for position in positions:
                by_pair.setdefault(position, []).append(search)
    return by_pair


def _is_entry_of(search: _Search, data: dict[str, bytes], deletes: dict[str, bytes] | None) -> bool:
    """Tell whether an entry is the one searched for. A `remove` must match the deletion vector too."""
    url, file = data["url"].decode(), search.file
    if search.is_copy:
        return url.startswith(search.start) and (not search.is_removed or Origin.of_copy(url) == Origin.of_file(file))
    if url != search.start:
        return False
    if not search.is_removed:
        return True
    return deletes["url"].decode().endswith(delete_file_key(url, file)) if deletes else not file.deleted_rows
