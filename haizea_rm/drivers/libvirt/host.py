"""Work on a host as a whole."""

from contextlib import suppress

from haizea_rm.drivers.interface import DriverError, Presence, Survey, VmKey
from haizea_rm.drivers.libvirt.addresses import address_of
from haizea_rm.drivers.libvirt.job import Job
from haizea_rm.drivers.libvirt.link import Link
from haizea_rm.drivers.libvirt.names import Part
from haizea_rm.drivers.libvirt.pool import Pool, ignoring
from haizea_rm.drivers.libvirt.repository import find_image, image_names
from haizea_rm.drivers.libvirt.vm import GONE, Vm


def probe(link: Link, job: Job) -> None:
    connection = Pool(link, job).connection
    connection.numOfDomains()
    network = link.settings.network
    if network and not connection.networkLookupByName(network).isActive():
        raise DriverError(f"the network {network} is not active: start it with virsh net-start")


def transfer(link: Link, job: Job, name: str) -> None:
    image = find_image(link.settings.repository, name)
    base = link.names.base(name, image.version, image.disk_format)
    pool = Pool(link, job)
    pool.evict(lambda other: other != base and link.names.image_of_base(other) == name)
    with pool.base(base, image.size, image.chunks()):
        pass


def evict(link: Link, job: Job, name: str) -> None:
    Pool(link, job).evict(lambda base: link.names.image_of_base(base) == name)


def survey(link: Link, job: Job) -> Survey:
    # Domains are listed before and after the files, so that one being saved or restored is not missed.
    running = link.vms(link.connection(job))
    pool = Pool(link, job)
    files = pool.files()
    found: dict[VmKey, Presence] = {}
    for key in set(filter(None, map(link.names.vm_of_file, files))):
        vm = Vm(link, job, key, pool)
        own = {file for file in files if link.names.vm_of_file(file) == key}
        if own != {vm.file(Part.DISK), vm.file(Part.KEPT)}:
            found[key] = Presence.SAVED if vm.file(Part.DISK) in own and vm.saved_xml() else Presence.REMAINS
    running |= link.vms(pool.connection)
    return Survey(found | dict.fromkeys(running, Presence.RUNNING), _cached_images(link, pool))


def look_up_addresses(link: Link, job: Job, vms: list[VmKey]) -> None:
    connection = link.connection(job)
    for vm in vms:
        job.check()
        with ignoring(*GONE):
            address = address_of(connection.lookupByUUIDString(link.names.domain_uuid(vm)))
            if address and vm in link.watched:
                link.addresses[vm] = address


def _cached_images(link: Link, pool: Pool) -> dict[str, int]:
    """Copies of replaced or removed images do not count, and are deleted if nothing rests on them."""
    repository, names = link.settings.repository, link.names
    try:
        offered = image_names(repository)
    except DriverError:
        return {}  # its absence is no reason to fail the survey, or to empty the cache
    current = {}
    for name in set(offered).intersection(map(names.image_of_base, pool.files())):
        with suppress(DriverError):
            image = find_image(repository, name)
            current[names.base(name, image.version, image.disk_format)] = name, image.size
    pool.evict(lambda base: base not in current)
    return dict(cached for base, cached in current.items() if pool.has_whole(base))
