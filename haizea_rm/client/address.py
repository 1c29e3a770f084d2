"""The daemon's address, as people type it."""

import re
from typing import NamedTuple
from urllib.parse import quote, urlsplit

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


def parse_address(text: str) -> Address:
    """`HOST`, `HOST:PORT` or a URL. Without a port it is the daemon's usual one, whatever the scheme."""
    text = text.strip()
    try:
        url = urlsplit(text if "://" in text else f"http://{text}")
        host = (url.hostname or "").encode("idna").decode()
        port = DEFAULT_PORT if url.port is None else url.port
        if url.scheme in ("http", "https") and _HOST.fullmatch(host):
            return Address(url.scheme, host, port, quote(url.path or "/", safe="/%"))
    except ValueError:
        pass
    shown = re.sub(r"[^/]*@", "", text)  # no password in a message
    raise InputError(f"server: {shown!r} is not HOST, HOST:PORT or an http:// or https:// URL")
