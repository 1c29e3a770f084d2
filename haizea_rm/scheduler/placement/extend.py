"""Letting a run that was to be cut short go on for longer."""

from haizea_rm.scheduler.capacity.draft import Draft
from haizea_rm.scheduler.capacity.inventory import Need
from haizea_rm.scheduler.capacity.slot_table import Allocation, make_allocation
from haizea_rm.scheduler.capacity.timing import Timing
from haizea_rm.scheduler.placement.place import claim

# Allocations that may change hosts for one best-effort lease: each promise moved is a write.
BEST_EFFORT_MOVES = 64


def extend(draft: Draft, timing: Timing, allocation: Allocation, need: Need, limit: int) -> bool:
    """Keep the allocation's hosts for as long as its work and the other allocations allow, up to `limit`."""
    lease = allocation.lease
    limit = min(limit, timing.ending_by(lease, allocation.slot, limit).end)
    need = draft.inventory.without_disk(need)
    if limit <= allocation.end or not draft.room_at(allocation.end).may_place(need):
        return False

    def keep_until(end: int) -> bool:
        longer = make_allocation(draft.inventory, lease, timing.ending_by(lease, allocation.slot, end))
        # The stop could come sooner if saving has been configured slower since the slot was made.
        gains = end > allocation.end and longer.slot.stop >= allocation.slot.stop
        return gains and claim(draft, longer, allocation.end, BEST_EFFORT_MOVES)

    reach = draft.reach(need, allocation.end, limit)
    if keep_until(reach):
        return True
    usage = draft.inventory.usage(lease.request, allocation.slot.placement)
    timeline = draft.apart_from(lease.id).timeline(allocation.end)
    needed_at = next(time for time, room in timeline if time >= reach or room.lacking(usage))
    return needed_at < reach and keep_until(needed_at)
