"""The daemon's address, as people type it."""

import ipaddress
import re
from typing import NamedTuple
from urllib.parse import SplitResult, quote, unquote, urlsplit

from haizea_rm.model.errors import InputError

DEFAULT_PORT = 42493
_HOST = re.compile(r"[\w.:%-]+")


class Address(NamedTuple):
    scheme: str
    host: str
    port: int
    path: str

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}{self.path.rstrip('/')}"


def split_servers(text: str) -> list[str]:
    """Several daemons are separated by commas."""
    return [part for part in text.split(",") if part.strip()] or [text]


def parse_address(text: str) -> Address:
    """`HOST`, `HOST:PORT` or a URL. Without a port it is the daemon's usual one, whatever the scheme."""
    try:
        url = _split(text)
        host = (url.hostname or "").encode("idna").decode()
        port = DEFAULT_PORT if url.port is None else url.port
        if url.scheme in ("http", "https") and _HOST.fullmatch(host):
            return Address(url.scheme, host, port, quote(url.path or "/", safe="/%"))
    except ValueError:
        pass
    shown = re.sub(
        r"(?<=//).*@|^[^/]*@|\w{32,}", "", text.strip()
    )  # no token in a message, even a misplaced one
    raise InputError(f"server: {shown!r} is not HOST, HOST:PORT or an http:// or https:// URL")


def parse_credentials(text: str) -> tuple[str, str]:
    """The NAME:TOKEN@ of a valid address, or two empty strings."""
    url = _split(text)
    if url.username is not None and not (url.username and url.password):
        raise InputError("server: what comes before the @ must be NAME:TOKEN")
    return unquote(url.username or ""), unquote(url.password or "")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _split(text: str) -> SplitResult:
    return urlsplit(text.strip() if "://" in text else f"http://{text.strip()}")
