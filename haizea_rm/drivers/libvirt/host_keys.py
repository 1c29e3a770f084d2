"""The libvirt driver's keys in an entry of the configuration's `hosts`."""

import re
from collections.abc import Mapping
from typing import Annotated

from haizea_rm.formats.config.hosts import HostGroup
from haizea_rm.formats.schema import Amounts, FieldError, parse_list, parsed_by, with_amount
from haizea_rm.formats.values.basic import MAX_PATH, MAX_RESOURCES, parse_label, parse_text, shown, spelling
from haizea_rm.model.errors import InputError
from haizea_rm.model.settings.drivers import DISK

MAX_DEVICES = 256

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


class LibvirtHostGroup(HostGroup):
    uri: Uri = ""
    pool: Pool = ""
    pci: Annotated[Mapping[str, tuple[str, ...]], parsed_by(_parse_pci)] = {}

    def countable_resources(self) -> Amounts:
        amounts = super().countable_resources()
        for name, addresses in self.pci.items():
            amounts = with_amount(amounts, name, len(addresses), ("pci", name))
        return amounts

    def sign_of_real_host(self) -> str:
        return "uri" if self.uri else ""
