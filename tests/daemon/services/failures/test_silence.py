"""A host that does not answer is not a dead one."""

import pytest
from twisted.internet.task import deferLater

from haizea_rm.drivers.interface import Presence
from tests.support.drivers import ScriptedDriver
from tests.support.site import at, seconds

RUNNING = Presence.RUNNING


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("start", ["now", "best_effort"])
def test_running_work_stays_active_and_is_adopted(lab, start, restart):
    site = lab()
    lease, later = site.book(start), site.book("12:00")
    site.run_until("09:01:55")
    site.driver.unplugged = {"h1"}
    site.run_until("09:20")
    if restart:
        site.restart()
    assert (site.states(lease), site.lease(later)["vms"][0]["host"]) == (["Active"], "h2")
    assert site.lease(lease)["reason"].startswith("host h1 has not answered since 2027-03-01 09:02")
    assert [host["answers"] for host in site.rpc.get_hosts()] == [False, True]
    site.driver.unplugged = set()
    site.run_until("09:21")
    assert (site.lease(lease)["reason"], site.driver.vms) == ("", {("h1", lease, 1): RUNNING})
    site.run_until("10:01")
    assert (site.states(lease), site.billed(), site.driver.times("start", lease)) == (
        ["Done"],
        3600,
        [seconds("09:00")],
    )


def test_a_cut_at_the_daemon_harms_nothing_on_the_whole_site(lab):
    site = lab(3)
    leases = [site.book(start) for start in ("now", "best_effort", "best_effort")]
    before = dict(site.driver.vms)
    site.driver.unplugged = {"h1", "h2", "h3"}
    site.wait(1800)
    site.driver.unplugged = set()
    site.wait(60)
    assert (site.states(*leases), site.driver.vms) == (["Active"] * 3, before)


def test_three_silent_seconds_before_a_reservation_harm_no_neighbour(lab):
    site = lab([{"name": "h1", "cpu": 2, "memory": 2048}])
    work, promise = site.book("best_effort"), site.book("09:10")
    site.run_until("09:09:57")
    site.driver.unplugged = {"h1"}
    site.wait(3)
    site.driver.unplugged = set()
    site.wait(3)
    assert (site.states(work, promise), len(site.driver.times("start", work))) == (["Active"] * 2, 1)


def test_a_silent_hosts_vm_keeps_its_capacity_and_starts_nowhere_else(lab):
    site = lab()
    work = site.book("best_effort", "10m")
    site.driver.unplugged = {"h1"}
    site.run_until("11:00")
    assert (site.states(work), len(site.driver.times("start", work))) == (["Active"], 1)


@pytest.mark.parametrize("survives", [True, False])
@pytest.mark.parametrize("silent_from", ["09:05", "09:09:50"])
def test_batch_work_is_done_only_if_it_was_seen_to_run_to_its_end(lab, survives, silent_from):
    site = lab(1)
    work = site.book("best_effort", "10m")
    site.run_until(silent_from)
    site.driver.unplugged = {"h1"}
    site.run_until("09:30")
    assert site.states(work) == ["Active"]
    if not survives:
        site.driver.vms.clear()
    site.driver.unplugged = set()
    site.run_until("09:31")
    assert (site.states(work), len(site.driver.times("start", work))) == (
        (["Done"], 1) if survives else (["Active"], 2)
    )


def test_batch_work_is_not_done_because_its_time_passed_while_the_daemon_was_stopped(lab):
    site = lab(1)
    work = site.book("best_effort", "10m")
    site.driver.vms.clear()
    site.restart("09:30")
    site.wait(1)
    assert (site.states(work), site.driver.times("start", work)[1:]) == (["Active"], [seconds("09:30")])


def test_a_reservation_ends_on_time_and_its_vm_goes_when_the_host_returns(lab):
    site = lab(1)
    lease, waiting = site.book("now", "10m"), site.book("best_effort")
    site.driver.unplugged = {"h1"}
    site.run_until("09:20")
    assert site.states(lease, waiting) == ["Done", "Queued"]
    site.driver.unplugged = set()
    site.run_until("09:21")
    assert list(site.driver.vms) == [("h1", waiting, 1)]


def test_a_suspension_waits_out_a_silence(lab):
    site = lab(1)
    work, promise = site.book("best_effort", "4h"), site.book("09:10")
    site.run_until("09:09:30")
    site.driver.unplugged = {"h1"}
    site.run_until("09:15")
    site.driver.unplugged = set()
    site.run_until("09:17")
    assert site.states(work, promise) == ["Suspended-Queued", "Active"]
    site.run_until("10:15")
    assert (site.states(work), len(site.driver.times("start", work))) == (["Active"], 1)


def test_vms_are_lost_when_the_host_answers_without_them(lab):
    site = lab()
    promise = site.book("now")
    site.driver.unplugged = {"h1"}
    site.wait(600)
    site.driver.vms.clear()
    site.driver.unplugged = set()
    site.wait(60)
    assert (site.states(promise), "vanished" in site.lease(promise)["reason"]) == (["Fail"], True)
    assert site.billed() <= 30  # it is not known to have run after the last check that passed


def test_vms_are_lost_once_the_host_is_given_up(lab):
    site = lab(health={"give_up_after": "10m"})
    work = site.book("best_effort")
    site.wait(29)
    site.driver.unplugged = {"h1"}
    site.run_until("09:10:29")
    assert site.lease(work)["vms"][0]["host"] == "h1"
    site.wait(3)
    assert (site.states(work), site.lease(work)["vms"][0]["host"]) == (["Active"], "h2")


def test_an_operator_who_marks_a_host_down_learns_whose_vms_are_lost(lab):
    site = lab([{"name": "h1", "cpu": 3, "memory": 4096}, {"name": "h2", "cpu": 2, "memory": 2048}])
    group, small = site.book("now", numnodes=4), site.book("now")
    coming = site.book("12:00", numnodes=5)
    on_h1 = [each for each in (group, small) if "h1" in {vm["host"] for vm in site.lease(each)["vms"]}]
    assert site.rpc.set_host_state("h1", "down", "") == {"moved": [], "at_risk": [coming], "lost": on_h1}


def test_one_silent_host_keeps_no_other_from_its_next_lease(lab):
    site = lab()
    site.book("now", "10m", numnodes=2)
    following = site.book("09:10:05")
    site.run_until("09:05")
    site.driver.unplugged = {"h1"}
    site.run_until("09:10:06")
    assert site.span(following)[0] == at("09:10:05")
    assert site.states(following) == ["Active"]


def test_batch_work_whose_vm_went_unnoticed_is_not_done(lab):
    site = lab(1)
    work = site.book("best_effort", "30s")
    site.wait(10)
    site.driver.vms.clear()
    site.wait(21)
    assert (site.states(work), "vanished" in site.lease(work)["reason"]) == (["Fail"], True)


def test_a_start_does_not_wait_until_each_other_vm_has_been_asked_about(lab, monkeypatch):
    site = lab([{"name": "h1", "cpu": 16, "memory": 16384}])
    site.book("best_effort", numnodes=15)
    promise, survey = site.book("09:10"), ScriptedDriver.survey

    async def slow_to_ask(driver, host, expected):
        await deferLater(site.clock, len(expected))
        return await survey(driver, host, expected)

    monkeypatch.setattr(ScriptedDriver, "survey", slow_to_ask)
    site.restart("09:09:58")
    site.wait(2)
    assert site.driver.times("start", promise) == [seconds("09:10")]
