from functools import partial

import pytest

from haizea_rm.model.messages.events import VmEnded
from haizea_rm.model.request import OnPreempt
from haizea_rm.model.settings.scheduling import QueueOrder, Suspension
from tests.support.pool import HOUR, Pool, best_effort, host, reservation, role

DAY = 24 * HOUR
responsive = partial(Pool, queue_order=QueueOrder.RESPONSIVE)


def busy_since_nine(hosts, widths, **settings):
    pool = responsive(hosts, **settings)
    for vms in widths:
        pool.submit(best_effort(DAY, vms))
    return pool


@pytest.mark.parametrize("planned_slots", [0, 1, 5])
def test_new_work_suspends_long_work_which_resumes_after_it(planned_slots):
    pool = busy_since_nine(4, [2, 2], planned_slots=planned_slots)
    pool.run_until("11:00")
    short = pool.submit(best_effort(600, 2))
    pool.run_until("12:00")
    assert pool.times(short, "Active") == ["11:00:21"]
    assert pool.times(2, "Active") == ["09:00:00", "11:10:42"]
    assert pool[1].preemptions == 0


def test_work_is_short_until_it_has_run_for_an_hour_whatever_it_asked_for():
    pool = busy_since_nine(4, [2, 2])
    pool.run_until("09:10")
    newcomer = pool.submit(best_effort(DAY, 2))
    pool.run_until("10:30")
    assert pool.times(newcomer, "Active") == ["10:00:21"]


def test_victims_that_are_not_needed_are_spared():
    pool = busy_since_nine(6, [3, 2, 1])
    pool.run_until("11:00")
    pool.submit(best_effort(600, 3))
    pool.run_until("11:05")
    assert [pool.state(each) for each in (1, 2, 3, 4)] == ["Suspended-Queued", "Active", "Active", "Active"]


def test_a_wide_lease_goes_first_and_suspends_even_short_work():
    pool = busy_since_nine(4, [2, 2])
    narrow, wide = pool.submit(best_effort(600, 2)), pool.submit(best_effort(600, 3))
    assert [lease.id for lease in pool.scheduler.queue()] == [wide, narrow]
    pool.run_until("09:05")
    assert pool.times(wide, "Active") == ["09:00:21"]


def test_a_long_wide_lease_takes_turns_with_short_work():
    pool = busy_since_nine(4, [4])
    short = pool.submit(best_effort(300))
    pool.run_until("11:00")
    assert pool.times(short, "Active") == ["10:00:21"]
    assert pool.times(1, "Active") == ["09:00:00", "10:05:42"]


def test_on_one_host_short_work_waits_an_hour_at_most():
    pool = busy_since_nine(1, [1])
    short = pool.submit(best_effort(300))
    pool.run_until("11:00")
    assert pool.times(short, "Done") == ["10:05:21"]


@pytest.mark.parametrize(
    ("fields", "settings"),
    [
        ({"preemptible": False}, {}),
        ({"on_preempt": OnPreempt.REQUEUE}, {}),
        ({"on_preempt": OnPreempt.CANCEL}, {}),
        ({}, {"suspension": Suspension.NONE}),
    ],
)
def test_no_work_is_thrown_away_for_the_order(fields, settings):
    pool = responsive(2, **settings)
    long = [pool.submit(best_effort(5 * HOUR, **fields)) for _ in range(2)]
    pool.run_until("11:00")
    short = pool.submit(best_effort(600))
    pool.run_until("15:00")
    assert pool.times(short, "Active") == ["14:00:00"]
    assert [pool[each].preemptions for each in long] == [0, 0]


@pytest.mark.parametrize(("asked", "starts"), [(HOUR, ["11:00:21"]), (DAY, [])])
def test_work_that_cannot_be_suspended_is_short_only_if_it_asks_for_little(asked, starts):
    pool = busy_since_nine(4, [2, 2])
    pool.run_until("11:00")
    firm = pool.submit(best_effort(asked, 2, preemptible=False))
    pool.run_until("11:30")
    assert pool.times(firm, "Active") == starts


def test_nothing_is_suspended_for_work_that_would_still_not_fit():
    pool = responsive(6)
    pool.submit(reservation("09:00", DAY, 3))
    long = pool.submit(best_effort(DAY, 3))
    pool.run_until("11:00")
    pool.submit(best_effort(600, 4))
    pool.run_until("12:00")
    assert pool[long].preemptions == 0


def test_reservations_are_kept():
    pool = busy_since_nine(4, [2, 2])
    booked = pool.submit(reservation("11:05", HOUR, 4))
    pool.run_until("11:00")
    short = pool.submit(best_effort(600, 2))
    pool.run_until("13:00")
    assert pool.times(booked, "Active") == ["11:05:00"]
    assert pool.times(short, "Active") == ["11:00:21", "12:05:21"]


def test_long_work_does_not_starve_under_a_stream_of_short_work():
    pool = busy_since_nine(2, [1])
    pool.run_until("11:00")
    for _ in range(30):
        for _ in range(3):
            pool.submit(best_effort(HOUR // 2))
        pool.run_until(pool.now + HOUR // 2)
    assert pool.times(1, "Suspending")[0] == "11:00:00"
    assert "23:00:00" < pool.times(1, "Active")[1] < "23:10:00"
    assert pool[1].worked >= 3 * HOUR


@pytest.mark.parametrize(
    "stuck",
    [best_effort(DAY, 3), best_effort(DAY, owner="alice", max_nodes=2)],
    ids=["behind a long reservation", "at its quota"],
)
def test_a_lease_that_cannot_start_for_days_does_not_use_up_the_turn_of_neglected_work(stuck):
    pool = responsive(4)
    pool.submit(reservation("09:00", 9 * DAY, 2, owner="alice"))
    pool.submit(stuck)
    long = pool.submit(best_effort(DAY))
    pool.run_until("11:00")
    for _ in range(28):
        for _ in range(3):
            pool.submit(best_effort(HOUR // 2))
        pool.run_until(pool.now + HOUR // 2)
    assert [time[:4] for time in pool.times(long, "Active")] == ["09:0", "23:0"]


@pytest.mark.parametrize(("booked", "width"), [(2, 1), (1, 3)], ids=["by short work", "by wide work"])
def test_work_that_is_suspended_as_soon_as_it_is_restored_gets_a_stint(booked, width):
    pool = responsive(4)
    pool.submit(reservation("09:00", DAY, booked))
    long = pool.submit(best_effort(DAY, 2))
    pool.run_until("11:00")
    for _ in range(20):
        pool.submit(best_effort(10, width))
        pool.run_until(pool.now + 21 + 10 + 21)  # a save, the job and a restore
    pool.run_until("13:00")
    runs = [phase.end - phase.start for phase in pool[long].past if phase.kind == "run"]
    assert runs[1:13] == [0] * 12
    assert 24 * 145 <= runs[13] <= 24 * 145 + 300
    assert pool.scheduler.queue() == []


@pytest.mark.parametrize(("mem", "settled"), [(1024, 24 * 145), (4096, 24 * 574)])
def test_long_work_suspends_its_like_only_after_a_run_that_was_worth_the_overheads(mem, settled):
    pool = responsive([host(1, mem)] * 2)
    pool.submit(reservation("09:00", 9 * DAY, role(mem=mem)))
    work = [pool.submit(best_effort(3 * DAY, role(mem=mem))) for _ in range(2)]
    pool.run_until(pool.now + 3 * DAY)
    runs = [phase.end - phase.start for each in work for phase in pool[each].past[1:] if phase.kind == "run"]
    assert runs
    assert min(runs) >= settled


def test_only_hosts_that_suit_are_cleared():
    pool = responsive([host(4, 4096, ["fast"]), host(4, 4096, ["fast"]), host(8, 8192)])
    plain = pool.submit(best_effort(DAY, role(2, cpu=4)))
    fast = [pool.submit(best_effort(DAY, role(cpu=2))) for _ in range(4)]
    pool.run_until("11:00")
    short = pool.submit(best_effort(600, role(tags=["fast"])))
    pool.run_until("11:05")
    assert pool.state(short) == "Active"
    assert (pool[plain].preemptions, sum(pool[each].preemptions for each in fast)) == (0, 1)


def test_without_migration_a_saved_lease_clears_its_own_hosts():
    pool = busy_since_nine(2, [1], migration=False)
    pool.submit(reservation("09:10", 600, 2))
    pool.run_until("12:00")
    assert (pool.hosts_of(1), pool.state(1)) == ([1], "Active")


def test_victims_run_on_while_the_newcomers_image_is_sent():
    pool = busy_since_nine(4, [2, 2], transfers=True, multicast=True)
    pool.run_until("11:00")
    short = pool.submit(best_effort(600, role(2, image="big"), image_size=4000))
    pool.run_until("11:30")
    assert (pool.times(2, "Suspending"), pool.times(short, "Active")) == (["11:06:19"], ["11:06:40"])


def test_a_queue_that_cannot_move_needs_no_reviews():
    pool = busy_since_nine(2, [1, 1])
    waiting = pool.submit(best_effort(600, 1))
    assert pool.scheduler.next_wake == pool.now + 300
    pool.do(VmEnded(1))
    assert pool.state(waiting) == "Active"
    pool.do(VmEnded(waiting))
    assert pool.scheduler.next_wake == pool.now + DAY
