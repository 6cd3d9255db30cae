"""Describe one table at one output: its stores, the options in force, and the URLs that engines use."""

import logging
from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from bridge.config.options import REMEMBERED_BY_OUTPUT, RETENTION_OPTIONS, SHAPING_FILES, Options
from bridge.delta.log import DeltaLog
from bridge.delta.update import Snapshot, TableUpdate
from bridge.errors import Notice, Refused, UsageError, did_you_mean
from bridge.publication.state import CHECKS, PublishedVersion
from bridge.storage.location import Location, split_url
from bridge.storage.registry import open_store
from bridge.storage.store import Store

logger = logging.getLogger(__name__)

SERVED_ENGINES = ("trino",)
"""A server cannot tell which engine asks, so with none named the files must suit these. The output remembers that."""


class Publication(Struct, frozen=True, kw_only=True):
    """Stands for one table, in one format, at one output."""

    options: Options
    table: Store
    log: DeltaLog
    output: Store
    default_reader: str = ""
    """Names the catalog's own engine, which the files must suit if the options name no engine."""
    opens_every_footer: bool = False
    """Says whether every data file's footer is checked for the `readers`, or only a sample."""
    probes_output: bool = False
    """Says whether an incremental run spends a request to check that the output was not deleted."""
    former_read_as: str | None = None
    """Gives the `read_as` of the format that the name is leaving, by which its catalog table knows the output."""
    allows_maintenance: bool = True
    """Says whether this run may compact manifests and expire snapshots, which the catalog must then learn of."""

    @property
    def readers(self) -> tuple[str, ...]:
        return self.options.engine or ((self.default_reader,) if self.default_reader else ())

    @property
    def may_have_other_readers(self) -> bool:
        """Tell whether the table is served with no engine named, so that any reader may load it."""
        options = self.options
        return options.is_served and options.engine == SERVED_ENGINES and "engine" not in options.given

    @classmethod
    def open(cls, options: Options, tmp_folder: str) -> "Publication":
        """Open the stores. The result has only the given options, until `with_remembered_options` adds the rest."""
        table = open_store(options.table, options.storage_options, tmp_folder)
        is_same = options.output == options.table and options.output_storage_options is None
        output = table if is_same else open_store(options.output, options.output_settings, tmp_folder)
        return cls(options=options, table=table, log=DeltaLog(table), output=output)

    def with_remembered_options(self, before: PublishedVersion | None) -> "Publication":
        """Fill in each option that was not given with the value that the output remembers."""
        if before:
            self._check_read_as(before)
        publication = self.with_defaults(before.options if before else {})
        if self.options.catalog_kind == "snowflake":
            engines = tuple(sorted({*publication.options.engine, "snowflake"}))
            publication = replace(publication, options=replace(publication.options, engine=engines))
        return publication

    def with_defaults(self, remembered: Mapping[str, Any]) -> "Publication":
        missing = {key: value for key, value in remembered.items() if key not in self.options.given}
        for key, value in missing.items():
            if value != getattr(self.options, key):
                logger.debug("Using the remembered %s = %r", key, value)
        options = replace(self.options, **missing)
        if options.is_served and not (options.engine or "engine" in options.given):
            options = replace(options, engine=SERVED_ENGINES)
        return replace(self, options=options)

    def url(self, location: Location, read_as: str | None = None) -> str:
        """Return a location's URL as the engines see it, or as they saw it under another `read_as`."""
        if read_as is None:
            read_as = self.options.read_as
        key = self.options.table.key_of(location)
        if not read_as or key is None:
            return str(location)
        return f"{read_as}/{key}" if key else read_as

    def record(
        self,
        update: TableUpdate,
        before: PublishedVersion | None,
        *,
        format_state: Mapping[str, Any],
        retired: Mapping[str, float],
        has_misread_files: bool,
    ) -> PublishedVersion:
        """Return what the state will say once the update is published."""
        stays_pinned = before is not None and before.pinned and before.position == update.position
        return PublishedVersion(
            table=str(self.options.table),
            output=str(self.options.output),
            position=update.position,
            pinned=self.options.pinned or stays_pinned,
            configuration=update.configuration,
            options=self.options.select(REMEMBERED_BY_OUTPUT),
            registrations=before.registrations if before and self.continues(before) else (),
            retired=retired,
            has_misread_files=has_misread_files,
            format_state=format_state,
            checks=CHECKS,
        )

    def with_retention(self, published: PublishedVersion) -> PublishedVersion:
        """Record this run's retention options. A run with no new commit changes nothing else in the state."""
        others = {key: value for key, value in published.options.items() if key not in RETENTION_OPTIONS}
        return replace(published, options=others | self.options.select(RETENTION_OPTIONS))

    def continues(self, before: PublishedVersion) -> bool:
        """Tell whether engines see the output where they did before. If not, the state was copied or moved here."""
        if self.options.read_as and self.options.read_as == before.options.get("read_as"):
            return True
        if before.output:
            return self.options.output.is_same_folder(before.output)
        return before.table == str(self.options.table) or self.options.table.key_of(self.options.output) is None

    def changes_options(self, before: PublishedVersion) -> bool:
        """Tell whether an option that shapes the files differs from what the published version was made with."""
        return not self.options.select(SHAPING_FILES).items() <= before.options.items()

    def vacuum_warnings(self) -> list[Notice]:
        """Warn of an output that VACUUM looks into. It passes over only folders that start with _ or a dot."""
        path = self.options.table.key_of(self.options.output)
        if not path or path.startswith(("_", ".")):
            return []
        text = f"{self.options.output} lies in the table's folder, so VACUUM may delete our files there."
        return [Notice(code="vacuum_risk", text=f"{text} Choose an --output outside it, or one that starts with _.")]

    def check_source(self, snapshot: Snapshot, before: PublishedVersion | None) -> None:
        """Refuse a snapshot of another table than the output's, and a past snapshot that has lost files."""
        if before and self._belongs_to_another_table(before, snapshot):
            raise Refused(
                f"{self.options.output} is the output of another table, {before.table}.",
                "Choose another --output, or pass --adopt to take it over.",
                code="output_taken",
            )
        if self.options.pinned:
            from bridge.delta.missing_files import missing_files

            gone = missing_files(snapshot.files(), self.table, self.options.storage_options)
            if gone:
                raise Refused(
                    f"Files of version {snapshot.position.version} are gone ({len(gone):,}, such as {gone[0]}).",
                    "VACUUM has probably deleted them. Choose a later version.",
                    code="version_gone",
                )

    def check_options(self, update: TableUpdate, before: PublishedVersion | None, given: Options) -> None:
        """Raise if a newly `given` option must be a mistake."""
        typed = given.skip_column if "skip_column" in given.given else ()
        remembered = before.options if before else {}
        configuration = update.configuration
        names = [name.lower() for name in (*(field.name for field in configuration.fields), *configuration.void_fields)]
        for name in self.options.skip_column:
            is_new = name in typed and name not in remembered.get("skip_column", ())
            if is_new and name not in names:
                raise UsageError(f"The table has no column {name!r} to skip.", did_you_mean(name, names))
        asks_for_atomic = self.options.atomic and "atomic" in self.options.given
        if asks_for_atomic and not (self.options.catalog or remembered.get("atomic")):
            raise UsageError("--atomic switches a view in a catalog.", "Add --name DB.TABLE and --catalog.")

    def _belongs_to_another_table(self, before: PublishedVersion, snapshot: Snapshot) -> bool:
        """Tell whether the output is another table's. A table that was recreated or moved keeps its output."""
        options = self.options
        if before.table == str(options.table) or options.adopt:
            return False
        if before.output:
            moved_along = before.output != str(options.output)
        else:
            moved_along = options.table.key_of(options.output) is not None
        if moved_along:
            return False
        return before.configuration.id != snapshot.configuration.id or self._is_copy_of(before)

    def _is_copy_of(self, before: PublishedVersion) -> bool:
        """Tell whether this table is a copy, by looking for the original on the disk or bucket that we were given."""
        original = split_url(before.table)
        if not original or not original.shares_bucket(self.options.table):
            return False
        if self.log.holds(before.position):  # These are the same files, by another path.
            return False
        return DeltaLog.open(original, self.options.storage_options).holds(before.position)

    def _check_read_as(self, before: PublishedVersion) -> None:
        """Ask for `read_as` again if the table is elsewhere: another mount needs it, and a copy must not have it."""
        table = str(self.options.table)
        read_as = before.options.get("read_as", "")
        if before.table == table or not read_as or "read_as" in self.options.given:
            return
        if read_as.partition("://")[2] != table.partition("://")[2]:
            raise UsageError(
                f"These manifests were made from another location, with --read-as {read_as}.",
                "Pass --read-as again, or --read-as '' if engines see the table where we do.",
            )
