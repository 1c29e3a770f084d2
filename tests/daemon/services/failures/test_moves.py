"""What hosts report while a running VM is on its way from h1 to h2."""

import pytest

from haizea_rm.drivers.interface import Presence
from haizea_rm.model.messages.events import Move


@pytest.fixture
def site(lab):
    site = lab()
    site.book("now")
    site.wait(1)
    site.engine.apply(Move(1, 1, (2,)))
    return site


def tell_of_end(site, host_id, crash):
    site.driver.listener.vm_ended((1, 1), site.engine.hosts[host_id], crash)


def test_the_end_of_a_failed_moves_copy_is_not_the_vms(site):
    site.driver.failing = {("move", "h2")}
    site.wait(1)
    tell_of_end(site, 2, "its process died")
    site.wait(70)
    assert (site.states(1), site.lease(1)["vms"][0]["host"]) == (["Active"], "h1")


def test_a_vm_that_shuts_down_before_it_has_moved_is_done(site):
    site.driver.failing = {("move", "h2")}
    site.wait(1)
    site.driver.vms.clear()
    tell_of_end(site, 1, "")
    site.wait(10)
    assert site.states(1) == ["Done"]


def test_a_restart_in_mid_move_leaves_one_vm(site):
    site.wait(30)
    site.driver.vms["h2", 1, 1] = Presence.RUNNING
    site.restart()
    site.wait(200)
    assert (site.states(1), site.driver.vms) == (["Active"], {("h2", 1, 1): Presence.RUNNING})
    assert not site.driver.host_times("discard", "h1") + site.driver.host_times("discard", "h2")
