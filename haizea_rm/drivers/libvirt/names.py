"""What a site calls its domains and files. Whatever is named otherwise is someone else's."""

import hashlib
import re
import uuid
from enum import StrEnum
from urllib.parse import quote, unquote

from haizea_rm.drivers.group import vm_name
from haizea_rm.drivers.interface import VmKey

PARTIAL = ".partial"  # an empty file with this ending says that its namesake is not whole yet
MAX_QUOTED_IMAGE = 160  # characters that a file name of 255 leaves for an image's name
CLAIM = "haizea-host-"

_VM = r"lease(\d+)-vm(\d+)"


class Part(StrEnum):
    """A VM's files, by their endings."""

    MEMORY = "sav"  # first to be deleted, so that half a VM never looks saved
    NVRAM = "nvram"
    SEED = "iso"
    DISK = "qcow2"
    KEPT = "kept"  # empty; says that the disk stays


def quoted(image: str) -> str:
    return quote(image, safe="")


def claim(host: str, uri: str) -> str:
    """An empty file that says whose a folder is. It names no site, so that `haizea check` adds no other."""
    return f"{CLAIM}{host}-{hashlib.sha256(uri.encode()).hexdigest()[:8]}"


def claimant(file: str) -> str:
    return file.removeprefix(CLAIM).rpartition("-")[0]


class Names:
    def __init__(self, site_id: str) -> None:
        self.site = uuid.UUID(site_id)
        self.prefix = f"haizea-{self.site.hex}-"

    def domain(self, vm: VmKey) -> str:
        return f"haizea-{self.site.hex[:8]}-{vm_name(*vm)}"

    def domain_uuid(self, vm: VmKey) -> str:
        return str(uuid.uuid5(self.site, vm_name(*vm)))

    def vm_of_domain(self, name: str, domain_uuid: str) -> VmKey | None:
        """The UUID decides: a clone of our domain would have our metadata too."""
        vm = _key(re.search(rf"{_VM}$", name))
        return vm if vm and self.domain_uuid(vm) == domain_uuid else None

    def file(self, vm: VmKey, part: Part) -> str:
        return f"{self.prefix}{vm_name(*vm)}.{part}"

    def vm_of_file(self, file: str) -> VmKey | None:
        return _key(re.fullmatch(rf"{self.prefix}{_VM}\.(?:{'|'.join(Part)})(?:\{PARTIAL})?", file))

    def base(self, image: str, version: str, disk_format: str) -> str:
        return f"{self.prefix}image-{quoted(image)}-{version}.{disk_format}"

    def image_of_base(self, file: str) -> str | None:
        match = re.fullmatch(rf"{self.prefix}image-(.+)-[0-9a-f]+\.(?:raw|qcow2)", file)
        return unquote(match[1]) if match else None


def _key(match: re.Match[str] | None) -> VmKey | None:
    return (int(match[1]), int(match[2])) if match else None
