"""What the scheduler wants done on hosts. Doing any of it twice is harmless."""

from enum import StrEnum
from typing import NamedTuple

from haizea_rm.model.hosts import HostSet
from haizea_rm.model.placement import Vm
from haizea_rm.model.request import Request


class ActionKind(StrEnum):
    START = "start"
    SUSPEND = "suspend"
    MIGRATE = "migrate"  # move saved VMs from their `source` to their `host`
    RESUME = "resume"
    MOVE = "move"  # the same as MIGRATE, for one VM that runs
    STOP = "stop"  # end the VMs and remove every trace; supersedes the lease's action in flight
    REMOVE = "remove"  # the same for VMs that ended alone, while the rest go on


VACATING = (ActionKind.STOP, ActionKind.SUSPEND)  # they take all of a lease's VMs off their hosts


class Action(NamedTuple):
    kind: ActionKind
    lease_id: int
    serial: int
    vms: tuple[Vm, ...]
    request: Request
    keep_disk: bool = False  # for a stop
    hurry: bool = False  # for a stop: the VMs are not at work, and no time is planned for a shutdown
    urgent: bool = False  # a promise waits for it
    booked: int = 0  # when the lease was submitted
    unstarted: bool = False  # for a stop: the VMs never ran for the lease, so no silent host is waited for
    running: tuple[Vm, ...] = ()  # for a start that grows a lease: the VMs that it has already


class Transfer(NamedTuple):
    """Copy an image from the repository into hosts' caches. One is in flight at a time."""

    image: str
    size: int  # MB
    hosts: HostSet


class Eviction(NamedTuple):
    image: str
    hosts: HostSet
