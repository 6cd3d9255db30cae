"""Read bridge.toml, which has `[defaults]`, `[[tables]]`, and `[[discover]]` for every table under a prefix."""

import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from bridge.config.lake import TEMPLATED, Config, Discovery, discoveries_of, parent_among
from bridge.config.options import OPTIONS, Options, parse_options, parse_values
from bridge.config.outputs import gather
from bridge.config.parsers import format_name
from bridge.errors import UsageError, did_you_mean
from bridge.storage.location import Location, locate

_HEADINGS = ("defaults", "tables", "discover")


def read_config(path: str | os.PathLike[str], overrides: Mapping[str, Any], *, may_be_empty: bool = False) -> Config:
    """Read a config. `overrides` win over the file. Pass `may_be_empty` if tables are named beside the file."""
    path = os.path.expanduser(path)
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read()
        document = tomllib.loads(text)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8.", "Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        remedy = "A path with backslashes needs single quotes." if "\\" in text else ""
        raise UsageError(f"{path} is not valid TOML: {error}.", remedy) from None
    with _prefix_errors(path):
        config = _parse(document, os.path.dirname(os.path.abspath(path)), overrides)
        if not (config.tables or config.discoveries or may_be_empty):
            raise UsageError("It names no table.", 'Add [[tables]] with location = "PATH OR URL".')
    return config


def _parse(document: dict[str, Any], base: str, overrides: Mapping[str, Any]) -> Config:
    for key in document:
        if key not in _HEADINGS:
            remedy = "Put it under [defaults]." if key in OPTIONS else did_you_mean(key, _HEADINGS)
            raise UsageError(f"Unknown key {key!r}.", remedy)
    raw_defaults = document.get("defaults", {})
    if not isinstance(raw_defaults, dict):
        raise UsageError("There can be only one [defaults] section.", "Write [defaults], with single brackets.")
    # `discover = "PREFIX"` is a key of [defaults] to TOML, if it is typed below that heading.
    prefixes = [*_sections(document.get("discover", [])), *_sections(raw_defaults.pop("discover", []))]
    with _prefix_errors("[defaults]"):
        defaults = _values(raw_defaults, base)
    flags = {key: value for key, value in overrides.items() if value is not None}
    if "output" in flags:
        flags["output"] = locate(flags["output"])  # A flag's path starts at the current folder, not the file's.

    discoveries = []
    for number, section in enumerate(prefixes, 1):
        with _prefix_errors(_title("discover", number, section)):
            given = _merge(_merge(defaults, _values(_checked(section, "exclude"), base)), flags)
            discoveries.append(_discovery(section, given, base))
    tables = []
    for number, section in enumerate(_sections(document.get("tables", [])), 1):
        with _prefix_errors(_title("tables", number, section)):
            own = _values(_checked(section), base)
            tables.append(_table(locate(section["location"], base), own, flags, defaults, discoveries))
    config = Config(tables=tuple(tables), discoveries=tuple(discoveries), defaults=_merge(defaults, flags))
    gather(config.tables)  # This raises if the tables collide.
    return config


def _discovery(section: Mapping[str, Any], given: Mapping[str, Any], base: str) -> Discovery:
    globs = section.get("exclude", [])
    globs = [globs] if isinstance(globs, str) else globs
    if not isinstance(globs, list) or not all(isinstance(glob, str) for glob in globs):
        raise UsageError("exclude must be a list of globs.", 'Write it like exclude = ["tmp/*", "*_backup"].')
    exclude = tuple(glob.strip().removeprefix("./").strip("/") for glob in globs)
    discovery = Discovery(prefix=locate(section["location"], base), given=given, exclude=exclude)
    discovery.options_for("database/table")  # This raises now if the section's options are wrong.
    for key in TEMPLATED:
        if key in given and "{table}" not in str(given[key]):
            raise UsageError(
                f"Every discovered table would get the same {key}.",
                f"Put {{table}} in it, or give that {key} to one table in [[tables]].",
            )
    return discovery


def _table(
    location: Location,
    own: Mapping[str, Any],
    flags: Mapping[str, Any],
    defaults: Mapping[str, Any],
    discoveries: Sequence[Discovery],
) -> Options:
    """Return a listed table's config. If a discovery would find the table too, that supplies the options it lacks."""
    table = parse_options(location, {}).table
    winners = discoveries_of(table, discoveries)
    if not winners:
        return parse_options(table, _merge(_merge(defaults, own), flags), configured=True)
    discovery, path = parent_among(winners, format_name({**defaults, **own, **flags}.get("format", "")))
    inherited = discovery.given_for(path, own.keys() - flags.keys() - {"storage_options"})
    filled_in = {key: inherited[key] for key in TEMPLATED if key in flags}
    return parse_options(table, _merge(_merge(inherited, own), {**flags, **filled_in}), configured=True)


def _values(section: Mapping[str, Any], base: str) -> dict[str, Any]:
    """Return a section's options, checked, with its paths made absolute."""
    values = dict(section)
    parse_values(values)
    if "output" in values:
        values["output"] = locate(values["output"], base)
    if values.get("templates"):
        values["templates"] = os.path.join(base, os.path.expanduser(values["templates"]))
    return values


def _merge(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    values = {**below, **above}
    if "storage_options" in values:
        values["storage_options"] = {**below.get("storage_options", {}), **values["storage_options"]}
    return values


def _sections(raw: Any) -> list[Any]:
    """Return the sections under one heading as a list. A bare string is short for a section with just that location."""
    items = raw if isinstance(raw, list) else [raw]
    return [{"location": item} if isinstance(item, str) else item for item in items]


def _checked(section: Any, *more_keys: str) -> dict[str, Any]:
    """Return a section's table options. Raise if it has an unknown key, or no location."""
    known = ["location", *more_keys, *OPTIONS]
    section = section if isinstance(section, dict) else {}
    for key in section:
        if key not in known:
            raise UsageError(f"Unknown key {key!r}.", did_you_mean(key, known))
    if not isinstance(section.get("location"), str):
        raise UsageError("It has no location.", 'Add location = "PATH OR URL".')
    return {key: value for key, value in section.items() if key in OPTIONS}


def _title(heading: str, number: int, section: Any) -> str:
    """Return a section's title for messages, with its location unless that may hold a password."""
    location = section.get("location") if isinstance(section, dict) else None
    is_safe = isinstance(location, str) and not {"@", "?"} & set(location)
    return f"entry {number} of [[{heading}]]" + (f" ({location})" if is_safe else "")


@contextmanager
def _prefix_errors(place: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{place}: {error.cause}", error.remedy, code=error.code) from None
