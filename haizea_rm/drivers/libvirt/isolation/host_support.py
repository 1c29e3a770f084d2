"""Whether a host can filter what its VMs send and are sent."""

import uuid
from contextlib import suppress

import libvirt
from defusedxml.ElementTree import fromstring

from haizea_rm.drivers.interface import DriverError
from haizea_rm.drivers.libvirt.connection.job import HostJob
from haizea_rm.drivers.libvirt.connection.link import Link
from haizea_rm.drivers.libvirt.isolation.cards import cards_of
from haizea_rm.drivers.libvirt.isolation.dhcp_addresses import Grants
from haizea_rm.drivers.libvirt.isolation.rules import trial_filter
from haizea_rm.drivers.libvirt.settings import LibvirtSettings

_TRIAL = "haizea-trial"
# Rules for the loopback device, which is on no bridge, never meet a frame.
_BINDING = f"""
<filterbinding>
  <owner><name>{_TRIAL}</name><uuid>{uuid.uuid5(uuid.NAMESPACE_URL, _TRIAL)}</uuid></owner>
  <portdev name="lo"/><mac address="02:00:00:00:00:00"/><filterref filter="{_TRIAL}"/>
</filterbinding>
"""
_ADVICE = "use qemu:///system with ebtables and a Linux bridge there, or choose driver.isolation: none"


def require_ability(link: Link, job: HostJob) -> None:
    if link.settings.isolates and _has_cards(link.settings) and (flaw := _flaw(link, job)):
        raise DriverError("it cannot keep owners' VMs apart", f"{flaw}: {_ADVICE}")


def can_filter(link: Link, job: HostJob) -> bool:
    return not _flaw(link, job)


def _has_cards(settings: LibvirtSettings) -> bool:
    return bool(settings.network or settings.bridge or cards_of(fromstring(settings.template or "<domain/>")))


def _flaw(link: Link, job: HostJob) -> str:
    connection = link.connection(job)
    if name := link.settings.network:
        with suppress(libvirt.libvirtError):  # a missing network is reported as that
            network = fromstring(connection.networkLookupByName(name).XMLDesc())
            if network.find("bridge") is None or network.find(".//virtualport") is not None:
                return f"the network {name} is not on a Linux bridge"
    if connection not in link.filtering:
        with job.holding(link.filter_lock):
            try:
                _try_filter(connection)
            except libvirt.libvirtError as error:
                if not connection.isAlive():
                    raise
                return " ".join(str(error).split())
        link.filtering.add(connection)
    return ""


def _try_filter(connection: libvirt.virConnect) -> None:
    """libvirt accepts any filter, and finds out what is missing only when it applies one."""
    connection.nwfilterDefineXML(trial_filter(_TRIAL))
    with suppress(libvirt.libvirtError):  # of a trial that broke off
        connection.nwfilterBindingLookupByPortDev("lo").delete()
    binding = connection.nwfilterBindingCreateXML(_BINDING)
    with suppress(libvirt.libvirtError):  # another trial has taken it
        binding.delete()
    Grants(connection).newest("")
