"""What the daemon answers. A newer daemon may add keys."""

from datetime import datetime
from typing import TypedDict


class VmStruct(TypedDict):
    id: int
    role: str
    host: str
    address: str


class StageStruct(TypedDict):
    type: str  # VM, SUSP or RESM
    state: int  # 0 planned, 1 under way, 2 done
    start: datetime
    end: datetime


class LeaseStruct(TypedDict):
    """The keys that the commands rely on. A `datetime` is in the site's zone; a time as text is RFC 3339."""

    id: int
    name: str
    owner: str
    type: str
    state: int
    state_name: str
    reason: str
    at_risk: bool
    note: str
    submit_time: datetime
    start_actual: datetime | None
    end: datetime | None
    starts_at: str | None
    ends_at: str | None
    duration_req: float
    duration_acc: float
    numnodes: int
    resources: str
    preemptible: bool
    diskimage_id: str
    diskimage_size: int
    keep_disk: bool
    vms: list[VmStruct]
    rr: list[StageStruct]


class HostStruct(TypedDict):
    id: int
    name: str
    state: str
    reason: str
    cpu: float
    mem: int
    resources: dict[str, int]
    tags: list[str]


class ChangeStruct(TypedDict):
    at: str
    by: str
    what: str


class LeaseDetails(LeaseStruct):
    history: list[ChangeStruct]


class HostDetails(HostStruct):
    history: list[ChangeStruct]


class EffectStruct(TypedDict):
    moved: list[int]
    at_risk: list[int]


class CallerStruct(TypedDict):
    name: str
    admin: bool
