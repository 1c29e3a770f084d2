"""The set-ups that the daemon refuses to run."""

import ipaddress
import socket

from haizea_rm.formats.config.file import Config
from haizea_rm.model.errors import InputError

_USE_TOKENS = "Set `auth: tokens`, and make an operator with `haizea user add NAME --admin --config FILE`"
_USE_TLS = "`tls: {certificate: FILE, key: FILE}`, or `tls: proxy` if a proxy in front provides TLS"


def require_safe(config: Config) -> None:
    if hazard := _hazard(config):
        raise InputError(f"unsafe set-up: {hazard}")


def _hazard(config: Config) -> str:
    host, tokens = config.listen.host, config.auth == "tokens"
    if not (tokens and config.tls) and not _is_loopback(host):
        if tokens:
            return (
                f"{host} is beyond loopback, so tokens would cross the network in the clear. Set {_USE_TLS}"
            )
        also = "" if config.tls else f"; also set {_USE_TLS}"
        return (
            f"{host} is beyond loopback, so anyone on the network could book and cancel. "
            f"{_USE_TOKENS}{also}. Or set `listen` to 127.0.0.1"
        )
    if not tokens and config.driver.capabilities.real_hosts:
        return f"the {config.driver.type} driver would run real VMs for anyone on this machine. {_USE_TOKENS}"
    if not tokens and config.tls == "proxy":
        return f"anyone who reaches the proxy could book and cancel. {_USE_TOKENS}"
    return ""


def _is_loopback(host: str) -> bool:
    try:
        found = socket.getaddrinfo(host, None)
    except (OSError, UnicodeError):
        raise InputError(f"listen: cannot find the address of {host}") from None
    return all(ipaddress.ip_address(address[0]).is_loopback for *_, address in found)
