"""Whether hosts' disks will take all that is planned for them, from now on and for good."""

from collections import defaultdict
from collections.abc import Callable
from operator import itemgetter
from typing import NamedTuple

from haizea_rm.model.hosts import HostSet, host_ids
from haizea_rm.model.request import END_OF_TIME
from haizea_rm.scheduler.capacity.draft import Draft
from haizea_rm.scheduler.capacity.saved_disks import left_by
from haizea_rm.scheduler.capacity.slot_table import Allocation
from haizea_rm.scheduler.placement.extend import BEST_EFFORT_MOVES
from haizea_rm.scheduler.placement.place import ripple


class Overdraft(NamedTuple):
    hosts: HostSet
    allocations: list[Allocation]  # that are there at such a time


def overdraft(draft: Draft, hosts: HostSet, since: int, room_on: Callable[[int], int]) -> Overdraft:
    """Host by host, and counting those that a VM fills: `FreeCapacity` does no arithmetic on them."""
    inventory = draft.inventory
    steps: dict[int, list[tuple[int, bool, int, Allocation]]] = defaultdict(list)
    hosts &= inventory.with_disk
    for allocation in draft.overlapping(since, END_OF_TIME) if hosts else ():
        if allocation.hosts & hosts and not allocation.lease.request.hosts:
            for members, amounts in inventory.usage(allocation.lease.request, allocation.slot.placement):
                taken = inventory.disk_in(amounts)
                for host in host_ids(members & hosts):
                    steps[host] += (
                        (max(allocation.begin, since), True, taken, allocation),
                        (allocation.end, False, -taken, allocation),
                    )
    short, found = 0, dict[Allocation, None]()
    for host, changes in steps.items():
        left, present = room_on(host), dict[Allocation, None]()
        for _, begins, taken, allocation in sorted(changes, key=itemgetter(0, 1)):
            left -= taken
            if not begins:
                present.pop(allocation, None)
                continue
            present[allocation] = None
            if left < 0:
                short |= 1 << host
                found |= present
    return Overdraft(short, list(found))


def make_room_to_save(
    draft: Draft, allocation: Allocation | None, *, moves: int = BEST_EFFORT_MOVES
) -> HostSet:
    """Move promises off the disk that this allocation of the draft's leaves taken.

    Returns the hosts on which it could not be saved. If there are any, the draft is as it was.
    """
    inventory = draft.inventory
    if not (allocation and inventory.with_disk and left_by(inventory, allocation)):
        return 0
    since = max(allocation.slot.stop, draft.now)
    short, in_the_way = overdraft(draft, allocation.hosts, since, inventory.bookable_disk)
    if short and (movable := [other for other in in_the_way if other.movable and other is not allocation]):
        trial = draft.fork()
        if (
            ripple(trial, movable, moves)
            and not overdraft(trial, short, since, inventory.bookable_disk).hosts
        ):
            draft.adopt(trial)
            return 0
    return short
