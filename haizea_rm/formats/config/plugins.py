"""The configuration's `plugins`."""

import tokenize
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

from haizea_rm.formats.schema import (
    MAX_INTERVAL,
    FieldError,
    FilePath,
    Interval,
    Section,
    Text,
    parse_list,
    parsed_by,
)
from haizea_rm.formats.values.basic import MAX_PATH, is_number, parse_number, parse_text, shown, spelling
from haizea_rm.formats.values.times import parse_duration
from haizea_rm.model.errors import InputError
from haizea_rm.model.settings.plugins import Kind, PluginSettings, Source, Use

MAX_USES = 32  # of one kind
MAX_WEIGHT = 10**6

_DEFAULTS = PluginSettings()


def _parse_args(value: object) -> tuple[tuple[str, str], ...]:
    if not isinstance(value, Mapping):
        raise InputError(f"expected names with values, such as {{maximum_vm_count: 3}}, not {shown(value)}")
    args = []
    for key, given in value.items():
        try:
            args.append((parse_text(key), "" if given is None else parse_text(given, MAX_PATH)))
        except InputError as error:
            raise FieldError((str(key),), str(error)) from None
    return tuple(args)


def _parse_weight(value: object) -> float:
    if not 0 <= (weight := parse_number(value)) <= MAX_WEIGHT:
        raise InputError(f"expected a number from 0 to {MAX_WEIGHT}, not {shown(value)}")
    return float(weight)


def _parse_timeout(value: object) -> float:
    text = spelling(value, "a duration")
    seconds = float(text) if is_number(text) else parse_duration(value)
    if not 0 < seconds <= MAX_INTERVAL:
        raise InputError(f"expected more than 0 seconds, and at most a day, not {shown(value)}")
    return seconds


def _one(value: object) -> object:
    """A name alone stands for a plugin without arguments."""
    return {"name": value} if isinstance(value, str) else value


def _several(value: object) -> list[object]:
    return list(map(_one, parse_list([value] if isinstance(value, str | Mapping) else value, MAX_USES)))


class _Use(Section):
    name: Text
    args: Annotated[tuple[tuple[str, str], ...], parsed_by(_parse_args)] = ()


class _Score(_Use):
    weight: Annotated[float, parsed_by(_parse_weight)] = 1


class _Balance(_Use):
    every: Interval = _DEFAULTS.balance_every


class PluginsSection(Section):
    folder: FilePath = "plugins"
    timeout: Annotated[float, parsed_by(_parse_timeout)] = _DEFAULTS.timeout
    admit: Annotated[Sequence[_Use], parsed_by(_several)] = ()
    filters: Annotated[Sequence[_Use], parsed_by(_several)] = ()
    scores: Annotated[Sequence[_Score], parsed_by(_several)] = ()
    preempt: Annotated[_Use, parsed_by(_one)] | None = None
    balance: Annotated[_Balance, parsed_by(_one)] | None = None


def plugin_settings(section: PluginsSection | None, folder: Path) -> PluginSettings:
    """Reads the plugins' files, and runs none. Without the section, no folder is looked at."""
    if section is None:
        return _DEFAULTS
    folder /= section.folder
    try:
        paths = sorted(path for path in folder.iterdir() if path.match("[!.]*.py") and not path.is_dir())
    except OSError as error:
        raise FieldError(("plugins", "folder"), f"cannot read {folder}: {error.strerror}") from None
    preempt, balance = section.preempt, section.balance
    uses = [
        *(Use(Kind.ADMIT, each.name, each.args) for each in section.admit),
        *(Use(Kind.FILTER, each.name, each.args) for each in section.filters),
        *(Use(Kind.SCORE, each.name, each.args, each.weight) for each in section.scores),
        *([Use(Kind.PREEMPT, preempt.name, preempt.args)] if preempt else []),
        *([Use(Kind.BALANCE, balance.name, balance.args)] if balance else []),
    ]
    every = balance.every if balance else _DEFAULTS.balance_every
    return PluginSettings(str(folder), tuple(map(_source, paths)), section.timeout, tuple(uses), every)


def _source(path: Path) -> Source:
    try:
        with tokenize.open(path) as file:
            return Source(path.name, file.read())
    except OSError as error:
        return Source(path.name, "", f"cannot be read: {error.strerror}")
    except (SyntaxError, UnicodeError):
        return Source(path.name, "", "is not UTF-8 text; save it as UTF-8")
