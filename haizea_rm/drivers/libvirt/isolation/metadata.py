"""Each card's address and its term, kept in the domain's metadata, which goes wherever the VM goes."""

import time
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, register_namespace, tostring

import libvirt
from defusedxml.ElementTree import fromstring

from haizea_rm.drivers.libvirt.isolation.cards import ANY, LEARNED, cards_of
from haizea_rm.drivers.libvirt.isolation.dhcp_addresses import Grants

_NAMESPACE = "urn:haizea-rm:addresses"
_KEY = "haizea-addresses"
_LEAST_TERM = 60  # seconds

register_namespace(_KEY, _NAMESPACE)


class Note(NamedTuple):
    address: str
    written: int
    term: int  # seconds that its DHCP lease had left when last seen; 0 if none ever was

    @property
    def expired(self) -> bool:
        return bool(self.term) and time.time() > self.written + self.term


def notes_of(domain: Element) -> dict[str, Note]:
    """By MAC address."""
    cards = (card.attrib for card in domain.iterfind(f"metadata/{{{_NAMESPACE}}}addresses/*"))
    return {each["mac"]: Note(each["address"], int(each["written"]), int(each["term"])) for each in cards}


def take_notes(domain: libvirt.virDomain, grants: Grants) -> None:
    """Nobody sees a pinned card's renewals, so its term is taken to be as long as it was."""
    described, now = fromstring(domain.XMLDesc()), int(time.time())
    earlier, root = notes_of(described), Element("addresses")
    for card in cards_of(described):
        note = earlier.get(card.mac)
        if card.address == LEARNED and (grant := grants.newest(card.mac)) and grant[1]:
            address, term = grant[0], max(grant[1] - now, _LEAST_TERM)
        elif card.address not in (LEARNED, ANY):
            address, term = card.address, note.term if note and note.address == card.address else 0
        else:
            continue
        SubElement(root, "card", mac=card.mac, address=address, written=str(now), term=str(term))
    if len(root) or earlier:
        xml = tostring(root, "unicode")
        domain.setMetadata(
            libvirt.VIR_DOMAIN_METADATA_ELEMENT, xml, _KEY, _NAMESPACE, libvirt.VIR_DOMAIN_AFFECT_LIVE
        )
