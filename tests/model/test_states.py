from itertools import product

import pytest

from haizea_rm.model.lease import Lease
from haizea_rm.model.states import FINISHED, TRANSITIONS, IllegalTransitionError, State
from tests.support.pool import immediate


def test_the_states_have_the_original_numbers_and_names():
    assert [state.label for state in sorted(State)] == [
        *("New", "Pending", "Rejected", "Scheduled", "Queued", "Cancelled", "Preparing", "Ready", "Active"),
        *("Suspending", "Suspended-Pending", "Suspended-Queued", "Suspended-Scheduled", "Migrating"),
        *("Resuming", "Resumed-Ready", "Done", "Fail"),
    ]
    assert sorted(State) == list(range(18))
    assert sorted(FINISHED) == [State.REJECTED, State.CANCELLED, State.DONE, State.FAIL]


def test_a_lease_changes_state_only_by_the_table():
    for before, after in product(State, State):
        lease = Lease(1, immediate(), 0, before)
        if after in TRANSITIONS[before]:
            lease.become(after, 5)
            assert (lease.state, lease.since) == (after, 5)
        else:
            with pytest.raises(IllegalTransitionError, match=f"{before.label} to {after.label}"):
                lease.become(after, 5)
