"""The quotas that depend on where the scheduler puts a lease: VMs at any one time, and limits on time."""

from haizea_rm.model.lease import Lease
from haizea_rm.scheduler.capacity.draft import Draft
from haizea_rm.scheduler.capacity.slot_table import Allocation
from haizea_rm.scheduler.state.scheduler_state import SchedulerState


def in_the_way(draft: Draft, lease: Lease, start: int, stop: int) -> list[Allocation]:
    """The owner's other leases at their busiest in that time, if this one would then pass the limit."""
    request = lease.request
    if request.max_nodes is None:
        return []
    own = [
        allocation
        for allocation in draft.overlapping(start, stop)
        if allocation.lease.request.owner == request.owner and allocation.lease.id != lease.id
        if allocation.slot.start < stop
        and allocation.slot.stop > start
        and not (allocation.planned or allocation.lease.request.hosts)
    ]
    steps = [(allocation.slot.stop, -nodes(allocation.lease)) for allocation in own]
    steps += [(allocation.slot.start, nodes(allocation.lease)) for allocation in own]
    running = peak = busiest = 0
    for time, change in sorted(steps):
        running += change
        if running > peak:
            peak, busiest = running, time
    if peak + nodes(lease) <= request.max_nodes:
        return []
    return [allocation for allocation in own if allocation.slot.start <= busiest < allocation.slot.stop]


def next_allowed(state: SchedulerState, draft: Draft, lease: Lease, start: int) -> int | None:
    """`start` if `max_ahead` and the weekly hours allow it; else a later one to try, or None if none will do.

    The daemon has judged the start that a lease is booked or changed to. This judges the scheduler's moves.
    """
    request = lease.request
    if request.max_ahead is None and request.max_weekly is None:
        return start
    booked, judged = state.leases.get(lease.id), None
    if request.deadline and booked and booked.slot:
        asked = request.start if request.start != booked.request.start else None
        judged = booked.slot.start if asked is None else asked
        if request.max_ahead is not None and start > max(state.now + request.max_ahead, judged):
            return None
    if request.max_weekly is None or (judged is None and not _moves_others(state, draft, lease)):
        return start
    time, stop = start, start + request.duration
    while time < stop:
        week = state.week_of(time)
        seconds = 0 if judged is None else _within(week, judged, judged + request.duration)
        if week[0] > state.now:
            seconds = max(seconds, (request.max_weekly - _booked(state, draft, lease, week)) // nodes(lease))
        elif judged is None:
            seconds = request.duration
        # Else it gets no more of the present week than it has: the table does not show what has run in it.
        if _within(week, start, stop) > seconds:
            return week[1] - seconds
        time = week[1]
    return start


def _moves_others(state: SchedulerState, draft: Draft, lease: Lease) -> bool:
    """Whether the draft gives another of the owner's leases a new time, which the daemon has not seen."""
    return any(
        (old := state.table.allocations.get(lease_id)) and old.slot.start != allocation.slot.start
        for lease_id, allocation in draft.changes.items()
        if allocation and allocation.lease.request.owner == lease.request.owner and lease_id != lease.id
    )


def _booked(state: SchedulerState, draft: Draft, lease: Lease, week: tuple[int, int]) -> int:
    """The node-seconds of the owner's other leases. One that is lifted may yet go back to where it was."""
    lifted = [
        allocation
        for allocation in state.table.overlapping(*week)
        if draft.allocation_of(allocation.lease.id) is None
    ]
    return sum(
        _within(week, allocation.slot.start, allocation.slot.stop) * nodes(allocation.lease)
        for allocation in draft.overlapping(*week) + lifted
        if allocation.lease.request.owner == lease.request.owner and allocation.lease.id != lease.id
        if not (allocation.planned or allocation.lease.request.hosts)
    )


def _within(week: tuple[int, int], start: int, stop: int) -> int:
    return max(min(stop, week[1]) - max(start, week[0]), 0)


def nodes(lease: Lease) -> int:
    return len(lease.vms) + len(lease.joining) or lease.request.numnodes
