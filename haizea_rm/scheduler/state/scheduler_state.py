"""The scheduler's state. The leases are the truth; every index is derived from them in one place."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable
from operator import attrgetter

from haizea_rm.model.hosts import Host, HostSet
from haizea_rm.model.lease import Lease, Slot
from haizea_rm.model.messages.actions import ActionKind
from haizea_rm.model.messages.events import LentCapacity, Outcome, RoomFound
from haizea_rm.model.messages.notices import Notice
from haizea_rm.model.placement import only_on, vms_of
from haizea_rm.model.resources import MAX_AMOUNT, Resources, total_of
from haizea_rm.model.settings.drivers import DISK
from haizea_rm.model.settings.scheduling import Imaging, Overheads, Policy
from haizea_rm.model.states import ABOUT_TO_BEGIN, UNDER_WAY, WAITING, State
from haizea_rm.scheduler.capacity.draft import Draft
from haizea_rm.scheduler.capacity.inventory import Inventory
from haizea_rm.scheduler.capacity.saved_disks import saved_allocations
from haizea_rm.scheduler.capacity.search_limit import SearchLimit
from haizea_rm.scheduler.capacity.slot_table import Allocation, SlotTable, make_allocation
from haizea_rm.scheduler.capacity.timers import Timers
from haizea_rm.scheduler.capacity.timing import Timing
from haizea_rm.scheduler.images.transfer_plan import Repository
from haizea_rm.scheduler.placement.preemption import can_give_way
from haizea_rm.scheduler.state.queue_entry import QueueEntry

GRACE = 2  # seconds that hosts may be late before anything is done about it
_LEASE_ID = attrgetter("lease.id")
_WEEK = 7 * 86400
_A_MONDAY = 4 * 86400


class SchedulerState:
    def __init__(
        self,
        hosts: Iterable[Host],
        policy: Policy,
        overheads: Overheads,
        show_time: Callable[[int], str],
        leases: Iterable[Lease],
        imaging: Imaging,
    ) -> None:
        self.policy = policy
        self.timing = Timing(policy, overheads)
        self.show_time = show_time
        self.week_of: Callable[[int], tuple[int, int]] = _utc_week  # the bounds of a time's week, for quotas
        self.former_hosts: dict[int, Host] = {}  # by id; a promise at risk may still claim them
        self.leases = {lease.id: lease for lease in sorted(leases, key=lambda lease: lease.id)}
        self.now = max((lease.since for lease in self.leases.values() if lease.slot and lease.vms), default=0)
        self.outcome = Outcome()
        self.repository = Repository(imaging, overheads.network_rate)
        self.inventory = Inventory(hosts, {}, {}, self.timing.suspendable)
        for lent in self._lent_in_use():
            self.inventory.lend(lent)
        self.table = SlotTable()
        self.timers = Timers()
        self.lapses = Timers()
        self.search_limit = SearchLimit()
        # Queued, suspended, or under way in a slot that ends before their work does; by arrival.
        self.queue: list[QueueEntry] = []
        self.review_at: int | None = None  # when the queue is due a pass, even if nothing happens
        self._entries: dict[int, QueueEntry] = {}
        self.preemptible: dict[int, Lease] = {}  # those that hold hosts, and could give them up
        self.in_flight: dict[int, Lease] = {}  # the driver has yet to answer about them
        self.unseen: dict[int, int] = {}  # by host id: since when nobody has seen what its VMs do
        self.overrunning: dict[int, Lease] = {}  # their time is up, but they cannot be taken off their hosts
        self.delay_cause = "the daemon was not running"  # why it may be behind its timers
        self.stuck: dict[int, str] = {}  # why their VMs could not be removed at the last try
        self.blocked: dict[int, Lease] = {}  # they are short of hosts, or cannot begin on them yet
        self.short_of_disk: HostSet = 0  # they may have too little for what is promised there
        self.crowded: HostSet = 0  # likewise, because of VMs that are set aside
        self.needs_full_pass = True  # something happened that may let waiting work start
        # Until then whoever could not start still cannot, so a pass looks only at the head and newcomers.
        self.queue_head: list[int] | None = None  # the leases that hold up others, if the order is steady
        self.newcomers: list[int] = []
        self.capacity_freed = True  # and it may let a promise at risk find hosts
        # In this order the slot table only appends.
        for lease in sorted(self.leases.values(), key=lambda lease: lease.slot.begin if lease.slot else 0):
            self._index(lease)
        self.retry_blocked()

    def use_hosts(self, hosts: Iterable[Host]) -> None:
        before, self.inventory = (
            self.inventory,
            Inventory(hosts, self.inventory.lent_capacity, self.inventory.rooms, self.inventory.suspendable),
        )
        self.needs_full_pass = self.capacity_freed = True
        self._entries.clear()
        stale = [entry.lease for entry in self.queue]
        if _layout(before) != _layout(self.inventory):
            self.table = SlotTable()
            stale = list(self.leases.values())
        for lease in stale:
            self._index(lease)

    def lend(self, lent: LentCapacity) -> None:
        self.inventory.lend(lent)
        self.needs_full_pass = True
        self._entries.clear()
        self.queue = [self.queue_entry(entry.lease) for entry in self.queue]

    def note_room(self, found: RoomFound) -> None:
        inventory, host_id = self.inventory, found.host_id
        if host_id not in inventory.hosts or found == (
            before := inventory.rooms.get(host_id, RoomFound(host_id))
        ):
            return
        had = inventory.usable_disk(host_id) if inventory.with_disk else MAX_AMOUNT
        inventory.note_room(found)
        if found.disk is not None and DISK not in inventory.countable:
            self.use_hosts(inventory.hosts.values())
        self.needs_full_pass = self.capacity_freed = True
        if self.inventory.with_disk and self.inventory.usable_disk(host_id) < had:
            self.short_of_disk |= 1 << host_id
        if found.strays.cpu > before.strays.cpu or found.strays.mem > before.strays.mem:
            self.crowded |= 1 << host_id
        self._entries.clear()
        self.queue = [self.queue_entry(entry.lease) for entry in self.queue]

    def retry_blocked(self) -> None:
        """Those whose time has come get another try at the next tick."""
        for lease in self.blocked.values():
            if lease.slot:
                self.timers.set(lease.id, lease.slot.begin)

    def overrun(self, lease: Lease) -> None:
        """It keeps its hosts past its slot, until it changes or `retry_overrunning` is called."""
        self.record(lease)
        self.timers.set(lease.id, None)
        self.overrunning[lease.id] = lease

    def retry_overrunning(self) -> None:
        for lease_id in self.overrunning:
            self.timers.set(lease_id, self.now)

    def record(self, lease: Lease, decision: str = "") -> None:
        """Call after every change to a lease."""
        self.outcome.changed[lease.id] = lease
        if decision:
            self.outcome.decisions.append((lease.id, decision))
        if lease.detail and not (lease.reason or lease.id in self.stuck):
            lease.detail = ""
        if lease.live:
            self.leases[lease.id] = lease
        else:
            self.leases.pop(lease.id, None)
        self._index(lease)

    def queue_entry(self, lease: Lease) -> QueueEntry:
        if lease.id not in self._entries:
            self._entries[lease.id] = QueueEntry(lease, self.inventory, self.timing, self.policy.migration)
        return self._entries[lease.id]

    def notify(self, lease: Lease, notice: Notice) -> None:
        self.outcome.notices.append((lease.id, notice))

    def warning_time(self, lease: Lease) -> int | None:
        """Once for each end that it is given. A lease no longer than the warning gets none."""
        slot, warning = lease.slot, self.policy.warning
        if not (slot and 0 < warning < lease.request.duration and lease.state is State.ACTIVE):
            return None
        return None if slot.cut or lease.warned == slot.stop else slot.stop - warning

    def overdue(self, by: int = 0) -> list[Allocation]:
        """Allocations that ended at least so long ago, whose VMs are not known to be gone."""
        allocations, latest = self.table.allocations, self.now - by
        late = self.in_flight | self.overrunning if self.overrunning else self.in_flight
        return [
            allocation
            for lease_id in late
            if (allocation := allocations.get(lease_id)) and allocation.end <= latest
        ]

    def draft(self, *, overdue_by: int, barred_until: int | None = None) -> Draft:
        """Nothing that begins now, or by `barred_until`, gets the hosts of allocations so overdue."""
        barred: HostSet = 0
        for allocation in self.overdue(overdue_by):
            barred |= allocation.hosts
        return Draft(
            self.inventory, self.table, self.now, self.search_limit, barred, barred_until or self.now
        )

    def _lent_in_use(self) -> list[LentCapacity]:
        sizes: dict[int, list[Resources]] = defaultdict(list)
        for lease in self.leases.values() if self.inventory.lending else ():
            if lease.slot and lease.request.preemptible:
                for vm in vms_of(only_on(lease.slot.placement, self.inventory.lending)):
                    sizes[vm.host].append(lease.request.roles[vm.role].size)
        return [LentCapacity(host_id, total_of(parts)) for host_id, parts in sizes.items()]

    def _index(self, lease: Lease) -> None:
        lease_id, slot, state = lease.id, lease.slot, lease.state
        if slot is None:
            self.table.remove(lease_id)
        else:
            promised = state is State.SCHEDULED and not (lease.at_risk or lease.request.hosts)
            allocation = self.table.allocations.get(lease_id)
            if allocation is None or allocation.slot is not slot or allocation.movable != promised:
                self.table.put(make_allocation(self.inventory, lease, slot, movable=promised))
        if self.inventory.with_disk and lease.request.preemptible:
            self._index_saved(lease)

        self._entries.pop(lease_id, None)
        position = bisect_left(self.queue, lease_id, key=_LEASE_ID)
        in_queue = position < len(self.queue) and self.queue[position].lease.id == lease_id
        if state in WAITING or (slot and slot.cut and state in UNDER_WAY):
            self.queue[position : position + in_queue] = [self.queue_entry(lease)]
        elif in_queue:
            del self.queue[position]

        self.overrunning.pop(lease_id, None)
        _keep_if(self.in_flight, lease, lease.action or lease.leaving)
        _keep_if(self.blocked, lease, lease.reason and state in ABOUT_TO_BEGIN)
        _keep_if(self.preemptible, lease, can_give_way(lease))
        if self.repository.enabled:
            self.repository.index(lease)
        self.timers.set(lease_id, self._wake_time(lease, slot) if slot else None)
        self.lapses.set(lease_id, lease.lapses)

    def _index_saved(self, lease: Lease) -> None:
        before = self.table.saved.pop(lease.id, [])
        if allocations := saved_allocations(self.inventory, lease):
            self.table.saved[lease.id] = allocations
            # Not every suspension is planned: a host may fail, or a start be late.
            if (
                not before
                or allocations[0].hosts & ~before[0].hosts
                or 0 < allocations[0].begin < before[0].begin
            ):
                self.short_of_disk |= allocations[0].hosts
        elif before:
            self.needs_full_pass = self.capacity_freed = True

    def _wake_time(self, lease: Lease, slot: Slot) -> int | None:
        if lease.action and (slot.cut or lease.action is not ActionKind.MOVE):
            return None  # a lease may end while a VM moves, but cannot be saved until it has arrived
        match lease.state:
            case State.ACTIVE:
                warning = self.warning_time(lease)
                return slot.stop if warning is None else warning
            case State.READY | State.RESUMED_READY:
                return slot.start
            case State.SCHEDULED | State.PREPARING if lease.reason:
                return next((time for time in (slot.begin, slot.begin + GRACE) if time > self.now), slot.stop)
            case State.SCHEDULED | State.PREPARING:
                return slot.begin
        return None


def _layout(inventory: Inventory) -> object:
    """All that an allocation is worked out from."""
    return inventory.fixed, inventory.countable, inventory.with_disk


def _utc_week(time: int) -> tuple[int, int]:
    start = time - (time - _A_MONDAY) % _WEEK
    return start, start + _WEEK


def _keep_if(index: dict[int, Lease], lease: Lease, belongs: object) -> None:
    if belongs:
        index[lease.id] = lease
    else:
        index.pop(lease.id, None)
