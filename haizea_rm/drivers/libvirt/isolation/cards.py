"""A domain's network cards, as its XML has them."""

from xml.etree.ElementTree import Element, SubElement, tostring

from haizea_rm.drivers.libvirt.card_groups import Member
from haizea_rm.drivers.libvirt.documents import NAMESPACE
from haizea_rm.drivers.libvirt.settings import FILTERABLE_INTERFACES

FILTER_PREFIX = "haizea-"
ANY = "0.0.0.0"  # as a card's address: it ran unfiltered before, and its address is not known yet
LEARNED = ""  # as a card's address: the one that DHCP gives it


class Card:
    def __init__(self, interface: Element) -> None:
        self._interface = interface

    @property
    def mac(self) -> str:
        return self._attribute("mac", "address").lower()

    @mac.setter
    def mac(self, mac: str) -> None:
        self._replace("mac", address=mac)

    @property
    def filter(self) -> str:
        """Empty unless it has one of ours."""
        name = self._attribute("filterref", "filter")
        return name if name.startswith(FILTER_PREFIX) else ""

    @property
    def address(self) -> str:
        """The IP address that it may use."""
        return self._attribute("filterref/parameter[@name='IP']", "value") if self.filter else ANY

    def set_filter(self, name: str, address: str) -> None:
        reference = self._replace("filterref", filter=name)
        parameters = {"IP": address} if address else {"CTRL_IP_LEARNING": "dhcp"}
        for key, value in (parameters | {"IP_MASK": "0" if address == ANY else "32"}).items():
            SubElement(reference, "parameter", name=key, value=value)

    def drop_filter(self) -> None:
        if self.filter:
            self._remove("filterref")

    def set_link(self, state: str) -> None:
        self._replace("link", state=state)

    def xml(self) -> str:
        return tostring(self._interface, "unicode")

    def _attribute(self, path: str, name: str) -> str:
        element = self._interface.find(path)
        return "" if element is None else element.get(name, "")

    def _remove(self, tag: str) -> None:
        for element in self._interface.findall(tag):
            self._interface.remove(element)

    def _replace(self, tag: str, **attributes: str) -> Element:
        self._remove(tag)
        return SubElement(self._interface, tag, attributes)


def cards_of(domain: Element) -> list[Card]:
    interfaces = domain.iterfind("devices/interface")
    return [Card(each) for each in interfaces if each.get("type") in FILTERABLE_INTERFACES]


def member_of(domain: Element) -> Member:
    """A domain that names no group belongs to its owner's."""
    mark = domain.find(f"metadata/{{{NAMESPACE}}}vm")
    group = "" if mark is None else mark.get("group", mark.get("owner", ""))
    return Member(group, tuple(card.mac for card in cards_of(domain)))
