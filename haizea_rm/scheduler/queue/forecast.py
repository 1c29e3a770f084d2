"""When each waiting lease is planned to run, and what it waits for."""

from functools import cached_property

from haizea_rm.model.hosts import host_ids
from haizea_rm.model.lease import Lease, Slot
from haizea_rm.model.plurals import named_leases
from haizea_rm.model.states import WAITING
from haizea_rm.scheduler.admission import quota
from haizea_rm.scheduler.capacity.draft import Draft
from haizea_rm.scheduler.capacity.free_capacity import FreeCapacity, idle_room
from haizea_rm.scheduler.placement import phrases
from haizea_rm.scheduler.queue.backfill import BackfillPass
from haizea_rm.scheduler.queue.responsive import new_pass
from haizea_rm.scheduler.state.queue_entry import QueueEntry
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
        entry = self._entries.get(lease.id) if lease.state in WAITING else None
        story = [
            f"at risk: {lease.reason}" if lease.at_risk else lease.reason,
            self._silence(lease),
            *(f"VM {vm_id} is paused: {cause}" for vm_id, cause in lease.paused[:_MOST_NAMED]),
            self._state.stuck.get(lease.id),
        ]
        if entry is None:
            return "; ".join(filter(None, story))
        slot = self.slot(lease)
        plan = (
            f"planned to {'resume' if lease.vms else 'start'} at {self._state.show_time(slot.start)}"
            if slot
            else ""
        )
        return "; ".join(filter(None, [*story, self._obstacle(entry), plan]))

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
    def _pass(self) -> BackfillPass:
        this_pass = new_pass(self._state)
        this_pass.run()
        this_pass.make_plans()
        return this_pass

    @property
    def _draft(self) -> Draft:
        return self._pass.draft

    @cached_property
    def _entries(self) -> dict[int, QueueEntry]:
        return {entry.lease.id: entry for entry in self._pass.queue if entry.lease.state in WAITING}

    @cached_property
    def _room(self) -> FreeCapacity:
        return self._state.draft(overdue_by=0).room_at(self._state.now)

    @cached_property
    def _first_in_queue(self) -> int:
        return next(lease_id for lease_id, entry in self._entries.items() if entry.possible)

    def _obstacle(self, entry: QueueEntry) -> str:
        state, lease = self._state, entry.lease
        if lease.action or lease.leaving:
            return "waiting for its stopped VMs to be removed"
        if (allocation := self._draft.changes.get(lease.id)) and not allocation.planned:
            return "about to start"
        if not entry.possible and (lease.avoid or lease.unfit) and entry.may_move:
            return "waiting for hosts other than those on which it failed"
        if not entry.possible:
            impossible = phrases.why_impossible(state.inventory, lease.request) if entry.may_move else ""
            if entry.may_move and not impossible and state.inventory.lending:
                idle = idle_room(state.inventory)
                short = phrases.shortages(
                    state.inventory, lease.request, entry.need, idle, "lending too little"
                )
                return f"waiting for an offer: {'; '.join(short) or 'its roles do not fit together'}"
            return f"waiting for hosts: {impossible or 'those that hold its saved VMs are not up'}"
        lengths = entry.lengths
        if own := quota.in_the_way(self._draft, lease, state.now, state.now + lengths.whole):
            others = named_leases(sorted(allocation.lease.id for allocation in own))
            return (
                f"waiting for its owner's quota: max_nodes is {lease.request.max_nodes}, shared with {others}"
            )
        if short := phrases.shortages(state.inventory, lease.request, entry.need, self._room, "busy"):
            return f"waiting for hosts: {'; '.join(short)}"
        if entry.may_stay and self._room.lacking(state.inventory.usage(lease.request, entry.saved_at)):
            return "waiting for the hosts that hold its saved VMs"
        if not lease.vms and state.repository.in_flight and state.repository.serves(lease.request):
            return "waiting for its turn to have its image sent"
        reach = self._draft.reach(entry.need, state.now, state.now + lengths.shortest)
        if reach < state.now + lengths.shortest:
            next_up = [
                allocation.lease.id
                for allocation in self._draft.overlapping(reach, reach + 1)
                if allocation.begin == reach
            ]
            who = f" by {named_leases(sorted(next_up))}" if next_up else ""
            return f"waiting for a longer gap: the free hosts are needed{who} at {state.show_time(reach)}"
        if lease.id != self._first_in_queue:
            return f"waiting behind lease {self._first_in_queue} in the queue"
        return "waiting for hosts that can take all its VMs together, for long enough"
