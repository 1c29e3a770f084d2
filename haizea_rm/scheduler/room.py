"""What is left of each host, with hosts that have the same left taken together."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import add, itemgetter, sub
from typing import TypeAlias

from haizea_rm.model.hosts import HostSet
from haizea_rm.scheduler.site import Amounts, Need, Shape, Site, Usage, how_many
from haizea_rm.scheduler.slot_table import Hold

Free: TypeAlias = dict[Amounts, HostSet]


@dataclass(slots=True)
class Room:
    open: HostSet  # the others are filled, whatever `free` says of them
    free: Free

    def seats(self, shape: Shape) -> int:
        """How many such VMs fit."""
        usable = shape.hosts & self.open
        seats = 0
        if usable:
            for amounts, hosts in self.free.items():
                seats += how_many(amounts, shape.size) * (hosts & usable).bit_count()
        return seats

    def hosts_with_a_seat(self, shape: Shape) -> HostSet:
        roomy = sum(hosts for amounts, hosts in self.free.items() if how_many(amounts, shape.size))
        return roomy & shape.hosts & self.open

    def may_seat(self, need: Need) -> bool:
        """Whether each role would fit if it were alone."""
        if len(need) == 1:
            return self.seats(need[0][0]) >= need[0][1]
        return all(self.seats(shape) >= count for shape, count in need)

    def less(self, usages: Iterable[Usage]) -> "Room":
        return Room(self.open, shifted(self.free, usages, sub))

    def lacking(self, usages: list[Usage]) -> HostSet:
        """The hosts that cannot give this much."""
        wanted = 0
        for hosts, _ in usages:
            wanted |= hosts
        overdrawn = sum([hosts for amounts, hosts in self.less(usages).free.items() if min(amounts) < 0])
        return wanted & (overdrawn | ~self.open)


class Seats(dict[Shape, int]):
    """`Room.seats`, remembered: most of a long queue is ruled out by one look-up each."""

    def __init__(self, room: Room) -> None:
        self.room = room

    def __missing__(self, shape: Shape) -> int:
        self[shape] = self.room.seats(shape)
        return self[shape]


def shifted(free: Free, usages: Iterable[Usage], operation: Callable[[int, int], int]) -> Free:
    """A copy with the usages taken or given back."""
    for users, amounts in usages:
        after: Free = defaultdict(int)
        for left, hosts in free.items():
            if touched := hosts & users:
                after[tuple(map(operation, left, amounts))] |= touched
                hosts ^= touched
            if hosts:
                after[left] |= hosts
        free = after
    return free


def room_beside(site: Site, holds: Iterable[Hold], barred: HostSet = 0) -> Room:
    """What the holds leave free all the time."""
    sharing = []
    for hold in holds:
        barred |= hold.filled
        if hold.shared:
            sharing.append(hold)
    open_hosts = site.everything & ~barred
    return Room(open_hosts, _least_free(site.capacities, sharing) if sharing else site.capacities)


def _least_free(capacities: Free, holds: list[Hold]) -> Free:
    last_begin = max([hold.begin for hold in holds])
    steps = [(hold.end, add, hold) for hold in holds if hold.end <= last_begin]
    if not steps:
        return shifted(capacities, [usage for hold in holds for usage in hold.shared], sub)
    steps += [(hold.begin, sub, hold) for hold in holds]
    steps.sort(key=itemgetter(0))  # stable, so ends come before beginnings

    classes = {
        (capacity, capacity): hosts for capacity, hosts in capacities.items()
    }  # free now, and at the worst
    for _, operation, hold in steps:
        for users, amounts in hold.shared:
            touched = [(key, hosts & users) for key, hosts in classes.items() if hosts & users]
            for key, hosts in touched:
                classes[key] ^= hosts
                if not classes[key]:
                    del classes[key]
            for (left, least), hosts in touched:
                left = tuple(map(operation, left, amounts))
                key = left, tuple(map(min, left, least))
                classes[key] = classes.get(key, 0) | hosts
    free: Free = defaultdict(int)
    for (_, least), hosts in classes.items():
        free[least] |= hosts
    return free
