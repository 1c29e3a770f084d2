"""Makes the driver that the configuration names."""

from typing import Any

from haizea_rm.drivers.interface import Driver, DriverContext
from haizea_rm.formats.config.driver import ConfiguredDriver
from haizea_rm.formats.config.installed_drivers import config_model, require_concrete, unloadable
from haizea_rm.model.errors import InputError


def make_driver(reactor: Any, configured: ConfiguredDriver, context: DriverContext) -> Driver:
    """Raises an InputError if it cannot work."""
    driver_class = _driver_class(configured.type)
    driver_class.require_usable(configured.settings)
    return driver_class(reactor, configured.settings, context)


def check_change(old: ConfiguredDriver, new: ConfiguredDriver) -> None:
    """Raises an InputError unless a running driver can take the new settings."""
    if new.type != old.type:
        raise InputError(f"driver.type: going from {old.type} to {new.type} needs a restart")
    _driver_class(new.type).require_usable(new.settings)


def _driver_class(driver_type: str) -> type[Driver]:
    try:
        found = config_model(driver_type).driver_class()
    except InputError:
        raise
    except Exception as error:  # another package's code may raise anything
        raise unloadable(driver_type, f"{type(error).__name__}: {error}") from None
    if Driver not in getattr(found, "__mro__", ()):
        raise unloadable(driver_type, f"driver_class gives {found!r}, which is not a subclass of Driver")
    require_concrete(driver_type, found)
    return found
