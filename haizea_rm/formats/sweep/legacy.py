"""Haizea's multi-configuration file: a run for each profile, trace and injection."""

from contextlib import suppress
from functools import cache
from itertools import chain, pairwise, product
from pathlib import Path

from haizea_rm.formats.config.file import parse_config
from haizea_rm.formats.files.textfile import in_file, read_pieces
from haizea_rm.formats.files.xmlfile import parse_xml
from haizea_rm.formats.legacy import options
from haizea_rm.formats.legacy.config import base_folder, translate
from haizea_rm.formats.legacy.ini import Ini, Option, Sections, read_ini, words
from haizea_rm.formats.schema import parse_path
from haizea_rm.formats.sweep.file import MAX_RUNS, Run, WorkloadFile, on_site
from haizea_rm.formats.values.basic import parse_flag, parse_text, shown
from haizea_rm.formats.workloads.lwf_elements import GRAMMAR
from haizea_rm.formats.workloads.workload import MAX_BYTES
from haizea_rm.model.errors import InputError

_COMMON = "common"


def load_multi(path: Path, data: Path | None = None) -> tuple[list[Run], list[str]]:
    """The runs, and warnings. Relative tracedir and injectiondir start at `data`, if it is given."""
    try:
        return _load(read_ini(path), path, data)
    except InputError as error:
        raise in_file(path, error) from None


def _load(ini: Ini, path: Path, data: Path | None) -> tuple[list[Run], list[str]]:
    if "multi" not in ini.sections:
        raise InputError("has no [multi] section: to run one configuration, use `haizea --conf`")
    options.refuse(ini, "multi", "annotationfiles", options.NO_ANNOTATIONS)
    traces, injections = _files(ini, "trace"), _files(ini, "injection")
    if not traces:
        raise InputError("[multi] tracefiles: is required")
    folder = base_folder(path, str(traces[0]))
    datadir = folder / ini.need("multi", "datadir", parse_path)
    inputs = data.absolute() if data else folder
    injected: list[Path | None] = [inputs / file for file in injections]
    if not ini.get("multi", "skip-no-injection", parse_flag):
        injected.append(None)
    profiles = _profiles(ini)
    if not 1 <= (count := len(profiles) * len(traces) * len(injected)) <= MAX_RUNS:
        raise InputError(f"makes {count} runs; there must be from 1 to {MAX_RUNS}")
    runs: dict[str, Run] = {}
    warnings = [str(in_file(path, warning)) for warning in ini.warnings]
    attributes_of = cache(_attributes)
    for (profile, sections), trace, injection in product(profiles.items(), traces, injected):
        files = [inputs / trace, *([injection] if injection else [])]
        name = f"{profile}_{'+'.join(file.name.partition('.')[0] for file in files)}"
        if name in runs:
            raise InputError(
                f"two runs would be named {shown(name)}: a file's name counts up to its first dot"
            )
        labels = {
            "profile": profile,
            "tracefile": trace.name,
            "injectfile": injection.name if injection else "None",
        }
        translation = translate(_for_run(sections, files, datadir / f"{name}.dat"), path, folder)
        if not translation.replays:
            raise InputError(f"the profile {shown(profile)} needs `clock: simulated`")
        config = parse_config(translation.document, folder)
        if accounting := config.simulation.accounting:
            extra = {key: value for file in files for key, value in attributes_of(file).items()}
            accounting.attributes = {**accounting.attributes, **extra, **labels}
        runs[name] = Run(name, labels, on_site(map(WorkloadFile, files), config), config)
        warnings += translation.warnings
    rest = Ini({"multi": {option.name: option for section, option in ini.unread() if section == "multi"}})
    options.warn_of_the_rest(rest)
    warnings += [str(in_file(path, warning)) for warning in rest.warnings]
    return list(runs.values()), list(dict.fromkeys(warnings))


def _files(ini: Ini, kind: str) -> list[Path]:
    folder = Path(ini.get("multi", f"{kind}dir", parse_path) or "")
    names = ini.get("multi", f"{kind}files", lambda value: list(map(parse_path, words(value)))) or []
    return [folder / name for name in names if name.lower() != "none"]


def _profiles(ini: Ini) -> dict[str, Sections]:
    """Each one's sections, laid over the common ones."""
    own: dict[str, Sections] = {_COMMON: {"default": ini.sections.get("default", {})}}
    for header, given in ini.sections.items():
        profile, colon, section = header.partition(":")
        if colon:
            own.setdefault(profile, {})[section] = given
        elif header not in ("multi", "default") and given:
            raise next(iter(given.values())).error("the section must be named [common:...] or [PROFILE:...]")
    common, profiles = own.pop(_COMMON), {}
    for profile, sections in (own or {_COMMON: {}}).items():
        spelled = (ini.headers[f"{profile}:{section}"].partition(":")[0] for section in sections)
        name = parse_text(next(spelled, profile))
        if "/" in name:
            raise InputError(f"the profile {shown(name)} names files, and cannot have a /")
        profiles[name] = {key: common.get(key, {}) | sections.get(key, {}) for key in common | sections}
    return profiles


def _for_run(sections: Sections, files: list[Path], datafile: Path) -> Ini:
    ini = Ini({key: dict(given) for key, given in sections.items()})
    injection = files[1] if files[1:] else "none"
    for section, name, value in (
        ("tracefile", "tracefile", files[0]),
        ("tracefile", "injectionfile", injection),
        ("accounting", "datafile", datafile),
    ):
        ini.warn(section, name, "is replaced by what [multi] says")
        ini.sections.setdefault(section, {})[name] = Option("multi", name, str(value), 1)
    return ini


def _attributes(workload: Path) -> dict[str, str]:
    """The labels in an XML workload."""
    unwanted = dict.fromkeys(["/site/nodes/node-set", "/lease-requests/lease-request"], lambda _: None)
    with suppress(InputError):  # the run reads it too, and fails alone
        pieces = pairwise(chain([""], read_pieces(workload, MAX_BYTES)))
        if not any("<attributes" in "".join(pair).lower() for pair in pieces):
            return {}  # far quicker than parsing it
        root = parse_xml(read_pieces(workload, MAX_BYTES), "lease-workload", GRAMMAR, unwanted)
        items = [item for found in root.all("attributes") for item in found.children]
        return {item.get("name", parse_text): item.get("value", parse_text) for item in items}
    return {}
