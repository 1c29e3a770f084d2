"""A pass over the queue: as much of a walk as what has happened calls for, and acting on it."""

from haizea_rm.model.settings.scheduling import QueueOrder
from haizea_rm.scheduler.handlers import slot_start, tick
from haizea_rm.scheduler.handlers.replanning import relieve_hosts
from haizea_rm.scheduler.lifecycle import transitions
from haizea_rm.scheduler.queue.responsive import new_walk
from haizea_rm.scheduler.state.scheduler_state import Ledger


def heal_first(ledger: Ledger) -> None:
    """What has been freed goes to the promises at risk before anyone else."""
    slot_start.heal(ledger)
    ledger.freed, ledger.stirred = False, True


def queue_pass(ledger: Ledger) -> None:
    if ledger.short_of_disk or ledger.crowded:
        relieve_hosts(ledger)
    tick.tick(ledger)
    if ledger.freed and ledger.troubled:
        heal_first(ledger)
        tick.tick(ledger)
    walk, front = new_walk(ledger), []
    if not ledger.stirred and ledger.front is not None:
        front = ledger.front
        walk.line = [
            ledger.waiter(ledger.leases[each]) for each in front + ledger.newcomers if each in ledger.leases
        ]
    walk.walk()
    if walk.gains:
        transitions.apply(ledger, walk.draft)
    ledger.stirred = walk.unfinished or walk.front[: len(front)] != front
    ledger.freed, ledger.newcomers, ledger.review_at = False, [], walk.next_review()
    # With transfers, or in another order, time alone changes who can start.
    steady = ledger.policy.queue_order is QueueOrder.ARRIVAL and not ledger.repository.enabled
    ledger.front = walk.front if steady else None
