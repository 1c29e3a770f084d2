"""What a host did while the daemon could not hear of it."""

import pytest

from haizea_rm.drivers.interface import DriverError, Presence
from tests.daemon.services.failures.test_interruptions import displaced
from tests.support.drivers import ScriptedDriver
from tests.support.site import at


def test_a_migration_whose_answer_is_lost_costs_no_work(lab):
    site = lab()
    work = displaced(site)
    site.driver.hanging = {"migrate"}
    site.run_until("09:21")
    site.driver.hanging, site.driver.unplugged = set(), {"h1", "h2"}
    site.driver.vms["h2", work, 1] = site.driver.vms.pop(("h1", work, 1))
    site.driver.held.pop().errback(DriverError("no answer"))
    site.run_until("09:30")
    assert site.states(work) == ["Migrating"]
    site.driver.unplugged = set()
    site.run_until("09:40")
    assert (site.states(work), site.driver.vms["h2", work, 1]) == (["Active"], Presence.RUNNING)
    assert len(site.driver.times("start", work)) == 1


def test_a_lease_whose_vms_were_up_in_time_began_on_time_without_the_daemon(lab):
    site = lab(overheads={"boot": 60})
    site.driver.inner = None  # so that the boot takes no time
    lease = site.book("09:10", "1h")
    site.run_until("09:09:30")
    site.restart("09:30")
    site.run_until("10:20")
    assert (site.span(lease), site.lease(lease)["reason"]) == ((at("09:10"), at("10:10")), "")
    assert site.billed() == 3600


@pytest.mark.parametrize("restarts", [1, 2])
@pytest.mark.parametrize("cancelled", [False, True])
def test_a_vm_that_came_up_unheard_is_billed_once_from_then(lab, monkeypatch, restarts, cancelled):
    async def survey(driver, host, expected, plain=ScriptedDriver.survey):
        found = await plain(driver, host, expected)
        return found._replace(ages={spec[:2]: site.engine.now() - came_up for spec in expected})

    site = lab()
    site.driver.hanging = {"start", "stop"}
    lease = site.book("now", "1h")
    site.run_until("09:01")
    site.driver.vms["h1", lease, 1], came_up = Presence.RUNNING, site.engine.now()
    monkeypatch.setattr(ScriptedDriver, "survey", survey)
    if cancelled:
        site.rpc.cancel_lease(lease)
    for time in ("09:20", "09:31")[-restarts:]:
        site.driver.hanging = {"start", "stop"} if time == "09:20" else set()
        site.restart(time)
        site.wait(1)
    site.run_until("10:01")
    assert site.billed() == 60 * (30 if cancelled else 60)


def test_vms_that_came_up_too_late_are_waited_for_on_a_silent_host(lab):
    site = lab()
    site.driver.hanging = {"start"}
    lease = site.book("09:01", "1m")
    site.run_until("09:03")
    site.driver.unplugged = {"h1"}
    site.driver.held.pop().callback(None)
    site.run_until("09:10")
    assert (site.states(lease), len(site.engine.scheduler.leases[lease].vms)) == (["Fail"], 1)
    site.driver.unplugged = set()
    site.run_until("09:12")
    assert (site.driver.vms, lease in site.engine.scheduler.leases) == ({}, False)
    assert site.billed() == int(site.driver.times("stop", lease)[-1]) - (9 * 60 + 3) * 60


def test_work_that_is_restored_faster_than_planned_is_counted_from_then(lab):
    site = lab(hosts=1, overheads={"resume_rate": 2})
    site.driver.inner = None  # so that saving and restoring take no time
    work = site.book("best_effort", "1h")
    site.book("09:10", "10m")
    site.run_until("09:20:01")
    assert site.states(work) == ["Active"]
    site.run_until("10:11")
    assert (site.states(work), site.billed()) == (["Done"], 3600 + 600)


@pytest.mark.parametrize("step", [-3600, 3600])
def test_a_step_of_the_clock_is_not_billed_to_vms_that_ran_on_unseen(lab, step):
    site = lab()
    site.book("now", "10m", numnodes=2)
    site.run_until("09:05")
    site.driver.unplugged = {"h1"}
    site.run_until("09:12")
    site.clock_error = step
    site.run_until("09:30")
    site.driver.unplugged = set()
    site.run_until("09:32")
    [stopped] = site.driver.times("stop", 1)[-1:]
    assert site.billed() == pytest.approx(600 + stopped - 9 * 3600, abs=1)


def test_a_reservation_that_is_starting_when_the_clock_goes_back_is_billed_what_it_runs(lab):
    site = lab()
    site.driver.hanging = {"start"}
    lease = site.book("09:01", "1h")
    site.run_until("09:02")
    site.clock_error = -3600
    site.run_until("09:20")
    site.driver.held.pop().callback(None)
    site.run_until("09:30")
    assert (site.states(lease), site.billed()) == (["Active"], 600)


@pytest.mark.parametrize("silence", range(20, 24))
def test_a_vm_that_ran_on_unseen_is_billed_until_its_stop_gets_through(lab, silence):
    site = lab()
    site.book("now", "10m")
    site.run_until("09:09:59")
    site.driver.unplugged = {"h1"}
    site.wait(silence)
    site.driver.unplugged = set()
    site.run_until("09:12")
    assert site.billed() == int(site.driver.times("stop", 1)[-1]) - 9 * 3600


def test_a_vms_age_cuts_nothing_from_a_run_that_a_step_back_fell_into(lab, monkeypatch):
    async def survey(driver, host, expected, plain=ScriptedDriver.survey):
        found = await plain(driver, host, expected)
        return found._replace(ages=dict.fromkeys(found.vms, 1800))

    site = lab()
    site.book("now", "10m")
    site.run_until("09:05")
    site.driver.unplugged = {"h1"}
    site.run_until("09:12")
    site.clock_error = -3600
    site.run_until("09:30")
    monkeypatch.setattr(ScriptedDriver, "survey", survey)
    site.driver.unplugged = set()
    site.run_until("09:32")
    assert site.billed() == pytest.approx(site.driver.times("stop", 1)[-1] - 9 * 3600, abs=1)
