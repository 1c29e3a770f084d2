"""A restored guest has the time of its suspension, and an address that may have expired since."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from xml.etree.ElementTree import SubElement, tostring

import libvirt
import libvirt_qemu
from defusedxml.ElementTree import fromstring

from haizea_rm.drivers.libvirt.connection.job import HostJob

UNPLUGGED = 1.2  # seconds; Linux reports changes of a link at most once a second
AGENT_PATIENCE = 3  # seconds
AGENT_TRIES = 3

# Most DHCP clients renew when the link comes back. BusyBox's needs a signal.
_RENEW = {"execute": "guest-exec", "arguments": {"path": "killall", "arg": ["-USR1", "udhcpc"]}}


@contextmanager
def waking(domain: libvirt.virDomain, job: HostJob) -> Iterator[None]:
    """For the block that lets it run. If this breaks off, doing it again brings the link back."""
    has_link = _set_link(domain, "down")
    try:
        yield
        began = time.monotonic()
        has_agent = _set_clock(domain, job)
        if has_link:
            job.sleep(began + UNPLUGGED - time.monotonic())
    finally:
        _set_link(domain, "up")
    if has_agent and has_link:
        ask_to_renew(domain)


def ask_to_renew(domain: libvirt.virDomain) -> None:
    with suppress(libvirt.libvirtError):  # an agent may be set up to run nothing
        libvirt_qemu.qemuAgentCommand(domain, json.dumps(_RENEW), AGENT_PATIENCE, 0)


def _set_link(domain: libvirt.virDomain, state: str) -> bool:
    """Says whether it has an interface that this works for."""
    worked = False
    for interface in fromstring(domain.XMLDesc()).iterfind("devices/interface"):
        link = interface.find("link")
        if link is None:
            link = SubElement(interface, "link", state="up")
        try:
            if link.get("state") != state:
                link.set("state", state)
                domain.updateDeviceFlags(tostring(interface, "unicode"), libvirt.VIR_DOMAIN_AFFECT_LIVE)
            worked = True
        except libvirt.libvirtError:
            if state == "up":
                raise
    return worked


def _set_clock(domain: libvirt.virDomain, job: HostJob) -> bool:
    """Says whether the guest has an agent."""
    agent = "devices/channel/target[@name='org.qemu.guest_agent.0'][@state='connected']"
    if fromstring(domain.XMLDesc()).find(agent) is None:
        return False
    domain.agentSetResponseTimeout(AGENT_PATIENCE)
    for _ in range(AGENT_TRIES):
        job.check()
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        try:
            domain.setTime({"seconds": seconds, "nseconds": nanoseconds})
        except libvirt.libvirtError as error:
            if error.get_error_code() == libvirt.VIR_ERR_AGENT_UNRESPONSIVE:
                continue
        break
    return True
