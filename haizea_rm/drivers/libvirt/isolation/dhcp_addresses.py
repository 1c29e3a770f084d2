"""The addresses that DHCP gave to cards, as their host saw it. Unlike a guest's word, that can be trusted.

libvirt has no call for them, so the file in which it keeps them is read through a storage pool.
"""

from collections import defaultdict
from contextlib import suppress
from functools import cached_property

import libvirt

from haizea_rm.drivers.libvirt.documents import pool_xml
from haizea_rm.drivers.libvirt.storage.repository import CHUNK
from haizea_rm.drivers.libvirt.storage.storage_pool import ignoring

_FOLDER = "/run/libvirt/network"
_FILE = "nwfilter.leases"  # lines of: end, UUID-MAC, address, server. A release is a line with the end 0.
_MAC_LENGTH = 17


class Grants:
    def __init__(self, connection: libvirt.virConnect) -> None:
        self._connection = connection

    def newest(self, mac: str) -> tuple[str, int] | None:
        """The address and the end of its DHCP lease."""
        return max(self._ends[mac].items(), key=lambda grant: grant[1], default=None)

    def has_several(self, mac: str) -> bool:
        """libvirt lets such a card use only the first, and in version 9.0 crashes when it next starts."""
        return len(self._ends[mac]) > 1

    @cached_property
    def _ends(self) -> defaultdict[str, dict[str, int]]:
        ends: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for line in self._read().decode(errors="replace").splitlines():
            with suppress(ValueError):  # it is just being written
                end, card, address, _ = line.split()
                ends[card[-_MAC_LENGTH:]][address] = int(end)
        return ends

    def _read(self) -> bytes:
        pool = self._pool()
        pool.refresh()
        with ignoring(libvirt.VIR_ERR_NO_STORAGE_VOL):
            volume, stream = pool.storageVolLookupByName(_FILE), self._connection.newStream()
            volume.download(stream, 0, 0)
            content = b"".join(iter(lambda: stream.recv(CHUNK), b""))
            stream.finish()
            return content
        return b""

    def _pool(self) -> libvirt.virStoragePool:
        with ignoring(libvirt.VIR_ERR_NO_STORAGE_POOL):
            return self._connection.storagePoolLookupByTargetPath(_FOLDER)
        return self._connection.storagePoolCreateXML(pool_xml("haizea-dhcp", _FOLDER))
