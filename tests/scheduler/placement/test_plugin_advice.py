"""What plugins said, as data on the request."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from haizea_rm.model.advice import Advice, Filtered, best_first, ranking
from haizea_rm.model.errors import ConflictError
from haizea_rm.model.hosts import host_ids, host_set
from haizea_rm.model.messages.events import ActionFailed, Move
from haizea_rm.model.settings.scheduling import QueueOrder
from tests.support.examples import examples
from tests.support.pool import HOUR, Pool, best_effort, host, immediate, reservation


def only(*hosts, most=0):
    return Advice((Filtered("near", host_set(hosts), most),))


@examples(50)
@given(st.dictionaries(st.integers(1, 40), st.integers(-5, 20)))
def test_a_ranking_gives_hosts_by_cost_and_those_without_one_last(costs):
    groups = [host_ids(tied) for tied in best_first(ranking(costs), host_set(range(1, 42)))]
    assert groups == [
        [each for each in range(1, 42) if costs.get(each) == cost]
        for cost in [*sorted(set(costs.values())), None]
    ]


def test_a_refusal_names_the_filter():
    with pytest.raises(ConflictError, match=r"4 hosts: 3 ruled out by the filter near, 1 with room"):
        Pool(4).submit(immediate(vms=2, advice=only(2)))


def test_a_filter_holds_through_healing_a_restart_and_new_hosts():
    pool = Pool(3)
    booked = pool.submit(reservation("12:00", advice=only(2, 3)))
    pool.restart()
    pool.set_host(2, "down")
    assert pool.hosts_of(booked) == [3]
    pool.hosts.append(host()._replace(id=4, name="h4"))
    pool.set_host(3, "down")
    assert pool[booked].at_risk
    assert "2 ruled out by the filter near" in pool.reason(booked)


def test_the_lowest_cost_wins_and_then_the_next():
    pool, advice = Pool([host(2, 2048)] * 4), Advice(ranking=ranking({1: 9, 2: 3, 3: 1, 4: 5}))
    assert sorted(pool.hosts_of(pool.submit(immediate(vms=3, advice=advice)))) == [2, 3, 3]
    assert sorted(pool.hosts_of(pool.submit(best_effort(vms=2, advice=advice)))) == [2, 4]


@pytest.mark.parametrize(("vms", "hosts"), [(2, [2, 3]), (3, [1, 2, 3]), (6, [1, 1, 2, 2, 3, 3])])
def test_spreading_puts_as_few_on_a_host_as_it_can(vms, hosts):
    pool, advice = Pool([host(4, 4096)] * 3), Advice(ranking=ranking({1: 2, 2: 1, 3: 0}), spread=True)
    assert sorted(pool.hosts_of(pool.submit(immediate(vms=vms, advice=advice)))) == hosts


def test_a_cap_counts_the_vms_of_every_lease_at_every_time():
    pool, capped = Pool([host(8, 8192)] * 2), only(1, 2, most=3)
    assert sorted(pool.hosts_of(pool.submit(reservation("10:00", vms=4, advice=capped)))) == [1, 1, 1, 2]
    with pytest.raises(ConflictError, match=r"room for 2 .*the filter near allows 3 VMs on a host"):
        pool.submit(reservation("10:30", vms=3, advice=capped))
    assert pool.check(reservation("11:00", vms=6, advice=capped)).fits


@pytest.mark.parametrize(("vms", "preempted"), [(1, [1, 0, 0]), (3, [1, 0, 1]), (4, [1, 1, 1])])
def test_the_highest_rank_is_preempted_first(vms, preempted):
    pool = Pool(4)
    for width, rank in (2, 5), (1, 0), (1, 1):
        pool.submit(best_effort(9 * HOUR, width, advice=Advice(preempt_rank=rank)))
    pool.submit(reservation("10:00", vms=vms))
    pool.run_until("10:30")
    assert [pool[each].preemptions for each in (1, 2, 3)] == preempted


def test_the_responsive_order_follows_the_rank_too():
    pool = Pool(2, queue_order=QueueOrder.RESPONSIVE)
    for rank in 1, 0:
        pool.submit(best_effort(9 * HOUR, advice=Advice(preempt_rank=rank)))
    pool.run_until("11:00")
    pool.submit(best_effort(600))
    assert [pool.state(1), pool.state(2)] == ["Suspending", "Active"]


def test_a_moving_vm_holds_both_hosts_until_it_has_arrived():
    pool = Pool(2)
    running = pool.submit(immediate())
    pool.do(Move(running, 1, (1, 2)))
    waiting = pool.submit(best_effort())
    pool.run_until("11:00")
    assert pool.times(waiting, "Active") == ["09:01:43"]
    assert [vm.host for vm in pool[running].past[0].vms] == [2]
    assert pool.times(running, "Done") == ["10:00:00"]


def test_a_move_pushes_a_promise_aside_only_if_it_has_somewhere_to_go():
    pool = Pool(3)
    running = pool.submit(immediate())
    pool.submit(reservation("09:30", advice=only(2)))
    free_to_move = pool.submit(reservation("09:30"))
    with pytest.raises(ConflictError, match="none of those hosts"):
        pool.do(Move(running, 1, (2, 3)))
    pool.cancel(2)
    pool.do(Move(running, 1, (3,)))
    assert (pool.hosts_of(running), pool.hosts_of(free_to_move)) == ([3], [2])


def test_a_vm_moves_only_where_its_filters_allow_and_if_there_is_time():
    pool = Pool(2)
    running = pool.submit(immediate(advice=only(1)))
    with pytest.raises(ConflictError, match="none of those hosts"):
        pool.do(Move(running, 1, (2,)))
    pool.run_until("09:59")
    with pytest.raises(ConflictError, match="stops before"):
        pool.do(Move(running, 1, (2,)))


@pytest.mark.parametrize(
    "mishap",
    [
        lambda pool: pool.do(ActionFailed(pool.pending.pop()[1], "no route")),
        lambda pool: pool.set_host(2, "down"),
    ],
)
def test_a_vm_that_fails_to_move_runs_on_where_it_was(mishap):
    pool = Pool(2)
    running = pool.submit(immediate())
    pool.do(Move(running, 1, (2,)))
    mishap(pool)
    pool.run_until("09:30")
    assert (pool.state(running), pool.hosts_of(running)) == ("Active", [1])


def test_a_promise_leaves_time_for_a_move_to_end_before_the_save():
    pool = Pool(2)
    pool.do(Move(pool.submit(best_effort()), 1, (2,)))
    assert pool.check(reservation("09:01", vms=2)).alternatives[0][0] == pool.now + 103 + 21
