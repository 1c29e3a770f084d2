import pytest
from hypothesis import given
from hypothesis import strategies as st

from haizea_rm.model.lease import PhaseKind
from haizea_rm.model.request import maintenance
from tests.support.examples import examples
from tests.support.pool import HOUR, Pool, at, best_effort, by_deadline, immediate, reservation, role

both_ways = pytest.mark.parametrize("step", [-3 * HOUR, 3 * HOUR])


def billed(lease):
    return sum(phase.end - phase.start for phase in lease.past if phase.kind is PhaseKind.RUN)


def assert_history_is_in_order(lease):
    times = [
        lease.submitted,
        lease.started,
        *(time for phase in lease.past for time in phase[1:3]),
        lease.ended,
    ]
    assert times == sorted(times)


@both_ways
@pytest.mark.parametrize(
    "work", [best_effort(2 * HOUR), immediate(2 * HOUR), by_deadline("09:00", "20:00", 2 * HOUR)]
)
def test_work_keeps_its_duration(work, step):
    pool = Pool(1)
    lease = pool[pool.submit(work)]
    pool.run_until("09:30")
    pool.step_clock(step)
    pool.run_until("23:00")
    assert (lease.state.label, lease.ended) == ("Done", at("11:00") + step)
    assert (lease.worked, billed(lease)) == (2 * HOUR, 2 * HOUR)
    assert_history_is_in_order(lease)


@pytest.mark.parametrize(
    ("step", "ended", "ran"), [(-HOUR, "11:00", 3 * HOUR), (HOUR, "11:00", HOUR), (5 * HOUR, "14:30", 1800)]
)
def test_a_running_reservation_keeps_its_end_and_is_billed_what_it_ran(step, ended, ran):
    pool = Pool(1)
    lease = pool[pool.submit(reservation("09:00", 2 * HOUR))]
    pool.run_until("09:30")
    pool.step_clock(step)
    pool.run_until("23:00")
    assert (lease.state.label, lease.ended, lease.worked, billed(lease)) == ("Done", at(ended), ran, ran)
    assert_history_is_in_order(lease)


def test_a_running_deadline_lease_still_ends_by_its_deadline():
    pool = Pool(1)
    lease = pool[pool.submit(by_deadline("09:00", "12:00", 2 * HOUR))]
    pool.run_until("09:30")
    pool.step_clock(2 * HOUR)
    pool.run_until("23:00")
    assert (lease.ended, billed(lease)) == (at("12:00"), HOUR)


def test_a_step_that_is_later_taken_back_leaves_the_history_as_it_would_have_been():
    pool = Pool(1)
    lease = pool[pool.submit(immediate(2 * HOUR))]
    pool.run_until("09:30")
    pool.step_clock(3 * HOUR)
    pool.run_until("13:00")
    pool.step_clock(-3 * HOUR)
    pool.run_until("23:00")
    assert (lease.started, lease.ended, billed(lease)) == (at("09:00"), at("11:00"), 2 * HOUR)


@both_ways
def test_a_hold_keeps_its_length(step):
    pool = Pool(1)
    held = pool[pool.submit(reservation("20:00", hold=HOUR))]
    pool.run_until("09:30")
    pool.step_clock(step)
    pool.run_until("19:00")
    assert (held.state.label, held.ended) == ("Cancelled", at("10:00") + step)


@both_ways
def test_an_owner_is_not_warned_twice(step):
    pool = Pool(1, warning=600)
    pool.submit(immediate())
    pool.run_until("09:55")
    pool.step_clock(step)
    pool.run_until("23:00")
    assert [notice for _, _, notice in pool.notices] == ["started", "ending", "ended"]


def test_a_reservation_whose_time_is_skipped_says_so():
    pool = Pool(2)
    missed, late = pool.submit(reservation("10:00", 600)), pool.submit(reservation("11:00"))
    pool.step_clock(2 * HOUR + 60)
    assert (pool.state(missed), pool.state(late)) == ("Fail", "Active")
    assert all("the clock was set forward" in pool[each].reason for each in (missed, late))


def test_a_promise_takes_other_hosts_when_work_now_lasts_into_its_time():
    pool = Pool(2)
    work = pool.submit(immediate())
    pool.set_host(2, "draining")
    booking = pool.submit(reservation("10:00"))
    pool.set_host(2, "up")
    pool.step_clock(1800)
    pool.run_until("10:15")
    assert (pool.hosts_of(work), pool.hosts_of(booking)) == ([1], [2])
    assert pool.times(booking, "Active") == ["10:00:00"]


def test_preemptible_work_gives_way_to_a_promise_that_has_come_nearer():
    pool = Pool(1)
    work, booking = pool.submit(best_effort(HOUR)), pool.submit(reservation("10:00"))
    pool.step_clock(1800)
    pool.run_until("23:00")
    assert pool.times(booking, "Active") == ["10:00:00"]
    assert (pool[work].preemptions, pool[work].worked, billed(pool[work])) == (1, HOUR, HOUR)


def test_work_that_cannot_give_way_runs_on_and_the_promise_is_at_risk():
    pool = Pool(1)
    work, booking = pool.submit(immediate()), pool.submit(reservation("10:00"))
    pool.step_clock(1800)
    assert pool[booking].at_risk
    assert "too little room on its hosts beside lease 1" in pool.reason(booking)
    pool.run_until("23:00")
    assert (billed(pool[work]), pool.times(booking, "Active")) == (HOUR, ["10:30:00"])


def test_work_is_saved_before_maintenance_that_has_come_nearer():
    pool = Pool(1)
    work, window = pool.submit(best_effort(HOUR)), pool.submit(maintenance(1 << 1, at("10:00"), HOUR))
    pool.step_clock(1800)
    pool.run_until("23:00")
    assert pool.times(window, "Active") == ["10:00:00"]
    assert (pool.state(work), billed(pool[work])) == ("Done", HOUR)


@examples(60)
@given(
    steps=st.lists(st.tuples(st.integers(0, 700), st.integers(-7200, 7200)), min_size=1, max_size=4),
    transfers=st.booleans(),
)
def test_steps_while_work_boots_is_saved_or_restored_cost_it_nothing(steps, transfers):
    pool = Pool(1, boot=100, shutdown=20, suspend_rate=8, resume_rate=8, transfers=transfers)
    work = pool[pool.submit(best_effort(HOUR, role(image="a"), image_size=5000))]
    pool.submit(reservation("09:15", 300))
    for wait, step in steps:
        pool.run_until(pool.now + wait)
        pool.step_clock(step)
    pool.run_until(pool.now + 24 * HOUR)
    assert (work.state.label, work.worked, billed(work)) == ("Done", HOUR, HOUR)
    assert all(phase.end - phase.start == 128 for phase in work.past if phase.kind is not PhaseKind.RUN)
    assert_history_is_in_order(work)
