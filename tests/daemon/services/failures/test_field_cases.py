"""Faults that users of similar systems met."""

import pytest

from haizea_rm.drivers.interface import Presence
from tests.support.faults import fault
from tests.support.site import seconds


def hosts_of(site, lease):
    return sorted(vm["host"] for vm in site.lease(lease)["vms"])


def test_case_b_a_cancel_during_the_start_frees_the_hosts_once_the_late_vms_are_gone(lab):
    site = lab()
    site.driver.hanging = {"start"}
    lease = site.book("10:00", numnodes=2)
    for time in ("10:00:10", "10:00:11"):
        site.run_until(time)
        assert site.rpc.cancel_lease(lease) == 0
    waiting = [site.book("best_effort") for _ in range(3)]
    site.run_until("10:00:30")
    assert site.states(lease, *waiting) == ["Cancelled", "Queued", "Queued", "Queued"]
    site.driver.hanging = set()
    for call in site.driver.held:
        call.callback(None)
    site.wait(1)
    assert site.states(lease, *waiting) == ["Cancelled", "Active", "Active", "Queued"]
    assert sorted(lease_id for _, lease_id, _ in site.driver.vms) == waiting[:2]


def test_case_c_a_vm_that_will_not_die_makes_the_next_one_late(lab):
    site = lab(1)
    first, second = site.book("10:00"), site.book("11:00")
    site.driver.failing = {("stop", "h1")}
    site.run_until("11:03")
    assert "no luck" in site.lease(first)["reason"]
    assert site.driver.times("start", second) == []
    site.driver.failing = set()
    site.wait(5)
    assert list(site.driver.vms) == [("h1", second, 1)]
    assert (site.states(second), "late" in site.lease(second)["reason"]) == (["Active"], True)


def test_case_c_a_vm_that_will_not_die_sends_the_next_one_to_a_spare_host(lab):
    site = lab(2)
    first, second = site.book("10:00"), site.book("11:00")
    assert hosts_of(site, first) == hosts_of(site, second) == ["h1"]
    site.driver.failing = {("stop", "h1")}
    site.run_until("11:00:03")
    assert (site.states(second), hosts_of(site, second)) == (["Active"], ["h2"])


def test_case_d_hosts_that_are_silent_after_a_restart_cost_no_promise(lab):
    site = lab()
    promise = site.book("12:00", numnodes=2)
    site.run_until("11:00")
    site.driver.unplugged = {"h1", "h2"}
    site.restart("11:05")
    while site.clock.seconds() < seconds("11:15"):
        if site.clock.seconds() >= seconds("11:10"):
            site.driver.unplugged = set()
        with fault(409):
            site.book("12:00", "30m")
        site.wait(2)
    site.run_until("12:01")
    assert (site.states(promise), site.lease(promise)["reason"]) == (["Active"], "")
    assert site.driver.times("start", promise) == pytest.approx([seconds("12:00")] * 2)


@pytest.mark.parametrize("time", ["11:58:59", "11:59:01", "11:59:57"])
def test_case_e_a_reservation_leaves_a_host_that_fails_just_before_it(lab, time):
    site = lab(3)
    promise = site.book("12:00", "2h", numnodes=2)
    assert hosts_of(site, promise) == ["h1", "h2"]
    site.run_until(time)
    site.driver.unplugged = {"h2"}
    site.run_until("12:05")
    assert (site.states(promise), hosts_of(site, promise)) == (["Active"], ["h1", "h3"])
    assert site.driver.times("start", promise) == [seconds("12:00")] * 2
    with fault(409):
        site.book("now")


def test_case_e_a_reservation_with_nowhere_to_go_says_so_and_heals(lab):
    site = lab()
    promise = site.book("12:00", "2h", numnodes=2)
    site.run_until("11:59")
    site.driver.unplugged = {"h2"}
    site.run_until("12:05")
    assert "h2 is down (health check failed: no luck)" in site.lease(promise)["reason"]
    assert site.driver.vms == {}
    site.driver.unplugged = set()
    site.run_until("12:06")
    assert site.states(promise) == ["Active"]


def test_case_f_a_restore_that_fails_is_never_shown_as_running_and_blocks_nobody(lab):
    site = lab(1)
    work = site.book("best_effort", "4h")
    site.book("11:00")
    site.run_until("11:30")
    waiting = site.book("best_effort")
    site.driver.failing = {("resume", 1)}
    site.run_until("12:00:02")
    assert site.states(work, waiting) == ["Resuming", "Queued"]
    site.run_until("12:01")
    assert site.states(work, waiting) == ["Fail", "Active"]
    assert "did not resume: no luck" in site.lease(work)["reason"]
    assert len(site.driver.times("resume", work)) == 3
    assert site.driver.vms == {("h1", waiting, 1): Presence.RUNNING}


def test_case_g_saved_work_that_is_cancelled_does_not_come_back(lab):
    site = lab(1)
    work = site.book("best_effort", "4h")
    site.book("10:00")
    site.run_until("10:30")
    site.rpc.cancel_lease(work)
    site.restart()
    site.run_until("12:00")
    assert (site.states(work), site.driver.vms, site.driver.times("resume", work)) == (["Cancelled"], {}, [])


def test_case_h_a_group_that_lacks_a_role_holds_nothing(lab):
    size = {"cpu": 1, "memory": 1024}
    site = lab([{"name": "h[1-2]", "tags": ["plain"], **size}, {"name": "s", "tags": ["special"], **size}])
    site.book("now", "3h", tags=["special"])
    site.run_until("09:50")
    roles = [{"name": "crew", "count": 2, "tags": ["plain"]}, {"name": "star", "tags": ["special"]}]
    group = site.book("best_effort", roles=roles)
    site.run_until("10:00")
    site.rpc.set_host_state("s", "down", "broken")
    site.run_until("10:01")
    small = site.book("best_effort", "20m", tags=["plain"])
    assert site.states(group, small) == ["Queued", "Active"]
    assert "star" in site.lease(group)["reason"]
    site.run_until("11:00")
    site.rpc.set_host_state("s", "up", "")
    site.wait(1)
    assert site.driver.times("start", group) == [seconds("11:00")] * 3


def test_half_a_group_is_stopped_and_the_whole_tried_elsewhere(lab):
    site = lab(3)
    site.driver.failing = {("start", "h2")}
    lease = site.book("now", numnodes=2)
    site.wait(5)
    assert site.states(lease) == ["Active"]
    assert sorted(name for name, _, _ in site.driver.vms) == ["h1", "h3"]
