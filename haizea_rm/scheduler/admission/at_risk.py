"""What a promise at risk claims, and why it is at risk.

Its slot keeps a seat for each of its VMs: one that it could use now where there is one, and else the one
that it had, although that host is away, too small or unsuitable. So a claim may overlap other allocations. It
keeps newcomers out, and displaces nobody.
"""

from collections import Counter
from dataclasses import replace

from haizea_rm.model.hosts import HostSet, HostState, first_hosts, host_ids, host_set
from haizea_rm.model.lease import Lease, Slot
from haizea_rm.model.placement import Placement, Share, Vm, hosts_of, placement_of, vms_of
from haizea_rm.model.states import State
from haizea_rm.scheduler.capacity.draft import Draft
from haizea_rm.scheduler.capacity.free_capacity import Room, room_beside
from haizea_rm.scheduler.capacity.saved_disks import is_saved
from haizea_rm.scheduler.capacity.slot_table import Allocation
from haizea_rm.scheduler.placement import phrases
from haizea_rm.scheduler.placement.packing import pack
from haizea_rm.scheduler.placement.place import placed
from haizea_rm.scheduler.placement.preemption import can_give_way
from haizea_rm.scheduler.state.scheduler_state import Ledger

_MOST_NAMED = 3


def short_of_hosts(lease: Lease) -> bool:
    """One that is at risk while Preparing has its hosts, and only its image will be late."""
    return lease.at_risk and lease.state is State.SCHEDULED


def unsuitable(ledger: Ledger, lease: Lease, slot: Slot) -> HostSet:
    """Those of its hosts that could not take one of its VMs even if they were idle."""
    need, hosts = ledger.site.need_of(lease), 0
    for role, _, members in slot.placement:
        hosts |= members & ~need[role][0].hosts
    return hosts


def only_delayed(ledger: Ledger, lease: Lease, slot: Slot) -> bool:
    """Whether no run is in its way, only boots, shutdowns and saves: it can run, if a little late."""
    if unsuitable(ledger, lease, slot):
        return False
    allocations = _firm_allocations(ledger, lease, slot)
    runs = [allocation for allocation in allocations if is_saved(allocation)] + [
        replace(allocation, begin=allocation.slot.start, end=allocation.slot.stop)
        for allocation in allocations
        if allocation.slot.start < slot.stop
        and allocation.slot.stop > slot.start
        and not allocation.lease.at_risk
    ]
    return not room_beside(ledger.site, runs).lacking(ledger.site.usage(lease.request, slot.placement))


def best_claim(ledger: Ledger, lease: Lease, slot: Slot) -> Placement:
    """As many seats that it could use as there are, and its old ones for the rest."""
    if only_delayed(ledger, lease, slot):
        return slot.placement
    site, own = ledger.site, hosts_of(slot.placement)
    room = room_beside(site, _firm_allocations(ledger, lease, slot))
    seats: list[Vm] = []
    for role, (shape, count) in enumerate(site.need_of(lease)):
        old = tuple([share for share in slot.placement if share.role == role])
        other_roles = own & ~hosts_of(old)
        shape = replace(shape, hosts=shape.hosts & ~other_roles)
        usable = pack(site, room, ((shape, min(count, room.seats(shape))),), [own]) or ()
        usable = tuple([share._replace(role=role) for share in usable])
        room = room.less(site.usage(lease.request, usable))
        # Nobody can book a host that is not up, so those seats are the first to be let go.
        rest = sorted((_seats(old) - _seats(usable)).elements(), key=lambda vm: not _is_up(ledger, vm.host))
        seats += [*_seats(usable).elements(), *rest][:count]
    return slot.placement if Counter(seats) == _seats(slot.placement) else placement_of(seats)


def restore_claims(draft: Draft, claims: list[Allocation], lease: Lease, before: Slot) -> None:
    """Put back the claims that were lifted to seat the lease. They get its old hosts for those it took."""
    moved = 0
    for allocation in draft.changes.values():
        moved |= allocation.hosts if allocation else 0
    seated = draft.allocation_of(lease.id)
    vacated = hosts_of(before.placement) & ~(seated.hosts if seated else 0)
    for claim in claims:
        room = draft.room(draft.overlapping(max(claim.begin, draft.now), claim.end), claim.end)
        taken = moved & room.lacking(draft.site.usage(claim.lease.request, claim.slot.placement))
        exchange = dict(zip(host_ids(taken), host_ids(vacated & ~claim.hosts), strict=False))
        placement = [
            Share(role, per_host, host_set(exchange.get(host, host) for host in host_ids(hosts)))
            for role, per_host, hosts in claim.slot.placement
        ]
        draft.put(placed(draft, claim, tuple(placement)))


def cause(ledger: Ledger, lease: Lease, slot: Slot, verb: str = "is") -> str:
    """From the hosts as they are now. `verb` is "was" for a reason that will outlast them."""
    site, request = ledger.site, lease.request
    room = _room_beside_saved(ledger, lease, slot)
    troubled = unsuitable(ledger, lease, slot) | room.lacking(site.usage(request, slot.placement))
    stories = [
        _trouble(ledger, lease, slot, host_id, verb)
        for host_id in host_ids(first_hosts(troubled, _MOST_NAMED))
    ]
    if more := troubled.bit_count() - len(stories):
        stories[-1] += f" and {phrases.counted(more, 'other host')} too"
    if not stories and only_delayed(ledger, lease, slot):
        stories = [f"there {verb} too little time to clear its hosts and boot its VMs"]
    story = ", ".join(stories) or f"there {verb} too little room on its hosts{_beside(ledger, lease, slot)}"
    impossible = phrases.why_impossible(site, request) if verb == "is" else ""
    return f"{story}, and {impossible or 'no other hosts were free'}"


def _beside(ledger: Ledger, lease: Lease, slot: Slot) -> str:
    own = hosts_of(slot.placement)
    others = sorted(
        {
            allocation.lease.id
            for allocation in _firm_allocations(ledger, lease, slot)
            if allocation.hosts & own
        }
    )
    return f" beside {phrases.leases(others)}" if others else ""


def _trouble(ledger: Ledger, lease: Lease, slot: Slot, host_id: int, verb: str) -> str:
    site, request = ledger.site, lease.request
    if (host := site.hosts.get(host_id)) is None:
        former = ledger.former_hosts.get(host_id)
        return f"host {former.name} was removed" if former else "one of its hosts was removed"
    if host.status is not HostState.UP:
        return (
            f"host {host.name} {verb} {host.status.value}{host.status_reason and f' ({host.status_reason})'}"
        )
    for share in slot.placement:
        role = request.roles[share.role]
        for objection, hosts in site.objections(role.size, role.tags, False, request.advice).items():
            if (hosts & share.hosts) >> host_id & 1:
                return f"host {host.name} {verb} {objection}"
    if lease.avoid >> host_id & 1:
        return f"it failed to start on host {host.name}"
    left = _room_beside_saved(ledger, lease, slot).less(site.usage(request, slot.placement)).free
    if any(site.disk_in(amounts) < 0 for amounts, hosts in left.items() if hosts >> host_id & 1):
        return f"host {host.name} {verb} {phrases.SHORT_OF_DISK}"
    if host_id in site.rooms and site.rooms[host_id].strays.mem:
        return f"host {host.name} {verb} {phrases.CROWDED}"
    return f"host {host.name} {verb} too small for its VMs there"


def _firm_allocations(ledger: Ledger, lease: Lease, slot: Slot) -> list[Allocation]:
    """The others in its time that it could not preempt."""
    allocations = ledger.draft(overdue_by=0).overlapping(max(slot.begin, ledger.now), slot.end)
    return [
        allocation
        for allocation in allocations
        if allocation.lease.id != lease.id and not can_give_way(allocation.lease)
    ]


def _room_beside_saved(ledger: Ledger, lease: Lease, slot: Slot) -> Room:
    return room_beside(ledger.site, filter(is_saved, _firm_allocations(ledger, lease, slot)))


def _seats(placement: Placement) -> Counter[Vm]:
    return Counter([vm._replace(id=0) for vm in vms_of(placement)])


def _is_up(ledger: Ledger, host_id: int) -> bool:
    host = ledger.site.hosts.get(host_id)
    return host is not None and host.status is HostState.UP
