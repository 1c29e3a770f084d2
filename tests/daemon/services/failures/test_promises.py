"""Promises when the hosts or the overheads change under them."""

from xmlrpc.client import Fault

import pytest

from tests.support.disk import full_disk
from tests.support.site import at


def hosts(*names, cpu=1):
    return [{"name": name, "cpu": cpu, "memory": 1024 * cpu} for name in names]


@pytest.fixture
def reload(reload):
    def with_the_hosts_pace(site, **changes):
        simulated = site.driver.inner
        simulated.overheads = simulated.overheads._replace(**changes.get("overheads", {}))
        reload(site, **changes)

    return with_the_hosts_pace


@pytest.fixture(params=["reload", "restart"])
def change(request, reload):
    return reload if request.param == "reload" else lambda site, **changes: site.restart(**changes)


def test_a_longer_boot_begins_sooner(lab, change):
    site = lab()
    lease = site.book("10:00")
    change(site, overheads={"boot": 120})
    site.run_until("10:00")
    assert (site.states(lease), site.lease(lease)["reason"]) == (["Active"], "")


def test_a_promise_moves_to_a_host_that_leaves_time_for_a_longer_boot(lab, change):
    site = lab()
    first, second = site.book("10:00"), site.book("11:00")
    change(site, overheads={"boot": 120})
    site.run_until("10:59:59")
    assert site.states(first, second) == ["Active", "Ready"]
    site.run_until("11:00")
    assert (site.states(second), site.lease(second)["reason"]) == (["Active"], "")


def test_a_promise_with_no_time_to_boot_is_at_risk_and_runs_late(lab, change):
    site = lab(1)
    first, second = site.book("10:00"), site.book("11:00")
    change(site, overheads={"boot": 120})
    assert site.lease(first)["reason"] == ""
    assert site.lease(second)["reason"].startswith("at risk: there is too little time to clear its hosts")
    site.run_until("11:02:05")
    assert site.states(first, second) == ["Done", "Active"]
    assert site.lease(second)["reason"].startswith("started 120 s late: it had no hosts to boot on until")


def test_putting_the_overheads_back_ends_the_risk(lab, change):
    site = lab(1)
    site.book("10:00")
    lease = site.book("11:00")
    change(site, overheads={"boot": 120})
    change(site, overheads={"boot": 0})
    assert site.lease(lease)["reason"] == ""


def test_a_slower_save_begins_sooner(lab, change):
    site = lab(1, overheads={"suspend_rate": 1024})
    work, promise = site.book("best_effort", "3h"), site.book("10:00")
    change(site, overheads={"suspend_rate": 1024 / 300})
    site.run_until("09:55:01")
    assert site.states(work) == ["Suspending"]
    site.run_until("10:00")
    assert (site.states(promise), site.lease(promise)["reason"]) == (["Active"], "")


def test_a_save_that_can_no_longer_be_in_time_puts_the_promise_at_risk(lab, reload):
    site = lab(1, overheads={"suspend_rate": 1024})
    work, promise = site.book("best_effort", "3h"), site.book("10:00")
    site.run_until("09:58")
    reload(site, overheads={"suspend_rate": 1024 / 300})
    assert site.states(work) == ["Suspending"]
    assert site.lease(promise)["reason"].startswith("at risk: ")


def test_nobody_books_the_time_of_a_promise_whose_host_has_shrunk(lab, change):
    site = lab(hosts("h1", cpu=4))
    lease = site.book("12:00", numnodes=4)
    change(site, hosts=hosts("h1", cpu=2))
    assert site.lease(lease)["reason"].startswith("at risk: host h1 is too small")
    with pytest.raises(Fault, match=f"In the way: lease {lease}"):
        site.book("12:00")
    change(site, hosts=hosts("h1", cpu=4))
    assert site.lease(lease)["reason"] == ""
    site.run_until("12:00")
    assert site.states(lease) == ["Active"]


def test_a_promise_at_risk_claims_a_new_host_that_is_not_yet_enough(lab, change):
    site = lab()
    lease = site.book("12:00", numnodes=2)
    change(site, hosts=hosts("new1"))
    assert "was removed" in site.lease(lease)["reason"]
    with pytest.raises(Fault, match=f"In the way: lease {lease}"):
        site.book("12:00")
    change(site, hosts=hosts("new1", "new2"))
    assert site.lease(lease)["reason"] == ""


def test_what_a_cancellation_frees_goes_to_the_promise_at_risk_before_the_next_call(lab):
    site = lab()
    needy, other = site.book("12:00"), site.book("12:00")
    site.rpc.set_host_state("h1", "down", "")
    request = {"start": at("12:00"), "duration": "1h"}
    calls = [("cancel_lease", other), ("create_lease", request)]
    _, booking = site.rpc.system.multicall([{"methodName": name, "params": [each]} for name, each in calls])
    assert booking["faultCode"] == 409
    assert site.lease(needy)["reason"] == ""


def test_the_reason_for_a_risk_names_only_the_hosts_that_are_away_now(lab):
    site = lab()
    lease = site.book("12:00", numnodes=2)
    site.rpc.set_host_state("h1", "down", "fan")
    site.rpc.set_host_state("h2", "draining", "disk")
    assert site.lease(lease)["reason"].startswith(
        "at risk: host h1 is down (fan), host h2 is draining (disk),"
    )
    site.rpc.set_host_state("h1", "up", "")
    assert site.lease(lease)["reason"].startswith("at risk: host h2 is draining (disk), and")


def test_the_reason_for_a_failure_stays_true_when_the_host_is_back(lab):
    site = lab(1)
    lease = site.book("10:00")
    site.rpc.set_host_state("h1", "down", "fan")
    site.run_until("11:01")
    assert "before it could start: host h1 was down (fan)" in site.lease(lease)["reason"]


def test_a_late_start_gives_its_true_cause(site):
    away, stopped, busy = (site.book(start, "10m") for start in ("10:00", "11:00", "12:00"))
    site.run_until("09:59:59")
    with full_disk():
        site.wait(30)
    site.run_until("10:30")
    site.restart("11:00:30")
    site.run_until("11:59:59")
    site.clock.advance(30)
    site.wait(1)
    assert [site.lease(each)["reason"].partition("late: ")[2] for each in (away, stopped, busy)] == [
        "the daemon could not write to its store",
        "the daemon was not running",
        "the daemon was busy",
    ]
