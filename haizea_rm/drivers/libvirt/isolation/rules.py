"""The XML of the filters. To libvirt, `out` is what a guest sends, and `in` what it is sent."""

import uuid
from xml.etree.ElementTree import Element, SubElement, tostring

from defusedxml.ElementTree import fromstring

from haizea_rm.drivers.libvirt.card_groups import PREFIX, Peers

PEERS = "-peers"  # ends the name of the part of a group's filter that can change

_OWN_ARP = {"arpsrcmacaddr": "$MAC"}
_RULES: list[tuple[str, str, str, dict[str, str]]] = [
    ("drop", "out", "mac", {"match": "no", "srcmacaddr": "$MAC"}),
    # DHCP's answers
    ("drop", "out", "ip", {"protocol": "udp", "srcportstart": "67"}),
    ("drop", "out", "ip", {"protocol": "udp", "dstportstart": "68"}),
    # Asking for an address, also from one that the host does not know yet, and checking that it is free
    ("accept", "out", "ip", {"dstipaddr": "255.255.255.255", "protocol": "udp", "dstportstart": "67"}),
    ("accept", "out", "arp", {**_OWN_ARP, "arpsrcipaddr": "0.0.0.0"}),
    ("accept", "out", "ip", {"srcipaddr": "$IP", "srcipmask": "$IP_MASK"}),
    ("accept", "out", "arp", {**_OWN_ARP, "arpsrcipaddr": "$IP", "arpsrcipmask": "$IP_MASK"}),
    # QEMU tells the switches where a VM has moved to
    ("accept", "out", "rarp", {**_OWN_ARP, "opcode": "Request_Reverse", "arpdstmacaddr": "$MAC"}),
    ("accept", "in", "mac", {"protocolid": "ipv4"}),
    ("accept", "in", "mac", {"protocolid": "arp"}),
    ("drop", "inout", "mac", {}),
]


def group_filter(name: str) -> str:
    """Never to be defined anew with other rules: libvirt then drops those of a card that awaits DHCP."""
    root = _filter(name, chain="root")
    SubElement(root, "filterref", filter=name + PEERS)
    for priority, (action, direction, protocol, match) in enumerate(_RULES):
        _rule(root, action, direction, priority, protocol, match)
    return tostring(root, "unicode")


def peers_filter(name: str, peers: Peers) -> str:
    """It works at both ends, so a frame between two groups is dropped if either host knows them apart."""
    root = _filter(name + PEERS, chain="mac-peers", priority="-900")
    verdicts = [
        *(("return", 1, mac, "") for mac in sorted(peers.own)),
        *(("drop", 2, mac, "") for mac in sorted(peers.others)),
        ("return", 3, f"{peers.block}:00:00", "ff:ff:ff:ff:00:00"),
        ("drop", 4, f"{PREFIX}:00:00:00:00", "ff:ff:00:00:00:00"),
    ]
    for action, priority, mac, mask in verdicts:
        for direction, end in (("in", "src"), ("out", "dst")):
            match = {f"{end}macaddr": mac} | ({f"{end}macmask": mask} if mask else {})
            _rule(root, action, direction, priority, "mac", match)
    _rule(root, "return", "inout", 5, "mac", {})  # ebtables accepts what reaches the end of a chain
    return tostring(root, "unicode")


def peers_in(xml: str) -> Peers:
    """The reverse of `peers_filter`."""
    root = fromstring(xml)

    def macs(priority: int) -> frozenset[str]:
        matches = root.iterfind(f"rule[@direction='in'][@priority='{priority}']/mac")
        return frozenset(match.get("srcmacaddr", "").lower() for match in matches)

    return Peers(min(macs(3), default="")[:11], macs(1), macs(2))


def trial_filter(name: str) -> str:
    """It needs what the others need of a host, and drops nothing."""
    root = _filter(name, chain="root")
    for priority, protocol in enumerate(("ip", "arp")):
        _rule(root, "accept", "out", priority, protocol, {"srcmacaddr": "$MAC"})
    return tostring(root, "unicode")


def _filter(name: str, **attributes: str) -> Element:
    root = Element("filter", {"name": name, **attributes})
    SubElement(root, "uuid").text = str(uuid.uuid5(uuid.NAMESPACE_URL, f"urn:haizea-rm:filter:{name}"))
    return root


def _rule(
    root: Element, action: str, direction: str, priority: int, protocol: str, match: dict[str, str]
) -> None:
    rule = SubElement(root, "rule", action=action, direction=direction, priority=str(priority))
    SubElement(rule, protocol, match)
