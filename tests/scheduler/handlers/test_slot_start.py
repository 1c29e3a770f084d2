"""A promise whose hosts still have other VMs on them when its time comes."""

from tests.support.pool import HOUR, Pool, best_effort, immediate, reservation


def test_work_that_was_suspended_for_a_late_promise_does_not_push_it_back():
    pool = Pool(2, shutdown=60)  # a save takes 21 s, so it ends before its slot does
    stuck, work = pool.submit(immediate(1800)), pool.submit(best_effort(8 * HOUR))
    booking = pool.submit(reservation("10:00"))
    pool.delays[stuck, "stop"] = None
    pool.run_until("10:30")
    assert (pool.times(booking, "Active"), pool[work].preemptions) == (["10:01:02"], 1)
