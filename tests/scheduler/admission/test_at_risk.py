"""What a promise that is short of hosts keeps, and what its owner is told."""

import pytest

from haizea_rm.model.advice import Filtered
from haizea_rm.model.hosts import HostState
from haizea_rm.model.messages.events import HostsChanged, Refilter, Replan, RoomFound
from haizea_rm.model.placement import vms_of
from haizea_rm.model.settings.scheduling import Overheads
from tests.support.pool import HOUR, Pool, best_effort, by_deadline, host, immediate, reservation, role, size


def change_hosts(pool, *host_ids, **changes):
    pool.hosts = [each._replace(**changes) if each.id in host_ids else each for each in pool.hosts]
    pool.do(HostsChanged(tuple(pool.hosts)))


def restart_with(pool, **overheads):
    pool.overheads = Overheads(**overheads)
    pool.restart()
    pool.do(Replan())


@pytest.mark.parametrize(
    ("changes", "story"),
    [
        ({"state": HostState.DOWN, "reason": "new fans"}, "host h1 is down (new fans)"),
        ({"state": HostState.DRAINING}, "host h1 is draining"),
        ({"tags": frozenset()}, "host h1 is without the tag fast"),
        ({"capacity": size(2, 512, disk=200)}, "host h1 is short of memory"),
        ({"capacity": size(2, 1024, disk=200)}, "host h1 is too small for its VMs there"),
        ({"lends": True}, "host h1 is lent to preemptible work only"),
    ],
)
def test_the_reason_says_what_has_changed_about_its_host(changes, story):
    pool = Pool([host(2, 2048, ["fast"], disk=200), host(disk=0)])
    booking = pool.submit(reservation("10:00", vms=role(2, tags=["fast"], disk=100)))
    change_hosts(pool, 1, **changes)
    assert pool.reason(booking).startswith(f"at risk: {story}, and even if every host")


@pytest.mark.parametrize(
    ("event", "story"),
    [
        (RoomFound(1, disk=99), "host h1 is short of disk"),
        (RoomFound(1, strays=size()), "host h1 is taken by VMs that are set aside"),
        (Refilter({1: (Filtered("near", 0),)}), "host h1 is ruled out by the filter near"),
    ],
)
def test_the_reason_says_what_has_been_found_about_its_host(event, story):
    pool = Pool([host(disk=200)])
    booking = pool.submit(reservation("10:00", vms=role(disk=100)))
    pool.do(event)
    assert pool.reason(booking).startswith(f"at risk: {story}, and ")


def test_the_reason_names_three_hosts_and_counts_the_rest():
    pool = Pool(10)
    booking, _ = (pool.submit(reservation("10:00", vms=5)) for _ in range(2))
    change_hosts(pool, *pool.hosts_of(booking), state=HostState.DOWN)
    assert pool.reason(booking) == (
        "at risk: host h1 is down, host h2 is down, host h3 is down and 2 other hosts too, "
        "and no other hosts were free"
    )


def test_a_promise_that_a_longer_boot_only_delays_keeps_its_host():
    pool = Pool(1)
    bookings = [pool.submit(reservation(start)) for start in ("10:00", "11:00", "12:00")]
    restart_with(pool, boot=60, shutdown=30)
    assert pool.reason(bookings[1]) == (
        "at risk: there is too little time to clear its hosts and boot its VMs, and no other hosts were free"
    )
    assert pool[bookings[0]].slot.end - pool[bookings[0]].slot.begin == 60 + HOUR + 30
    pool.run_until("14:00")
    assert [pool.times(each, "Active") for each in bookings] == [["10:00:00"], ["11:01:30"], ["12:01:30"]]


def test_each_role_claims_free_hosts_and_leaves_the_other_roles_theirs():
    pool = Pool(4)
    group = pool.submit(reservation("10:00", vms=[role(2, "web"), role(1, "db")]))
    places = {
        name: [vm.host for vm in vms_of(pool[group].slot.placement) if vm.role == name] for name in (0, 1)
    }
    assert places == {0: [1, 2], 1: [3]}
    change_hosts(pool, 1, 2, state=HostState.DOWN)
    assert [(vm.role, vm.host) for vm in vms_of(pool[group].slot.placement)] == [(0, 1), (0, 4), (1, 3)]
    assert not pool.check(reservation("10:00")).fits


def test_a_claim_lets_go_of_a_host_that_is_down_before_one_that_is_up():
    pool = Pool(4)
    booking = pool.submit(reservation("10:00", vms=2))
    pool.set_host(4, "down")
    pool.hosts[1] = pool.hosts[1]._replace(capacity=size(1, 512))
    change_hosts(pool, 1, state=HostState.DOWN)
    assert pool.hosts_of(booking) == [2, 3]


@pytest.mark.parametrize(("down", "up"), [([1, 3], [2, 4]), ([2, 4], [1, 3])])
def test_of_two_promises_at_risk_the_first_booked_gets_the_hosts_and_the_other_its_old_ones(down, up):
    pool = Pool(4)
    first, second = (pool.submit(reservation("10:00", vms=2)) for _ in range(2))
    change_hosts(pool, *down, state=HostState.DOWN)
    assert (pool.hosts_of(first), pool[first].at_risk) == (up, False)
    assert (pool.hosts_of(second), pool[second].at_risk) == (down, True)


def test_a_deadline_lease_that_loses_its_host_takes_a_later_time_on_another():
    pool = Pool(2)
    flexible = pool.submit(by_deadline("10:00", "14:00"))
    pool.submit(reservation("10:00", 2 * HOUR))
    pool.set_host(1, "down")
    assert (pool.planned_start(flexible), pool[flexible].at_risk) == ("12:00:00", False)


def test_a_promise_that_loses_one_host_keeps_the_other():
    pool = Pool(4)
    gone, booking = (pool.submit(reservation("10:00", vms=2)) for _ in range(2))
    pool.cancel(gone)
    pool.set_host(4, "down")
    assert pool.hosts_of(booking) == [1, 3]


def test_a_promise_has_work_suspended_rather_than_wait_for_vms_that_do_not_leave():
    pool = Pool(2)
    stuck, _ = pool.submit(immediate(1800)), pool.submit(best_effort(8 * HOUR))
    booking = pool.submit(reservation("10:00"))
    pool.delays[stuck, "stop"] = None
    pool.run_until("10:01")
    assert (pool.times(booking, "Active"), pool.hosts_of(booking)) == (["10:00:23"], [2])


def test_each_host_gets_its_own_reason():
    pool = Pool([host(2, 2048, disk=200)] * 2)
    booking = pool.submit(reservation("10:00", vms=role(4, disk=100)))
    pool.do(RoomFound(2, disk=150))
    change_hosts(pool, 1, capacity=size(2, 1024, disk=200))
    assert "host h1 is too small for its VMs there, host h2 is short of disk" in pool.reason(booking)
