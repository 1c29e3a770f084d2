"""What a user asks for, already checked and in the scheduler's units."""

from enum import StrEnum
from typing import NamedTuple

from haizea_rm.model.resources import Resources

UNLIMITED = 36500 * 86400  # the duration `unlimited`, and the longest there is
END_OF_TIME = 253_370_764_800  # 9999-01-01 UTC: nothing is planned past it, so every time can be printed


class LeaseType(StrEnum):
    RESERVATION = "AR"
    IMMEDIATE = "IM"
    BEST_EFFORT = "BE"


class OnPreempt(StrEnum):
    SUSPEND = "suspend"
    REQUEUE = "requeue"
    CANCEL = "cancel"


class Role(NamedTuple):
    """`count` identical VMs. A request without roles has one, whose name is empty."""

    name: str
    count: int  # type: ignore[assignment]  # hides tuple.count
    size: Resources
    tags: frozenset[str] = frozenset()
    image: str = ""
    image_size: int = 0  # MB, where a driver knows better than the request


class Request(NamedTuple):
    type: LeaseType
    duration: int
    roles: tuple[Role, ...]
    start: int | None = None  # only a reservation has one
    preemptible: bool = False  # only best-effort work can be
    on_preempt: OnPreempt = OnPreempt.SUSPEND
    image: str = ""
    image_size: int = 0  # MB
    name: str = ""
    owner: str = ""
    request_id: str = ""
    ssh_key: str = ""
    user_data: str = ""  # for cloud-init; only its owner may read it
    keep_disk: bool = False
    note: str = ""  # what the driver changed in it, and why

    @property
    def numnodes(self) -> int:
        return sum([role.count for role in self.roles])
