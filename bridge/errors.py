"""These are the errors that we expect. Each gives its cause and the way out."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from msgspec import Struct

logger = logging.getLogger(__name__)

RESTORE = "Restore the missing or damaged file from a backup or an earlier object version."


class BridgeError(Exception):
    """Every error of ours derives from this class. `cause` and `remedy` are one line each, and hold no secret.

    `code` names the kind of error, and stays the same when its wording changes. docs/codes.md lists them.
    """

    exit_status = 1
    code = "failed"

    def __init__(self, cause: str, remedy: str = "", *, code: str | None = None) -> None:
        super().__init__(cause, remedy)
        self.code = code or self.code
        self.cause = " ".join(cause.splitlines())
        self.remedy = " ".join(remedy.splitlines())

    def __str__(self) -> str:
        return f"{self.cause}\n{self.remedy}".strip()


class UsageError(BridgeError):
    """An option or the config file is wrong."""

    code = "usage"
    exit_status = 2


class Refused(BridgeError):
    """The table is valid, but an engine would misread it. What was published stays published."""

    code = "refused"
    exit_status = 3

    def as_warning(self) -> "Notice":
        """Return the warning that a command which only reports gives in place of this refusal."""
        return Notice(code="refused", text=f"A sync would be refused: {self.cause} {self.remedy}")


class LogError(BridgeError):
    """There is no Delta table here, or it is damaged."""

    code = "log_damaged"


class StorageError(BridgeError):
    """The store could not be read or written."""

    code = "storage_failed"


class CatalogError(BridgeError):
    """The catalog or engine could not be reached, or the name belongs to someone else."""

    code = "catalog_failed"


class OtherFormat(CatalogError):
    """The name is ours, but its catalog table is in another format than the run's."""

    code = "name_taken"

    @classmethod
    def of(cls, name: object, format: str) -> "OtherFormat":
        return cls(
            f"{name} is registered in the format {format}, so it was left alone.",
            f"Pass --format {format} to follow it as it is, or pass --switch-format to move it.",
        )


class PostCommitError(BridgeError):
    """The write succeeded and the sync after it did not. Do not repeat the write."""

    code = "post_commit_failed"


Failure = tuple[object, BridgeError]
"""A failure pairs a table, a prefix or a catalog with the error that it gave."""


class Malformed(Exception):
    """Input breaks its format's rules. Whoever knows which file it came from makes a `BridgeError` of this."""


class Notice(Struct, frozen=True, kw_only=True):
    """A notice is a warning to the user. Its `code` stays the same when its wording changes."""

    code: str
    text: str
    subject: str = ""
    """This names the file that the notice is about, where our own code needs to know."""


def as_bridge_error(error: Exception) -> BridgeError:
    """Return any error as a `BridgeError`, so that a bug met in one table does not stop the work on the others."""
    if isinstance(error, BridgeError):
        return error
    logger.debug("An unexpected error", exc_info=error)
    return BridgeError(f"Unexpected {error!r}", "Run again with -v, and report this.", code="unexpected")


def did_you_mean(word: str, known: Iterable[str], *, fallback: str = "") -> str:
    from difflib import get_close_matches

    choices = sorted(known)
    nearest = get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else fallback or f"Choose from: {', '.join(choices)}."


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Wrap the import of an optional dependency, so that its absence names the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise BridgeError(
            f"This needs the {name!r} extra ({error.name} is not installed).",
            f"In a checkout of Delta Bridge, run: pip install '.[{name}]'",
            code="missing_extra",
        ) from error
