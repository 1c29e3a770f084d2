"""Putting a hold into a draft, and moving holds that have not begun out of its way.

A hold takes hosts that are free when it begins, and pushes later holds off them; those do the same
in the order of their beginnings. Where each VM fills one of identical hosts this ripple seats whatever
fits by counting. A function that fails leaves the draft as it was, unless it says otherwise.
"""

from collections.abc import Sequence
from heapq import heappop, heappush

from haizea_rm.model.hosts import HostSet
from haizea_rm.model.lease import Lease, Slot
from haizea_rm.model.placement import Placement
from haizea_rm.scheduler.capacity.draft import Draft
from haizea_rm.scheduler.capacity.free_capacity import Room
from haizea_rm.scheduler.capacity.inventory import Need
from haizea_rm.scheduler.capacity.slot_table import Hold, make_hold
from haizea_rm.scheduler.placement.packing import pack

ANY_NUMBER = 2**62  # as `moves`
_COST_OF_COUNTING = 10  # times that of a look at the same holds


def unseated(lease: Lease, slot: Slot, *, movable: bool, planned: bool = False) -> Hold:
    """A hold that has its times, and no hosts yet. A promise may put those that it prefers in `hosts`."""
    return Hold(lease, slot, slot.begin, slot.end, 0, 0, (), movable, planned)


def seat(draft: Draft, hold: Hold, need: Need, moves: int, prefer: Sequence[HostSet] = ()) -> Hold | None:
    """Find hosts for the hold, moving at most so many others. Its lease has no hold in the draft."""
    since = max(hold.begin, draft.now)
    neighbours = draft.overlapping(since, hold.end)
    room = draft.room(neighbours, since)
    if placement := pack(draft.site, room, need, prefer):
        seated = placed(draft, hold, placement)
        draft.put(seated)
        return seated
    draft.budget.spend_on_a_move(_COST_OF_COUNTING * len(neighbours))
    if draft.budget.spent or draft.reach(need, since, hold.end) < hold.end:
        return None
    trial = draft.fork()
    pushed = _push_in(trial, hold, need, neighbours, room, prefer)
    if pushed is None or not ripple(trial, pushed, moves):
        return None
    draft.adopt(trial)
    return draft.hold_of(hold.lease.id)


def claim(draft: Draft, hold: Hold, since: int, moves: int) -> bool:
    """Give the hold the very hosts that it names, from `since` to its end, in place of its lease's last."""
    usage = draft.site.usage(hold.lease.request, hold.slot.placement)
    neighbours = [
        other
        for other in draft.overlapping(since, hold.end)
        if other.hosts & hold.hosts and other.lease.id != hold.lease.id
    ]
    # Hosts are barred to newcomers, not to a lease that is there already.
    arrival = since if since == hold.begin else hold.end
    contested = draft.room(neighbours, arrival).lacking(usage)
    if not contested:
        draft.put(hold)
        return True
    if draft.room([other for other in neighbours if not other.movable], arrival).lacking(usage):
        return False
    trial = draft.fork()
    trial.put(hold)
    if not ripple(trial, [other for other in neighbours if other.movable and other.hosts & contested], moves):
        return False
    draft.adopt(trial)
    return True


def placed(draft: Draft, hold: Hold, placement: Placement) -> Hold:
    begin, start, stop, end, _, cut, granted = hold.slot
    slot = Slot(begin, start, stop, end, placement, cut, granted)
    return make_hold(draft.site, hold.lease, slot, movable=hold.movable, planned=hold.planned)


def _push_in(
    draft: Draft, hold: Hold, need: Need, neighbours: list[Hold], room: Room, prefer: Sequence[HostSet]
) -> list[Hold] | None:
    """Seat the hold as if later ones that can move were not there, and return those now in its way."""
    since = max(hold.begin, draft.now)
    later = [other for other in neighbours if other.movable and other.begin > since]
    staying = [other for other in neighbours if not (other.movable and other.begin > since)]
    unwanted = 0
    for other in later:
        unwanted |= other.hosts
    quiet_first = [*[hosts & ~unwanted for hosts in prefer], ~unwanted, *prefer]
    placement = pack(draft.site, draft.room(staying, since), need, quiet_first)
    if placement is None:
        return None
    draft.put(placed(draft, hold, placement))
    contested = room.lacking(draft.site.usage(hold.lease.request, placement))
    return [other for other in later if other.hosts & contested]


def ripple(draft: Draft, pushed: list[Hold], moves: int) -> bool:
    """Seat these holds anew. It spoils the draft if it fails."""
    homeless: list[tuple[int, int, Hold]] = []
    while True:
        for hold in pushed:
            draft.lift(hold.lease.id)
            heappush(homeless, (hold.begin, hold.lease.id, hold))
        moves -= len(pushed)
        if not homeless:
            return True
        if moves < 0 or draft.budget.spent:
            return False
        _, _, hold = heappop(homeless)
        since = max(hold.begin, draft.now)
        need = draft.site.need_of(hold.lease)
        neighbours = draft.overlapping(since, hold.end)
        draft.budget.spend_on_a_move(len(neighbours) + len(draft.changes))
        room = draft.room(neighbours, since)
        if placement := pack(draft.site, room, need, [hold.hosts]):
            draft.put(placed(draft, hold, placement))
            pushed = []
        elif (in_the_way := _push_in(draft, hold, need, neighbours, room, [hold.hosts])) is not None:
            pushed = in_the_way
        else:
            return False
