"""The configuration file."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, NamedTuple
from zoneinfo import ZoneInfo

from pydantic import FailFast, InstanceOf

from haizea_rm.formats.hostnames import MAX_HOSTS, parse_host_names
from haizea_rm.formats.schema import (
    Cpu,
    Extras,
    FieldError,
    Flag,
    Memory,
    Section,
    Tags,
    parse_list,
    parsed_by,
    validate,
)
from haizea_rm.formats.sizes import parse_rate
from haizea_rm.formats.times import parse_duration
from haizea_rm.formats.values import parse_count, parse_number, parse_text, parse_word, shown, spelling
from haizea_rm.formats.yamlfile import open_yaml
from haizea_rm.formats.zones import parse_zone
from haizea_rm.model.errors import InputError
from haizea_rm.model.hosts import Host
from haizea_rm.model.resources import CORE, Resources
from haizea_rm.model.settings import CONSERVATIVE, Overheads, Policy, Suspension

MAX_OVERHEAD = 86400
MAX_PATH = 4096

_ADDRESS = re.compile(
    r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<host>(?!\d+$)[a-z0-9._-]+))?(?:(?:^|:)(?P<port>\d+))?"
)
_BACKFILLING = {"aggressive": 1, "easy": 1, "conservative": CONSERVATIVE} | dict.fromkeys(
    ["off", "false", "no", "none"], 0
)
_POLICY = Policy()
_OVERHEADS = Overheads()


class Address(NamedTuple):
    host: str = "127.0.0.1"
    port: int = 42493  # 0 is any free one


class Driver(NamedTuple):
    type: str = "simulated"


@dataclass(frozen=True)
class Config:
    listen: Address
    state: Path
    hosts: tuple[Host, ...]
    hosts_given: bool
    driver: Driver
    policy: Policy
    overheads: Overheads
    given_timezone: ZoneInfo | None

    @cached_property
    def timezone(self) -> ZoneInfo:
        """The machine's is looked up on first use: a simulation needs none."""
        if self.given_timezone:
            return self.given_timezone
        import tzlocal

        try:
            return tzlocal.get_localzone()
        except (LookupError, ValueError, OSError):
            raise InputError(
                "cannot tell this machine's time zone: set timezone in the configuration"
            ) from None


def _parse_address(value: object) -> Address:
    match = _ADDRESS.fullmatch(spelling(value, "HOST:PORT"))
    if not match or not match[0]:
        raise InputError(f"expected HOST:PORT, such as 127.0.0.1:42493, not {shown(value)}")
    default = Address()
    return Address(
        match["ipv6"] or match["host"] or default.host, parse_count(match["port"] or default.port, 0, 65535)
    )


def _parse_state(value: object) -> str:
    path = parse_text(value, MAX_PATH)
    if "://" in path:
        raise InputError("a database URL is not supported by this version: give the path of a SQLite file")
    if not path:
        raise InputError("expected the path of a SQLite file")
    return os.path.expanduser(path)


def _parse_backfilling(value: object) -> int:
    word = spelling(value, "a word or a number")
    if word in _BACKFILLING:
        return _BACKFILLING[word]
    try:
        return parse_count(value)
    except InputError:
        raise InputError(
            f"expected off, aggressive, conservative or a number of planned slots, not {shown(value)}"
        ) from None


def _parse_overhead(value: object) -> int:
    seconds = parse_duration(value)
    if seconds > MAX_OVERHEAD:
        raise InputError(f"{shown(value)} is longer than the limit of a day")
    return seconds


def _parse_runtime(value: object) -> int:
    if parse_number(spelling(value, "a percentage").removesuffix("%")):
        raise InputError(f"{shown(value)} is not supported by this version: only 0 is")
    return 0


Rate = Annotated[float, parsed_by(parse_rate)]
Overhead = Annotated[int, parsed_by(_parse_overhead)]


class _HostGroup(Section):
    unsupported = ("uri",)
    name: object = None  # expanded afterwards, within what the groups before it leave of the limit
    cpu: Cpu = 4 * CORE
    memory: Memory = 8192
    resources: Extras = ()
    tags: Tags = frozenset()
    capacity: Annotated[str, parsed_by(parse_word, words=["fixed"])] = "fixed"


_DEFAULT_HOSTS = [_HostGroup.model_construct()] * 4


class _Driver(Section):
    unsupported = ("start", "stop", "health", "suspend", "resume", "status", "timeout")
    type: Annotated[str, parsed_by(parse_word, words=["simulated"])] = "simulated"


class _Scheduling(Section):
    backfilling: Annotated[int, parsed_by(_parse_backfilling)] = _POLICY.planned_slots
    queue_order: Annotated[str, parsed_by(parse_word, words=["arrival"])] = "arrival"
    suspension: Annotated[Suspension, parsed_by(parse_word, words=Suspension)] = _POLICY.suspension
    migration: Flag = _POLICY.migration


class _Overheads(Section):
    suspend_rate: Rate = _OVERHEADS.suspend_rate
    resume_rate: Rate = _OVERHEADS.resume_rate
    network_rate: Rate = _OVERHEADS.network_rate
    boot: Overhead = _OVERHEADS.boot
    shutdown: Overhead = _OVERHEADS.shutdown
    runtime: Annotated[int, parsed_by(_parse_runtime)] = 0


class _File(Section):
    unsupported = ("quotas", "plugins")
    listen: Annotated[InstanceOf[Address], parsed_by(_parse_address)] = Address()
    state: Annotated[str, parsed_by(_parse_state)] = "haizea.db"
    timezone: Annotated[ZoneInfo, parsed_by(parse_zone)] | None = None
    hosts: Annotated[list[_HostGroup], FailFast(), parsed_by(parse_list, most=MAX_HOSTS)] = _DEFAULT_HOSTS
    driver: _Driver = _Driver.model_construct()
    scheduling: _Scheduling = _Scheduling.model_construct()
    overheads: _Overheads = _Overheads.model_construct()
    auth: Annotated[str, parsed_by(parse_word, words=["none"])] = "none"


def load_config(path: Path | None) -> Config:
    """The defaults if there is no file. An InputError gives the file, line and key."""
    if path is None:
        return _config(_File.model_construct(), Path.cwd())
    with open_yaml(path) as document:
        return _config(validate(_File, {} if document is None else document), path.absolute().parent)


def _config(given: _File, folder: Path) -> Config:
    scheduling, overheads = given.scheduling, given.overheads
    return Config(
        listen=given.listen,
        state=folder / given.state,
        hosts=_hosts(given.hosts),
        hosts_given="hosts" in given.model_fields_set,
        driver=Driver(given.driver.type),
        policy=Policy(scheduling.backfilling, scheduling.suspension, scheduling.migration),
        overheads=Overheads(*[getattr(overheads, key) for key in Overheads._fields]),
        given_timezone=given.timezone,
    )


def _hosts(groups: list[_HostGroup]) -> tuple[Host, ...]:
    if not groups:
        raise FieldError(("hosts",), "is empty: list some, or leave it out for the default ones")
    hosts: dict[str, Host] = {}
    for index, group in enumerate(groups):
        capacity = Resources(group.cpu, group.memory, group.resources)
        pattern = f"node{len(hosts) + 1}" if group.name is None else group.name
        try:
            for name in parse_host_names(pattern, MAX_HOSTS - len(hosts)):
                if name.casefold() in hosts:
                    raise InputError(f"there is already a host named {shown(name)}")
                hosts[name.casefold()] = Host(len(hosts) + 1, name, capacity, group.tags)
        except InputError as error:
            raise FieldError(("hosts", index, "name"), str(error)) from None
    return tuple(hosts.values())
