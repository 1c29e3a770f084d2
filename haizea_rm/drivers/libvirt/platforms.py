"""What a VM that starts on a host takes from it, and needs of any host that it moves to."""

import hashlib

import libvirt
from defusedxml.ElementTree import fromstring

from haizea_rm.drivers.libvirt.documents import has_kvm


def platform_of(connection: libvirt.virConnect, template: str) -> str:
    """Such as `kvm x86_64 pc-i440fx-7.2 EPYC-Rome+3fa9c2d1`. Hosts share what the template fixes."""
    domain = fromstring(template or "<domain/>")
    kind = domain.get("type") or ("kvm" if has_kvm(connection.getCapabilities()) else "qemu")
    system = next((each.attrib for each in domain.iterfind("os/type")), {})
    emulator = domain.findtext("devices/emulator")
    try:
        described = connection.getDomainCapabilities(
            emulator, system.get("arch"), system.get("machine"), kind
        )
    except libvirt.libvirtError:
        if not connection.isAlive():
            raise
        return "none"  # it cannot run the template, which is no reason to fail a survey
    offered = fromstring(described)
    cpu = domain.find("cpu")
    mode = ("host-model" if kind == "kvm" else "custom") if cpu is None else cpu.get("mode", "custom")
    if mode == "custom":
        model = domain.findtext("cpu/model", "default")
    else:
        own = "cpu/mode[@name='host-model']"
        features = sorted(
            f"{each.get('policy')} {each.get('name')}" for each in offered.iterfind(f"{own}/feature")
        )
        model = f"{offered.findtext(f'{own}/model')}+{hashlib.sha256(str(features).encode()).hexdigest()[:8]}"
    return f"{kind} {offered.findtext('arch')} {offered.findtext('machine')} {model}"
