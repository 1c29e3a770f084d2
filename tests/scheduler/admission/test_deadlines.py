from itertools import permutations
from random import Random

import pytest

from haizea_rm.model.messages.events import Tick
from tests.support.pool import HOUR, Pool, at, best_effort, by_deadline, immediate, reservation


def test_it_starts_as_early_as_it_can_without_preempting():
    pool = Pool(1)
    batch = pool.submit(best_effort(2 * HOUR))
    relaxed = pool.submit(by_deadline("09:00", "15:00"))
    pool.run_until("15:00")
    assert (pool.times(relaxed, "Active"), pool[batch].preemptions) == (["11:00:00"], 0)


def test_it_preempts_when_its_deadline_leaves_no_other_way():
    pool = Pool(1)
    pool.submit(best_effort(8 * HOUR))
    assert pool.planned_start(pool.submit(by_deadline("10:00", "12:00"))) == "10:00:00"


@pytest.mark.parametrize(
    "newcomer", [reservation("10:00"), by_deadline("10:00", "11:00"), immediate(2 * HOUR)]
)
def test_it_moves_within_its_window_to_admit_another(newcomer):
    pool = Pool(1)
    flexible = pool.submit(by_deadline("10:00", "12:00"))
    pool.submit(newcomer)
    assert pool.planned_start(flexible) == "11:00:00"
    assert pool.check(reservation("11:30", 60)).blockers == (flexible,)


def test_it_moves_to_let_a_running_lease_go_on():
    pool = Pool(1)
    running, flexible = pool.submit(immediate()), pool.submit(by_deadline("10:00", "12:00"))
    pool.update(running, duration=2 * HOUR)
    assert pool.planned_start(flexible) == "11:00:00"


def test_after_an_outage_it_gets_its_whole_duration_if_its_window_allows():
    pool = Pool(1)
    flexible = pool.submit(by_deadline("10:00", "14:00"))
    pool.now = at("12:00")
    pool.do(Tick())
    pool.run_until("14:00")
    assert (pool.times(flexible, "Active"), pool.times(flexible, "Done")) == (["12:00:00"], ["13:00:00"])


@pytest.mark.parametrize("seed", range(20))
def test_on_one_host_it_is_accepted_exactly_when_some_order_keeps_every_deadline(seed):
    random, pool, accepted = Random(seed), Pool(1, now="00:00"), []

    def keeps_all(order):
        free = 0
        return all((free := max(free, start) + hours) <= deadline for start, deadline, hours in order)

    for _ in range(6):
        start, hours = random.randint(1, 8), random.randint(1, 3)
        job = start, start + hours + random.randint(0, 6), hours
        request = by_deadline(*(hour * HOUR for hour in job))
        assert pool.check(request).fits == any(map(keeps_all, permutations([*accepted, job])))
        if pool.check(request).fits:
            pool.submit(request)
            accepted.append(job)


def test_those_that_are_not_in_a_newcomers_way_keep_their_times():
    pool = Pool(1)
    gone = pool.submit(reservation("11:00", 2 * HOUR))
    moved, kept = pool.submit(by_deadline("10:00", "15:00")), pool.submit(by_deadline("11:00", "16:00"))
    pool.cancel(gone)
    pool.submit(reservation("10:00"))
    assert [pool.planned_start(each) for each in (moved, kept)] == ["11:00:00", "13:00:00"]


def test_one_that_is_moved_preempts_nothing_if_its_window_allows():
    pool = Pool(1)
    batch, flexible = pool.submit(best_effort(2 * HOUR)), pool.submit(by_deadline("09:30", "15:00"))
    pool.submit(reservation("11:00"))
    assert (pool.planned_start(flexible), pool[batch].slot.cut) == ("12:00:00", False)
