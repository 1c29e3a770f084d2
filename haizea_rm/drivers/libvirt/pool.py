"""Our files on a host, reached through libvirt alone, for the length of one job."""

import hashlib
import posixpath
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

import libvirt
from defusedxml.ElementTree import fromstring

from haizea_rm.drivers.interface import DriverError
from haizea_rm.drivers.libvirt.documents import pool_xml, volume_xml
from haizea_rm.drivers.libvirt.job import Job
from haizea_rm.drivers.libvirt.link import Link
from haizea_rm.drivers.libvirt.names import PARTIAL, claim, claimant
from haizea_rm.drivers.libvirt.repository import CHUNK, MB

PIECE = 32 * MB  # asked for at a time: libvirt buffers a download in our memory, however slowly we read


@contextmanager
def ignoring(*codes: int) -> Iterator[None]:
    try:
        yield
    except libvirt.libvirtError as error:
        if error.get_error_code() not in codes:
            raise


class Pool:
    def __init__(self, link: Link, job: Job) -> None:
        self.connection = link.connection(job)
        self.folder = link.place.pool
        self._link = link
        self._names = link.names
        self._job = job
        with job.holding(link.pool_lock):
            self._pool = self._open()
            self._pool.refresh()
            self._claim()

    def path(self, file: str) -> str:
        return posixpath.join(self.folder, file)

    def refresh(self) -> None:
        """Notices files that QEMU wrote."""
        with self._job.holding(self._link.pool_lock):
            self._pool.refresh()

    def files(self) -> set[str]:
        names = (volume.name() for volume in self._pool.listAllVolumes())
        return {name for name in names if name.startswith(self._names.prefix)}

    def has_whole(self, file: str) -> bool:
        return self.files() & {file, file + PARTIAL} == {file}

    def size(self, file: str) -> int:
        """MB in the file."""
        volume = self._pool.storageVolLookupByName(file)
        return int(volume.infoFlags(libvirt.VIR_STORAGE_VOL_GET_PHYSICAL)[2]) // MB

    def overlay(self, file: str) -> tuple[int, str]:
        """Its virtual size in bytes, and its base."""
        volume = fromstring(self._pool.storageVolLookupByName(file).XMLDesc())
        base = posixpath.basename(volume.findtext("backingStore/path", ""))
        return int(volume.findtext("capacity", "0")), base

    def create(self, file: str, size: int = 0, base: str = "") -> None:
        self._job.check()
        with self._job.holding(self._link.pool_lock), ignoring(libvirt.VIR_ERR_STORAGE_VOL_EXIST):
            self._pool.createXML(volume_xml(file, size, base))

    def delete(self, file: str) -> None:
        self._delete(file)
        self._delete(file + PARTIAL)

    def mark_whole(self, file: str) -> None:
        self._delete(file + PARTIAL)

    def write(self, file: str, chunks: Iterable[bytes]) -> None:
        self._delete(file)
        self.create(file + PARTIAL)
        self.create(file)
        try:
            with self._stream() as stream:
                self._pool.storageVolLookupByName(file).upload(stream, 0, 0)
                for chunk in chunks:
                    self._job.check()
                    for start in range(0, len(chunk), CHUNK):
                        stream.send(chunk[start : start + CHUNK])
        except Exception:
            with suppress(libvirt.libvirtError):  # if the disk is full, this makes room
                self.delete(file)
            raise
        self.mark_whole(file)

    def read(self, file: str) -> Iterator[bytes]:
        volume = self._pool.storageVolLookupByName(file)
        for offset in range(0, volume.infoFlags(libvirt.VIR_STORAGE_VOL_GET_PHYSICAL)[2], PIECE):
            with self._stream() as stream:
                volume.download(stream, offset, PIECE)
                while chunk := stream.recv(CHUNK):
                    yield chunk

    @contextmanager
    def base(self, file: str, size: int, chunks: Iterable[bytes]) -> Iterator[None]:
        """Has the base image of so many MB here, and safe from eviction, while the block runs."""
        link = self._link
        with self._job.holding(link.pool_lock):
            link.bases_in_use[file] += 1
            lock = link.base_locks[file]
        try:
            if not self.has_whole(file):
                self._job.allow_for(size)
                with self._job.holding(lock):
                    if not self.has_whole(file):
                        self.write(file, chunks)
            yield
        finally:
            with link.pool_lock:
                link.bases_in_use[file] -= 1

    def evict(self, unwanted: Callable[[str], bool]) -> None:
        """Deletes the unwanted bases, and halves of any, unless a disk rests on them or a job needs them."""
        with self._job.holding(self._link.pool_lock):
            files = self.files()
            bases = filter(self._names.image_of_base, {file.removesuffix(PARTIAL) for file in files})
            doomed = {base for base in bases if base + PARTIAL in files or unwanted(base)}
            doomed -= set(+self._link.bases_in_use)
            for file in filter(self._names.vm_of_file, files if doomed else ()):
                with ignoring(libvirt.VIR_ERR_NO_STORAGE_VOL):
                    doomed.discard(self.overlay(file)[1])
            for base in doomed:
                self.delete(base)

    def _open(self) -> libvirt.virStoragePool:
        with ignoring(libvirt.VIR_ERR_NO_STORAGE_POOL):
            return self.connection.storagePoolLookupByTargetPath(self.folder)
        name = f"haizea-{hashlib.sha256(self.folder.encode()).hexdigest()[:8]}"
        flags = libvirt.VIR_STORAGE_POOL_CREATE_WITH_BUILD
        return self.connection.storagePoolCreateXML(pool_xml(name, self.folder), flags)

    def _claim(self) -> None:
        """In a shared folder each host would take the other's disks for leftovers."""
        name, hosts = self._link.host.name, self._link.settings.hosts
        files, own = (
            {volume.name() for volume in self._pool.listAllVolumes()},
            claim(name, self._link.place.uri),
        )
        for file in files:
            if (
                (other := claimant(file)) != name
                and other in hosts
                and file == claim(other, hosts[other].uri)
            ):
                raise DriverError(
                    f"the pool {self.folder} on {name} is also {other}'s: "
                    "give each host a folder of its own, "
                    f"or, if they have that now, delete {file} there"
                )
        if own not in files:
            with ignoring(libvirt.VIR_ERR_STORAGE_VOL_EXIST):
                self._pool.createXML(volume_xml(own))

    def _delete(self, file: str) -> None:
        with ignoring(libvirt.VIR_ERR_NO_STORAGE_VOL):
            self._pool.storageVolLookupByName(file).delete()

    @contextmanager
    def _stream(self) -> Iterator[libvirt.virStream]:
        stream = self.connection.newStream()
        try:
            yield stream
        except BaseException:
            with suppress(libvirt.libvirtError):
                stream.abort()
            raise
        stream.finish()
