"""Finds the drivers' configuration models by their entry points, and imports only those that are needed."""

import inspect
from collections import defaultdict
from contextlib import suppress
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from haizea_rm.formats.config.driver_config import DriverConfig
from haizea_rm.formats.values.basic import parse_word, safe_text
from haizea_rm.model.errors import InputError

GROUP = "haizea_rm.drivers"
DEFAULT_DRIVER = "simulated"


def parse_driver_type(value: object) -> str:
    return parse_word(value, _entry_points())


@cache
def config_model(driver_type: str) -> type[DriverConfig]:
    """An InputError says what is wrong with the package that registers it."""
    entry, *others = _entry_points()[driver_type]
    if others:
        packages = " and ".join(sorted(map(_package, [entry, *others])))
        raise InputError(f"{packages} each have a driver named {driver_type}: uninstall all but one")
    try:
        model = entry.load()
    except Exception as error:  # another package's code may raise anything
        raise unloadable(driver_type, f"{type(error).__name__}: {error}") from None
    if not (isinstance(model, type) and issubclass(model, DriverConfig)):
        raise unloadable(driver_type, f"{entry.value} is not a subclass of DriverConfig")
    require_concrete(driver_type, model)
    return model


def working_models() -> dict[str, type[DriverConfig]]:
    """By type. A broken driver troubles only the sites that name it."""
    models = {}
    for driver_type in _entry_points():
        with suppress(InputError):
            models[driver_type] = config_model(driver_type)
    return models


def require_concrete(driver_type: str, cls: type) -> None:
    if inspect.isabstract(cls):
        missing = ", ".join(sorted(vars(cls)["__abstractmethods__"]))
        raise unloadable(driver_type, f"{cls.__name__} does not define {missing}")


def unloadable(driver_type: str, cause: str) -> InputError:
    package = _package(_entry_points()[driver_type][0])
    return InputError(
        safe_text(f"the {driver_type} driver of the package {package} cannot be loaded: {cause}")
    )


@cache
def _entry_points() -> dict[str, list[EntryPoint]]:
    """By type, spelled as `parse_word` gives it."""
    found = defaultdict(list)
    for entry in entry_points(group=GROUP):
        found[entry.name.lower().replace("_", "-")].append(entry)
    if DEFAULT_DRIVER not in found:
        raise InputError("haizea_rm's own drivers are not registered: install it again with pip")
    return dict(sorted(found.items()))


def _package(entry: EntryPoint) -> str:
    return entry.dist.name if entry.dist else entry.module
