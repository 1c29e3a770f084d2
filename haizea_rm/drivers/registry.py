"""The driver that the configuration names."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from haizea_rm.drivers.command.driver import CommandDriver
from haizea_rm.drivers.command.programs import require_programs
from haizea_rm.drivers.interface import Driver
from haizea_rm.drivers.simulated.driver import SimulatedDriver
from haizea_rm.model.errors import InputError
from haizea_rm.model.settings.drivers import CommandSettings, DriverSettings, LibvirtSettings
from haizea_rm.model.settings.scheduling import Overheads

if TYPE_CHECKING:
    from haizea_rm.drivers.libvirt import LibvirtDriver


def make_driver(
    reactor: Any, settings: DriverSettings, overheads: Overheads, site_id: str, folder: Path = Path()
) -> Driver:
    """Raises an InputError if it cannot work. Once it has VMs, it may keep notes on them below `folder`."""
    if isinstance(settings, LibvirtSettings):
        from haizea_rm.drivers.libvirt import LibvirtDriver  # an extra

        return LibvirtDriver(reactor, settings, site_id)
    if isinstance(settings, CommandSettings):
        require_programs(settings)
        return CommandDriver(reactor, settings, folder.absolute() / f"haizea-vms-{site_id[:8]}", overheads)
    return SimulatedDriver(reactor, overheads)


def check_change(old: DriverSettings, new: DriverSettings) -> None:
    """Raises an InputError unless a running driver can take the new settings."""
    if new.type != old.type:
        raise InputError(f"driver.type: going from {old.type} to {new.type} needs a restart")
    if isinstance(new, CommandSettings):
        require_programs(new)


def reconfigure(driver: Driver, settings: DriverSettings, overheads: Overheads) -> None:
    """After `check_change`."""
    if isinstance(settings, LibvirtSettings):
        cast("LibvirtDriver", driver).reconfigure(settings)
    elif isinstance(settings, CommandSettings):
        cast(CommandDriver, driver).reconfigure(settings, overheads)
    else:
        cast(SimulatedDriver, driver).overheads = overheads
