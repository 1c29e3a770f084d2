"""A closer look at a host than a health check takes, for `haizea check`."""

import re
import shlex
from collections.abc import Callable, Iterator

import libvirt
from defusedxml.ElementTree import fromstring

from haizea_rm.drivers.interface import DriverError
from haizea_rm.drivers.libvirt.connection.job import HostJob
from haizea_rm.drivers.libvirt.connection.link import Link
from haizea_rm.drivers.libvirt.documents import has_kvm
from haizea_rm.drivers.libvirt.hosts.host import probe


def inspect(link: Link, job: HostJob) -> str:
    """What the host has. Raises a DriverError that says what to fix if VMs would not start there."""
    try:
        connection = link.connection(job)
    except DriverError as error:
        command = shlex.join(["virsh", "--connect", link.place.uri, "version"])
        advice = f"`{command}` must work for this user, and ask nothing"
        raise DriverError(str(error), f"{error.detail}. {advice}" if error.detail else advice) from None
    if flaws := list(_flaws(link, connection)):  # first, as a missing bridge fails the probe less clearly
        raise DriverError("; ".join(flaws))
    probe(link, job)
    _, memory, cpus, *_ = connection.getInfo()
    short = (
        f" (the configuration promises {link.host.capacity.mem})" if link.host.capacity.mem > memory else ""
    )
    kvm = "KVM" if has_kvm(connection.getCapabilities()) else "no KVM, so VMs are emulated and slow"
    return f"answers; {cpus} CPUs, {memory} MB{short}, {kvm}"


def _flaws(link: Link, connection: libvirt.virConnect) -> Iterator[str]:
    settings = link.settings
    if settings.bridge and _lacks(connection.interfaceLookupByName, settings.bridge):
        yield f"it has no bridge {settings.bridge}: make one there, or change driver.bridge"
    for kind, addresses in link.place.pci.items():
        for address in addresses:
            if _lacks(connection.nodeDeviceLookupByName, f"pci_{re.sub('[:.]', '_', address)}"):
                yield f"it has no PCI device {address}: take its {kind}'s address from lspci -D there"
    if settings.uefi and fromstring(settings.template or "<domain/>").find("os/loader") is None:
        firmware = fromstring(connection.getDomainCapabilities()).iterfind("os/enum[@name='firmware']/value")
        if "efi" not in (value.text for value in firmware):
            yield "it has no UEFI firmware: install the package ovmf there"


def _lacks(look_up: Callable[[str], object], name: str) -> bool:
    """False too if the host's libvirt cannot tell."""
    try:
        look_up(name)
    except libvirt.libvirtError as error:
        return error.get_error_code() in (libvirt.VIR_ERR_NO_INTERFACE, libvirt.VIR_ERR_NO_NODE_DEVICE)
    return False
