import pytest

from haizea_rm.drivers.interface import Presence
from haizea_rm.model.messages.events import ImagesFound
from haizea_rm.scheduler.core import Scheduler
from tests.support.disk import full_disk

RUNNING = Presence.RUNNING
A_ROUND = 70  # seconds in which every host is surveyed


def tell_of_end(site, lease, host_id=1, crash=""):
    site.driver.listener.vm_ended((lease, 1), site.engine.hosts[host_id], crash)
    site.wait(1)


def test_a_restart_adopts_what_runs_reports_what_vanished(lab):
    site = lab()
    alive, dead = site.book("now"), site.book("now")
    del site.driver.vms["h2", dead, 1]
    site.restart()
    assert site.states(alive, dead) == ["Active", "Fail"]
    assert "vanished on h2" in site.lease(dead)["reason"]
    assert (site.driver.vms, len(site.driver.times("start", alive))) == ({("h1", alive, 1): RUNNING}, 1)


@pytest.mark.parametrize("occasion", ["reconnection", "time"])
def test_a_dead_vm_is_found_later_too(lab, occasion):
    site = lab()
    lease = site.book("now")
    site.driver.vms["h1", lease, 1] = Presence.REMAINS
    if occasion == "reconnection":
        site.driver.listener.reconnected(site.engine.hosts[1])
    site.wait(1 if occasion == "reconnection" else A_ROUND)
    assert (site.states(lease), site.driver.vms) == (["Fail"], {})


def test_saved_vms_are_not_taken_for_dead_until_they_are_gone(lab):
    site = lab(1)
    work = site.book("best_effort", "4h")
    site.book("09:10")
    site.run_until("09:20")
    assert site.states(work) == ["Suspended-Queued"]
    del site.driver.vms["h1", work, 1]
    site.wait(A_ROUND)
    assert site.states(work) == ["Fail"]


def test_a_slow_survey_judges_nothing_that_changed_meanwhile(lab):
    site = lab(1)
    site.book("now", "2m")
    second = site.book("09:02")
    site.driver.hanging = {"survey"}
    site.run_until("09:03")
    site.driver.held[0].callback(None)
    site.wait(1)
    assert (site.states(second), site.driver.host_times("discard", "h1")) == (["Active"], [])


@pytest.mark.parametrize("stubborn", [False, True])
def test_a_returning_host_is_cleared_before_the_same_vm_starts_there_again(lab, stubborn):
    site = lab(1, health={"give_up_after": "2m"})
    work = site.book("best_effort")
    site.driver.unplugged = {"h1"}
    site.run_until("09:05")
    assert (site.states(work), site.driver.vms) == (["Queued"], {("h1", work, 1): RUNNING})
    site.driver.failing = {("stop", "h1")} if stubborn else set()
    site.driver.unplugged = set()
    site.driver.host_calls.clear()
    site.run_until("09:06")
    calls = [kind for _, kind, _ in site.driver.host_calls if kind in ("stop", "start")]
    if stubborn:
        assert ("start" in calls, "leftover" in site.lease(work)["reason"]) == (False, True)
    else:
        assert (calls, site.states(work)) == (["stop", "start"], ["Active"])


@pytest.mark.parametrize(("crash", "state"), [("", "Done"), ("it panicked", "Fail")])
def test_an_end_is_kept_while_the_store_fails(lab, crash, state):
    site = lab()
    lease = site.book("now")
    with full_disk():
        tell_of_end(site, lease, crash=crash)
        tell_of_end(site, lease, crash=crash)
        assert site.states(lease) == ["Active"]
    site.wait(5)
    assert (site.states(lease), site.engine.problem) == ([state], "")
    assert crash in site.lease(lease)["reason"]


def test_a_vm_that_powers_off_while_its_group_is_being_saved_costs_the_others_nothing(lab):
    site = lab(hosts=[{"name": "h1", "cpu": 2, "memory": 2048}], overheads={"suspend_rate": 100})
    work = site.book("best_effort", "4h", numnodes=2)
    site.book("10:00", numnodes=2)
    site.run_until("09:59:45")
    assert site.states(work) == ["Suspending"]
    site.driver.failing = {("suspend", 2)}
    site.driver.listener.vm_ended((work, 2), site.engine.hosts[1], "")
    site.run_until("11:05")
    assert (site.states(work), site.driver.vms) == (["Active"], {("h1", work, 1): RUNNING})
    assert (len(site.driver.times("start", work)), len(site.driver.times("resume", work))) == (2, 1)


def test_stale_ends_do_no_harm(lab):
    site = lab(overheads={"boot": 30})
    lease = site.book("now")
    tell_of_end(site, lease, crash="in an earlier life")
    site.wait(60)
    tell_of_end(site, lease, host_id=2)
    tell_of_end(site, 99)
    site.wait(A_ROUND)
    assert (site.states(lease), len(site.driver.times("start", lease))) == (["Active"], 1)


def test_a_guest_that_powers_off_before_its_lease_begins_is_not_forgotten(lab):
    site = lab(overheads={"boot": 30})
    site.driver.inner = None  # so it starts at once, and waits
    lease = site.book("09:01")
    site.run_until("09:00:40")
    del site.driver.vms["h1", lease, 1]
    tell_of_end(site, lease)
    site.run_until("09:01:01")
    assert (site.states(lease), site.lease(lease)["reason"]) == (["Done"], "its VMs ended early")


def test_the_scheduler_hears_what_caches_hold(lab, monkeypatch):
    site = lab(1)
    handle, events = Scheduler.handle, []
    monkeypatch.setattr(Scheduler, "handle", lambda *given: events.append(given[1]) or handle(*given))
    site.driver.images = {"a.img": 9}
    site.wait(A_ROUND)
    assert events == [ImagesFound(1, {"a.img": 9})]


def test_a_restart_in_the_middle_of_a_growth_takes_no_vm_for_a_stray(lab):
    site = lab()
    lease = site.book("now")
    site.run_until("09:10")
    site.driver.hanging.add("start")
    site.rpc.update_lease(lease, {"numnodes": 2})
    site.wait(A_ROUND)
    site.driver.hanging.clear()
    site.restart("09:30")
    site.wait(A_ROUND)
    assert site.driver.vms == {("h1", lease, 1): RUNNING, ("h2", lease, 2): RUNNING}
    site.run_until("10:05")
    assert (site.states(lease), site.driver.vms) == (["Done"], {})
    assert [row["node_hours"] for row in site.rpc.get_usage({"by": "total"})] == [1.5]


def test_a_new_vm_whose_host_falls_silent_is_given_up_and_removed_when_it_returns(lab):
    site = lab()
    lease = site.book("now")
    site.run_until("09:10")
    site.driver.unplugged.add("h2")
    site.rpc.update_lease(lease, {"numnodes": 2})
    site.driver.vms["h2", lease, 2] = RUNNING
    site.run_until("09:20")
    assert (site.states(lease), site.lease(lease)["numnodes"]) == (["Active"], 1)
    site.driver.unplugged.clear()
    site.run_until("09:30")
    assert site.driver.vms == {("h1", lease, 1): RUNNING}
