import pytest

from haizea_rm.model.messages.events import HostsChanged
from haizea_rm.scheduler.core import Scheduler
from tests.support.disk import full_disk
from tests.support.faults import fault
from tests.support.site import at, seconds


def states(site):
    return [host["state"] for host in site.rpc.get_hosts()]


def test_checks_are_spread_and_a_hung_host_delays_no_other(lab):
    site = lab(3)
    site.driver.hanging = {("probe", "h2")}
    site.wait(65)
    times = [site.driver.host_times("probe", name) for name in ("h1", "h2", "h3")]
    assert [[time - seconds("09:00") for time in each] for each in times] == [[0, 30, 60], [10], [20, 50]]


def test_only_failures_in_a_row_put_a_host_down_and_it_returns_after_a_restart(lab):
    site = lab()
    for unplugged, wait in (({"h1"}, 61), (set(), 30), ({"h1"}, 60)):
        site.driver.unplugged = unplugged
        site.wait(wait)
        assert states(site) == ["up", "up"]
    site.wait(30)
    site.restart()
    assert (states(site), site.engine.hosts[1].status_reason) == (
        ["down", "up"],
        "health check failed: no luck",
    )
    site.driver.unplugged = set()
    site.wait(15)
    assert (states(site), site.engine.hosts[1].status_reason) == (["up", "up"], "")


@pytest.mark.parametrize("state", ["draining", "down"])
def test_an_operators_word_stands(lab, state):
    site = lab()
    site.driver.unplugged = {"h1"}
    site.wait(200)
    site.rpc.set_host_state("h1", state, "new disk")
    for unplugged in (set(), {"h1"}):
        site.restart()
        site.driver.unplugged = unplugged
        site.wait(200)
        assert (states(site), site.engine.hosts[1].status_reason) == ([state, "up"], "new disk")


def test_a_draining_host_that_falls_silent_keeps_its_work_and_goes_on_draining(lab):
    site = lab()
    lease = site.book("best_effort")
    site.rpc.set_host_state("h1", "draining", "new disk")
    site.driver.unplugged = {"h1"}
    site.wait(100)
    assert (site.states(lease), site.rpc.get_hosts()[0]["answers"]) == (["Active"], False)
    site.driver.unplugged = set()
    site.wait(100)
    assert (states(site), site.engine.hosts[1].status_reason) == (["draining", "up"], "new disk")
    assert list(site.driver.vms) == [("h1", lease, 1)]


def test_a_host_may_be_dead_before_its_maintenance_and_reboot_during_it(lab):
    site = lab()
    window = site.rpc.create_maintenance({"hosts": ["h1"], "start": at("09:01:10"), "duration": "1h"})
    later = site.book("12:00", numnodes=2)
    site.wait(1)
    site.driver.unplugged = {"h1"}
    site.run_until("09:50")
    assert (states(site), site.states(window), site.lease(later)["at_risk"]) == (
        ["up"] * 2,
        ["Active"],
        False,
    )
    site.run_until("10:02")
    assert states(site) == ["down", "up"]
    site.driver.unplugged = set()
    site.wait(31)
    assert (states(site), site.states(window), site.lease(later)["at_risk"]) == (["up"] * 2, ["Done"], False)


def test_an_operator_learns_what_moved_and_what_is_at_risk(lab):
    site = lab()
    site.book("now", numnodes=2)
    small, large = site.book("12:00"), site.book("14:00", numnodes=2)
    name = site.lease(small)["vms"][0]["host"]
    assert site.rpc.set_host_state(name, "draining", "") == {"moved": [small], "at_risk": [large], "lost": []}
    with fault(404, "h9"):
        site.rpc.set_host_state("h9", "down", "")


def test_a_booking_at_short_notice_is_checked_at_once_and_a_blip_is_forgiven(lab):
    site = lab(health={"every": 3600})
    site.driver.hanging = {"probe"}
    lease = site.book("09:00:30")
    site.driver.hanging = set()
    site.driver.held[0].errback(OSError("blip"))
    site.wait(5)
    assert (states(site), len(site.driver.host_times("probe", "h1"))) == (["up", "up"], 3)
    site.rpc.cancel_lease(lease)
    site.driver.unplugged = {"h1"}
    lease = site.book("09:00:30")
    site.wait(1)
    assert (states(site), site.lease(lease)["vms"][0]["host"]) == (["down", "up"], "h2")


def test_hosts_that_fail_or_return_together_are_one_change(lab, monkeypatch):
    site = lab(20, health={"every": 3600})
    site.book("09:02", numnodes=20)
    handle, events = Scheduler.handle, []
    monkeypatch.setattr(Scheduler, "handle", lambda *given: events.append(type(given[1])) or handle(*given))
    site.driver.unplugged = {host.name for host in site.engine.hosts.values()}
    site.run_until("09:01:10")
    assert (set(states(site)), events.count(HostsChanged)) == ({"down"}, 1)
    site.driver.unplugged = set()
    site.wait(5)
    assert (set(states(site)), events.count(HostsChanged)) == ({"up"}, 2)


def test_a_verdict_waits_for_the_store(lab):
    site = lab()
    site.driver.unplugged = {"h1"}
    with full_disk():
        site.wait(200)
        assert states(site) == ["up", "up"]
    site.wait(5)
    assert states(site) == ["down", "up"]


def test_simulated_hosts_cost_no_timer(make_site):
    site = make_site(hosts=[{"name": "h[1-10000]"}])
    site.wait(1)
    assert (site.driver.host_calls, len(site.clock.getDelayedCalls())) == ([], 1)  # the clock's
