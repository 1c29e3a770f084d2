"""A lease manager for pools of VM hosts.

These names are its Python client. They are loaded on first use; `__init__.pyi` gives them to type checkers.
"""

from importlib import import_module

__version__ = "0.1.0"

_NAMES = {
    "client.rpc": ["Client"],
    "client.arguments": ["Request"],
    "client.structs": ["LeaseDetails", "LeaseStruct"],
    "client.errors": ["MissedStateError", "SignInError", "UnreachableError", "WaitTimeoutError"],
    "model.errors": [
        "ConflictError",
        "ForbiddenError",
        "HaizeaError",
        "InputError",
        "NotFoundError",
        "UnavailableError",
    ],
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = ["__version__", *_HOMES]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_HOMES]
