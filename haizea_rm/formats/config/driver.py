"""The configuration's `driver` and `images`."""

import posixpath
from pathlib import Path
from typing import Annotated
from xml.etree.ElementTree import Element

from defusedxml import ElementTree

from haizea_rm.formats.config.hosts import HostGroup, Pool, for_host
from haizea_rm.formats.files.textfile import MB, in_file, read_text
from haizea_rm.formats.schema import (
    FieldError,
    FilePath,
    Flag,
    Interval,
    Section,
    Text,
    parse_list,
    parsed_by,
)
from haizea_rm.formats.values.basic import parse_word, shown
from haizea_rm.formats.values.sizes import parse_size
from haizea_rm.model.errors import InputError
from haizea_rm.model.hosts import Host
from haizea_rm.model.settings.drivers import (
    DISK,
    FILTERABLE_INTERFACES,
    Command,
    CommandSettings,
    DriverSettings,
    LibvirtHost,
    LibvirtSettings,
    SimulatedSettings,
)
from haizea_rm.model.settings.scheduling import Imaging, Overheads

MAX_ARGUMENTS = 256
MAX_TEMPLATE = MB
LIBVIRT_CACHE = 20 * 1024

_COMMANDS = ("start", "stop", "suspend", "resume", "migrate", "transfer", "evict", "health", "status")
_KEYS = {
    "simulated": (),
    "libvirt": ("pool", "network", "bridge", "isolation", "template", "uefi", "timeout"),
    "command": (*_COMMANDS, "timeout"),
}


def _parse_command(value: object) -> Command:
    if isinstance(value, str):
        if len(value.split()) > 1:
            raise InputError(f"expected a list such as [./power, on], not {shown(value)}: no shell splits it")
        value = value.split()
    words = parse_list(value, MAX_ARGUMENTS)
    if not words or not words[0]:
        raise InputError("names no program")
    for index, word in enumerate(words):
        if not isinstance(word, str) or "\0" in word:
            raise FieldError((index,), f"expected text, not {shown(word)}")
    return tuple(map(str, words))


Program = Annotated[Command, parsed_by(_parse_command)]


class DriverSection(Section):
    type: Annotated[str, parsed_by(parse_word, words=_KEYS)] = "simulated"
    timeout: Interval = 60
    pool: Pool = "/var/lib/libvirt/images/haizea"
    network: Text = ""
    bridge: Text = ""
    isolation: Annotated[str, parsed_by(parse_word, words=("owner", "none"))] = "owner"
    template: FilePath = ""
    uefi: Flag = False
    start: Program = ()
    stop: Program = ()
    suspend: Program = ()
    resume: Program = ()
    migrate: Program = ()
    transfer: Program = ()
    evict: Program = ()
    health: Program = ()
    status: Program = ()


class ImagesSection(Section):
    repository: FilePath = ""
    transfers: Flag | None = None
    multicast: Flag | None = None
    cache: Annotated[int, parsed_by(parse_size)] | None = None


def driver_settings(
    given: DriverSection,
    images: ImagesSection,
    hosts: list[tuple[int, Host]],
    groups: list[HostGroup],
    overheads: Overheads,
    folder: Path,
) -> DriverSettings:
    for key in sorted(given.model_fields_set - {"type", *_KEYS[given.type]}):
        owners = " or ".join(kind for kind, keys in _KEYS.items() if key in keys)
        raise FieldError(("driver", key), f"needs type: {owners}, but the type is {given.type}")
    if given.type == "simulated":
        return SimulatedSettings()
    if given.type == "command":
        return _command_settings(given, folder)
    if not images.repository:
        raise FieldError(("images", "repository"), "is required with the libvirt driver: a folder of images")
    if given.network and given.bridge:
        raise FieldError(("driver", "bridge"), "give either network or bridge")
    isolates = given.isolation != "none"
    return LibvirtSettings(
        hosts=_libvirt_hosts(hosts, groups, given.pool),
        repository=str(folder / images.repository),
        network=given.network or ("" if given.bridge or given.template else "default"),
        bridge=given.bridge,
        template=_template(folder / given.template, isolates) if given.template else "",
        uefi=given.uefi,
        timeout=given.timeout,
        shutdown=overheads.shutdown,
        slowest_rate=min(overheads.suspend_rate, overheads.resume_rate, overheads.network_rate),
        counts_disk=_counts_disk(groups),
        isolates=isolates,
    )


def imaging(given: ImagesSection, driver: DriverSection) -> Imaging:
    copies = driver.type == "libvirt" or bool(driver.transfer)
    simulated = driver.type == "simulated"
    if given.transfers and not (copies or simulated):
        raise FieldError(("images", "transfers"), "needs a transfer command under driver")
    if given.multicast and not simulated:
        raise FieldError(("images", "multicast"), f"the {driver.type} driver has none")
    default_cache = LIBVIRT_CACHE if driver.type == "libvirt" else 0
    return Imaging(
        transfers=copies if given.transfers is None else given.transfers,
        multicast=simulated if given.multicast is None else given.multicast,
        cache=default_cache if given.cache is None else given.cache,
    )


def _command_settings(given: DriverSection, folder: Path) -> CommandSettings:
    for key in ("start", "stop"):
        if not getattr(given, key):
            raise FieldError(("driver", key), "is required with the command driver")
    needs = {"suspend": "resume", "resume": "suspend", "migrate": "suspend", "evict": "transfer"}
    for key, needed in needs.items():
        if getattr(given, key) and not getattr(given, needed):
            raise FieldError(("driver", key), f"needs a {needed} command too")
    commands = {key: _located(getattr(given, key), folder) for key in _COMMANDS}
    return CommandSettings(str(folder), timeout=given.timeout, **commands)


def _located(command: Command, folder: Path) -> Command:
    """A bare name is left to PATH."""
    if command and "/" in command[0]:
        return str(folder / posixpath.expanduser(command[0])), *command[1:]
    return command


def _libvirt_hosts(
    hosts: list[tuple[int, Host]], groups: list[HostGroup], pool: str
) -> dict[str, LibvirtHost]:
    found = {}
    names_by_uri: dict[str, str] = {}
    for index, host in hosts:
        group, where = groups[index], ("hosts", index, "uri")
        uri = for_host(group.uri, host.name)
        if not uri:
            raise FieldError(where, "is required with the libvirt driver, as in qemu+ssh://{name}/system")
        if (other := names_by_uri.setdefault(uri, host.name)) != host.name:
            raise FieldError(where, f"{other} and {host.name} have the same one: put {{name}} in it")
        found[host.name] = LibvirtHost(
            uri, posixpath.normpath(for_host(group.pool or pool, host.name)), group.pci
        )
    return found


def _counts_disk(groups: list[HostGroup]) -> bool:
    declared = [DISK in dict(group.size().extra) for group in groups]
    if any(declared) and not all(declared):
        raise FieldError(("hosts", declared.index(False), DISK), "is required, as other hosts have it")
    return any(declared)


def _template(path: Path, isolates: bool) -> str:
    try:
        text = read_text(path, MAX_TEMPLATE).strip()
        try:
            root = ElementTree.fromstring(text, forbid_dtd=True)
        except (ElementTree.ParseError, ValueError) as error:
            raise InputError(f"is not valid XML: {error}") from None
        if root.tag != "domain":
            raise InputError(f"expected a libvirt <domain>, not {shown(root.tag)}")
        for interface in root.iterfind("devices/interface") if isolates else ():
            _require_filterable(interface)
    except InputError as error:
        raise FieldError(("driver", "template"), str(in_file(path, error))) from None
    return text


def _require_filterable(interface: Element) -> None:
    """One of the type `user` is on no network with other VMs."""
    kind = interface.get("type", "")
    flaws = [f"a <{tag}>" for tag in ("filterref", "virtualport") if interface.find(tag) is not None]
    if kind not in (*FILTERABLE_INTERFACES, "user"):
        flaws.append(f"the type {shown(kind)}")
    if flaws:
        raise InputError(
            f"an interface with {flaws[0]} cannot be isolated: change it, or set isolation: none"
        )
