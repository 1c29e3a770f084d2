from random import Random

import pytest

from haizea_rm.model.messages.events import VmEnded
from haizea_rm.model.settings.scheduling import CONSERVATIVE, Suspension
from tests.support.pool import HOUR, Pool, best_effort, immediate, reservation


@pytest.mark.parametrize(
    ("planned_slots", "starts"),
    [
        (0, ["10:00:00", "11:00:00", "12:00:00", "12:00:00"]),
        (1, ["10:00:00", "12:00:00", "09:00:00", "11:00:00"]),
        (2, ["10:00:00", "11:00:00", "12:00:00", "09:00:00"]),
        (CONSERVATIVE, ["10:00:00", "11:00:00", "12:00:00", "09:00:00"]),
    ],
)
def test_backfilling_delays_no_lease_that_has_a_planned_slot(planned_slots, starts):
    pool = Pool(4, planned_slots=planned_slots, suspension=Suspension.NONE)
    pool.submit(best_effort(HOUR, 3))
    work = [pool.submit(best_effort(hours * HOUR, vms)) for hours, vms in [(1, 3), (1, 4), (3, 1), (1, 1)]]
    pool.run_until("20:00")
    assert [pool.times(each, "Active")[0] for each in work] == starts


@pytest.mark.parametrize("ending", [lambda pool: pool.cancel(1), lambda pool: pool.do(VmEnded(1))])
def test_waiting_work_moves_up_at_once(ending):
    pool = Pool(1)
    pool.submit(immediate())
    waiting = pool.submit(best_effort())
    assert pool.planned_start(waiting) == "10:00:00"
    pool.run_until("09:20")
    ending(pool)
    assert pool.times(waiting, "Active") == ["09:20:00"]


@pytest.mark.parametrize(("gap", "starts"), [(63, "09:00:00"), (62, "10:01:02")])
def test_a_short_gap_is_used_only_if_the_run_is_worth_its_overheads(gap, starts):
    pool = Pool(1)
    pool.submit(reservation(pool.now + gap))
    batch = pool.submit(best_effort())
    pool.run_until("12:00")
    assert pool.times(batch, "Active")[0] == starts


def test_suspendable_work_fills_the_gap_before_a_planned_slot():
    pool = Pool(2)
    pool.submit(immediate())
    wide, long = pool.submit(best_effort(HOUR, 2)), pool.submit(best_effort(5 * HOUR))
    pool.run_until("12:00")
    assert pool.times(wide, "Active") == ["10:00:00"]
    assert pool.times(long, "Active") == ["09:00:00", "11:00:21"]


def test_work_starts_where_promises_can_be_moved_out_of_its_way():
    pool = Pool(2, suspension=Suspension.NONE)
    pool.submit(reservation("10:00", 2 * HOUR))
    pool.submit(reservation("11:00", 2 * HOUR))
    pool.cancel(1)
    pool.submit(reservation("09:30", HOUR))
    assert pool.state(pool.submit(best_effort(8 * HOUR))) == "Active"


def test_more_leases_start_at_one_instant_than_one_pass_takes():
    pool = Pool(70)
    pool.submit(immediate(HOUR, 70))
    work = [pool.submit(best_effort()) for _ in range(70)]
    pool.run_until("10:00")
    assert {pool.state(each) for each in work} == {"Active"}


def test_a_waiting_lease_says_what_it_waits_for():
    pool = Pool(3, planned_slots=0)
    pool.submit(immediate(HOUR, 2))
    wide, small = pool.submit(best_effort(HOUR, 2)), pool.submit(best_effort())
    assert pool.reason(wide) == (
        "waiting for hosts: it needs 2 VMs (1 core, 1024 MB) and there is room for 1 "
        "(3 hosts: 2 busy, 1 with room)"
    )
    assert pool.reason(small) == "waiting behind lease 2 in the queue"


def test_a_lease_that_needs_an_unbroken_gap_names_what_ends_this_one():
    pool = Pool(1)
    pool.submit(reservation("09:30"))
    assert pool.reason(pool.submit(best_effort(preemptible=False))) == (
        "waiting for a longer gap: the free hosts are needed by lease 1 at 09:30:00; "
        "planned to start at 10:30:00"
    )


def test_only_best_effort_work_runs_longer_in_a_vm():
    pool = Pool(1, runtime=5)
    batch = pool.submit(best_effort(2000))
    booked = pool.submit(reservation("09:20", 600))
    pool.update(batch, duration=4000)
    pool.run_until("12:00")
    assert [(pool.state(each), pool[each].worked) for each in (batch, booked)] == [
        ("Done", 4200),
        ("Done", 600),
    ]


@pytest.mark.parametrize("planned_slots", [0, 1, 3, CONSERVATIVE])
@pytest.mark.parametrize("suspension", [Suspension.NONE, Suspension.ALL])
def test_a_pass_that_looks_only_at_newcomers_starts_what_a_whole_one_would(planned_slots, suspension):
    def history(always_whole):
        dice, pool = Random(planned_slots), Pool(6, planned_slots=planned_slots, suspension=suspension)
        for _ in range(60):
            queue = pool.scheduler.queue()
            pool.scheduler._state._needs_full_pass |= always_whole
            if queue and dice.random() < 0.3:
                pool.cancel(dice.choice(queue).id)
            else:
                pool.submit(best_effort(dice.choice([300, 900, HOUR]), dice.randint(1, 6)))
            pool.run_until(pool.now + dice.choice([0, 60, 400]))
        return pool.history

    assert history(always_whole=False) == history(always_whole=True)
