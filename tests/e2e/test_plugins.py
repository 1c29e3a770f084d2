"""Plugins behind a real daemon, and the commands."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from xmlrpc.client import Fault

import psutil
import pytest

from tests.support.commands import ROOT, shell
from tests.support.daemon import wait_until
from tests.support.plugins import plugin, write_plugins

MISDEEDS = """
import os, subprocess, sys, time

def misbehave(deed):
    if deed == "hang":
        child = subprocess.Popen(["sleep", "600"], start_new_session=True)
        with open("pids", "w") as file:
            print(os.getpid(), child.pid, file=file)
        time.sleep(600)
    if deed == "sleep":
        child = subprocess.Popen(["sleep", "600"])
        with open("pids", "w") as file:
            print(os.getpid(), child.pid, file=file)
        child.wait()
    while deed == "flood":
        print("x" * 9999)
    if deed == "crash":
        os.kill(os.getpid(), 9)
    if deed == "raise":
        print("['node2']")
        raise KeyError("oops")
    if deed == "rubbish":
        print("<&\\x00 rubbish")
    if deed == "warn":
        print("mind the gap", file=sys.stderr)

class picky:
    properties_validation = "skip=[0-9]"

    def do_filter(self, hosts, vm, args):
        "Skips the first hosts."
        misbehave(vm.name.removeprefix("filter "))
        print(hosts[int(args["skip"]):])

class last_first:
    def do_score(self, hosts, vm, args):
        misbehave(vm.name.removeprefix("score "))
        print([(host, -int(host[-1])) for host in hosts])
"""


@pytest.fixture
def serve(start_daemon, tmp_path):
    def serve(timeout):
        folder = write_plugins(tmp_path, rules=MISDEEDS, broken="def")
        filters = [{"name": "picky", "args": {"skip": 1}}]
        plugins = {"folder": folder, "timeout": timeout, "filters": filters, "scores": ["last_first"]}
        return start_daemon(
            {"hosts": [{"name": "node[1-3]", "cpu": 64, "memory": "64G"}], "plugins": plugins}
        )

    return serve


def host_for(daemon, name=""):
    with daemon.proxy(daemon.url) as rpc:
        return rpc.get_lease(rpc.create_lease({"start": "now", "duration": "1h", "name": name}))["vms"][0][
            "host"
        ]


def hung_processes(tmp_path):
    path = tmp_path / "plugins/pids"
    return list(map(int, wait_until(lambda: path.exists() and path.read_text()).split()))


def wait_until_gone(pids):
    def runs(pid):
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE

    wait_until(lambda: not any(map(runs, pids)), "the worker and its child to end")


def test_a_failed_filter_refuses_and_a_failed_scorer_is_skipped(serve, tmp_path):
    daemon = serve(timeout=1)
    causes = {
        "hang": "time limit of 1 s",
        "flood": "printed more than 4 MB",
        "crash": "ended by signal 9",
        "raise": "KeyError",
        "rubbish": "not one Python value",
    }
    for deed, cause in causes.items():
        with pytest.raises(Fault, match=f"503.*the filter picky failed: .*{cause}"):
            host_for(daemon, f"filter {deed}")
    assert daemon.rpc.get_leases() == []
    wait_until_gone(hung_processes(tmp_path))
    assert [host_for(daemon, f"score {deed}") for deed in causes] == ["node2"] * len(causes)
    assert daemon.log.count("the scorer last_first failed, and is skipped") == len(causes)
    assert host_for(daemon, "filter warn") == "node3"
    assert "the plugin picky warns: mind the gap" in daemon.log
    assert "Traceback" not in daemon.log


@pytest.mark.parametrize(("signal_number", "status"), [(15, 0), (9, -9)])
def test_others_are_answered_while_a_plugin_hangs_and_it_ends_with_the_daemon(
    serve, tmp_path, signal_number, status
):
    daemon = serve(timeout=600)
    with ThreadPoolExecutor() as threads:
        hung = threads.submit(host_for, daemon, "filter sleep")
        pids = hung_processes(tmp_path)
        assert (daemon.rpc.test_func(), host_for(daemon), hung.done()) == (0, "node3", False)
        assert daemon.kill(signal_number) == status
    wait_until_gone(pids)
    assert "Traceback" not in daemon.log


def test_a_reload_checks_arguments_and_takes_up_new_code(serve, tmp_path):
    daemon = serve(timeout=5)
    write_plugins(tmp_path, first=plugin("first", "filter", "return hosts[:1]"))
    settings = daemon.config["plugins"]
    bad = settings | {"filters": [{"name": "picky", "args": {"skip": "many"}}]}
    assert "skip must match [0-9], and 'many' does not" in daemon.reload(plugins=bad)
    assert host_for(daemon) == "node3"
    checked = shell(f"haizea check --config {daemon.config_path}")
    assert (checked.returncode, "skip must match" in checked.stdout) == (2, True)
    assert "reloaded the configuration" in daemon.reload(plugins=settings | {"filters": "first"})
    assert host_for(daemon) == "node1"
    listing = shell("haizea plugins", daemon.url).stdout
    for part in "skip=[0-9]", "Skips the first hosts.", "Failed to load broken.py: SyntaxError":
        assert part in listing


def test_the_daemon_does_not_start_without_a_plugin_that_it_is_to_use(tmp_path):
    write_plugins(tmp_path)
    (tmp_path / "site.yaml").write_text("listen: 127.0.0.1:0\nplugins: {filters: [absent]}")
    refused = shell("haizea serve --config site.yaml", folder=tmp_path)
    assert (refused.returncode, "cannot use absent to filter" in refused.stderr) == (2, True)


def test_plugins_are_tried_without_a_daemon():
    test = "haizea plugins test --config etc/plugins/haizea.yaml"
    tried = shell(f"{test} max_vms --arg maximum_vm_count=2 --json", folder=ROOT)
    assert json.loads(tried.stdout) == {"allowed_hosts": [f"node{n}" for n in range(1, 5)], "max_per_host": 2}
    assert "Destinations: node2, node3, node4" in shell(f"{test} vm_balance -n 2", folder=ROOT).stdout
    unknown = shell(f"{test} max_vm", folder=ROOT)
    assert (unknown.returncode, "it has even_spread, max_vms" in unknown.stderr) == (2, True)
