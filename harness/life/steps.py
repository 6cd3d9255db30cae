"""Choose the next step of a life. The choice leans towards the names and formats that exist, so that most steps act."""

from dataclasses import dataclass

from harness.life.life import FORMATS, TAKEN
from harness.life.requests import Fault

NAMES = ("d.one", "d.two")
COMMANDS = ("sync", "sync_config", "unregister", "purge", "prune", "gc", "gc_config")
WEEK = 7 * 24 * 60
# A command makes about this many requests of each kind.
REQUESTS = {"store read": 20, "store write": 4, "catalog read": 2, "catalog write": 2}


@dataclass(frozen=True)
class Step:
    """A step is a call of one method of `Life`, perhaps with a fault."""

    action: str
    arguments: dict
    fault: Fault | None = None

    def __str__(self):
        call = f"{self.action}({', '.join(f'{key}={value!r}' for key, value in self.arguments.items())})"
        return f"{call} [{self.fault}]" if self.fault else call


class Chooser:
    def __init__(self, chance):
        self._chance = chance
        self._weights = {
            self._write: 9,
            self._delete: 11,
            self._vacuum: 3,
            self._register: 12,
            self._sync: 19,
            self._switch: 8,
            self._unregister: 3,
            self._purge: 5,
            self._gc: 13,
            self._configure: 4,
            self._rename: 2,
            self._prune: 4,
            self._spoil_state: 4,
            self._wait: 6,
        }
        # Lives differ: one has many faults and no purge to speak of, and the next the reverse.
        for rule in self._weights:
            self._weights[rule] *= chance.choice([0.4, 1, 1, 2])
        self._share_of_faults = chance.choice([0, 0.25, 0.4])
        self._view = self._config = None

    def next_step(self, life):
        self._view, self._config = life.view, life.config
        (rule,) = self._chance.choices(list(self._weights), list(self._weights.values()))
        if not life.view.answers and self._sometimes(0.5):
            rule = self._register
        action, arguments = rule()
        given = {key: value for key, value in arguments.items() if value is not None}
        return Step(action, given, self._fault(action) if action in COMMANDS else None)

    def _write(self):
        if self._sometimes(0.6):
            return "append", {"city": self._any("Oslo", "Kyiv")}
        return "overwrite", {"partition_by": self._any(["city"], [], ["kind", "city"])}

    def _delete(self):
        if self._sometimes(0.7):
            return "delete_by_vector", {"row": self._any(0, 1)}
        return "delete", {"whole_city": self._sometimes(0.5)}

    def _vacuum(self):
        return "vacuum", {}

    def _register(self):
        name = self._any(*NAMES)
        adopt = self._sometimes(0.25)
        format = self._any(*FORMATS)
        if not adopt and self._sometimes(0.9):
            format = self._view.format_of(name) or format
        return "sync", {
            "name": name,
            "format": format,
            "skip_column": self._any(None, None, None, None, "email", "email", "email", "city", ""),
            "atomic": self._any(None, None, True, True, False) if format == "symlink" else None,
            "adopt": adopt or None,
        }

    def _sync(self):
        if self._sometimes(0.25):
            return "sync_config", {}
        if self._sometimes(0.25):
            return "sync", {"format": self._any(None, *FORMATS)}
        name = self._name()
        return "sync", {"name": name, "format": self._any(None, None, self._view.format_of(name))}

    def _switch(self):
        name = self._name()
        format = "symlink" if self._view.format_of(name) == "iceberg" else "iceberg"
        return "sync", {"name": name, "format": format, "switch_format": True}

    def _unregister(self):
        name = self._name()
        return "unregister", {"name": name, "format": self._any(None, self._view.format_of(name))}

    def _purge(self):
        return "purge", {"name": self._any(None, self._name(), self._name()), "format": self._any(None, None, *FORMATS)}

    def _gc(self):
        minutes = self._any(0, 0, 60, 60, WEEK)
        if self._sometimes(0.3):
            return "gc_config", {"minutes": minutes}
        name = self._any(None, self._name())
        return "gc", {"minutes": minutes, "name": name, "format": self._any(None, None, *FORMATS)}

    def _configure(self):
        """Make the config say what the catalog has now."""
        names = {name: self._any(None, self._view.format_of(name)) for name in self._view.answers}
        return "configure", {"names": names or dict(self._config)}

    def _rename(self):
        names = dict(self._config)
        format = names.pop(self._any(*names))
        names[self._any(*NAMES, *NAMES, "d.new", TAKEN)] = format
        return "configure", {"names": names}

    def _prune(self):
        return "prune", {}

    def _spoil_state(self):
        format = self._view.format_of(self._name()) or self._any(*FORMATS)
        return self._any("lose_state", "damage_state"), {"format": format}

    def _wait(self):
        return "wait", {"minutes": self._any(25, 130, 130, WEEK + 130)}

    def _fault(self, action):
        # Few purges get as far as deleting, so they need more faults.
        if not self._sometimes(self._share_of_faults * (2 if action == "purge" else 1)):
            return None
        kind = self._any(*REQUESTS, "store write", "catalog write")
        most = REQUESTS[kind] * self._any(1, 1, 1, 3)
        return Fault(kind, self._chance.randint(1, most), after=self._sometimes(0.5), kills=self._sometimes(0.4))

    def _name(self):
        if self._view.answers and self._sometimes(0.85):
            return self._any(*self._view.answers)
        return self._any(*NAMES)

    def _any(self, *choices):
        return self._chance.choice(choices)

    def _sometimes(self, share):
        return self._chance.random() < share
