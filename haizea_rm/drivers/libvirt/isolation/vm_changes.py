"""What a VM's cards need when it starts on a host, leaves one or arrives on one."""

from xml.etree.ElementTree import tostring

import libvirt
from defusedxml.ElementTree import fromstring

from haizea_rm.drivers.interface import VmKey
from haizea_rm.drivers.libvirt.connection.job import HostJob
from haizea_rm.drivers.libvirt.connection.link import Link
from haizea_rm.drivers.libvirt.isolation.cards import ANY, LEARNED, Card, cards_of, member_of
from haizea_rm.drivers.libvirt.isolation.dhcp_addresses import Grants
from haizea_rm.drivers.libvirt.isolation.filters import Filters
from haizea_rm.drivers.libvirt.isolation.host_support import require_ability
from haizea_rm.drivers.libvirt.isolation.metadata import Note, notes_of, take_notes


def isolated(link: Link, job: HostJob, vm: VmKey, xml: str, *, boots: bool = False) -> str:
    """The XML with which the domain may come onto this host, which is made ready for it."""
    domain = fromstring(xml)
    cards, member, notes = cards_of(domain), member_of(domain), notes_of(domain)
    for card, mac in zip(cards, link.census.admit(link.host.name, vm, *member), strict=True):
        if not card.mac:
            card.mac = mac
    if cards and link.settings.isolates:
        require_ability(link, job)
        connection = link.connection(job)
        with job.holding(link.filter_lock):
            name, grants = Filters(link, connection).provide(member.group), Grants(connection)
            for card in cards:
                address = LEARNED if boots else _address_on_arrival(card, notes.get(card.mac))
                if address == LEARNED and grants.has_several(card.mac) and (grant := grants.newest(card.mac)):
                    address = grant[0]
                card.set_filter(name, address)
    else:
        for card in cards:
            card.drop_filter()
    return tostring(domain, "unicode")


def note_addresses(link: Link, job: HostJob, domain: libvirt.virDomain) -> None:
    """Before it is saved or moved."""
    with job.holding(link.filter_lock):
        take_notes(domain, Grants(link.connection(job)))


def _address_on_arrival(card: Card, note: Note | None) -> str:
    if card.address == ANY:
        return ANY
    return note.address if note and not note.expired else LEARNED
