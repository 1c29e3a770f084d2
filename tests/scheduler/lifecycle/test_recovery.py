"""Slow drivers, failures, lost hosts and lost time."""

from haizea_rm.model.messages.events import ActionDone, ActionFailed, Tick, VmEnded
from haizea_rm.model.request import OnPreempt
from tests.support.pool import HOUR, Pool, at, best_effort, host, immediate, reservation, role


def fail_last_action(pool, host_id):
    action = pool.actions[-1][1]
    pool.do(ActionFailed(action, "no such disk", 1 << host_id))


def test_no_vm_starts_until_the_one_before_it_is_gone():
    pool = Pool(1)
    first, second = pool.submit(reservation("10:00")), pool.submit(reservation("11:00"))
    pool.delays[first, "stop"] = 180
    pool.run_until("13:00")
    assert (pool.times(second, "Active"), pool.times(second, "Done")) == (["11:03:00"], ["12:00:00"])
    assert pool.reason(second) == "started 180 s late: the VMs of lease 1 had not left its hosts"


def test_a_promise_moves_to_a_spare_host_if_its_own_is_not_vacated():
    pool = Pool(2)
    first, second = pool.submit(reservation("10:00")), pool.submit(reservation("11:00"))
    pool.delays[first, "stop"] = None
    pool.run_until("11:01")
    assert (pool.times(second, "Active"), pool.hosts_of(second)) == (["11:00:02"], [2])


def test_a_beginning_waits_for_work_that_another_has_just_preempted():
    pool = Pool([host(tags="ap"), host(2, 2048, tags="b"), host(tags="cp")])
    stuck = pool.submit(reservation("10:00", vms=[role(tags="a"), role(tags="b")]))
    pool.submit(reservation("11:00", vms=role(tags="p")))  # at 11:00:02 it moves to h3
    beginning = pool.submit(reservation("11:00:02", vms=role(tags="b")))
    work = pool.submit(best_effort(5 * HOUR, [role(tags="b"), role(tags="c")], on_preempt=OnPreempt.REQUEUE))
    pool.delays = {(stuck, "stop"): None, (work, "stop"): 30}
    pool.run_until("11:01")
    assert pool.times(beginning, "Active") == ["11:00:32"]


def test_a_stop_that_keeps_failing_is_reported_until_it_succeeds():
    pool = Pool(1)
    lease = pool.submit(immediate())
    pool.delays[lease, "stop"] = None
    pool.cancel(lease)
    fail_last_action(pool, 1)
    assert pool.reason(lease) == "cancelled on request; no such disk"
    pool.do(ActionDone(pool.actions[-1][1]))
    assert pool.reason(lease) == "cancelled on request"


def test_a_failed_start_is_tried_on_other_hosts_and_then_fails_with_the_cause():
    pool = Pool(3, boot=10)
    lease = pool.submit(immediate(HOUR, 2))
    fail_last_action(pool, 1)
    assert pool.hosts_of(lease) == [2, 3]
    fail_last_action(pool, 3)
    assert (pool.state(lease), pool.reason(lease), pool[lease].vms) == ("Fail", "no such disk", ())


def test_a_late_start_costs_best_effort_work_none_of_its_time():
    pool = Pool(1)
    pool.delays[1, "start"] = 40
    batch = pool.submit(best_effort())
    pool.run_until("11:00")
    assert pool.times(batch, "Done") == ["10:00:40"]


def test_promises_move_off_a_lost_host_and_preempt_if_they_must():
    pool = Pool(2)
    batch, booking = pool.submit(best_effort(8 * HOUR)), pool.submit(reservation("12:00"))
    pool.set_host(2, "down")
    pool.run_until("12:00")
    assert (pool.state(booking), pool.hosts_of(booking), pool[batch].preemptions) == ("Active", [1], 1)


def test_a_promise_without_hosts_is_at_risk_and_heals_when_capacity_returns():
    pool = Pool(2)
    kept, risked = pool.submit(reservation("12:00")), pool.submit(reservation("12:00"))
    pool.set_host(2, "down")
    assert pool.reason(risked) == "at risk: host h2 is down, and no other hosts were free"
    pool.cancel(kept)
    assert (pool.reason(risked), pool.hosts_of(risked)) == ("", [1])


def test_a_promise_that_stays_at_risk_fails_at_its_end():
    pool = Pool(1)
    booking = pool.submit(reservation("12:00"))
    pool.set_host(1, "down")
    pool.run_until("14:00")
    assert pool.times(booking, "Fail") == ["13:00:00"]
    assert "host h1 was down" in pool.reason(booking)


def test_draining_lets_running_work_finish_and_admits_nothing():
    pool = Pool(1)
    running = pool.submit(best_effort())
    pool.set_host(1, "draining")
    assert "1 draining" in pool.check(reservation("15:00")).reason
    pool.run_until("10:00")
    assert pool.state(running) == "Done"


def test_what_ran_on_a_lost_host_is_requeued_fails_or_carries_on():
    pool = Pool(5)
    batch, urgent, pair = (
        pool.submit(best_effort()),
        pool.submit(immediate()),
        pool.submit(immediate(HOUR, 2)),
    )
    for host_id in (1, 2, 3):
        pool.set_host(host_id, "down")
    assert (pool.state(batch), pool.hosts_of(batch)) == ("Active", [5])
    assert (pool.state(urgent), pool.reason(urgent)) == ("Fail", "host h2 was down")
    assert (pool.hosts_of(pair), pool.reason(pair)) == ([4], "lost 1 of its 2 VMs: host h3 was down")


def test_saved_vms_wait_for_their_host_to_return():
    pool = Pool(1)
    batch = pool.submit(best_effort(4 * HOUR))
    pool.submit(reservation("10:00"))
    pool.run_until("10:30")
    pool.set_host(1, "down")
    assert "those that hold its saved VMs are not up" in pool.reason(batch)
    pool.set_host(1, "up")
    assert pool.state(batch) == "Resuming"


def test_a_crash_is_told_from_an_orderly_end():
    pool = Pool(2)
    crashed, ended = pool.submit(immediate()), pool.submit(immediate())
    pool.do(VmEnded(crashed, 1, "kernel panic"))
    pool.do(VmEnded(ended, 1))
    assert (pool.state(crashed), pool.reason(crashed)) == ("Fail", "VM 1 crashed: kernel panic")
    assert (pool.state(ended), pool.reason(ended)) == ("Done", "its VMs ended early")


def test_what_fell_due_while_the_daemon_was_away_is_dealt_with():
    pool = Pool(1)
    over, missed, late = (
        pool.submit(immediate()),
        pool.submit(reservation("10:00")),
        pool.submit(reservation("11:00")),
    )
    pool.now = at("11:30")
    pool.restart()
    pool.do(Tick())
    assert [pool.state(each) for each in (over, missed, late)] == ["Done", "Fail", "Active"]
    assert "the daemon was not running" in pool.reason(missed)
    assert "1800 s late" in pool.reason(late)


def test_setting_the_clock_back_repeats_nothing():
    pool = Pool(1)
    booking = pool.submit(reservation("10:00"))
    pool.run_until("10:30")
    pool.step_clock(-HOUR)
    pool.run_until("12:00")
    assert [action.kind for _, action in pool.actions] == ["start", "stop"]
    assert pool.times(booking, "Done") == ["11:00:00"]


def test_cancelling_in_the_middle_of_a_save_does_not_make_the_promise_late():
    pool = Pool(1, shutdown=15)
    batch, booking = pool.submit(best_effort(4 * HOUR)), pool.submit(reservation("10:00"))
    pool.run_until("09:59:55")
    pool.cancel(batch)
    pool.run_until("10:01")
    assert pool.times(booking, "Active") == ["10:00:00"]


def test_a_promise_at_risk_keeps_the_hosts_that_it_has_left():
    pool = Pool(2)
    booking = pool.submit(reservation("12:00", vms=2))
    pool.set_host(1, "down")
    assert pool.check(reservation("12:00")).blockers == (booking,)
    pool.set_host(1, "up")
    assert [notice for _, _, notice in pool.notices] == ["at_risk", "healed"]


def test_two_promises_at_risk_do_not_block_each_other():
    pool = Pool(4)
    first, second = pool.submit(reservation("12:00", vms=2)), pool.submit(reservation("12:00", vms=2))
    for host_id in (2, 4):
        pool.set_host(host_id, "down")
    assert (pool[first].at_risk, pool.hosts_of(first), pool[second].at_risk) == (False, [1, 3], True)


def test_the_failure_of_an_essential_vm_ends_the_lease_and_that_of_another_does_not():
    pool = Pool(3)
    group = pool.submit(immediate(HOUR, [role(1, "head")._replace(essential=True), role(2, "worker")]))
    pool.do(VmEnded(group, 3, "out of memory"))
    assert (pool.state(group), pool.reason(group)) == ("Active", "VM 3 crashed: out of memory")
    pool.do(VmEnded(group, 1, "kernel panic"))
    assert (pool.state(group), pool[group].vms) == ("Fail", ())
