"""When each waiting lease is planned to run, and what it waits for."""

from functools import cached_property

from haizea_rm.model.hosts import host_ids
from haizea_rm.model.lease import Lease, Slot
from haizea_rm.model.states import WAITING
from haizea_rm.scheduler.admission import quota
from haizea_rm.scheduler.capacity.draft import Draft
from haizea_rm.scheduler.capacity.free_capacity import FreeCapacity, idle_room
from haizea_rm.scheduler.placement import phrases
from haizea_rm.scheduler.queue.backfill import QueueWalk
from haizea_rm.scheduler.queue.responsive import new_walk
from haizea_rm.scheduler.state.queue_entry import Waiter
from haizea_rm.scheduler.state.scheduler_state import SchedulerState

_MOST_NAMED = 3


class Forecast:
    """Good until the next event. It costs one queue pass, and only if a waiting lease is asked about."""

    def __init__(self, state: SchedulerState) -> None:
        self._state = state

    def slot(self, lease: Lease) -> Slot | None:
        if lease.state not in WAITING:
            return lease.slot
        allocation = self._draft.changes.get(lease.id)
        return allocation.slot if allocation else None

    def reason(self, lease: Lease) -> str:
        waiter = self._waiters.get(lease.id) if lease.state in WAITING else None
        story = [
            f"at risk: {lease.reason}" if lease.at_risk else lease.reason,
            self._silence(lease),
            *(f"VM {vm_id} is paused: {cause}" for vm_id, cause in lease.paused[:_MOST_NAMED]),
            self._state.stuck.get(lease.id),
        ]
        if waiter is None:
            return "; ".join(filter(None, story))
        slot = self.slot(lease)
        plan = (
            f"planned to {'resume' if lease.vms else 'start'} at {self._state.show_time(slot.start)}"
            if slot
            else ""
        )
        return "; ".join(filter(None, [*story, self._obstacle(waiter), plan]))

    def _silence(self, lease: Lease) -> str:
        inventory, show_time = self._state.inventory, self._state.show_time
        silent = [
            inventory.hosts[each]
            for each in host_ids(inventory.silent and inventory.silent & lease.hosts_in_use)
        ]
        stories = [
            f"host {host.name} has not answered since {show_time(host.silence.since)}"
            for host in silent
            if host.silence and not host.lost
        ]
        more = len(stories) - _MOST_NAMED
        return ", ".join(stories[:_MOST_NAMED]) + (f", nor have {more} more" if more > 0 else "")

    @cached_property
    def _walk(self) -> QueueWalk:
        walk = new_walk(self._state)
        walk.walk()
        walk.make_plans()
        return walk

    @property
    def _draft(self) -> Draft:
        return self._walk.draft

    @cached_property
    def _waiters(self) -> dict[int, Waiter]:
        return {waiter.lease.id: waiter for waiter in self._walk.line if waiter.lease.state in WAITING}

    @cached_property
    def _room(self) -> FreeCapacity:
        return self._state.draft(overdue_by=0).room_at(self._state.now)

    @cached_property
    def _first_in_line(self) -> int:
        return next(lease_id for lease_id, waiter in self._waiters.items() if waiter.possible)

    def _obstacle(self, waiter: Waiter) -> str:
        state, lease = self._state, waiter.lease
        if lease.action or lease.leaving:
            return "waiting for its stopped VMs to be removed"
        if (allocation := self._draft.changes.get(lease.id)) and not allocation.planned:
            return "about to start"
        if not waiter.possible and (lease.avoid or lease.unfit) and waiter.may_move:
            return "waiting for hosts other than those on which it failed"
        if not waiter.possible:
            impossible = phrases.why_impossible(state.inventory, lease.request) if waiter.may_move else ""
            if waiter.may_move and not impossible and state.inventory.lending:
                idle = idle_room(state.inventory)
                short = phrases.shortages(
                    state.inventory, lease.request, waiter.need, idle, "lending too little"
                )
                return f"waiting for an offer: {'; '.join(short) or 'its roles do not fit together'}"
            return f"waiting for hosts: {impossible or 'those that hold its saved VMs are not up'}"
        lengths = waiter.lengths
        if own := quota.in_the_way(self._draft, lease, state.now, state.now + lengths.whole):
            others = phrases.leases(sorted(allocation.lease.id for allocation in own))
            return (
                f"waiting for its owner's quota: max_nodes is {lease.request.max_nodes}, shared with {others}"
            )
        if short := phrases.shortages(state.inventory, lease.request, waiter.need, self._room, "busy"):
            return f"waiting for hosts: {'; '.join(short)}"
        if waiter.may_stay and self._room.lacking(state.inventory.usage(lease.request, waiter.saved_at)):
            return "waiting for the hosts that hold its saved VMs"
        if not lease.vms and state.repository.in_flight and state.repository.serves(lease.request):
            return "waiting for its turn to have its image sent"
        reach = self._draft.reach(waiter.need, state.now, state.now + lengths.shortest)
        if reach < state.now + lengths.shortest:
            next_up = [
                allocation.lease.id
                for allocation in self._draft.overlapping(reach, reach + 1)
                if allocation.begin == reach
            ]
            who = f" by {phrases.leases(sorted(next_up))}" if next_up else ""
            return f"waiting for a longer gap: the free hosts are needed{who} at {state.show_time(reach)}"
        if lease.id != self._first_in_line:
            return f"waiting behind lease {self._first_in_line} in the queue"
        return "waiting for hosts that can take all its VMs together, for long enough"
