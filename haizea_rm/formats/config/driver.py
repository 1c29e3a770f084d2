"""The configuration's `driver` and `images`, and the keys that a driver adds to `hosts`."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from haizea_rm.formats.config.driver_config import DriverConfig, ImagesSection, SiteConfig
from haizea_rm.formats.config.hosts import HostGroup
from haizea_rm.formats.config.installed_drivers import (
    DEFAULT_DRIVER,
    config_model,
    parse_driver_type,
    working_models,
)
from haizea_rm.formats.schema import FieldError, Section, at_key, normal_key, unknown_key, validate
from haizea_rm.formats.values.basic import shown
from haizea_rm.model.errors import InputError
from haizea_rm.model.settings.drivers import Capabilities
from haizea_rm.model.settings.scheduling import Imaging


class DriverSection(NamedTuple):
    type: str
    type_given: bool
    config: DriverConfig


class ConfiguredDriver(NamedTuple):
    type: str
    capabilities: Capabilities
    settings: object  # only the driver knows what they hold


def driver_section(given: object) -> DriverSection:
    if not isinstance(given, Mapping):
        raise FieldError(("driver",), f"expected keys with values, not {shown(given)}")
    types = [value for key, value in given.items() if normal_key(key) == "type" and value is not None]
    with at_key("driver", "type"):
        if len(types) > 1:
            raise InputError("is given twice")
        driver_type = parse_driver_type(types[0]) if types else DEFAULT_DRIVER
        model = config_model(driver_type)
    keys = {key: value for key, value in given.items() if normal_key(key) != "type"}
    with at_key("driver"):
        if _has_other_keys(keys, model):
            keys = _own_keys(keys, driver_type, working_models(), ["type"])
        return DriverSection(driver_type, bool(types), validate(model, keys))


def host_groups(entries: Sequence[object], driver: DriverSection) -> list[HostGroup]:
    groups = []
    for index, entry in enumerate(entries):
        with at_key("hosts", index):
            groups.append(_host_group(entry, driver))
    return groups


def refuse_missing_type(driver: DriverSection, groups: Sequence[HostGroup]) -> None:
    """Hosts that look real are simulated only if the file says so."""
    for group in () if driver.type_given else groups:
        if key := group.sign_of_real_host():
            owners = [
                name for name, model in working_models().items() if key in model.host_model.model_fields
            ]
            raise FieldError(
                ("driver", "type"),
                f"is missing although hosts have a {key}, so the file may be half-saved. "
                f"Give {', '.join(owners)}, or {DEFAULT_DRIVER}",
            )


def configured_driver(driver: DriverSection, site: SiteConfig[Any]) -> ConfiguredDriver:
    return ConfiguredDriver(driver.type, driver.config.capabilities(), driver.config.settings(site))


def imaging(given: ImagesSection, driver: DriverSection) -> Imaging:
    can = driver.config.capabilities()
    if given.transfers and not can.transfer:
        raise FieldError(("images", "transfers"), f"the {driver.type} driver has none")
    if given.multicast and not can.multicast:
        raise FieldError(("images", "multicast"), f"the {driver.type} driver has none")
    return Imaging(
        # Simulated hosts have every image, unless the file asks for transfers.
        transfers=can.transfer and can.real_hosts if given.transfers is None else given.transfers,
        multicast=can.multicast if given.multicast is None else given.multicast,
        cache=driver.config.default_cache if given.cache is None else given.cache,
    )


def _host_group(entry: object, driver: DriverSection) -> HostGroup:
    """A driver without host keys accepts another's, so that a site's own file can be simulated."""
    own = driver.config.host_model
    if not isinstance(entry, Mapping) or not _has_other_keys(entry, own):
        return validate(own, entry)
    models = {name: model.host_model for name, model in working_models().items()}
    refusals = []
    for model in models.values() if own is HostGroup else ():
        if not _has_other_keys(entry, model):
            try:
                return validate(model, entry)
            except FieldError as error:
                refusals.append(error)
    if refusals:
        raise refusals[0]
    return validate(own, _own_keys(entry, driver.type, models))


def _has_other_keys(given: Mapping[object, object], model: type[Section]) -> bool:
    return not model.model_fields.keys() >= set(map(normal_key, given))


def _own_keys(
    given: Mapping[object, object],
    driver_type: str,
    models: Mapping[str, type[Section]],
    common: Collection[str] = (),
) -> dict[object, object]:
    """Refuses a key that no driver has, and another driver's key that has a value."""
    known = {*common, *(key for model in models.values() for key in model.model_fields)}
    for spelled in given:
        if normal_key(spelled) not in known:
            raise unknown_key(spelled, known)
    own = models[driver_type].model_fields
    used = {normal_key(spelled) for spelled, value in given.items() if value is not None}
    for key in sorted(used - own.keys()):
        owners = " or ".join(name for name, model in models.items() if key in model.model_fields)
        raise FieldError((key,), f"needs type: {owners}, but the type is {driver_type}")
    return {spelled: value for spelled, value in given.items() if normal_key(spelled) in own}
