"""Take one table through its steps, by the public commands alone, and check the promises after each step."""

import io
import json
import logging
import shutil
import tempfile
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

import bridge
from bridge.catalogs.metastore.catalog import MetastoreCatalog
from bridge.catalogs.registry import CATALOGS
from bridge.cli.main import main
from harness.faults import Killed
from harness.life import promises
from harness.life.clock import Clock
from harness.life.delta_table import History, list_files
from harness.life.engine import Engine
from harness.life.promises import OWNER, Broken, Names, Queries, View, owner_of, require
from harness.life.requests import FallibleMetastore, Requests
from harness.memory_metastore import MemoryMetastore, name_of
from harness.tables import Table

CATALOG = "thrift://memory"
FORMATS = ("symlink", "iceberg")
TAKEN = "d.taken"
"""This name belongs to another Delta table."""
STATE_FILES = {"symlink": "_delta_bridge/state.json", "iceberg": "_delta_bridge/iceberg.json"}


@dataclass(frozen=True)
class Outcome:
    """An outcome says how a command ended, and how the lake looked before it."""

    before: View
    error: BaseException | None
    struck: bool
    """A fault struck one of the command's requests."""


class Life:
    """Each method under "Steps" can be taken in any state, so a sequence stays valid when steps are left out of it."""

    def __init__(self, alters_freely):
        self.folder = Path(tempfile.mkdtemp())
        self.history = History(self.folder / "events")
        self.uri = self.history.table.uri
        self.metastore = MemoryMetastore()
        self.metastore.alters_freely = alters_freely
        self.engine = Engine(self.metastore)
        self.names = Names()
        self.queries = Queries()
        self.config_file = self.folder / "bridge.toml"
        self.configure({"d.one": None})
        self.view = None
        self._look()
        self._judged = None
        self._fault = None
        self._action = None
        self.log = []
        """This has a line for each step so far, which says how it ended."""
        self.seen = Counter()
        """This counts the endings of steps, to show that the sequences reach the states that matter."""

        self._patch = pytest.MonkeyPatch()
        self.clock = Clock(self._patch)
        self.requests = Requests(self._patch)
        fallible = FallibleMetastore(self.metastore, self.requests)
        self._patch.setitem(CATALOGS, "thrift", lambda options: MetastoreCatalog(fallible))
        self._patch.setitem(CATALOGS, "glue", lambda options: require(False, "No command turns to another catalog."))
        self._patch.setattr(logging.getLogger("bridge"), "handlers", [logging.NullHandler()])
        self._patch.setattr(logging.getLogger("bridge"), "propagate", False)

    def close(self):
        self._patch.undo()
        shutil.rmtree(self.folder)

    def take(self, step):
        """Take a step, and raise `Broken` if it breaks a promise."""
        self.log.append(str(step))
        self._fault = step.fault
        self._action = step.action
        getattr(self, step.action)(**step.arguments)
        self._look()
        self.names.check(self.view)
        self._check_wrong_names_are_not_current()
        self._set_others_parameters()
        self.seen[f"a step that leaves {self._summary()}"] += 1

    # Steps of the Delta table's writers, and of the world around.

    def append(self, city):
        self.history.write([city])

    def overwrite(self, partition_by):
        self.history.write(["Oslo", "Rome"], mode="overwrite", schema_mode="overwrite", partition_by=partition_by)

    def delete(self, whole_city):
        self.history.delete(whole_city)

    def delete_by_vector(self, row):
        self.history.delete_by_vector(row)

    def vacuum(self):
        self.history.vacuum()

    def wait(self, minutes):
        self.queries.begin(self.view, self.clock.now())
        self.clock.advance(minutes * 60)

    def lose_state(self, format):
        Path(self.uri, STATE_FILES[format]).unlink(missing_ok=True)
        self._forget_what_only_files_held()

    def damage_state(self, format):
        file = Path(self.uri, STATE_FILES[format])
        if file.exists():
            file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
        self._forget_what_only_files_held()

    def configure(self, names):
        """Write a config that publishes the table under these names. Each has a format, or None to leave it out."""
        self.config = names
        lines = ["[defaults]", f'catalog = "{CATALOG}"', "rewrite = true"]
        for name, format in names.items():
            lines += ["[[tables]]", f'location = "{self.uri}"', f'name = "{name}"']
            if format:
                lines.append(f'format = "{format}"')
        self.config_file.write_text("\n".join(lines))
        if TAKEN in names and not self.metastore.spec(TAKEN):
            bridge.regenerate(Table(self.folder / "other").add("Oslo").uri, name=TAKEN, catalog=CATALOG)

    # Steps that run a command.

    def sync(self, name=None, **options):
        """Run `regenerate`, with the catalog if there is a name. This is also how a name is registered or moved."""
        names = {name} if name else set()
        old_format = self.view.format_of(name)
        self.names.registered |= names
        if name:
            options["grace"] = 0
        outcome = self._run(lambda: bridge.regenerate(self.uri, rewrite=True, **_named(name), **options), creates=True)

        is_move = old_format is not None and options.get("format", old_format) != old_format
        is_switch = is_move and options.get("switch_format", False)
        if is_move:
            self.names.forget_formats()
        self._record_skipped_columns(name, options, outcome)
        if is_switch:
            promises.check_lost_names(outcome.before, self.view, names if isinstance(outcome.error, Killed) else set())
        else:
            self._allow_loss_by_fault(names, outcome)

        if name and not outcome.error:
            self._check_is_current(name, options.get("format") or old_format)
        elif name and not outcome.struck:
            is_excused = self._may_be_refused(name, options, outcome)
            promise = f"A sync that nothing hinders succeeds, and does not end in `{outcome.error.code}`."
            require(is_excused, promise, outcome.error)

    def sync_config(self):
        names = self.config.keys() - {TAKEN}
        self.names.registered |= names
        outcome = self._run(lambda: self._run_on_config("regenerate"), creates=True)
        self._allow_loss_by_fault(names, outcome)
        if not outcome.error:
            for name in sorted(names):
                self.names.synced({name}, self.view.format_of(name), None)
                self._check_is_current(name, self.config[name] or outcome.before.format_of(name))

    def unregister(self, name, **options):
        doomed = self._doomed(name, options)
        outcome = self._run(lambda: bridge.unregister(self.uri, **_named(name), **options), drops=doomed)
        promises.check_answers_stay("removal", outcome.before, self.view, but=doomed)
        self._check_are_gone(doomed, outcome)
        if doomed & outcome.before.answers.keys() and not outcome.struck:
            require(not outcome.error, "An unregister that nothing hinders succeeds.", outcome.error)

    def purge(self, name=None, **options):
        def command():
            bridge.unregister(self.uri, purge=True, **_named(name), **options)

        doomed = self._doomed(name, options)
        first = self._run(command, drops=doomed)
        self._forget_what_only_files_held()
        promises.check_answers_stay("purge", first.before, self.view, but=doomed)
        self._check_are_gone(doomed, first)
        if not (first.error or first.struck):
            second = self._run(command)
            gone = sorted(second.before.our_files.keys() - self.view.our_files.keys())
            require(self.view == second.before, "A purge that is run twice does nothing more.", gone)

    def prune(self):
        outcome = self._run(lambda: bridge.prune(bridge.load_config(self.config_file)), drops=set(self.view.answers))
        promises.check_answers_stay("prune", outcome.before, self.view)
        promises.check_pruned_names(outcome.before, self.view, self.config)

    def gc(self, minutes, name=None, **options):
        outcome = self._run(lambda: bridge.gc(self.uri, retain=minutes * 60, **_named(name), **options))
        self._check_collection(outcome, minutes, {name})

    def gc_config(self, minutes):
        # For the config, a name is not current while the catalog has it in another format than the config says.
        names = [name for name in self.view.answers if self.config.get(name, "") in (None, self.view.format_of(name))]
        current = [name for name in names if self._state(name) == "current"]
        outcome = self._run(lambda: self._run_on_config("gc", "--retain", str(minutes * 60)))
        self._check_collection(outcome, minutes, self.config.keys())
        if not (outcome.error or outcome.struck):
            for name in current:
                require(self._state(name) == "current", "A gc of a config leaves its current names current.", name)

    # Running a command.

    def _run(self, command, creates=False, drops=frozenset()):
        """Run a command under the step's fault, and check what holds for every command.

        Only a command that `creates` may make a name. Any other may take out just the names that it `drops`.
        """
        before = self.view
        others_entry = self.metastore.spec(TAKEN)
        self.queries.begin(before, self.clock.now())
        fault, self._fault = self._fault, None
        error = None
        with self.requests.failing(fault):
            try:
                command()
            except (bridge.BridgeError, Killed) as raised:
                error = raised
            except Broken:
                raise
            except Exception as raised:
                raise Broken("A command raises only a BridgeError.", repr(raised)) from raised
        struck = self.requests.struck
        ending = "killed" if isinstance(error, Killed) else error.code if error else "ok"
        self.log[-1] += f"  -> {ending}" + (f", struck at {struck}" if struck else "")
        self.seen[f"{self._action}: {'struck' if struck else ending}"] += 1

        self._look()
        promises.check_delta_is_untouched(before, self.view)
        promises.check_new_names(before, self.view, self.names.registered if creates else set())
        require(self.metastore.spec(TAKEN) == others_entry, "No command changes another table's entry.")
        if not creates:
            promises.check_lost_names(before, self.view, drops)
            for name in before.answers.keys() - self.view.answers.keys():
                self.names.registered.discard(name)
                self.names.forget(name)
        return Outcome(before, error, bool(struck))

    def _run_on_config(self, *words):
        """Run the command line, and raise the first failure that it prints."""
        with redirect_stdout(io.StringIO()) as printed, redirect_stderr(io.StringIO()) as complaint:
            status = main([*words, "--config", str(self.config_file), "--json"])
        lines = [json.loads(line) for line in printed.getvalue().splitlines()]
        failures = [line for line in lines if line["outcome"] in ("refused", "failed")]
        for line in failures:
            require(line["code"] != "unexpected", "A command raises only a BridgeError.", line["reason"])
        if failures:
            raise bridge.BridgeError(failures[0]["reason"], code=failures[0]["code"])
        if status:
            raise bridge.BridgeError(complaint.getvalue())

    def _state(self, name, full=False):
        try:
            return bridge.status(self.uri, full=full, **_named(name)).state
        except bridge.BridgeError as error:
            return error.code
        except Exception as error:
            raise Broken("A status raises only a BridgeError.", repr(error)) from error

    # Looking at the lake.

    def _look(self):
        """Bring `view` up to date. The names are queried again only if something has changed."""
        delta_files, our_files = list_files(self.uri)
        tables = {name: spec for name, spec in self.metastore.tables.items() if str(name) != TAKEN}
        entries = {str(name): spec for name, spec in tables.items()}
        partitions = {str(name): self.metastore.partitions(name) for name in tables}
        view = View(delta_files, our_files, entries, partitions, answers={})
        if view != self.view:
            files = delta_files | our_files
            answers = {name: self.engine.query(name, files) for name in sorted(entries) if owner_of(name) == name}
            self.view = replace(view, answers=answers)

    def _summary(self):
        return " + ".join(sorted(map(self.view.format_of, self.view.answers))) or "no name"

    def _set_others_parameters(self):
        new = self.view.answers.keys() - self.names.owned
        for name in new:
            spec = self.metastore.spec(name)
            self.metastore.tables[name_of(name)] = replace(spec, parameters={**spec.parameters, **OWNER})
            self.view.entries[name] = self.metastore.spec(name)
        self.names.owned |= new

    # What may be expected after a command.

    def _record_skipped_columns(self, name, options, outcome):
        format = options.get("format") or self.view.format_of(name)
        columns = None
        if "skip_column" in options:
            columns = {options["skip_column"]} - {""}
            was_refused = isinstance(outcome.error, bridge.Refused | bridge.UsageError) and not outcome.struck
            if not was_refused:
                # A name that is absent for now, and a run of unknown format, may each be in either format.
                others = [one for one in FORMATS if format and one != format]
                unaffected = {other for one in others for other in self.view.names_in(one)} - {name}
                self.names.asked_to_skip(columns, self.names.registered - unaffected)
        if format and not outcome.error:
            self.names.synced({name} if name else set(), format, columns)

    def _allow_loss_by_fault(self, names, outcome):
        """Allow a fault to cut short the rebuilding of an entry. Only a switch promises to survive that."""
        promises.check_lost_names(outcome.before, self.view, names if outcome.struck else set())
        if outcome.struck:
            for name in names - self.view.answers.keys():
                self.names.forget(name)

    def _forget_what_only_files_held(self):
        self.names.forget_formats()
        for name in self.names.registered - self.view.answers.keys():
            self.names.forget(name)

    def _may_be_refused(self, name, options, outcome):
        """Tell whether the manual gives a reason why this sync did not succeed."""
        old_format = outcome.before.format_of(name)
        format = options.get("format") or old_format
        others = outcome.before.answers.keys() - {name}
        if format:
            others &= outcome.before.names_in(format)
        was_switching = old_format is None and name in self.names.owned  # A kill left it between two formats.
        if format and format != old_format and (old_format or was_switching):
            if not (options.get("adopt") or options.get("switch_format")):
                return True
            if others and isinstance(outcome.error, bridge.Refused):  # They may skip other columns.
                return True
        asks_for_columns = "skip_column" not in options and "skip_column =" in str(outcome.error)
        # A table that was made by DDL may read the files that the name moves to, and they may skip other columns.
        has_files = format and Path(self.uri, STATE_FILES[format]).exists()
        if asks_for_columns and has_files and format != old_format:
            return True
        # After a lost state, a new name can serve columns that an older name of the same files skips.
        columns = {outcome.before.answers[one].columns for one in outcome.before.answers.keys() & {name, *others}}
        if asks_for_columns and len(columns) > 1:
            return True
        # Two names on one set of manifests can stand in each other's way.
        return bool(others) and format != "iceberg" and outcome.error.code in ("would_leave_wrong", "sides_taken")

    def _check_is_current(self, name, format):
        answer = self.view.answers.get(name)
        is_right = answer and self.history.is_latest(answer)
        require(is_right, "After a sync, its name returns the table's rows.", f"{name} returns {answer}.")
        found = self.view.format_of(name)
        require(format in (None, found), "A sync leaves its name in the right format.", f"{name} is {found}.")
        for full in (False, True):
            state = self._state(name, full)
            require(state == "current", "After a sync, its name is current.", f"{name} is {state}, with {full=}.")

    def _check_wrong_names_are_not_current(self):
        if self.view is self._judged:
            return
        self._judged = self.view
        for name in sorted(self.names.registered):
            answer = self.view.answers.get(name)
            if answer is None or not self.history.is_latest(answer):
                for full in (True, False):
                    promise = f"A name that is current in a {'full' if full else 'quick'} status returns the rows."
                    require(self._state(name, full) != "current", promise, f"{name} returns {answer}.")

    def _doomed(self, name, options):
        """Return the names that a removal is to drop. One that is about another format leaves the name alone."""
        format = self.view.format_of(name)
        is_about_another_format = format and options.get("format", format) != format
        return {name} if name and not is_about_another_format else set()

    def _check_are_gone(self, names, outcome):
        if outcome.error:
            return
        for name in names:
            left = [table for table in self.view.entries if owner_of(table) == name]
            require(not left, "A name that was unregistered is gone, with its helper tables.", left)
            self.names.registered.discard(name)
            self.names.forget(name)

    def _check_collection(self, outcome, minutes, named):
        """Check a run of `gc`. It may move the names that it was given on to the published version."""
        answers = self.view.answers
        moved = [name for name in answers.keys() & named if self.history.is_any_version(answers[name])]
        promises.check_answers_stay("gc", outcome.before, self.view, but=moved)
        self.queries.check_files_stay(self.view, since=self.clock.now() - minutes * 60)


def _named(name):
    return {"name": name, "catalog": CATALOG} if name else {}
