"""Which daemon to call and as whom: from the caller, the environment, or what `haizea login` kept."""

import json
import os
from pathlib import Path
from typing import NamedTuple

from haizea_rm.client.address import Address, is_loopback, parse_address, parse_credentials
from haizea_rm.model.errors import InputError


class Login(NamedTuple):
    address: Address
    name: str = ""
    token: str = ""
    ca_file: str = ""  # trusted in place of the system's authorities

    def __repr__(self) -> str:
        return f"<Login of {self.name!r} at {self.address}>"  # without the token


def find_login(server: str | None = None, ca_file: str | None = None, *, signing_in: bool = False) -> Login:
    """What was kept applies only to the daemon that it was kept for."""
    kept = _load()
    ca_file = ca_file or os.environ.get("HAIZEA_CA_FILE")
    server = server or os.environ.get("HAIZEA_SERVER")
    if not server:
        login = kept or Login(parse_address("127.0.0.1"))
    else:
        address, (name, token) = parse_address(server), parse_credentials(server)
        if "://" not in server:
            secure = address._replace(scheme="https")
            with_a_secret = (signing_in or token) and not is_loopback(address.host)
            if ca_file or with_a_secret or (kept and kept.address == secure):
                address = secure
        login = kept if kept and kept.address == address else Login(address)
        if token:
            login = login._replace(name=name, token=token)
    return login._replace(ca_file=os.path.abspath(os.path.expanduser(ca_file))) if ca_file else login


def save_login(login: Login) -> None:
    from tempfile import NamedTemporaryFile

    path = _path()
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with NamedTemporaryFile("w", dir=path.parent, delete=False) as file:  # private from its first moment
        kept = {
            "server": str(login.address),
            "name": login.name,
            "token": login.token,
            "ca_file": login.ca_file,
        }
        print(json.dumps(kept, indent=2), file=file)
    os.replace(file.name, path)


def forget_login() -> bool:
    """Whether there was one."""
    try:
        _path().unlink()
    except FileNotFoundError:
        return False
    return True


def _load() -> Login | None:
    path = _path()
    if not os.path.exists(path):
        return None
    try:
        kept = json.loads(path.read_bytes())
        server, name, token, ca_file = (str(kept[key]) for key in ("server", "name", "token", "ca_file"))
        return Login(parse_address(server), name, token, ca_file)
    except (ValueError, KeyError, TypeError, InputError):
        raise InputError(f"{path} is damaged: run `haizea logout`, and log in again") from None


def _path() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "haizea", "login.json")
