"""What surveys find on a host takes room there."""

import pytest

from haizea_rm.drivers.interface import Presence, Space
from haizea_rm.model.resources import Resources
from tests.support.drivers import ScriptedDriver
from tests.support.faults import fault

G = 1024
ROOMY = Space(free=1000 * G, images=0, vms={}, kept=0)


def hosts(count=1, **more):
    return [{"name": f"h[1-{count}]", "cpu": 1, "memory": G, **more}]


@pytest.fixture
def find(monkeypatch):
    """Has h1's surveys show these fields from now on."""
    shown, plain = {}, ScriptedDriver.survey

    async def survey(self, host, expected):
        return (await plain(self, host, expected))._replace(**shown if host.name == "h1" else {})

    def find(site, **fields):
        shown.update(fields)
        site.wait(70)

    monkeypatch.setattr(ScriptedDriver, "survey", survey)
    return find


@pytest.mark.parametrize(
    "found",
    [
        {"space": ROOMY._replace(kept=6 * G)},
        {"space": ROOMY._replace(images=6 * G)},
        {"space": ROOMY._replace(free=4 * G + 64)},
        {"images": {"debian": 6 * G}},
    ],
    ids=["kept disks", "images", "other files", "a driver that lists only images"],
)
def test_what_is_on_the_disk_is_not_booked_again(lab, find, found):
    site = lab(hosts(disk="10G"))
    find(site, **found)
    with fault(409, "1 short of disk"):
        site.book("12:00", disk="5G")
    assert site.book("12:00", disk="4G")


def test_what_a_running_vm_has_written_is_counted_once(lab, find):
    site = lab(hosts(disk="20G", cpu=2, memory=2 * G))
    lease = site.book("now", disk="6G")
    find(site, space=ROOMY._replace(free=5 * G + 128, vms={(lease, 1): 5 * G}))
    with fault(409, "1 short of disk"):
        site.book("now", disk="5G")
    assert site.book("now", disk="4G")


def test_a_promise_moves_off_a_disk_that_fills_or_is_at_risk_until_there_is_room(lab, find, reload):
    site = lab(hosts(2, disk="10G"))
    moved, stuck = site.book("11:00", disk="8G"), site.book("12:00", disk="8G", numnodes=2)
    find(site, space=ROOMY._replace(kept=6 * G))
    reload(site, overheads={"suspend_rate": 10})
    assert site.lease(stuck)["reason"].startswith("at risk: host h1 is short of disk")
    site.run_until("11:00:01")
    assert [vm["host"] for vm in site.lease(moved)["vms"]] == ["h2"]
    find(site, space=ROOMY)
    assert site.lease(stuck)["reason"] == ""


def test_an_image_that_arrives_displaces_no_promise(lab, find):
    site = lab(hosts(disk="10G"))
    lease = site.book("10:00", disk="10G")
    find(site, space=ROOMY._replace(images=G))
    site.run_until("10:00:01")
    assert site.states(lease) == ["Active"]


def test_a_full_host_takes_no_work_even_if_it_declares_no_disk(lab, find):
    site = lab(hosts())
    running, waiting = site.book("now", "10m"), site.book("best_effort")
    find(site, space=ROOMY._replace(free=0))
    with fault(409, "1 short of disk"):
        site.book("12:00")
    site.run_until("09:30")
    assert site.states(running, waiting) == ["Done", "Queued"]
    assert "1 short of disk" in site.lease(waiting)["reason"]
    find(site, space=ROOMY)
    assert site.states(waiting) == ["Active"]


def test_a_save_needs_real_space_even_if_the_host_declares_no_disk(lab, find):
    site = lab(hosts())
    work = site.book("best_effort", "3h")
    find(site, space=ROOMY._replace(free=G))
    with fault(409, "short of disk"):
        site.book("10:00")
    find(site, space=ROOMY._replace(free=G + 64))
    promise = site.book("10:00")
    site.run_until("10:00:01")
    find(site, space=ROOMY._replace(free=64))
    assert site.states(work, promise) == ["Suspended-Queued", "Active"]
    site.run_until("11:01")
    assert site.states(work) == ["Active"]


@pytest.mark.parametrize(("sizes", "places"), [({(77, 1): Resources(300, G)}, 1), ({}, 0)])
def test_a_vm_that_is_set_aside_takes_its_capacity_until_it_is_discarded(lab, find, sizes, places):
    site = lab(hosts(cpu=4, memory=4 * G))
    promise = site.book("12:00", cpu=2)
    site.driver.vms["h1", 77, 1] = Presence.RUNNING
    find(site, sizes=sizes)
    assert site.lease(promise)["reason"].startswith("at risk: host h1 is taken by VMs that are set aside")
    assert site.rpc.get_availability({})[0]["numnodes"] == places
    with fault(409, "1 taken by VMs that are set aside"):
        site.book("now", cpu=2)
    del site.driver.vms["h1", 77, 1]
    find(site)
    assert site.lease(promise)["reason"] == ""
