"""Whatever fails, no VM is doubled or left behind, and the daemon keeps working."""

import logging
from collections import Counter
from contextlib import suppress
from random import Random
from xmlrpc.client import Fault

import pytest

from haizea_rm.drivers.interface import Presence
from haizea_rm.model.hosts import HostState
from haizea_rm.scheduler.invariants import broken_invariants

NAMES = ["h1", "h2", "h3"]
CALLS = ["start", "stop", "suspend", "resume", "migrate", "probe", "survey", "discard"]


def disturb(site, random):
    driver, name, leases = site.driver, random.choice(NAMES), list(site.engine.scheduler.leases)
    match random.randrange(12):
        case 0 | 1 | 2 | 3:
            start = random.choice(["now", "best_effort", "best_effort", "+1m", "+3m"])
            site.book(start, random.choice(["2m", "10m"]), numnodes=random.randint(1, 2))
        case 4 if leases:
            site.rpc.cancel_lease(random.choice(leases))
        case 5:
            site.rpc.set_host_state(name, random.choice(["up", "up", "up", "draining", "down"]), "")
        case 6:
            driver.unplugged ^= {name}
        case 7:
            driver.failing = {(random.choice(CALLS), name)}
        case 8:
            driver.failing, driver.unplugged = set(), set()
        case 9:
            site.restart()
        case 10 if driver.vms:
            driver.vms.pop(random.choice(sorted(driver.vms)))


def overfull_hosts(site):
    """Those that are not down, and run more than their one VM."""
    running = Counter(
        name for (name, *_), presence in site.driver.vms.items() if presence is Presence.RUNNING
    )
    usable = [host.name for host in site.engine.hosts.values() if host.state is not HostState.DOWN]
    return [name for name in usable if running[name] > 1]


@pytest.mark.parametrize("seed", [0, 1, 33, 85])
def test_random_faults(lab, seed, caplog):
    random = Random(seed)
    overheads = {"boot": 5, "shutdown": 3, "suspend_rate": 200, "resume_rate": 200, "network_rate": 200}
    site = lab(3, overheads=overheads, health={"every": 10, "failures": 2})
    for _ in range(100):
        with suppress(Fault):
            disturb(site, random)
        site.wait(random.choice([0, 1, 4, 30]))
        assert (broken_invariants(site.engine.scheduler), overfull_hosts(site)) == ([], [])
    site.driver.failing, site.driver.unplugged = set(), set()
    for name in NAMES:
        site.rpc.set_host_state(name, "up", "")
    for _ in range(30):
        if site.engine.scheduler.leases:
            site.wait(600)
    site.wait(70)
    assert (dict(site.engine.scheduler.leases), site.driver.vms) == ({}, {})
    assert [record.message for record in caplog.records if record.levelno >= logging.ERROR] == []
