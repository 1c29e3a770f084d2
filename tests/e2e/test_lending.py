"""A real agent and a real daemon. Only the machine's idle time is scripted: the tests keep it busy."""

import json
import signal
import subprocess
import sys
from xmlrpc.client import Fault

import psutil
import pytest

from tests.support.commands import ROOT, environment, shell
from tests.support.daemon import PATIENCE, wait_until

SITE = {
    "auth": "tokens",
    "hosts": [{"name": "desk", "capacity": "offered"}],
    "offers": {"silence": 4},
    "overheads": {"suspend_rate": 1000, "resume_rate": 1000},
}
AGENT = """
import os, sys, time
from haizea_rm.cli.main import haizea
from haizea_rm.client.agent import meter

def idle_seconds(so_far=[0, time.monotonic()]):
    now, cores = time.monotonic(), 0 if os.path.exists("owner-at-work") else os.cpu_count()
    so_far[:] = so_far[0] + cores * (now - so_far[1]), now
    return so_far[0]

meter._idle_seconds, meter._vm_processes = idle_seconds, set
haizea(sys.argv[1:])
"""


@pytest.fixture
def daemon(start_daemon):
    daemon = start_daemon(SITE)
    added = shell(f"haizea user add desk-agent --host DESK -c {daemon.config_path}")
    daemon.tokens["desk-agent"] = added.stdout.strip()
    return daemon


@pytest.fixture
def start_agent(daemon, tmp_path):
    agents = []

    def start():
        command = [sys.executable, "-c", AGENT, "agent", "desk", "--every", "1", "--keep-mem", "64M"]
        variables = environment(daemon.url_of("desk-agent"), PYTHONPATH=str(ROOT))
        with (tmp_path / "agent.log").open("a") as log:
            agents.append(subprocess.Popen(command, env=variables, cwd=tmp_path, stderr=log))
        return agents[-1]

    yield start
    for agent in agents:
        agent.kill()
        agent.wait()


def book(daemon, **fields):
    return daemon.rpc.create_lease(
        {"start": "best_effort", "duration": "1h", "cpu": 0.5, "mem": 64, **fields}
    )


def desk(daemon):
    return daemon.rpc.get_status()["nodes"][0]


def test_an_agent_lends_rides_out_a_restart_and_takes_back(daemon, start_agent, tmp_path):
    lease = book(daemon)
    agent = start_agent()
    daemon.wait_for(lease, "Active")
    cores = psutil.cpu_count()
    lent = {
        "running": 0.5,
        "offered": cores * 0.75 - 0.5,
        "free": 0,
        "unavailable": cores / 4,
        "total": cores,
    }
    assert desk(daemon)["resources"]["cpu"] == lent
    assert desk(daemon)["resources"]["mem"]["total"] == psutil.virtual_memory().total >> 20

    daemon.kill()
    wait_until(lambda: "Will keep trying" in (tmp_path / "agent.log").read_text())
    daemon.start()
    wait_until(lambda: desk(daemon)["is_active"])
    assert desk(daemon)["resources"]["cpu"] == lent
    assert len(daemon.wait_for(lease, "Active")["rr"]) == 1

    (tmp_path / "owner-at-work").touch()
    assert "took back" in daemon.wait_for(lease, "Suspended-Queued")["reason"]
    assert agent.poll() is None
    assert desk(daemon)["is_active"]


def test_an_agent_that_stops_or_vanishes_lends_nothing(daemon, start_agent):
    agent, lease = start_agent(), book(daemon, on_preempt="requeue")
    daemon.wait_for(lease, "Active")
    agent.send_signal(signal.SIGTERM)
    assert agent.wait(PATIENCE) == 0
    assert daemon.rpc.get_lease(lease)["state_name"] == "Queued"

    agent = start_agent()
    daemon.wait_for(lease, "Active")
    table = [line.split() for line in shell("haizea status", daemon.url_of("op")).stdout.splitlines()]
    assert table[0][:5] == ["Host", "State", "Offers", "Resource", "Running"]
    assert table[1][:5] == ["desk", "lending", "1", "cpu", "0.5"]
    assert table[-1][:6] == ["(site)", "1", "active", "1", "mem", "64"]
    agent.kill()
    daemon.wait_for(lease, "Queued")
    assert not json.loads(shell("haizea status --json", daemon.url_of("op")).stdout)["nodes"][0]["is_active"]
    assert "desk has been silent" in daemon.log


def test_an_agents_token_is_for_its_host_only(daemon):
    url = daemon.url_of("desk-agent")
    with daemon.proxy(url) as rpc, pytest.raises(Fault, match="403"):
        rpc.get_leases()
    refused = shell("haizea agent other", url)
    assert (refused.returncode, "may only report for host desk" in refused.stderr) == (1, True)
    assert "desk-agent  agent     desk" in shell(f"haizea user list -c {daemon.config_path}").stdout
    assert "no host 'dusk'" in shell(f"haizea user add x --host dusk -c {daemon.config_path}").stderr


@pytest.mark.parametrize("option", ["--keep-cpu 120%", "--keep-mem lots", "--every 0"])
def test_a_bad_option_is_named(option):
    result = shell(f"haizea agent {option}")
    assert (result.returncode, result.stderr.startswith(f"Error: {option.split()[0]}: ")) == (2, True)
