"""Brings the cards of running VMs into line with the configuration, the other hosts and DHCP."""

import logging
from collections.abc import Callable, Collection, Iterable

import libvirt
from defusedxml.ElementTree import fromstring

from haizea_rm.drivers.interface import VmKey
from haizea_rm.drivers.libvirt.card_groups import Member
from haizea_rm.drivers.libvirt.connection.job import HostJob
from haizea_rm.drivers.libvirt.connection.link import Link
from haizea_rm.drivers.libvirt.isolation.cards import ANY, LEARNED, Card, cards_of, member_of
from haizea_rm.drivers.libvirt.isolation.dhcp_addresses import Grants
from haizea_rm.drivers.libvirt.isolation.filters import Filters
from haizea_rm.drivers.libvirt.isolation.host_support import can_filter
from haizea_rm.drivers.libvirt.isolation.metadata import take_notes
from haizea_rm.drivers.libvirt.storage.storage_pool import ignoring
from haizea_rm.drivers.libvirt.vms.addresses import ipv4_addresses
from haizea_rm.drivers.libvirt.vms.after_resume import UNPLUGGED, ask_to_renew
from haizea_rm.drivers.libvirt.vms.vm import GONE

log = logging.getLogger(__name__)


def keep_apart(
    link: Link, job: HostJob, saved: Collection[VmKey], saved_xml: Callable[[VmKey], str | None]
) -> None:
    """Part of each survey."""
    connection, host = link.connection(job), link.host.name
    known = {vm for vm in link.census.on(host) if not link.is_busy_with(vm)}
    domains = link.domains(connection)
    members = {vm: member_of(fromstring(xml)) for vm in set(saved) - known if (xml := saved_xml(vm))}
    running: dict[VmKey, Member] = {}
    for vm, domain in domains.items():
        with ignoring(*GONE):
            running[vm] = member_of(fromstring(domain.XMLDesc()))
    link.census.count(host, members | running, known - running.keys() - set(saved))
    # Health checks report a host that cannot filter.
    filtering = (
        link.settings.isolates and any(each.macs for each in running.values()) and can_filter(link, job)
    )
    for vm in (vm for vm, member in running.items() if member.macs):
        with job.holding(link.filter_lock), ignoring(*GONE):
            if not link.is_busy_with(vm) and (filtering or not link.settings.isolates):
                _set_filters(link, job, vm, domains[vm])
    with job.holding(link.filter_lock), ignoring(libvirt.VIR_ERR_NO_SUPPORT):
        filters, groups = Filters(link, connection), {member.group for member in running.values()}
        if filtering:
            _pin_renumbered(link, job, domains.items())
            filters.update(groups)
        if not any(
            each.vm and not each.finished.is_set() for each in link.jobs
        ):  # it may be about to use one
            filters.remove_all_but(groups if link.settings.isolates else ())


def follow_addresses(link: Link, job: HostJob, vms: Iterable[VmKey]) -> None:
    """For VMs whose addresses may be new. Unlike a survey, it may wait for their agents."""
    present = link.domains(link.connection(job))
    domains = [(vm, present[vm]) for vm in vms if vm in present and link.settings.isolates]
    with job.holding(link.filter_lock):
        _pin_renumbered(link, job, domains)
    for vm, domain in domains:
        with ignoring(*GONE):
            for card in _cards(domain):
                if not card.filter or card.address == LEARNED:
                    continue
                if claims := ipv4_addresses(domain, card.mac, agent_only=card.address != ANY):
                    with job.holding(link.filter_lock):
                        _heed_claims(link, job, vm, domain, card, claims)
                    if card.address == LEARNED:
                        ask_to_renew(domain)


def catch_up(source: Link, target: Link, job: HostJob, domain: libvirt.virDomain) -> None:
    """After a live move, during which a booting guest may have got its address through the source."""
    grants = Grants(source.connection(job))
    for card in _cards(domain):
        with job.holding(source.filter_lock):
            grant = grants.newest(card.mac) if card.address == LEARNED else None
        if grant and grant[1]:
            with job.holding(target.filter_lock):
                take_notes(domain, grants)
                _readdress(job, domain, card, grant[0])


def _set_filters(link: Link, job: HostJob, vm: VmKey, domain: libvirt.virDomain) -> None:
    described = fromstring(domain.XMLDesc())
    for card in cards_of(described):
        if link.settings.isolates and not card.filter:
            card.set_filter(Filters(link, link.connection(job)).provide(member_of(described).group), ANY)
            _update(domain, card)
            log.info("lease %d: VM %d on %s is isolated from now on", *vm, link.host.name)
        elif card.filter and not link.settings.isolates:
            card.drop_filter()
            _update(domain, card)


def _pin_renumbered(link: Link, job: HostJob, domains: Iterable[tuple[VmKey, libvirt.virDomain]]) -> None:
    """A card that DHCP has given a second address gets that one."""
    grants = Grants(link.connection(job))
    for vm, domain in domains:
        with ignoring(*GONE):
            for card in () if link.is_busy_with(vm) else _cards(domain):
                if (
                    card.address == LEARNED
                    and grants.has_several(card.mac)
                    and (new := grants.newest(card.mac))
                ):
                    take_notes(domain, grants)
                    _readdress(job, domain, card, new[0])


def _heed_claims(
    link: Link, job: HostJob, vm: VmKey, domain: libvirt.virDomain, card: Card, claims: list[str]
) -> None:
    """Only a guest that ran unfiltered is taken at its word. Any other has to show a DHCP exchange."""
    if link.is_busy_with(vm) or card.xml() not in map(Card.xml, _cards(domain)):
        return
    if card.address == ANY:
        card.set_filter(card.filter, claims[0])
        _update(domain, card)
    elif card.address not in claims and not Grants(link.connection(job)).has_several(card.mac):
        _readdress(job, domain, card, LEARNED)


def _readdress(job: HostJob, domain: libvirt.virDomain, card: Card, address: str) -> None:
    """With its link down, as libvirt drops the old rules first. Most guests then ask DHCP again."""
    card.set_link("down")
    _update(domain, card)
    try:
        card.set_filter(card.filter, address)
        _update(domain, card)
        job.sleep(UNPLUGGED)
    finally:
        card.set_link("up")
        _update(domain, card)


def _cards(domain: libvirt.virDomain) -> list[Card]:
    return cards_of(fromstring(domain.XMLDesc()))


def _update(domain: libvirt.virDomain, card: Card) -> None:
    domain.updateDeviceFlags(card.xml(), libvirt.VIR_DOMAIN_AFFECT_LIVE)
