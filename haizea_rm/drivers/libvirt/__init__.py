"""Real VMs, through libvirt. Import this only to use it: without the extra, that raises an InputError."""

from haizea_rm.model.errors import InputError

try:
    from haizea_rm.drivers.libvirt.driver import LibvirtDriver
except ImportError as error:
    raise InputError(
        f"the libvirt driver needs its extra: pip install 'haizea_rm[libvirt]' ({error})"
    ) from None

__all__ = ["LibvirtDriver"]
