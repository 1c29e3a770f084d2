import pytest

from haizea_rm.model.errors import ConflictError
from haizea_rm.model.messages.events import VmEnded
from haizea_rm.model.messages.verdict import Alternative
from haizea_rm.model.request import OnPreempt
from haizea_rm.model.settings.scheduling import Suspension
from tests.support.pool import HOUR, Pool, at, best_effort, host, immediate, reservation, role

FIVE_MINUTES = {"suspend_rate": 1024 / 300, "resume_rate": 1024 / 300}


def test_case_a_work_is_saved_just_in_time_and_gets_its_full_duration():
    pool = Pool(2, **FIVE_MINUTES)
    batch = pool.submit(best_effort(4 * HOUR, 2))
    pool.run_until("09:30")
    booking = pool.submit(reservation("11:00", vms=2))
    pool.run_until("20:00")
    assert pool.times(batch, "Suspending") == ["10:55:00"]
    assert pool.times(booking, "Active") == ["11:00:00"]
    assert pool.times(batch, "Active") == ["09:00:00", "12:05:00"]
    assert pool.times(batch, "Done") == ["14:10:00"]


def test_case_a_with_no_time_to_save_the_refusal_names_the_earliest_start():
    pool = Pool(2, **FIVE_MINUTES)
    pool.submit(best_effort(4 * HOUR, 2))
    pool.run_until("10:58")
    verdict = pool.check(reservation("11:00", vms=2))
    assert verdict.alternatives == (Alternative(at("11:03"), 2),)
    assert "no time to save or stop best-effort lease 1" in verdict.reason
    assert "11:03:00" in verdict.reason


def test_cancelling_the_promise_calls_the_suspension_off():
    pool = Pool(2)
    batch = pool.submit(best_effort(4 * HOUR, 2))
    booking = pool.submit(reservation("11:00", vms=2))
    pool.submit(best_effort(HOUR, 2))
    pool.run_until("10:59")
    pool.cancel(booking)
    pool.run_until("20:00")
    assert (pool[batch].preemptions, pool.times(batch, "Done")) == (0, ["13:00:00"])


@pytest.mark.parametrize(
    ("widths", "wanted", "victims"),
    [([1, 3], 1, [1]), ([1, 3], 3, [3]), ([2, 2, 3], 3, [3]), ([1, 1, 2], 2, [2]), ([1, 2, 4], 3, [1, 2])],
)
def test_as_little_is_preempted_as_will_do(widths, wanted, victims):
    pool = Pool(sum(widths))
    work = [pool.submit(best_effort(4 * HOUR, width)) for width in widths]
    pool.submit(reservation("10:00", vms=wanted))
    pool.run_until("10:30")
    assert [pool[each].request.numnodes for each in work if pool[each].preemptions] == victims


def test_idle_hosts_are_used_before_anything_is_preempted():
    pool = Pool(4)
    batch = pool.submit(best_effort(4 * HOUR, 2))
    pool.submit(reservation("10:00", vms=2))
    pool.run_until("20:00")
    assert pool[batch].preemptions == 0


def test_work_runs_on_until_the_site_is_really_full():
    pool = Pool(2)
    batch = pool.submit(best_effort(8 * HOUR))
    pool.submit(reservation("12:00"))
    pool.submit(reservation("10:00", 3 * HOUR))
    pool.run_until("12:00")
    assert pool.times(batch, "Suspending") == ["11:59:39"]


def test_work_that_can_be_saved_gives_way_before_work_that_would_be_lost():
    pool = Pool(3)
    saved = pool.submit(best_effort(4 * HOUR, 2))
    spared = pool.submit(best_effort(4 * HOUR, on_preempt=OnPreempt.REQUEUE))
    pool.submit(reservation("10:00"))
    pool.run_until("10:30")
    assert (pool[saved].preemptions, pool[spared].preemptions) == (1, 0)


def test_small_vms_on_one_host_all_give_way_to_a_large_one():
    pool = Pool([host(2, 2048)] * 2)
    work = [pool.submit(best_effort(4 * HOUR)) for _ in range(4)]
    pool.submit(reservation("10:00", vms=role(cpu=2)))
    pool.run_until("10:30")
    assert [pool[each].preemptions for each in work] == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("suspension", "width", "on_preempt", "state"),
    [
        (Suspension.ALL, 2, OnPreempt.SUSPEND, "Suspended-Queued"),
        (Suspension.ALL, 2, OnPreempt.REQUEUE, "Queued"),
        (Suspension.ALL, 2, OnPreempt.CANCEL, "Cancelled"),
        (Suspension.SERIAL_ONLY, 1, OnPreempt.SUSPEND, "Suspended-Queued"),
        (Suspension.SERIAL_ONLY, 2, OnPreempt.SUSPEND, "Queued"),
        (Suspension.NONE, 1, OnPreempt.SUSPEND, "Queued"),
    ],
)
def test_the_site_and_the_request_choose_the_fate_and_it_comes_at_the_last_moment(
    suspension, width, on_preempt, state
):
    pool = Pool(2, suspension=suspension)
    batch = pool.submit(best_effort(4 * HOUR, width, on_preempt=on_preempt))
    pool.submit(reservation("10:00", vms=2))
    pool.run_until("09:59:38")
    assert pool.state(batch) == "Active"
    pool.run_until("10:00")
    assert pool.state(batch) == state
    assert "preempted for lease 2" in pool.reason(batch)


def test_work_that_is_not_preemptible_is_in_the_way():
    pool = Pool(1)
    firm = pool.submit(best_effort(4 * HOUR, preemptible=False))
    assert pool.check(reservation("10:00")).blockers == (firm,)


def test_vms_on_one_host_take_turns_to_be_saved():
    pool = Pool([host(4, 4096)])
    batch = pool.submit(best_effort(4 * HOUR, 4))
    pool.submit(reservation("10:00"))
    pool.run_until("10:00")
    assert pool.times(batch, "Suspending") == ["09:58:38"]


def test_an_immediate_lease_starts_once_the_work_in_its_way_is_saved():
    pool = Pool(1)
    pool.submit(best_effort(4 * HOUR))
    pool.run_until("09:10")
    urgent = pool.submit(immediate())
    pool.run_until("11:00")
    assert (pool.times(urgent, "Active"), pool.times(urgent, "Done")) == (["09:10:21"], ["10:10:21"])


def test_an_immediate_lease_waits_for_no_promise():
    pool = Pool(1)
    pool.submit(immediate(10))
    with pytest.raises(
        ConflictError, match=r"In the way: lease 1\. The earliest start that fits is 09:00:10"
    ):
        pool.submit(immediate())


@pytest.mark.parametrize(
    ("migration", "hosts", "resumes"), [(True, [2], "10:32:04"), (False, [1], "14:00:21")]
)
def test_suspended_work_moves_if_that_is_allowed_and_sooner(migration, hosts, resumes):
    pool = Pool(2, migration=migration)
    batch = pool.submit(best_effort(8 * HOUR))
    pool.submit(immediate(at("01:30")))
    pool.submit(reservation("10:00", 4 * HOUR))
    pool.run_until("14:30")
    assert (pool.hosts_of(batch), pool.times(batch, "Active")[1:]) == (hosts, [resumes])


def test_suspended_work_waits_for_its_own_host_if_moving_would_take_longer():
    pool = Pool(2)
    batch = pool.submit(best_effort(8 * HOUR))
    pool.submit(immediate(at("01:59")))
    pool.submit(reservation("10:00"))
    pool.run_until("12:00")
    assert (pool.hosts_of(batch), pool.times(batch, "Active")[1:]) == ([1], ["11:00:21"])


def test_a_vm_that_ends_alone_frees_its_host_and_the_rest_go_on_together():
    pool = Pool(3)
    batch = pool.submit(best_effort(4 * HOUR, 3))
    waiting = pool.submit(best_effort(60))
    pool.do(VmEnded(batch, 2))
    assert (pool.state(batch), pool.hosts_of(waiting)) == ("Active", [2])
    pool.submit(reservation("10:00", vms=3))
    pool.run_until("12:00")
    assert [vm.id for vm in pool[batch].vms] == [1, 3]
    assert pool.state(batch) == "Active"
