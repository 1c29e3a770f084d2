import pytest

from haizea_rm.model.errors import ConflictError
from haizea_rm.model.request import OnPreempt
from tests.support.pool import HOUR, Pool, best_effort, host, immediate, reservation, role

DESK = host(4, 4096)._replace(lends=True)


@pytest.mark.parametrize("asked", [immediate(), reservation("12:00"), best_effort(preemptible=False)])
def test_nothing_is_promised_on_a_host_that_lends(asked):
    pool = Pool([DESK])
    pool.lend(1, 4)
    with pytest.raises(ConflictError, match="1 lent to preemptible work only"):
        pool.submit(asked)


def test_work_that_fits_the_total_waits_for_an_offer():
    pool = Pool([DESK])
    large, small = pool.submit(best_effort(vms=3)), pool.submit(best_effort())
    pool.lend(1, 2)
    assert (pool.state(large), pool.state(small)) == ("Queued", "Active")
    assert pool.reason(large).startswith("waiting for an offer: it needs 3 VMs")
    pool.lend(1, 4)
    assert pool.state(large) == "Active"
    with pytest.raises(ConflictError, match="can never fit"):
        pool.submit(best_effort(vms=5))


@pytest.mark.parametrize(
    ("on_preempt", "state"),
    [(OnPreempt.SUSPEND, "Suspended-Queued"), (OnPreempt.REQUEUE, "Queued"), (OnPreempt.CANCEL, "Cancelled")],
)
def test_taking_back_preempts_as_little_as_will_do(on_preempt, state):
    pool = Pool([DESK])
    pool.lend(1, 4)
    large, small = [pool.submit(best_effort(vms=vms, on_preempt=on_preempt)) for vms in (3, 1)]
    pool.run_until("09:10")
    pool.lend(1, 3)
    pool.run_until("09:12")
    assert (pool.state(large), pool.state(small)) == ("Active", state)
    assert "host h1 took back what it had lent" in pool.reason(small)


def test_suspended_work_goes_on_elsewhere_and_loses_nothing():
    pool = Pool([DESK, DESK])
    pool.lend(1, 1)
    batch = pool.submit(best_effort())
    pool.run_until("09:10")
    pool.lend(2, 1)
    pool.lend(1, 0)
    pool.run_until("11:00")
    assert pool.times(batch, "Active") == ["09:00:00", "09:12:25"]
    assert (pool.state(batch), pool[batch].worked) == ("Done", HOUR)


def test_fixed_hosts_come_first_and_then_the_surest_lenders():
    pool = Pool([DESK, DESK, host()])
    pool.lend(1, 1, doubt=2)
    pool.lend(2, 1, doubt=1)
    assert [pool.hosts_of(pool.submit(best_effort())) for _ in range(3)] == [[3], [2], [1]]


def test_a_restart_keeps_what_runs_and_starts_nothing_until_the_next_offer():
    pool = Pool([DESK])
    pool.lend(1, 4)
    first = pool.submit(best_effort(vms=2))
    pool.restart()
    second = pool.submit(best_effort())
    assert (pool.state(first), pool.state(second)) == ("Active", "Queued")


def test_small_work_does_not_starve_large_work_of_lent_capacity():
    pool = Pool([DESK])
    pool.lend(1, 4)
    pool.submit(best_effort(600))
    large = pool.submit(best_effort(vms=role(cpu=4)))
    for _ in range(5):
        pool.submit(best_effort(on_preempt=OnPreempt.REQUEUE))
    pool.run_until("09:30")
    assert pool.times(large, "Active") == ["09:10:00"]
