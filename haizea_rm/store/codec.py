"""Leases and hosts as JSON. The keys are the stored format: they stay when the model renames a field.

A key is left out when its value is empty or zero, so a new field with such a default needs no migration.
"""

import json
from collections.abc import Iterable
from typing import Any, TypeAlias

from haizea_rm.model.advice import NO_ADVICE, Advice, Filtered
from haizea_rm.model.hosts import Host, HostSet, HostState, Silence, host_ranges
from haizea_rm.model.lease import Incident, Lease, Phase, PhaseKind, Slot
from haizea_rm.model.messages.actions import ActionKind
from haizea_rm.model.placement import Share, Vm
from haizea_rm.model.request import LeaseType, OnPreempt, Request, Role
from haizea_rm.model.resources import Resources
from haizea_rm.model.states import State

Json: TypeAlias = dict[str, Any]

DAMAGE = (ValueError, KeyError, TypeError)  # what decoding raises for text that is not a record

_dumps = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def encode_lease(lease: Lease) -> str:
    data = _filled(
        slot=lease.slot and _encode_slot(lease.slot),
        vms=_encode_vms(lease.vms),
        leaving=_encode_vms(lease.leaving),
        action=lease.action,
        serial=lease.serial,
        worked=lease.worked,
        preemptions=lease.preemptions,
        reason=lease.reason,
        unstarted=lease.unstarted,
        staged=lease.staged,
        failures=lease.failures,
        avoid=_encode_hosts(lease.avoid),
        at_risk=lease.at_risk,
        lapses=lease.lapses,
        warned=lease.warned,
        first_submitted=lease.first_submitted,
        detail=lease.detail,
        incidents=lease.incidents,
        paused=lease.paused,
        written_off=_encode_hosts(lease.written_off),
        copies=_encode_hosts(lease.copies),
        unfit=_encode_hosts(lease.unfit),
        past=[
            {"kind": phase.kind, "start": phase.start, "end": phase.end, "vms": _encode_vms(phase.vms)}
            for phase in lease.past
        ],
    )
    data.update(
        id=lease.id,
        request=_encode_request(lease.request),
        submitted=lease.submitted,
        state=lease.state,
        since=lease.since,
        started=lease.started,
        ended=lease.ended,
    )
    return _dumps(data)


def decode_lease(text: str) -> Lease:
    data = json.loads(text)
    return Lease(
        id=data["id"],
        request=_decode_request(data["request"]),
        submitted=data["submitted"],
        state=State(data["state"]),
        since=data["since"],
        slot=_decode_slot(data["slot"]) if "slot" in data else None,
        vms=_decode_vms(data.get("vms", ())),
        leaving=_decode_vms(data.get("leaving", ())),
        action=ActionKind(data["action"]) if "action" in data else None,
        serial=data.get("serial", 0),
        worked=data.get("worked", 0),
        preemptions=data.get("preemptions", 0),
        started=data.get("started"),
        ended=data.get("ended"),
        reason=data.get("reason", ""),
        unstarted=data.get("unstarted", False),
        staged=data.get("staged", False),
        failures=data.get("failures", 0),
        avoid=_decode_hosts(data.get("avoid", ())),
        at_risk=data.get("at_risk", False),
        lapses=data.get("lapses"),
        warned=data.get("warned", 0),
        first_submitted=data.get("first_submitted", 0),
        detail=data.get("detail", ""),
        incidents=tuple([Incident(*row) for row in data.get("incidents", ())]),
        paused=tuple(map(tuple, data.get("paused", ()))),
        written_off=_decode_hosts(data.get("written_off", ())),
        copies=_decode_hosts(data.get("copies", ())),
        unfit=_decode_hosts(data.get("unfit", ())),
        past=tuple(
            Phase(PhaseKind(phase["kind"]), phase["start"], phase["end"], _decode_vms(phase["vms"]))
            for phase in data.get("past", ())
        ),
    )


def encode_host(host: Host) -> str:
    data = _filled(
        state=host.state,
        tags=sorted(host.tags),
        reason=host.reason,
        silence=host.silence and host.silence._asdict(),
        lends=host.lends,
        removed=host.removed,
        platform=host.platform,
    )
    return _dumps(data | _encode_resources(host.capacity))


def decode_host(host_id: int, name: str, text: str) -> Host:
    data = json.loads(text)
    if data.get("unhealthy"):  # format 1 wrote such a host's VMs off at once, and noted no time
        silence = Silence(0, data.pop("reason", ""), data.get("detail", ""), given_up=True)
        data |= {"state": HostState.UP, "silence": silence._asdict()}
    return Host(
        id=host_id,
        name=name,
        capacity=_decode_resources(data),
        tags=frozenset(data.get("tags", ())),
        state=HostState(data["state"]),
        reason=data.get("reason", ""),
        silence=Silence(**data["silence"]) if "silence" in data else None,
        lends=data.get("lends", False),
        removed=data.get("removed", False),
        platform=data.get("platform", ""),
    )


def _filled(**values: object) -> Json:
    return {key: value for key, value in values.items() if value}


def _encode_request(request: Request) -> Json:
    limits = {"max_ahead": request.max_ahead, "max_weekly": request.max_weekly}
    given = {key: value for key, value in limits.items() if value is not None}
    return {"start": request.start, "max_nodes": request.max_nodes, **given} | _filled(
        type=request.type,
        duration=request.duration,
        roles=[_encode_role(role) for role in request.roles],
        preemptible=request.preemptible,
        on_preempt=request.on_preempt,
        image=request.image,
        image_size=request.image_size,
        name=request.name,
        owner=request.owner,
        request_id=request.request_id,
        ssh_key=request.ssh_key,
        user_data=request.user_data,
        keep_disk=request.keep_disk,
        note=request.note,
        deadline=request.deadline,
        hold=request.hold,
        series=request.series,
        hosts=_encode_hosts(request.hosts),
        advice=request.advice != NO_ADVICE and _encode_advice(request.advice),
    )


def _decode_request(data: Json) -> Request:
    return Request(
        type=LeaseType(data["type"]),
        duration=data["duration"],
        roles=tuple(map(_decode_role, data["roles"])),
        start=data.get("start"),
        preemptible=data.get("preemptible", False),
        on_preempt=OnPreempt(data["on_preempt"]),
        image=data.get("image", ""),
        image_size=data.get("image_size", 0),
        name=data.get("name", ""),
        owner=data.get("owner", ""),
        request_id=data.get("request_id", ""),
        ssh_key=data.get("ssh_key", ""),
        user_data=data.get("user_data", ""),
        keep_disk=data.get("keep_disk", False),
        note=data.get("note", ""),
        deadline=data.get("deadline"),
        hold=data.get("hold", 0),
        series=data.get("series", 0),
        hosts=_decode_hosts(data.get("hosts", ())),
        max_nodes=data.get("max_nodes"),
        max_ahead=data.get("max_ahead"),
        max_weekly=data.get("max_weekly"),
        advice=_decode_advice(data["advice"]) if "advice" in data else NO_ADVICE,
    )


def _encode_advice(advice: Advice) -> Json:
    return _filled(
        filters=[[name, _encode_hosts(hosts), most] for name, hosts, most in advice.filters],
        ranking=[f"{hosts:x}" for hosts in advice.ranking],  # these sets are too ragged for ranges
        spread=advice.spread,
        preempt_rank=advice.preempt_rank,
    )


def _decode_advice(data: Json) -> Advice:
    return Advice(
        tuple(Filtered(name, _decode_hosts(hosts), most) for name, hosts, most in data.get("filters", ())),
        tuple(int(hosts, 16) for hosts in data.get("ranking", ())),
        data.get("spread", False),
        data.get("preempt_rank", 0),
    )


def _encode_role(role: Role) -> Json:
    return _encode_resources(role.size) | _filled(
        name=role.name,
        count=role.count,
        tags=sorted(role.tags),
        image=role.image,
        image_size=role.image_size,
        essential=role.essential,
    )


def _decode_role(data: Json) -> Role:
    return Role(
        name=data.get("name", ""),
        count=data["count"],
        size=_decode_resources(data),
        tags=frozenset(data.get("tags", ())),
        image=data.get("image", ""),
        image_size=data.get("image_size", 0),
        essential=data.get("essential", False),
    )


def _encode_resources(resources: Resources) -> Json:
    return _filled(cpu=resources.cpu, mem=resources.mem, resources=dict(resources.extra))


def _decode_resources(data: Json) -> Resources:
    return Resources(data.get("cpu", 0), data.get("mem", 0), tuple(data.get("resources", {}).items()))


def _encode_slot(slot: Slot) -> Json:
    return _filled(cut=slot.cut, granted=slot.granted) | {
        "times": [slot.begin, slot.start, slot.stop, slot.end],
        "placement": [[share.role, share.per_host, _encode_hosts(share.hosts)] for share in slot.placement],
    }


def _decode_slot(data: Json) -> Slot:
    begin, start, stop, end = data["times"]
    placement = tuple(
        Share(role, per_host, _decode_hosts(ranges)) for role, per_host, ranges in data["placement"]
    )
    return Slot(begin, start, stop, end, placement, data.get("cut", False), data.get("granted", 0))


def _encode_hosts(hosts: HostSet) -> list[list[int]]:
    return [[ids.start, ids.stop] for ids in host_ranges(hosts)]


def _decode_hosts(ranges: Iterable[list[int]]) -> HostSet:
    return sum((1 << above) - (1 << first) for first, above in ranges)


def _encode_vms(vms: Iterable[Vm]) -> list[list[int]]:
    return [[vm.id, vm.role, vm.host, vm.source] for vm in vms]


def _decode_vms(rows: Iterable[list[int]]) -> tuple[Vm, ...]:
    return tuple(Vm(*row) for row in rows)
