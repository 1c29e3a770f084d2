"""A pass over the queue in the responsive order, in which waiting work may suspend running work."""

from collections.abc import Iterable, Iterator
from functools import cached_property, reduce
from itertools import islice
from operator import or_

from haizea_rm.model.settings.scheduling import QueueOrder
from haizea_rm.model.states import WAITING
from haizea_rm.scheduler.capacity.draft import Draft
from haizea_rm.scheduler.capacity.inventory import Shape
from haizea_rm.scheduler.capacity.slot_table import Allocation, make_allocation
from haizea_rm.scheduler.placement.disk_space import make_room_to_save
from haizea_rm.scheduler.queue.backfill import BackfillPass
from haizea_rm.scheduler.queue.priority import Priorities, is_protected
from haizea_rm.scheduler.state.queue_entry import QueueEntry
from haizea_rm.scheduler.state.scheduler_state import SchedulerState

REVIEW = 300  # seconds between looks at a queue in which nothing happens: priorities change with time
_MAX_OPENINGS = 4  # times tried once the victims have left, which bounds the cost of each lease in a pass


def new_pass(state: SchedulerState) -> BackfillPass:
    return ResponsivePass(state) if state.policy.queue_order is QueueOrder.RESPONSIVE else BackfillPass(state)


class ResponsivePass(BackfillPass):
    def __init__(self, state: SchedulerState) -> None:
        super().__init__(state)
        self._priorities = Priorities(state, self._over_quota)
        self.queue = sorted(state.queue, key=lambda entry: self._priorities[entry.lease.id])
        self._hopeless: dict[Shape, int] = {}  # so many VMs could not make room, so nobody further down can

    def _hopeful(self, entries: Iterator[QueueEntry]) -> Iterable[QueueEntry]:
        return entries

    def next_review(self) -> int | None:
        state, now = self._state, self.draft.now
        if not any(entry.lease.state in WAITING and entry.possible for entry in self.queue):
            return None
        slots = [
            lease.slot
            for lease in state.preemptible.values()
            if lease.slot and self._timing.suspendable(lease.request)
        ]
        # What is booting or resuming can be suspended once it runs.
        return min([now + REVIEW, *(slot.start for slot in slots if slot.start > now)]) if slots else None

    @cached_property
    def _running(self) -> list[QueueEntry]:
        """What could be suspended now: by the site's own rank, and then the last in order first."""
        state = self._state
        at_rest = [state.queue_entry(lease) for lease in state.preemptible.values() if lease.at_rest]
        return sorted(
            [each for each in at_rest if each.suspendable and not is_protected(each, state.now)],
            key=lambda each: (each.lease.request.advice.preempt_rank, self._priorities[each.lease.id]),
            reverse=True,
        )

    @cached_property
    def _soon(self) -> int:
        """By then whatever is leaving its hosts, or is told to now, has left."""
        now, allocations = self.draft.now, self._state.table.allocations
        leaving = [allocations[lease_id] for lease_id in self._state.in_flight if lease_id in allocations]
        ends = [allocation.end for allocation in leaving if allocation.slot.stop <= now]
        return max([now + 1, *ends, *(now + each.tail for each in self._running)])

    def _make_room(self, entry: QueueEntry) -> bool:
        shape, count = entry.shape, entry.count
        if count >= self._hopeless.get(shape, count + 1) or not entry.possible or self._over_quota(entry):
            return False
        if self._victims(entry, self._soon) is None:
            if entry.may_move and len(entry.need) == 1:
                self._hopeless[shape] = count
            return False
        self.make_plans()
        return self._make_room_and_send(entry) if self._needs_image(entry) else self._make_room_now(entry)

    def _make_room_now(self, entry: QueueEntry) -> bool:
        """It gets only a plan, and starts in the pass that follows the last save."""
        now, victims = self.draft.now, self._victims(entry, self._soon)
        if victims is None:
            return False
        if (trial := self._suspending(victims, now)) is None:
            return False
        openings = trial.openings(entry.need, now + 1, entry.lengths.shortest, self._soon)
        vacated = reduce(or_, [allocation.hosts for allocation in victims], 0)
        for begin in list(islice(openings, _MAX_OPENINGS)):
            if self._place(trial, entry, begin, vacated, planned=True):
                self.draft.adopt(trial)
                self._note(victims)
                return True
        return False

    def _make_room_and_send(self, entry: QueueEntry) -> bool:
        """The victims run on while its image is sent."""
        now, begins = self.draft.now, [self._soon]
        if self._may_send():
            begins.append(max(self._soon, now + self._repository.worst_case(entry.lease, now).seconds))
        for begin in begins:
            victims = self._victims(entry, begin)
            trial = self._suspending(victims, begin) if victims else None
            if victims and trial and self._take_with_image(trial, entry, begin) == begin:
                self._note(victims)
                return True
        return False

    def _victims(self, entry: QueueEntry, time: int) -> list[Allocation] | None:
        """Those last in order that leave room for it then, less any that turn out not to be needed."""
        draft, own = self.draft, self._priorities[entry.lease.id]
        room, victims = draft.room_at(time), []
        candidates = (
            each.lease.id for each in self._running if own.may_suspend(self._priorities[each.lease.id])
        )
        while not entry.may_fit(room):
            if (lease_id := next(candidates, None)) is None:
                return None
            if (allocation := draft.allocation_of(lease_id)) and allocation.end > time:
                room = room.without(allocation)
                victims.append(allocation)
        for allocation in victims[-2::-1]:
            if entry.may_fit(tighter := room.beside(allocation)):
                room = tighter
                victims.remove(allocation)
        return victims

    def _suspending(self, victims: list[Allocation], by: int) -> Draft | None:
        """None if their hosts have no room to save them."""
        fork, now = self.draft.fork(), self.draft.now
        for allocation in victims:
            lease = allocation.lease
            end = max(by, now + self._state.queue_entry(lease).tail)
            slot = self._timing.ending_by(lease, allocation.slot, end)._replace(granted=0)
            fork.put(cut := make_allocation(fork.inventory, lease, slot))
            if make_room_to_save(fork, cut):
                return None
        return fork

    def _note(self, victims: list[Allocation]) -> None:
        self._cut_short.update(allocation.lease.id for allocation in victims)
        self.gains += bool(victims)
