"""Random events on mixed hosts. The pool checks the invariants after each."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from haizea_rm.model.lease import PhaseKind
from haizea_rm.model.request import OnPreempt
from haizea_rm.model.settings.scheduling import CONSERVATIVE, Suspension
from haizea_rm.model.states import State
from tests.support.pool import Pool, role
from tests.support.random_events import Player, histories, mishaps, news, ordinary, resizes, sites

every_mode = pytest.mark.parametrize(
    ("planned_slots", "suspension"),
    [(slots, mode) for slots in (0, 1, 3, CONSERVATIVE) for mode in Suspension],
)


@every_mode
@histories(15)
@given(site=sites, steps=st.lists(ordinary, min_size=15, max_size=40))
def test_every_promise_is_kept_and_all_work_is_done(planned_slots, suspension, site, steps):
    pool = Pool(**site, planned_slots=planned_slots, suspension=suspension)
    player = Player(pool)
    player.play(steps)
    player.finish()

    assert not pool.scheduler.leases
    for lease in pool.leases.values():
        request = lease.request
        if request.fixed_start and lease.started is not None:
            assert lease.started == request.start
        if request.deadline and lease.state is State.DONE:
            assert request.start <= lease.started <= lease.ended <= request.deadline
        if lease.id in player.interrupted or (lease.preemptions and request.on_preempt is OnPreempt.CANCEL):
            continue
        work = pool.scheduler._state.timing.work(request)
        assert (lease.state, lease.worked) == (State.DONE, work)
        if pool.scheduler._state.timing.suspendable(request) or not request.preemptible:
            ran = Counter()
            for phase in lease.past:
                if phase.kind is PhaseKind.RUN:
                    ran.update(dict.fromkeys([vm.id for vm in phase.vms] or [1], phase.end - phase.start))
            assert ran[1] == max(ran.values()) == work  # the first VM outlasts every resize
        assert request.preemptible or not lease.preemptions


@every_mode
@histories(15)
@given(site=sites, steps=st.lists(ordinary | ordinary | mishaps, min_size=15, max_size=40))
def test_nothing_is_left_hanging_after_mishaps(planned_slots, suspension, site, steps):
    pool = Pool(**site, planned_slots=planned_slots, suspension=suspension)
    player = Player(pool, reckless=True)
    player.play(steps)
    pool.delays.clear()
    player.play([("set_host", number, "up") for number in range(len(pool.hosts))])
    player.finish()

    assert not pool.scheduler.leases
    assert all(lease.reason for lease in pool.leases.values() if lease.state is not State.DONE)


@histories(60)
@given(
    site=sites,
    rounds=st.lists(st.tuples(ordinary, resizes, ordinary | mishaps | news), min_size=5, max_size=15),
)
def test_leases_grow_and_shrink_whatever_else_happens(site, rounds):
    pool = Pool(**site)
    player = Player(pool, reckless=True)
    player.play(
        [("at_once", 2500, [role(image="a")]), ("queue", 9000, [role(2)], OnPreempt.SUSPEND), ("wait", 45)]
    )
    player.play([step for steps in rounds for step in steps])
    pool.delays.clear()
    for number in range(len(pool.hosts)):
        player.play(
            [("set_host", number, "up"), ("lose_sight", number, False), ("find_strays", number, False)]
        )
    player.play([("cancel", 0)] * len(pool.leases))
    player.finish()

    assert not pool.scheduler.leases
