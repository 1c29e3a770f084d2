"""Where a guest can be reached."""

import ipaddress
from collections.abc import Iterator
from contextlib import suppress

import libvirt
from defusedxml.ElementTree import fromstring

AGENT_PATIENCE = 2  # seconds; by default libvirt would wait for a guest's answer for ever

_SOURCES = (
    libvirt.VIR_DOMAIN_INTERFACE_ADDRESSES_SRC_LEASE,
    libvirt.VIR_DOMAIN_INTERFACE_ADDRESSES_SRC_AGENT,
    libvirt.VIR_DOMAIN_INTERFACE_ADDRESSES_SRC_ARP,
)


def address_of(domain: libvirt.virDomain) -> str:
    """From the first source that knows one; IPv4 if there is a choice."""
    macs = {mac.get("address") for mac in fromstring(domain.XMLDesc()).iterfind("devices/interface/mac")}
    for source in _SOURCES if macs else ():
        with suppress(libvirt.libvirtError):  # few guests have every source
            if source == libvirt.VIR_DOMAIN_INTERFACE_ADDRESSES_SRC_AGENT:
                domain.agentSetResponseTimeout(AGENT_PATIENCE)
            cards = [card for card in domain.interfaceAddresses(source).values() if card["hwaddr"] in macs]
            found = list(_usable([entry["addr"] for card in cards for entry in card["addrs"] or ()]))
            if found:
                return str(min(found, key=lambda address: address.version))
    return ""


def _usable(claimed: list[str]) -> Iterator[ipaddress.IPv4Address | ipaddress.IPv6Address]:
    """A guest's agent can say anything."""
    for text in claimed:
        with suppress(ValueError):
            address = ipaddress.ip_address(text.partition("%")[0])
            if not (address.is_loopback or address.is_link_local or address.is_unspecified):
                yield address
