"""Holds a VM that has booked a fraction of a core to that, where its host has cgroups."""

import math
from xml.etree.ElementTree import tostring

import libvirt
from defusedxml.ElementTree import fromstring

from haizea_rm.drivers.libvirt.storage.storage_pool import ignoring
from haizea_rm.model.resources import CORE, Resources

PERIOD = 100_000  # microseconds. A hundredth of it is the least quota that Linux takes.
_NO_CGROUPS = (
    libvirt.VIR_ERR_OPERATION_INVALID,
    libvirt.VIR_ERR_OPERATION_UNSUPPORTED,
    libvirt.VIR_ERR_CONFIG_UNSUPPORTED,
)


def cap(domain: libvirt.virDomain, size: Resources) -> None:
    """Only its virtual CPUs, so that QEMU saves and moves it at full speed."""
    if size.cpu % CORE:
        share = {"vcpu_period": PERIOD, "vcpu_quota": PERIOD * size.cpu // (CORE * math.ceil(size.cores))}
        with ignoring(libvirt.VIR_ERR_NO_DOMAIN, *_NO_CGROUPS):
            if not share.items() <= domain.schedulerParameters().items():
                domain.setSchedulerParametersFlags(share, libvirt.VIR_DOMAIN_AFFECT_LIVE)


def uncapped(xml: str, size: Resources) -> str:
    """A host without cgroups refuses a domain whose XML has a cap."""
    domain = fromstring(xml)
    for tuning in domain.findall("cputune") if size.cpu % CORE else ():
        for limit in [*tuning.findall("period"), *tuning.findall("quota")]:
            tuning.remove(limit)
    return tostring(domain, "unicode")
