"""Where a guest can be reached."""

import ipaddress
from collections.abc import Iterable, Iterator
from contextlib import suppress

import libvirt
from defusedxml.ElementTree import fromstring

AGENT_PATIENCE = 2  # seconds; by default libvirt would wait for a guest's answer for ever

_Address = ipaddress.IPv4Address | ipaddress.IPv6Address
_SOURCES = (
    libvirt.VIR_DOMAIN_INTERFACE_ADDRESSES_SRC_LEASE,
    libvirt.VIR_DOMAIN_INTERFACE_ADDRESSES_SRC_AGENT,
    libvirt.VIR_DOMAIN_INTERFACE_ADDRESSES_SRC_ARP,
)


def address_of(domain: libvirt.virDomain) -> str:
    """From the first source that knows one; IPv4 if there is a choice."""
    macs = {mac.attrib["address"] for mac in fromstring(domain.XMLDesc()).iterfind("devices/interface/mac")}
    return str(min(_look_up(domain, macs, _SOURCES), key=lambda address: address.version, default=""))


def ipv4_addresses(domain: libvirt.virDomain, mac: str, *, agent_only: bool) -> list[str]:
    """Of one card. The other sources may be out of date."""
    sources = (libvirt.VIR_DOMAIN_INTERFACE_ADDRESSES_SRC_AGENT,) if agent_only else _SOURCES
    return [str(address) for address in _look_up(domain, {mac}, sources) if address.version == 4]


def _look_up(domain: libvirt.virDomain, macs: set[str], sources: Iterable[int]) -> list[_Address]:
    for source in sources if macs else ():
        with suppress(libvirt.libvirtError):  # few guests have every source
            if source == libvirt.VIR_DOMAIN_INTERFACE_ADDRESSES_SRC_AGENT:
                domain.agentSetResponseTimeout(AGENT_PATIENCE)
            cards = [card for card in domain.interfaceAddresses(source).values() if card["hwaddr"] in macs]
            found = list(_usable([entry["addr"] for card in cards for entry in card["addrs"] or ()]))
            if found:
                return found
    return []


def _usable(claimed: list[str]) -> Iterator[_Address]:
    """A guest's agent can say anything."""
    for text in claimed:
        with suppress(ValueError):
            address = ipaddress.ip_address(text.partition("%")[0])
            if not (address.is_loopback or address.is_link_local or address.is_unspecified):
                yield address
