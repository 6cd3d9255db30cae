"""A fault at one call of the local store."""

from bridge.storage.local import LocalStore

CALLS = ("read", "stat", "files", "walk", "open", "write", "write_together", "create", "delete", "lock")


class Killed(BaseException):
    """Like kill -9: no later call takes effect, so nothing is cleaned up."""


def inject(patch, at, after, fault):
    """Returns the list of calls made."""
    made = []

    def wrap(original):
        def call(*arguments, **keywords):
            made.append(original.__name__)
            number = len(made) - 1
            if (number == at and not after) or (number > at and fault is Killed):
                raise fault("injected")
            result = original(*arguments, **keywords)
            if number == at:
                raise fault("injected")
            return result

        return call

    patch.setattr(LocalStore, "workers", 1)
    for name in CALLS:
        patch.setattr(LocalStore, name, wrap(getattr(LocalStore, name)))
    return made
