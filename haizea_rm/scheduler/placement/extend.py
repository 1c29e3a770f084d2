"""Letting a run that was to be cut short go on for longer."""

from haizea_rm.scheduler.capacity.draft import Draft
from haizea_rm.scheduler.capacity.inventory import Need
from haizea_rm.scheduler.capacity.slot_table import Hold, make_hold
from haizea_rm.scheduler.capacity.timing import Timing
from haizea_rm.scheduler.placement.place import claim

BEST_EFFORT_MOVES = 64  # holds that may change hosts for one best-effort lease: each promise moved is a write


def stretch(draft: Draft, timing: Timing, hold: Hold, need: Need, limit: int) -> bool:
    """Keep the hold's hosts for as long as its work and the other holds allow, up to `limit`."""
    lease = hold.lease
    limit = min(limit, timing.ending_by(lease, hold.slot, limit).end)
    need = draft.site.without_disk(need)
    if limit <= hold.end or not draft.room_at(hold.end).may_seat(need):
        return False

    def keep_until(end: int) -> bool:
        longer = make_hold(draft.site, lease, timing.ending_by(lease, hold.slot, end))
        # The stop could come sooner if saving has been configured slower since the slot was made.
        gains = end > hold.end and longer.slot.stop >= hold.slot.stop
        return gains and claim(draft, longer, hold.end, BEST_EFFORT_MOVES)

    reach = draft.reach(need, hold.end, limit)
    if keep_until(reach):
        return True
    usage = draft.site.usage(lease.request, hold.slot.placement)
    timeline = draft.apart_from(lease.id).timeline(hold.end)
    needed_at = next(time for time, room in timeline if time >= reach or room.lacking(usage))
    return needed_at < reach and keep_until(needed_at)
