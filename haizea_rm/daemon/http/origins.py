"""Keeps other sites' pages from calling the daemon through their visitors' browsers."""

import ipaddress
import re
from collections.abc import Callable, Collection
from fnmatch import fnmatchcase
from functools import lru_cache

from haizea_rm.daemon.http.server import Request
from haizea_rm.model.errors import ForbiddenError

_AUTHORITY = re.compile(r"(?:\[(?P<v6>[^\]]+)\]|(?P<name>[^:\[\]]+?)\.?)(?::\d*)?")


def require_own_origin(request: Request, names: Callable[[], Collection[str]]) -> None:
    """`names` gives what clients may call this machine, besides any IP address."""
    host, origin = request.header("Host"), request.header("Origin")
    if host is not None and not _is_ours(host, names):
        raise ForbiddenError("unknown Host: add this name to the daemon's `server_names`")
    if origin is not None and origin.partition("://")[2] != host:
        raise ForbiddenError("a web page from another Origin may not call this daemon")


def _is_ours(authority: str, names: Callable[[], Collection[str]]) -> bool:
    """A page can have its own name resolve to us (DNS rebinding), but cannot do that with an address."""
    if _is_address(authority):
        return True
    match = _AUTHORITY.fullmatch(authority)
    return match is not None and any(fnmatchcase(match["name"] or "", name.lower()) for name in names())


@lru_cache(maxsize=32)  # parsing is 2% of a call's round trip
def _is_address(authority: str) -> bool:
    if not (match := _AUTHORITY.fullmatch(authority)):
        return False
    try:
        ipaddress.ip_address(match["v6"] or match["name"])
    except ValueError:
        return False
    return True
