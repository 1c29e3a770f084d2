"""A pass over the queue: as much of it as what has happened calls for, and acting on it."""

from haizea_rm.model.settings.scheduling import QueueOrder
from haizea_rm.scheduler.handlers import slot_start, tick
from haizea_rm.scheduler.handlers.replanning import relieve_hosts
from haizea_rm.scheduler.lifecycle import transitions
from haizea_rm.scheduler.queue.responsive import new_pass
from haizea_rm.scheduler.state.scheduler_state import SchedulerState


def heal_first(state: SchedulerState) -> None:
    """What has been freed goes to the promises at risk before anyone else."""
    slot_start.heal(state)
    state.capacity_freed, state.needs_full_pass = False, True


def queue_pass(state: SchedulerState) -> None:
    if state.short_of_disk or state.crowded:
        relieve_hosts(state)
    tick.tick(state)
    if state.capacity_freed and state.blocked:
        heal_first(state)
        tick.tick(state)
    this_pass, head = new_pass(state), []
    if not state.needs_full_pass and state.queue_head is not None:
        head = state.queue_head
        this_pass.queue = [
            state.queue_entry(state.leases[each]) for each in head + state.newcomers if each in state.leases
        ]
    this_pass.run()
    if this_pass.gains:
        transitions.apply(state, this_pass.draft)
    state.needs_full_pass = this_pass.unfinished or this_pass.head[: len(head)] != head
    state.capacity_freed, state.newcomers, state.review_at = False, [], this_pass.next_review()
    # With transfers, or in another order, time alone changes who can start.
    steady = state.policy.queue_order is QueueOrder.ARRIVAL and not state.repository.enabled
    state.queue_head = this_pass.head if steady else None
