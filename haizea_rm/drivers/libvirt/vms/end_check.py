"""A look at the host after an end that events alone do not explain."""

import logging
import time
from contextlib import ExitStack
from urllib.parse import urlsplit

import libvirt

from haizea_rm.drivers.libvirt.connection.end_reasons import SAVED, SHUT_DOWN, End
from haizea_rm.drivers.libvirt.documents import pool_xml
from haizea_rm.drivers.libvirt.names import Part
from haizea_rm.drivers.libvirt.storage.storage_pool import content, ignoring, written_at
from haizea_rm.drivers.libvirt.vms.vm import Vm

log = logging.getLogger(__name__)

# While a host shuts down, libvirt-guests has the UUIDs of the domains that it stops in this file. It asks
# a guest through its agent if it has one, which leaves no other trace.
_FOLDER, _LIST = "/var/lib/libvirt", "libvirt-guests"
_POOL = "haizea-libvirt-guests"


def explain(vm: Vm, end: End) -> End | None:
    """None if the driver caused it."""
    if end == SAVED:
        return None if vm.file(Part.MEMORY) in vm.pool.files() or vm.domain() else end
    if urlsplit(vm.link.place.uri).path == "/session":
        return end
    try:
        listed = _listed_uuids(vm)
    except libvirt.libvirtError as error:
        vm.connection.numOfDomains()  # raises too if the host has gone
        log.warning("cannot tell whether %s is shutting down: %s", vm.link.host.name, error)
        return end
    if vm.names.domain_uuid(vm.key) not in listed:
        return end
    for key, signs in list(vm.link.watched.items()):
        signs.listed = vm.names.domain_uuid(key) in listed
    vm.link.last_stop = time.monotonic()
    return SHUT_DOWN


def _listed_uuids(vm: Vm) -> set[str]:
    with ExitStack() as cleanup:
        cleanup.enter_context(vm.job.holding(vm.link.end_checks))
        pool = None
        with ignoring(libvirt.VIR_ERR_NO_STORAGE_POOL):
            pool = vm.connection.storagePoolLookupByTargetPath(_FOLDER)
            pool.refresh()
        if pool is None:
            pool = vm.connection.storagePoolCreateXML(pool_xml(_POOL, _FOLDER))
        if pool.name() == _POOL:
            cleanup.callback(pool.destroy)  # which deletes no file
        with ignoring(libvirt.VIR_ERR_NO_STORAGE_VOL):
            listing = pool.storageVolLookupByName(_LIST)
            # An older list is about an earlier run of this VM, which had the same UUID.
            if written_at(listing) >= written_at(vm.pool.volume(vm.file(Part.SEED))):
                return set(b"".join(content(listing)).decode(errors="replace").split())
        return set()
