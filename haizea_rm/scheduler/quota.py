"""The one quota that only the scheduler can keep: how many VMs an owner runs at any one time."""

from haizea_rm.model.lease import Lease
from haizea_rm.scheduler.draft import Draft
from haizea_rm.scheduler.slot_table import Hold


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


def nodes(lease: Lease) -> int:
    return len(lease.vms) or lease.request.numnodes
