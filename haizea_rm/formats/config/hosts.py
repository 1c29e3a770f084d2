"""The configuration's `hosts`."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated

from haizea_rm.formats.schema import (
    Cpu,
    Extras,
    FieldError,
    Memory,
    Section,
    Tags,
    parse_list,
    parsed_by,
    with_amount,
)
from haizea_rm.formats.values.basic import (
    MAX_PATH,
    MAX_RESOURCES,
    parse_label,
    parse_text,
    parse_word,
    shown,
    spelling,
)
from haizea_rm.formats.values.hostnames import MAX_HOSTS, counted_patterns, parse_host_names
from haizea_rm.model.errors import InputError
from haizea_rm.model.hosts import Host
from haizea_rm.model.resources import CORE, Resources
from haizea_rm.model.settings.drivers import DISK

MAX_DEVICES = 256
NO_HOSTS = "is empty, so the file may be half-saved. List the site's hosts"

_PCI_ADDRESS = re.compile(r"(?:([0-9a-f]{4,8}):)?([0-9a-f]{2}:[01][0-9a-f]\.[0-7])")


def for_host(pattern: str, name: str) -> str:
    return pattern.replace("{name}", name)


def _parse_pattern(value: object, form: str, expected: str) -> str:
    text = parse_text(value, MAX_PATH)
    if re.search("[{}]", for_host(text, "")):
        raise InputError(f"{shown(text)} has braces: only {{name}} is filled in")
    if not re.match(form, text):
        raise InputError(f"expected {expected}, not {shown(text)}")
    return text


def _parse_pci_address(value: object) -> str:
    match = _PCI_ADDRESS.fullmatch(spelling(value, "a PCI address"))
    if not match:
        raise InputError(f"expected a PCI address such as 0000:3b:00.0, not {shown(value)}")
    return f"{int(match[1] or '0', 16):04x}:{match[2]}"


def _parse_pci(value: object) -> dict[str, tuple[str, ...]]:
    if not isinstance(value, Mapping) or len(value) > MAX_RESOURCES:
        raise InputError(
            f"expected up to {MAX_RESOURCES} resources with addresses, as in {{gpu: ['3b:00.0']}}"
        )
    devices: dict[str, tuple[str, ...]] = {}
    for spelled, given in value.items():
        name = parse_label(spelled)
        if name in ("cpu", "mem", "memory", DISK):
            raise FieldError((name,), "cannot be a PCI device")
        listed = parse_list(given.split(",") if isinstance(given, str) else given, MAX_DEVICES)
        devices[name] = devices.get(name, ()) + tuple(map(_parse_pci_address, listed))
    addresses = [address for listed in devices.values() for address in listed]
    if len(set(addresses)) < len(addresses):
        raise InputError(f"{max(addresses, key=addresses.count)} is given twice")
    return devices


Pool = Annotated[str, parsed_by(_parse_pattern, form="/", expected="a folder's path from /")]
Uri = Annotated[
    str, parsed_by(_parse_pattern, form=r"[a-z0-9+]+://", expected="a URI such as qemu+ssh://{name}/system")
]


class AssumedSize(Resources):
    """Of a host that lends, and whose size the configuration leaves for it to report."""


class HostGroup(Section):
    name: object = None  # expanded once all groups are counted
    cpu: Cpu = 4 * CORE
    memory: Memory = 8192
    disk: Memory | None = None
    resources: Extras = ()
    tags: Tags = frozenset()
    capacity: Annotated[str, parsed_by(parse_word, words=["fixed", "offered"])] = "fixed"
    uri: Uri = ""
    pool: Pool = ""
    pci: Annotated[Mapping[str, tuple[str, ...]], parsed_by(_parse_pci)] = {}

    def size(self) -> Resources:
        extra = with_amount(self.resources, DISK, self.disk, (DISK,))
        for name, addresses in self.pci.items():
            extra = with_amount(extra, name, len(addresses), ("pci", name))
        assumed = self.capacity == "offered" and not (extra or self.model_fields_set & {"cpu", "memory"})
        return (AssumedSize if assumed else Resources)(self.cpu, self.memory, extra)


def expand(groups: list[HostGroup]) -> Iterator[tuple[int, Host]]:
    """Each host, after the index of its group."""
    if not groups:
        raise FieldError(("hosts",), NO_HOSTS)
    if len(groups) > 1:
        _check_count(groups)
    taken: set[str] = set()
    for index, group in enumerate(groups):
        pattern = f"node{len(taken) + 1}" if group.name is None else group.name
        try:
            capacity = group.size()
            for name in parse_host_names(pattern):
                if name.casefold() in taken:
                    raise InputError(f"there is already a host named {shown(name)}")
                taken.add(name.casefold())
                yield index, Host(len(taken), name, capacity, group.tags, lends=group.capacity == "offered")
        except FieldError as error:
            raise FieldError(("hosts", index, *error.path), error.problem) from None
        except InputError as error:
            raise FieldError(("hosts", index, "name"), str(error)) from None


def _check_count(groups: list[HostGroup]) -> None:
    """A site past the limit is refused before any of its names is built."""
    room = MAX_HOSTS
    for index, group in enumerate(groups):
        try:
            patterns = counted_patterns(["node" if group.name is None else group.name], room)
            room -= sum(names for _, names in patterns)
        except InputError as error:
            raise FieldError(("hosts", index, "name"), str(error)) from None
