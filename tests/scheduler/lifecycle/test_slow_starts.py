"""Leases whose VMs are not up when they should be."""

import pytest

from haizea_rm.model.messages.events import Replan, Sighting, VmCameUp
from haizea_rm.model.request import OnPreempt
from haizea_rm.model.settings.scheduling import Overheads
from tests.support.pool import Pool, at, best_effort, reservation


def slow_work_before_a_reservation(**fields):
    pool = Pool(1)
    pool.delays[1, "start"] = 600
    work = pool.submit(best_effort(**fields))
    return pool, work, pool.submit(reservation("09:05"))


@pytest.mark.parametrize(
    ("on_preempt", "end"), [(OnPreempt.SUSPEND, "Done"), (OnPreempt.CANCEL, "Cancelled")]
)
def test_a_reservation_does_not_wait_for_work_that_has_not_started(on_preempt, end):
    pool, work, promise = slow_work_before_a_reservation(on_preempt=on_preempt)
    pool.run_until("09:06")
    assert pool.times(promise, "Active") == ["09:05:00"]
    assert pool[work].reason.endswith("preempted for lease 2")
    pool.run_until("12:00")
    assert (pool.state(work), pool.times(work, "Suspending")) == (end, [])


@pytest.mark.parametrize(
    "doubt",
    [
        lambda pool: pool.do(Sighting(1, pool.now)),
        lambda pool: pool.do(VmCameUp(1, 1, 100)),
        lambda pool: setattr(pool, "now", at("09:05")),
    ],
    ids=["its host is unseen", "it came up unheard", "the daemon was away"],
)
def test_work_that_may_be_running_is_saved(doubt):
    pool, work, _ = slow_work_before_a_reservation()
    pool.run_until("09:02")
    doubt(pool)
    pool.run_until("09:20")
    assert pool.state(work) == "Suspended-Queued"


def test_a_promise_with_no_time_left_to_boot_is_at_risk_and_boots_at_once():
    pool = Pool(1)
    lease = pool.submit(reservation("09:00:15"))
    pool.overheads = Overheads(boot=60)
    pool.restart()
    pool.handle(Replan())
    why = "the time to boot was raised shortly before its start"
    assert pool.reason(lease) == f"at risk: {why}"
    pool.run_until("09:00:01")
    assert (pool.times(lease, "Ready"), pool.reason(lease)) == (["09:00:00"], f"at risk: {why}")
    pool.run_until("09:02")
    assert pool.reason(lease) == f"started 45 s late: {why}"
    assert [notice.value for _, _, notice in pool.notices] == ["at_risk", "started"]


def test_a_promise_at_risk_keeps_its_timer_while_it_waits_on_its_own_hosts():
    pool = Pool(1, boot=100, shutdown=20, suspend_rate=8, resume_rate=8)
    pool.submit(best_effort())
    promise = pool.submit(reservation("09:15", 300))
    pool.step_clock(701)
    pool.run_until("09:30")
    assert pool.state(promise) == "Done"
