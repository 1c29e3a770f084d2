import os
import random
import subprocess
import sys
import time

import psutil
import pytest

from haizea_rm.client.agent import meter
from haizea_rm.client.agent.policy import CALM, Allowance
from tests.support.daemon import wait_until

BUSY = "held = b'x' * (200 << 20); print(flush=True)\nwhile True: pass"


def offers(readings):
    allowance = Allowance(keep=200, step=25)
    return [allowance.after(idle) for idle in readings]


def test_noise_and_a_single_spike_take_nothing_back():
    chance = random.Random(1)
    readings = [800] + [chance.randint(705, 800) for _ in range(200)]
    readings[50] = 0
    assert set(offers(readings)) == {600}


def test_capacity_goes_back_at_once_and_returns_after_a_calm():
    assert offers([800, 300, 300, 100, 100] + [800] * CALM) == [600, 600, 100, 100] + [0] * CALM + [600]


def test_an_owner_who_comes_and_goes_does_not_make_it_flap():
    assert set(offers(([300] * 3 + [800] * 12) * 10)) == {100}


@pytest.mark.parametrize(
    ("arguments", "variables", "is_ours"),
    [
        (["-name", "guest=haizea-0a1b2c3d-lease7-vm1,debug-threads=on"], {}, True),
        ([], {"HAIZEA_VM_NAME": "lease7-vm1"}, True),
        ([], {}, False),
    ],
)
def test_a_vms_load_counts_as_idle_and_the_owners_does_not(monkeypatch, arguments, variables, is_ours):
    """On a machine that has nothing else, and no other test's VMs, to spare."""

    def family(attributes):
        return [each for each in every_process(attributes) if each.pid == busy.pid]

    every_process, full = psutil.process_iter, psutil.virtual_memory()._replace(available=0)
    command = [sys.executable, "-c", BUSY, *arguments]
    with subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE) as busy:
        try:
            busy.stdout.readline()
            monkeypatch.setattr(psutil, "process_iter", family)
            monkeypatch.setattr(psutil, "virtual_memory", lambda: full)
            monkeypatch.setattr(meter, "_idle_seconds", lambda: 0)
            gauge, process = meter.Meter(), psutil.Process(busy.pid)
            began = process.cpu_times().user
            wait_until(lambda: process.cpu_times().user > began + 0.1)
            running = gauge.idle()
        finally:
            busy.kill()
    time.sleep(0.01)
    ended = gauge.idle()
    assert (running.cpu > 0, running.mem >= 200, ended.cpu > 0, ended.mem) == (is_ours, is_ours, is_ours, 0)
