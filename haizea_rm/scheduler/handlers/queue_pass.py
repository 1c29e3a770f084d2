"""A pass over the queue: as much of a walk as what has happened calls for, and acting on it."""

from haizea_rm.model.settings.scheduling import QueueOrder
from haizea_rm.scheduler.handlers import slot_start, tick
from haizea_rm.scheduler.handlers.replanning import relieve_hosts
from haizea_rm.scheduler.lifecycle import transitions
from haizea_rm.scheduler.queue.responsive import new_walk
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
    walk, front = new_walk(state), []
    if not state.needs_full_pass and state.front is not None:
        front = state.front
        walk.line = [
            state.waiter(state.leases[each]) for each in front + state.newcomers if each in state.leases
        ]
    walk.walk()
    if walk.gains:
        transitions.apply(state, walk.draft)
    state.needs_full_pass = walk.unfinished or walk.front[: len(front)] != front
    state.capacity_freed, state.newcomers, state.review_at = False, [], walk.next_review()
    # With transfers, or in another order, time alone changes who can start.
    steady = state.policy.queue_order is QueueOrder.ARRIVAL and not state.repository.enabled
    state.front = walk.front if steady else None
