"""One table at one output: its stores, the options in force, and the URLs by which engines know both."""

import logging
from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from bridge.config.options import REMEMBERED_BY_OUTPUT, Options
from bridge.delta.log import DeltaLog
from bridge.delta.update import Snapshot, TableUpdate
from bridge.errors import Refused, UsageError, did_you_mean
from bridge.publication.state import PublishedVersion
from bridge.storage.location import Location, split_url
from bridge.storage.registry import open_store
from bridge.storage.store import Store

logger = logging.getLogger(__name__)


class Publication(Struct, frozen=True, kw_only=True):
    options: Options
    table: Store
    log: DeltaLog
    output: Store
    default_reader: str = ""
    """The engine that the files must suit if none is named: that of the catalog which serves them."""
    opens_every_footer: bool = False
    """If not, and there are `readers`, a sample of the data files' footers is opened."""
    probes_output: bool = False
    """An incremental run spends a request to see that the output was not deleted."""
    allows_maintenance: bool = True
    """A plan may have upkeep that no query needs, though a catalog must then be told of it."""

    @property
    def readers(self) -> tuple[str, ...]:
        return self.options.engine or ((self.default_reader,) if self.default_reader else ())

    @classmethod
    def open(cls, options: Options, tmp_folder: str) -> "Publication":
        """It has just the options that were given, until `with_remembered_options` adds the others."""
        table = open_store(options.table, options.storage_options, tmp_folder)
        is_same = options.output == options.table and options.output_storage_options is None
        output = table if is_same else open_store(options.output, options.output_settings, tmp_folder)
        return cls(options=options, table=table, log=DeltaLog(table), output=output)

    def with_remembered_options(self, before: PublishedVersion | None) -> "Publication":
        """With the options that the output remembers, where none was given."""
        publication = self
        if before:
            self._check_read_as(before)
            publication = self.with_defaults(before.options)
        if self.options.catalog_kind == "snowflake":
            engines = tuple(sorted({*publication.options.engine, "snowflake"}))
            publication = replace(publication, options=replace(publication.options, engine=engines))
        return publication

    def with_defaults(self, remembered: Mapping[str, Any]) -> "Publication":
        missing = {key: value for key, value in remembered.items() if key not in self.options.given}
        for key, value in missing.items():
            if value != getattr(self.options, key):
                logger.debug("Using the remembered %s = %r", key, value)
        return replace(self, options=replace(self.options, **missing))

    def url(self, location: Location, read_as: str | None = None) -> str:
        """A place as the engines see it, or as they did under another `read_as`."""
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
        """What the state will say once the update is published."""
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
        )

    def with_retention(self, published: PublishedVersion) -> PublishedVersion:
        """A run with no new commit keeps the state as it is, but for this."""
        others = {key: value for key, value in published.options.items() if key != "retain"}
        return replace(published, options=others | self.options.select(("retain",)))

    def continues(self, before: PublishedVersion) -> bool:
        """Whether engines see the output where they saw it before. If not, its state came along with a copy or move."""
        if self.options.read_as and self.options.read_as == before.options.get("read_as"):
            return True
        if before.output:
            return before.output == str(self.options.output)
        return before.table == str(self.options.table) or self.options.table.key_of(self.options.output) is None

    def check_source(self, snapshot: Snapshot, before: PublishedVersion | None) -> None:
        """Refuse a snapshot that is another table's than the output's, or a past one that has lost files."""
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

    def check_options(self, update: TableUpdate, before: PublishedVersion | None) -> None:
        """Raise on a new option that cannot have been meant."""
        remembered = before.options if before else {}
        configuration = update.configuration
        names = [name.lower() for name in (*(field.name for field in configuration.fields), *configuration.void_fields)]
        for name in self.options.skip_column:
            if name not in names and name not in remembered.get("skip_column", ()):
                raise UsageError(f"The table has no column {name!r} to skip.", did_you_mean(name, names))
        if (
            self.options.atomic
            and "atomic" in self.options.given
            and not (self.options.catalog or remembered.get("atomic"))
        ):
            raise UsageError("--atomic switches a view in a catalog.", "Add --name DB.TABLE and --catalog.")

    def _belongs_to_another_table(self, before: PublishedVersion, snapshot: Snapshot) -> bool:
        """An output belongs to one table, which may have been recreated in its place, or moved."""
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
        """A copy has the id of its original. We look for the original only on the disk or bucket that we were given."""
        original = split_url(before.table)
        if not original or not original.shares_bucket(self.options.table):
            return False
        if self.log.holds(before.position):  # The same files, by another path.
            return False
        return DeltaLog.open(original, self.options.storage_options).holds(before.position)

    def _check_read_as(self, before: PublishedVersion) -> None:
        """Another mount of the same table needs the same `read_as`, and a copy of the table must not have it."""
        table, read_as = str(self.options.table), before.options.get("read_as", "")
        if before.table == table or not read_as or "read_as" in self.options.given:
            return
        if read_as.partition("://")[2] != table.partition("://")[2]:
            raise UsageError(
                f"These manifests were made from another location, with --read-as {read_as}.",
                "Pass --read-as again, or --read-as '' if engines see the table where we do.",
            )
