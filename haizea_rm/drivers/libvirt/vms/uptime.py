"""Since when a guest has run. The domain has a note, so that a daemon that was away can bill that time."""

import time

import libvirt
from defusedxml.ElementTree import fromstring

from haizea_rm.drivers.libvirt.storage.storage_pool import ignoring

_NAMESPACE = "urn:haizea-rm:run"


def note_run(domain: libvirt.virDomain) -> None:
    note = f'<run since="{time.time():.3f}"/>'
    domain.setMetadata(
        libvirt.VIR_DOMAIN_METADATA_ELEMENT, note, "haizea-run", _NAMESPACE, libvirt.VIR_DOMAIN_AFFECT_LIVE
    )


def age_of(domain: libvirt.virDomain) -> int | None:
    """In seconds. None if an earlier release started it."""
    with ignoring(libvirt.VIR_ERR_NO_DOMAIN_METADATA):
        note = fromstring(domain.metadata(libvirt.VIR_DOMAIN_METADATA_ELEMENT, _NAMESPACE))
        return max(0, int(time.time() - float(note.attrib["since"])))
    return None
