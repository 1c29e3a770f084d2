"""The sweep file: workloads and settings, of which every combination is a run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Annotated, NamedTuple, TypeAlias

from haizea_rm.formats.config.file import Config, parse_config
from haizea_rm.formats.files.yamlfile import MAX_DEPTH, open_yaml
from haizea_rm.formats.legacy.config import open_ini
from haizea_rm.formats.legacy.ini import is_ini
from haizea_rm.formats.schema import (
    Cpu,
    FieldError,
    KeyPath,
    Memory,
    Section,
    parse_path,
    parsed_by,
    validate,
)
from haizea_rm.formats.values.basic import parse_text, shown
from haizea_rm.formats.workloads.workload import JOB_SIZE
from haizea_rm.model.errors import InputError
from haizea_rm.model.hosts import Host
from haizea_rm.model.resources import Resources

MAX_RUNS = 10_000
MAX_SETTINGS = 32
_OWN_COLUMNS = ("run", "workload", "status", "error")

_Sites: TypeAlias = dict[str, tuple[Host, ...]]  # by how the configuration gives them


class WorkloadFile(NamedTuple):
    path: Path
    job_size: Resources = JOB_SIZE
    counted: frozenset[str] | None = None


class Run(NamedTuple):
    name: str
    labels: Mapping[str, str]  # its cells in the table of results, by column
    files: tuple[WorkloadFile, ...]
    config: Config


class _Choice(NamedTuple):
    """A part of a configuration."""

    where: KeyPath
    keys: Mapping[str, object]
    label: str = ""
    key: str = ""  # if it is one of the listed values of this key
    warnings: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.key.rpartition('.')[2]}-{self.label}" if self.key else self.label


def _parse_files(value: object) -> list[str]:
    if value == []:
        raise InputError("expected at least one file")
    return [parse_path(file) for file in (value if isinstance(value, list) else [value])]


class _Workload(Section):
    files: Annotated[list[str], parsed_by(_parse_files)]
    cpu: Cpu = JOB_SIZE.cpu
    mem: Memory = JOB_SIZE.mem


class _File(Section):
    workloads: object
    config: object = {}
    settings: object = {}


def load_sweep(path: Path, data: Path | None = None) -> list[Run]:
    """Workloads are found from `data`, or else the file's folder. An InputError gives file, line and key."""
    with open_yaml(path) as document:
        given = validate(_File, {} if document is None else document)
        workloads = _workloads(given.workloads, data or path.parent)
        settings = _settings(given.settings, len(workloads))
        base, folder = _base(given.config, path.absolute().parent)
        sites: _Sites = {}
        configs = [
            (choices, _config([base, *choices], folder, sites)) for choices in product(*settings.values())
        ]
    return [
        Run(
            "_".join([name, *(choice.name for choice in choices)]),
            {"workload": name} | {key: choice.label for key, choice in zip(settings, choices, strict=True)},
            on_site(files, config),
            config,
        )
        for name, files in workloads.items()
        for choices, config in configs
    ]


def on_site(files: Iterable[WorkloadFile], config: Config) -> tuple[WorkloadFile, ...]:
    """To be read for the configuration's hosts, if it gives any."""
    counted = frozenset(kind for host in config.hosts for kind, _ in host.capacity.extra)
    return tuple(file._replace(counted=counted if config.hosts_given else None) for file in files)


def _workloads(given: object, folder: Path) -> dict[str, tuple[WorkloadFile, ...]]:
    if not given:
        raise FieldError(("workloads",), "is empty: name at least one file")
    entries = given if isinstance(given, dict) else dict(enumerate(_listed(given)))
    _limit_runs(len(entries))
    workloads = {}
    for key, entry in entries.items():
        try:
            workload = validate(_Workload, entry if isinstance(entry, dict) else {"files": entry})
        except FieldError as error:
            inner = error.path if isinstance(entry, dict) else ()
            raise FieldError(("workloads", key, *inner), error.problem) from None
        name = _label(key if isinstance(key, str) else "+".join(workload.files), ("workloads", key))
        if name in workloads:
            raise FieldError(("workloads", key), f"{shown(name)} is given twice: name each workload")
        size = Resources(workload.cpu, workload.mem)
        workloads[name] = tuple(WorkloadFile(folder / file, size) for file in workload.files)
    return workloads


def _settings(given: object, workloads: int) -> dict[str, list[_Choice]]:
    if not isinstance(given, dict):
        raise FieldError(("settings",), "expected keys with lists, as in {simulation.seed: [1, 2]}")
    if len(given) > MAX_SETTINGS:
        raise FieldError(("settings",), f"has {len(given)} entries; the limit is {MAX_SETTINGS}")
    _limit_runs(
        workloads * prod(len(values) or 1 for values in given.values() if isinstance(values, list | dict))
    )
    settings: dict[str, list[_Choice]] = {}
    for spelled, values in given.items():
        where = ("settings", spelled)
        column = _label(spelled, where).lower()
        if column in (*_OWN_COLUMNS, *settings):
            raise FieldError(where, "is already the name of a column of the results")
        if not values:
            raise FieldError(where, "has no values")
        choices = _named(values, where) if isinstance(values, dict) else _values(column, values, where)
        if len({choice.label for choice in choices}) < len(choices):
            raise FieldError(where, "has the same value twice")
        settings[column] = choices
    return settings


def _limit_runs(count: int) -> None:
    if count > MAX_RUNS:
        raise InputError(f"makes {shown(count)} runs; the limit is {MAX_RUNS}")


def _values(key: str, values: object, where: KeyPath) -> list[_Choice]:
    choices = []
    for index, value in enumerate(_listed(values)):
        at = (*where, index)
        if isinstance(value, list | dict):
            raise FieldError(at, f"is not a single value: give it a name, as in first: {{{key}: ...}}")
        choices.append(_Choice(at, _nested({key: value}, at), _label(value or "default", at), key))
    return choices


def _named(choices: Mapping[str, object], where: KeyPath) -> list[_Choice]:
    named = []
    for name, keys in choices.items():
        at = (*where, name)
        if not isinstance(keys, dict | None):
            raise FieldError(
                at, f"expected configuration keys; to vary one key, write {where[-1]}.{name}: [...]"
            )
        named.append(_Choice(at, _nested(keys or {}, at), _label(name, at)))
    return named


def _base(given: object, folder: Path) -> tuple[_Choice, Path]:
    """What every run starts from, and the folder at which its paths start."""
    where = ("config",)
    if isinstance(given, dict):
        return _Choice(where, _nested(given, where)), folder
    try:
        path = folder / parse_path(given)
        if is_ini(path):
            with open_ini(path) as old:
                parse_config(old.document, path.parent)
            return _Choice(where, old.document, warnings=old.warnings), path.parent
        with open_yaml(path) as document:
            parse_config(document, path.parent)
    except InputError as error:
        raise FieldError(where, str(error)) from None
    return _Choice(where, _merge({}, document if isinstance(document, dict) else {})), path.parent


def _config(choices: Sequence[_Choice], folder: Path, sites: _Sites) -> Config:
    """Runs share their hosts, which may be thousands."""
    document: dict[str, object] = {}
    for choice in choices:
        _merge(document, choice.keys)
    try:
        config = parse_config(document, folder)
    except FieldError as error:
        raise _at_its_source(error, choices) from None
    hosts = sites.setdefault(repr(document.get("hosts")), config.hosts)
    return replace(config, hosts=hosts, warnings=choices[0].warnings + config.warnings)


def _at_its_source(error: FieldError, choices: Sequence[_Choice]) -> FieldError:
    """An error in a merged configuration, as one in the last part that has the key."""
    source = max(reversed(choices), key=lambda choice: _reach(choice.keys, error.path))
    if not source.key:
        return FieldError((*source.where, *error.path), error.problem)
    same_key = ".".join(map(str, error.path)) == source.key
    return FieldError(source.where, error.problem if same_key else str(error))


def _reach(keys: object, path: KeyPath) -> int:
    """How many steps of the path these keys have."""
    if path and isinstance(keys, dict) and path[0] in keys:
        return 1 + _reach(keys[path[0]], path[1:])
    return 0


def _nested(keys: Mapping[str, object], where: KeyPath) -> dict[str, object]:
    """With `a.b: c` as `a: {b: c}`."""
    nested: dict[str, object] = {}
    for dotted, value in keys.items():
        first, *inner = dotted.split(".", MAX_DEPTH)
        if len(inner) == MAX_DEPTH:
            raise FieldError(where, f"is nested deeper than the limit of {MAX_DEPTH} levels")
        for key in reversed(inner):
            value = {key: value}
        _merge(nested, {first: value})
    return nested


def _merge(under: dict[str, object], over: Mapping[str, object]) -> dict[str, object]:
    """Changes `under`. Sections merge key by key; any other value replaces the one before."""
    for spelled, value in over.items():
        key = spelled.strip().lower()
        if isinstance(value, dict):
            section = under.get(key)
            under[key] = _merge(section if isinstance(section, dict) else {}, value)
        else:
            under[key] = value
    return under


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _label(value: object, where: KeyPath) -> str:
    try:
        return parse_text(value)
    except InputError as error:
        raise FieldError(where, str(error)) from None
