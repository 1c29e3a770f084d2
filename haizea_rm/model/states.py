"""The states of a lease, with Haizea r560's numbers and names, and the only changes allowed between them.

A promise goes Scheduled, Preparing (if an image must be sent), Ready, Active, Done, and back to
Scheduled if it has to change hosts. Best-effort work is Queued first, and stays so while its slot is
only a plan. Preempted work goes round the suspended states, or back to Queued.
"""

from enum import IntEnum
from functools import cached_property


class State(IntEnum):
    NEW = 0
    PENDING = 1
    REJECTED = 2
    SCHEDULED = 3
    QUEUED = 4
    CANCELLED = 5
    PREPARING = 6
    READY = 7
    ACTIVE = 8
    SUSPENDING = 9
    SUSPENDED_PENDING = 10
    SUSPENDED_QUEUED = 11
    SUSPENDED_SCHEDULED = 12
    MIGRATING = 13
    RESUMING = 14
    RESUMED_READY = 15
    DONE = 16
    FAIL = 17

    @cached_property
    def label(self) -> str:
        return self.name.title().replace("_", "-")


_ABORTED = {State.CANCELLED, State.FAIL}
_INTERRUPTED = {*_ABORTED, State.DONE, State.QUEUED}  # VMs that exist may end, or be lost, at any moment

TRANSITIONS: dict[State, set[State]] = {
    State.NEW: {State.PENDING},
    State.PENDING: {State.REJECTED, State.SCHEDULED, State.QUEUED, State.CANCELLED},
    State.QUEUED: {State.SCHEDULED, State.CANCELLED},
    State.SCHEDULED: {State.PREPARING, State.READY, *_ABORTED},
    State.PREPARING: {State.READY, State.SCHEDULED, State.QUEUED, *_ABORTED},
    State.READY: {State.ACTIVE, State.SCHEDULED, State.QUEUED, *_ABORTED},
    State.ACTIVE: {State.SUSPENDING, *_INTERRUPTED},
    State.SUSPENDING: {State.SUSPENDED_PENDING, *_INTERRUPTED},
    State.SUSPENDED_PENDING: {State.SUSPENDED_QUEUED, *_INTERRUPTED},
    State.SUSPENDED_QUEUED: {State.SUSPENDED_SCHEDULED, *_INTERRUPTED},
    State.SUSPENDED_SCHEDULED: {State.MIGRATING, State.RESUMING, *_INTERRUPTED},
    State.MIGRATING: {State.SUSPENDED_SCHEDULED, State.SUSPENDED_QUEUED, *_INTERRUPTED},
    State.RESUMING: {State.RESUMED_READY, State.SUSPENDING, *_INTERRUPTED},
    State.RESUMED_READY: {State.ACTIVE, *_INTERRUPTED},
    State.REJECTED: set(),
    State.CANCELLED: set(),
    State.DONE: set(),
    State.FAIL: set(),
}

FINISHED = frozenset(state for state, following in TRANSITIONS.items() if not following)
WAITING = frozenset({State.QUEUED, State.SUSPENDED_QUEUED})
ABOUT_TO_BEGIN = frozenset({State.SCHEDULED, State.PREPARING})
UNDER_WAY = frozenset({State.READY, State.ACTIVE, State.MIGRATING, State.RESUMING, State.RESUMED_READY})


class IllegalTransitionError(Exception):
    """A fault in the scheduler: no row of the table allows this change."""
