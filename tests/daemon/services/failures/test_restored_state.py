"""A state that is older than what its hosts have, as after a restore."""

import shutil

import pytest
from twisted.internet.defer import Deferred

from haizea_rm.drivers.interface import Presence
from haizea_rm.model.errors import NotFoundError


@pytest.fixture
def go_back(tmp_path):
    """Backs the state up, and returns what restores it."""

    def back_up(site):
        site.close()
        shutil.copy(site.state, tmp_path / "backup")
        site.restart()

        def restore():
            site.close()
            shutil.copy(tmp_path / "backup", site.state)
            for mark in site.state.parent.glob(".*.last-id"):  # only the hosts know the later ids
                mark.unlink()
            site.restart()
            site.wait(1)

        return restore

    return back_up


def set_aside(site):
    return [(each.host.name, each.lease_id, each.vm_id, each.what) for each in site.services.set_aside()]


def test_unknown_vms_and_disks_are_set_aside_and_their_ids_are_not_given_again(lab, go_back):
    site = lab(3)
    known = site.book("now")
    restore = go_back(site)
    running, ended = site.book("now"), site.book("now", keep_disk=True)
    site.rpc.cancel_lease(ended)
    site.wait(1)
    before = dict(site.driver.vms)
    restore()
    site.wait(600)
    assert (site.states(known), site.driver.vms) == (["Active"], before)
    assert set_aside(site) == [("h2", running, 1, "a running VM"), ("h3", ended, 1, "a kept disk")]
    assert site.book("12:00") == ended + 1


def test_a_booking_waits_for_the_first_surveys_but_not_for_long(lab):
    site = lab()
    site.driver.hanging = {"survey"}
    site.driver.vms["h1", 7, 1] = Presence.RUNNING
    site.restart()
    checked = Deferred.fromCoroutine(site.services.ids_checked())
    site.driver.held[0].callback(None)
    site.wait(2)
    assert not checked.called
    site.wait(1)
    assert (checked.called, site.book("12:00")) == (True, 8)


def test_a_vm_of_another_history_with_the_same_ids_is_neither_adopted_nor_stopped(lab):
    site = lab(1)
    lease = site.book("now")
    site.driver.booked["h1", lease, 1] += 1
    site.restart()
    site.wait(3700)
    assert (site.states(lease), list(site.driver.vms)) == (["Fail"], [("h1", lease, 1)])


def test_a_reservation_that_started_after_the_backup_is_adopted(lab, go_back):
    site = lab()
    lease = site.book("09:10")
    restore = go_back(site)
    site.run_until("09:20")
    restore()
    assert (site.states(lease), set_aside(site), site.driver.times("stop", lease)) == (["Active"], [], [])


def test_only_an_operators_word_destroys_what_was_set_aside(lab):
    site = lab()
    lease = site.book("now")
    site.driver.vms["h2", 9, 1] = Presence.SAVED
    site.wait(70)
    assert set_aside(site) == [("h2", 9, 1, "a suspended VM")]
    with pytest.raises(NotFoundError):
        site.services.discard("h1", lease, 1).send(None)
    Deferred.fromCoroutine(site.services.discard("h2", 9, 1))
    assert (set_aside(site), list(site.driver.vms)) == ([], [("h1", lease, 1)])
