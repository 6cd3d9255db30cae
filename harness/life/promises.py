"""What must hold over a table's life. These checks see only the catalog, the files, and what the user asked for."""

import re
from dataclasses import dataclass, field

from harness.life.delta_table import COLUMNS

OWNER = {"owner": "finance"}
"""Someone else sets this parameter on every entry."""


class Broken(AssertionError):
    """A promise was broken. `promise` is worded the same for every failure of one kind."""

    def __init__(self, promise, detail):
        super().__init__(f"{promise} {detail}".strip())
        self.promise = promise


def require(holds, promise, detail=""):
    if not holds:
        raise Broken(promise, detail)


@dataclass(frozen=True)
class View:
    """A view is all that can be seen of the lake between two steps."""

    delta_files: dict
    our_files: dict
    entries: dict
    """This has the spec of each table in the catalog, by its name."""
    partitions: dict
    answers: dict = field(compare=False)
    """This has the answer of each name that a user would query, and so of no helper table."""

    def format_of(self, name):
        return self.entries[name].format if name in self.entries else None

    def names_in(self, format):
        return {name for name in self.answers if self.format_of(name) == format}


def owner_of(table):
    """Return the name to which a helper table belongs. Any other table belongs to itself."""
    return re.sub(r"(__(a|b|physical))?(__rebuild)?$", "", table)


def check_delta_is_untouched(before, after):
    changed = {path for path, _ in before.delta_files.items() ^ after.delta_files.items()}
    require(not changed, "No command changes a file of Delta's.", sorted(changed))


def check_new_names(before, after, allowed):
    new = {table for table in after.entries.keys() - before.entries.keys() if owner_of(table) not in allowed}
    require(not new, "No name appears that nobody registered.", sorted(new))


def check_lost_names(before, after, allowed):
    lost = before.answers.keys() - after.answers.keys() - allowed
    require(not lost, "No name is lost.", sorted(lost))


def check_answers_stay(command, before, after, but=()):
    for name in sorted(before.answers.keys() & after.answers.keys() - set(but)):
        old, new = before.answers[name], after.answers[name]
        promise = f"A {command} does not change what another name returns."
        require(old.rows is None or new == old, promise, f"{name} returned {old}, and now {new}.")


def check_pruned_names(before, after, config):
    """Check the names that `prune` dropped. `config` has the format of each configured name, or None for any."""
    for name in sorted(before.answers.keys() - after.answers.keys()):
        require(name not in config, "A prune keeps the names of the config.", name)
        format = before.format_of(name)
        if format in config.values():
            heirs = {new for new in after.names_in(format) if new in config}
        else:
            heirs = after.answers.keys() & config.keys()
        require(heirs, "A prune keeps an old name until the new one is registered.", name)


class Queries:
    """A query of every name begins before every command. This remembers when each of our files was last needed."""

    def __init__(self):
        self._needed_at = {}

    def begin(self, view, now):
        needed = {path: now for answer in view.answers.values() for path in answer.files}
        self._needed_at = {path: at for path, at in (self._needed_at | needed).items() if path in view.our_files}

    def check_files_stay(self, view, since):
        gone = [path for path, at in self._needed_at.items() if at > since and path not in view.our_files]
        require(not gone, "A gc keeps the files of a query that began within `retain`.", sorted(gone))


class Names:
    """This remembers what the user, and the other people who use the catalog, may expect of each name."""

    def __init__(self):
        self.registered = set()
        """A sync was asked to register each of these names, and nothing has taken it out since."""
        self.owned = set()
        """The entries of these names were given `OWNER`."""
        self._hidden = {}
        self._ever_skipped = set()
        self._skipped_in = {}

    def forget(self, name):
        self.owned.discard(name)
        self._hidden.pop(name, None)

    def forget_formats(self):
        """Stop expecting a new name to skip the columns that its format skipped before."""
        self._skipped_in.clear()

    def asked_to_skip(self, columns, names):
        """Allow these names to serve every other column, since a sync may have taken effect in part."""
        self._ever_skipped |= columns
        self.forget_formats()
        for name in names & self._hidden.keys():
            self._hidden[name] = self._hidden[name] & columns

    def synced(self, names, format, columns):
        """Record a sync that succeeded. `columns` is None if it did not say which to skip."""
        if columns is not None:
            self._skipped_in[format] = columns
        for name in names:
            self._hidden[name] = self._hidden.get(name, set()) | self._skipped_in.get(format, set())

    def check(self, view):
        for name, answer in view.answers.items():
            spec = view.entries[name]
            listed = {column.name for column in (*spec.columns, *spec.partition_columns)}
            exposed = self._hidden.get(name, set()) & (answer.columns | listed)
            require(not exposed, "No skipped column is served.", f"{name} has {sorted(exposed)}.")
            missing = set(COLUMNS) - answer.columns - self._ever_skipped
            require(not missing, "Every column that was not skipped is served.", f"{name} lacks {sorted(missing)}.")
            is_kept = name not in self.owned or OWNER.items() <= spec.parameters.items()
            require(is_kept, "An entry keeps the parameters that others set.", name)
