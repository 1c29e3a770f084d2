import pytest
import yaml

from haizea_rm.formats.config.file import load_config
from haizea_rm.model.errors import InputError, UnavailableError
from tests.support.disk import full_disk
from tests.support.site import seconds


def named(*names, **more):
    return [{"name": name, "cpu": 1, "memory": 1024, **more} for name in names]


def test_an_added_host_takes_work_and_is_checked(lab, reload):
    site = lab(1)
    leases = site.book("now"), site.book("best_effort")
    reload(site, hosts=named("h1", "new"))
    assert site.states(*leases) == ["Active", "Active"]
    site.driver.unplugged = {"new"}
    site.wait(120)
    assert [host["state"] for host in site.rpc.get_hosts()] == ["up", "down"]


def test_a_changed_host_keeps_its_state_and_its_vms(lab, reload):
    site = lab(1)
    lease = site.book("now")
    site.rpc.set_host_state("h1", "draining", "new disk")
    reload(site, hosts=named("h1", cpu=8))
    (host,) = site.engine.hosts.values()
    assert (host.capacity.cores, host.state, host.reason) == (8, "draining", "new disk")
    assert site.states(lease) == ["Active"]


def hosts(site):
    return [(host["name"], host["state"], host["answers"]) for host in site.rpc.get_hosts()]


@pytest.mark.parametrize("driver", [{}, {"driver": {"type": "simulated"}}])
def test_a_removed_host_drains_and_goes_when_its_vms_have_ended(lab, reload, driver):
    site = lab(**driver)
    work, promise = site.book("best_effort"), site.book("12:00")
    reload(site, hosts=named("h2"))
    site.restart(hosts=named("h2"))
    site.run_until("09:59")
    assert hosts(site) == [("h1", "draining", True), ("h2", "up", True)]
    assert (list(site.driver.vms) or [("h1", work, 1)], site.states(work)) == ([("h1", work, 1)], ["Active"])
    assert site.lease(promise)["vms"][0]["host"] == "h2"
    site.run_until("10:01:30")
    assert (hosts(site), site.states(work), site.driver.vms) == ([("h2", "up", True)], ["Done"], {})
    reload(site, hosts=named("h1", "h2"))
    assert [(host["id"], host["state"]) for host in site.rpc.get_hosts()] == [(1, "up"), (2, "up")]


def test_a_removed_host_stays_while_a_vm_is_saved_on_it(lab, reload):
    site = lab(1)
    work = site.book("best_effort", "4h")
    site.book("09:10")
    site.run_until("09:20")
    reload(site, hosts=named("h2"))
    site.run_until("10:20")
    assert (hosts(site), list(site.driver.vms)) == ([("h2", "up", True)], [("h2", work, 1)])
    assert len(site.driver.times("start", work)) == 1


@pytest.mark.parametrize("then", ["put back", "marked down"])
def test_a_host_removed_while_the_daemon_was_stopped_is_silent(lab, reload, then):
    site = lab()
    work = site.book("best_effort")
    site.restart(hosts=named("h2"))
    site.wait(600)
    assert hosts(site) == [("h1", "down", False), ("h2", "up", True)]
    assert (list(site.driver.vms), site.states(work)) == ([("h1", work, 1)], ["Active"])
    assert "h1 has not answered since" in site.lease(work)["reason"]
    if then == "put back":
        reload(site, hosts=named("h1", "h2"))
        assert hosts(site) == [("h1", "up", True), ("h2", "up", True)]
        assert (list(site.driver.vms), site.lease(work)["reason"]) == ([("h1", work, 1)], "")
    else:
        assert site.rpc.set_host_state("h1", "down", "sold")["lost"] == [work]
        site.wait(5)
        assert (hosts(site), list(site.driver.vms)) == ([("h2", "up", True)], [("h2", work, 1)])


def test_new_overheads_count_and_nothing_in_flight_is_repeated(lab, reload):
    site = lab(overheads={"boot": 30})
    booting = site.book("now")
    reload(site, overheads={"boot": 60})
    later = site.book("10:00")
    site.run_until("09:59:30")
    assert site.driver.times("start", booting) == [seconds("09:00")]
    assert site.driver.times("start", later) == [seconds("09:59")]


def test_a_host_that_can_no_longer_be_checked_is_up_again(lab, reload):
    site = lab(1)
    site.driver.failing = {("probe", "h1")}
    site.wait(120)
    reload(site, driver=site.config["driver"] | {"health": None})
    assert site.rpc.get_hosts()[0]["state"] == "up"


def test_a_reload_that_fails_changes_nothing(lab, reload):
    site = lab()
    changes = {"hosts": named("h1"), "overheads": {"boot": 60}}
    with pytest.raises(InputError, match="needs a restart"):
        reload(site, driver={"type": "simulated"}, **changes)
    with pytest.raises(InputError, match="does not exist"):
        reload(site, driver=site.config["driver"] | {"stop": ["./gone"]}, **changes)
    pending = site.state.parent / "changed.yaml"
    pending.write_text(yaml.safe_dump(site.config | changes))
    with full_disk(), pytest.raises(UnavailableError):
        site.services.reload(load_config(pending))
    lease = site.book("10:00", numnodes=2)
    site.run_until("10:01")
    assert site.driver.times("start", lease) == [seconds("10:00")] * 2
