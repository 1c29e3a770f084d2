"""Who holds what, and when. A query costs by what lies near its window, not by what the table holds."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from dataclasses import dataclass

from haizea_rm.model.hosts import HostSet, host_ids
from haizea_rm.model.lease import Lease, Slot
from haizea_rm.scheduler.capacity.inventory import Site, Usage

_AMOUNT_BITS = 56


@dataclass(slots=True, eq=False)
class Hold:
    """A lease's slot in the form that queries want. Never changed once made."""

    lease: Lease
    slot: Slot
    begin: int
    end: int
    hosts: HostSet
    filled: HostSet  # hosts that it leaves no use of: these need no arithmetic
    shared: tuple[Usage, ...]  # what it takes of the others
    movable: bool  # it has not begun, so other hosts would do as well
    planned: bool  # a waiting lease's plan, which exists only in a draft
    _loads: list[tuple[list[int], int]] | None = None
    saved: "list[Hold] | None" = None  # what it leaves on disk, once `saved.left_by` has worked that out

    def during(self, slot: Slot) -> "Hold":
        """For a slot with the same placement."""
        hosts, filled, shared = self.hosts, self.filled, self.shared
        return Hold(self.lease, slot, slot.begin, slot.end, hosts, filled, shared, self.movable, self.planned)

    def loads(self) -> list[tuple[list[int], int]]:
        """`shared` as host ids, and amounts packed into one number so that they add up in one step."""
        if self._loads is None:
            self._loads = [
                (
                    host_ids(hosts),
                    sum([amount << _AMOUNT_BITS * index for index, amount in enumerate(amounts)]),
                )
                for hosts, amounts in self.shared
            ]
        return self._loads


def unpacked(load: int, index: int) -> int:
    return load >> _AMOUNT_BITS * index & (1 << _AMOUNT_BITS) - 1


def make_hold(site: Site, lease: Lease, slot: Slot, *, movable: bool = False, planned: bool = False) -> Hold:
    hosts = filled = lease.request.hosts
    shared: tuple[Usage, ...] = ()
    roles, cap = lease.request.roles, lease.request.advice.most_per_host
    for role, per_host, members in slot.placement:
        taken, fills = site.portion(roles[role].size, per_host, cap)
        if partly := members & ~fills & ~lease.request.hosts:
            shared += ((partly, taken),)
        filled |= members & fills
        hosts = hosts | members if hosts else members
    # On a large site a host set is a kilobyte: keep one copy where they are equal.
    return Hold(
        lease,
        slot,
        slot.begin,
        slot.end,
        hosts,
        hosts if filled == hosts else filled,
        shared,
        movable,
        planned,
    )


class SlotTable:
    """One hold per lease, shelved by length and sorted by beginning.

    On a shelf of holds shorter than L, only those that begin less than L before a window can reach into it.
    """

    def __init__(self) -> None:
        self._holds: dict[int, Hold] = {}
        self.holds: Mapping[int, Hold] = self._holds
        self._shelves: dict[int, tuple[list[int], list[Hold]]] = {}
        self.saved: dict[int, list[Hold]] = {}  # by lease id; only a draft's queries include them

    def put(self, hold: Hold) -> None:
        self.lift(hold.lease.id)
        self._holds[hold.lease.id] = hold
        begins, holds = self._shelves.setdefault(_shelf(hold), ([], []))
        position = bisect_right(begins, hold.begin)
        begins.insert(position, hold.begin)
        holds.insert(position, hold)

    def lift(self, lease_id: int) -> None:
        hold = self._holds.pop(lease_id, None)
        if hold is None:
            return
        shelf = _shelf(hold)
        begins, holds = self._shelves[shelf]
        position = holds.index(hold, bisect_left(begins, hold.begin))
        del begins[position], holds[position]
        if not holds:
            del self._shelves[shelf]

    def overlapping(self, begin: int, end: int) -> list[Hold]:
        near: list[Hold] = []
        for longest, (begins, holds) in self._shelves.items():
            near += holds[bisect_right(begins, begin - longest) : bisect_left(begins, end)]
        return [hold for hold in near if hold.end > begin]

    def next_beginning(self, after: int) -> int | None:
        shelves = self._shelves.values()
        return min(
            (begins[bisect_right(begins, after)] for begins, _ in shelves if begins[-1] > after), default=None
        )

    def beginning(self, since: int, before: int) -> list[Hold]:
        return [
            hold
            for begins, holds in self._shelves.values()
            for hold in holds[bisect_left(begins, since) : bisect_left(begins, before)]
        ]


def _shelf(hold: Hold) -> int:
    """The first power of 16 above its length."""
    return 1 << ((hold.end - hold.begin).bit_length() + 3) // 4 * 4
