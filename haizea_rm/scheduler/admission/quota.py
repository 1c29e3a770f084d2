"""The quotas that depend on where the scheduler puts a lease: VMs at any one time, and limits on time."""

from haizea_rm.model.lease import Lease
from haizea_rm.scheduler.capacity.draft import Draft
from haizea_rm.scheduler.capacity.slot_table import Hold
from haizea_rm.scheduler.state.scheduler_state import Ledger


def in_the_way(draft: Draft, lease: Lease, start: int, stop: int) -> list[Hold]:
    """The owner's other leases at their busiest in that time, if this one would then pass the limit."""
    request = lease.request
    if request.max_nodes is None:
        return []
    own = [
        hold
        for hold in draft.overlapping(start, stop)
        if hold.lease.request.owner == request.owner and hold.lease.id != lease.id
        if hold.slot.start < stop
        and hold.slot.stop > start
        and not (hold.planned or hold.lease.request.hosts)
    ]
    steps = [(hold.slot.stop, -nodes(hold.lease)) for hold in own]
    steps += [(hold.slot.start, nodes(hold.lease)) for hold in own]
    running = peak = busiest = 0
    for time, change in sorted(steps):
        running += change
        if running > peak:
            peak, busiest = running, time
    if peak + nodes(lease) <= request.max_nodes:
        return []
    return [hold for hold in own if hold.slot.start <= busiest < hold.slot.stop]


def next_allowed(ledger: Ledger, draft: Draft, lease: Lease, start: int) -> int | None:
    """`start` if `max_ahead` and the weekly hours allow it; else a later one to try, or None if none will do.

    The daemon has judged the start that a lease is booked or changed to. This judges the scheduler's moves.
    """
    request = lease.request
    if request.max_ahead is None and request.max_weekly is None:
        return start
    booked, judged = ledger.leases.get(lease.id), None
    if request.deadline and booked and booked.slot:
        asked = request.start if request.start != booked.request.start else None
        judged = booked.slot.start if asked is None else asked
        if request.max_ahead is not None and start > max(ledger.now + request.max_ahead, judged):
            return None
    if request.max_weekly is None or (judged is None and not _moves_others(ledger, draft, lease)):
        return start
    time, stop = start, start + request.duration
    while time < stop:
        week = ledger.week_of(time)
        seconds = 0 if judged is None else _within(week, judged, judged + request.duration)
        if week[0] > ledger.now:
            seconds = max(seconds, (request.max_weekly - _booked(ledger, draft, lease, week)) // nodes(lease))
        elif judged is None:
            seconds = request.duration
        # Else it gets no more of the present week than it has: the table does not show what has run in it.
        if _within(week, start, stop) > seconds:
            return week[1] - seconds
        time = week[1]
    return start


def _moves_others(ledger: Ledger, draft: Draft, lease: Lease) -> bool:
    """Whether the draft gives another of the owner's leases a new time, which the daemon has not seen."""
    return any(
        (old := ledger.table.holds.get(lease_id)) and old.slot.start != hold.slot.start
        for lease_id, hold in draft.changes.items()
        if hold and hold.lease.request.owner == lease.request.owner and lease_id != lease.id
    )


def _booked(ledger: Ledger, draft: Draft, lease: Lease, week: tuple[int, int]) -> int:
    """The node-seconds of the owner's other leases. One that is lifted may yet go back to where it was."""
    lifted = [hold for hold in ledger.table.overlapping(*week) if draft.hold_of(hold.lease.id) is None]
    return sum(
        _within(week, hold.slot.start, hold.slot.stop) * nodes(hold.lease)
        for hold in draft.overlapping(*week) + lifted
        if hold.lease.request.owner == lease.request.owner and hold.lease.id != lease.id
        if not (hold.planned or hold.lease.request.hosts)
    )


def _within(week: tuple[int, int], start: int, stop: int) -> int:
    return max(min(stop, week[1]) - max(start, week[0]), 0)


def nodes(lease: Lease) -> int:
    return len(lease.vms) or lease.request.numnodes
